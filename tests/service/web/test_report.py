"""The report of `analyze`, opened from disk with the network off."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from support.pages import assert_readable, assert_sound, go, graphs, panel
from support.service import playstyle

VIEWS = ("Trends", "Players", "Shop", "Models", "Intake", "Families", "Strategies")


def analyze(events, folder):
    if isinstance(events, list):
        (folder / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
        events = folder / "events.jsonl"
    playstyle("analyze", events, "--data", folder / "data", "--report", folder / "report.html")
    return (folder / "report.html").as_uri()


def many_actions():
    """Six strategies over 180 long names. Each has favourites of its own, and shares some with the rest."""
    rng, events = np.random.default_rng(0), []
    names = [f"ResearchAdvancedUpgrade{'Weapons' if n % 2 else 'Armour'}Level{n}" for n in range(180)]
    for user in range(60):
        odds = np.roll(1 / (1 + np.arange(180)) ** 1.2, 25 * (user % 6))
        odds[:4] += 0.3
        for day in range(4):
            for n, code in enumerate(rng.choice(180, 150, p=odds / odds.sum())):
                events.append(
                    {"user_id": user, "timestamp": 1_700_000_000 + 86_400 * day + n, "event": names[code]}
                )
    return events


def explore(page, card):
    """Check a strategy's own page with as many actions as it will show, and give their number."""
    go(page, "Strategies")
    page.get_by_role("link", name="Explore").nth(card).click()
    shown = page.get_by_label("Actions shown")
    shown.select_option(shown.locator("option").last.inner_text())
    expect(page.locator("svg.graph")).to_have_count(1)
    assert_readable(graphs(page)[0])
    assert_sound(page)
    return page.locator(".node").count()


def check_every_view(page):
    for view in VIEWS:
        go(page, view)
        assert_sound(page)
    expect(page.locator("svg.graph")).to_have_count(page.locator(".card").count())
    assert len(graphs(page)) > 1 and page.get_by_title("Rename").count() == 0
    for graph in graphs(page):
        assert_readable(graph)
    assert any(explore(page, card) > 20 for card in range(page.locator(".card").count()))
    go(page, "Players")
    panel(page, "In this report").locator("tbody a").first.click()
    expect(panel(page, "Sessions")).to_be_visible()
    assert_sound(page)


def test_a_game_of_180_actions_stays_readable(tmp_path, visit):
    report = analyze(many_actions(), tmp_path)
    for width in (1300, 360):
        check_every_view(visit(report, width=width, offline=True))


def test_starcraft_build_orders_stay_readable(real_data, tmp_path, visit):
    check_every_view(visit(analyze(real_data / "sc2_build_orders" / "events.csv.gz", tmp_path), offline=True))


@pytest.mark.parametrize(
    ("event", "view", "text"),
    [
        ({"event": "purchase", "item": "hat"}, "Shop", "no record of what was offered"),
        ({"event": "jump"}, "Strategies", "1 way to play"),
        ({"event": "jump"}, "Families", "only one way to play"),
    ],
)
def test_the_barest_logs_give_a_sound_report(tmp_path, visit, event, view, text):
    events = [{"user_id": n % 9, "timestamp": 1_700_000_000 + n, **event} for n in range(40)]
    page = visit(analyze(events, tmp_path), offline=True)
    for each in VIEWS:
        go(page, each)
        assert_sound(page)
    go(page, view)
    expect(page.locator("main")).to_contain_text(text)
    page.evaluate("location.hash = '#/players/3'")
    expect(page.locator("main")).to_contain_text("Last seen")
    assert_sound(page)
