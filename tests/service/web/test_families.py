"""Families on the page and in the report."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from playstyle.service.settings import Settings
from playstyle.service.web.report import write_report
from support.families import in_one, in_two, regrouped_copy
from support.pages import assert_readable, assert_sound, go, graphs, panel
from support.releases import FORMAT_1, release_environment
from support.service import export, playstyle
from support.service_games import NO_REFITS, play, seconds, write_events

VIEWS = ("Strategies", "Trends", "Players", "Shop", "Models", "Families")


def report_of(data):
    write_report(Settings(data=str(data)), data / "report.html")
    return (data / "report.html").as_uri()


def title(page):
    return page.get_by_role("heading", level=1)


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


@pytest.fixture(scope="module")
def two(analyzed, tmp_path_factory):
    """The address of a report with two families, and its strategies."""
    data = tmp_path_factory.mktemp("two") / "data"
    store = regrouped_copy(analyzed.data, data, in_two)
    return report_of(data), store.serving().strategies


@pytest.mark.parametrize("width", [1300, 360])
def test_the_report_opens_on_families_with_their_strategies_one_step_below(two, visit, width):
    report, model = two
    page, members = visit(report, width=width, offline=True), model.families.members(0)
    expect(page.locator(".card h2")).to_have_text(["Clan 1", "Clan 2"])
    expect(page.locator(".card .stability")).to_have_text(["Very stable 0.91", "Stability unknown"])
    expect(card(page, "Clan 1").locator(".share b")).to_have_text(f"{model.shares[members].sum():.0%}")
    expect(page.locator("svg.graph")).to_have_count(2)
    for graph in graphs(page):
        assert_readable(graph)
    assert_sound(page)

    page.get_by_role("link", name="Clan 1", exact=True).click()
    expect(title(page)).to_have_text("Clan 1")
    expect(page.locator("main")).to_contain_text("91% overlap")
    expect(page.locator(".card")).to_have_count(len(members))
    name, share = model.names[members[0]], model.shares[members[0]] / model.shares[members].sum()
    expect(card(page, name).locator(".share")).to_have_text(f"{share:.0%}of the family")
    page.get_by_label("Compare with").select_option(label="Clan 2")
    expect(panel(page, "Transitions").locator("svg.graph")).to_have_count(2)
    assert_sound(page)

    card(page, name).get_by_role("link", name=name, exact=True).click()
    expect(title(page)).to_have_text(name)
    page.get_by_role("link", name="Family: Clan 1").click()
    expect(title(page)).to_have_text("Clan 1")
    for address, words in ("f2", "Its one strategy"), ("f9", "no such family"), ("s1", "no such family"):
        page.goto(f"{report}#/families/{address}")
        expect(page.locator("main")).to_contain_text(words)
        assert_sound(page)


@pytest.mark.parametrize(("view", "table"), [("Trends", "What changed"), ("Shop", "Who buys")])
def test_a_view_goes_by_family_until_strategies_are_asked_for(two, visit, view, table):
    report, model = two
    page = visit(report, offline=True)
    go(page, view)
    tags = panel(page, table).locator("tbody .tag")
    assert sorted(tags.all_inner_texts()) == ["Clan 1", "Clan 2"]
    page.get_by_role("button", name="By strategy").click()
    expect(tags).to_have_count(len(model.ids))
    assert {tag.get_attribute("href") for tag in tags.all()} == {f"#/strategies/{id_}" for id_ in model.ids}
    assert_sound(page)


def test_a_player_has_a_family_and_the_strategies_within_it(two, visit):
    page = visit(two[0], offline=True)
    go(page, "Players")
    panel(page, "In this report").get_by_role("row").filter(has_text="Clan 1").locator("a").first.click()
    chances = panel(page, "How they play").locator("li")
    expect(chances.first).to_contain_text("Clan 1")
    expect(chances.nth(1).locator(".member a")).to_have_attribute("href", re.compile("#/strategies/"))
    expect(panel(page, "Sessions").locator(".tag").first).to_contain_text("Clan")


def test_one_family_of_several_strategies_is_said_to_be_no_grouping(analyzed, tmp_path, visit):
    model = regrouped_copy(analyzed.data, tmp_path / "data", in_one).serving().strategies
    page = visit(report_of(tmp_path / "data"), offline=True)
    expect(page.locator(".finding")).to_contain_text("No grouping of the strategies was reproduced")
    assert sorted(page.locator(".card h2").all_inner_texts()) == sorted(model.names)
    for view in VIEWS:
        go(page, view)
        assert "Clan" not in page.locator("main").inner_text()


def test_the_first_releases_model_and_summary_give_a_whole_page(analyzed, tmp_path, start_service, visit):
    playstyle("analyze", analyzed.file, "--data", tmp_path / "data", env=release_environment(FORMAT_1))
    service = start_service(data=tmp_path / "data", env=NO_REFITS)
    service.post(play("newcomer", ["view_yoshi", "feed_good"]))
    page = visit(service.url)
    expect(panel(page, "Live assignments").locator("tbody .tag").first).to_be_visible()
    for view in VIEWS:
        go(page, view)
        assert_sound(page)
    expect(page.locator(".finding")).to_contain_text("The next refit will find them")
    expect(page.locator(".card .facts")).to_have_count(3)

    playstyle("refit", "--data", service.data, "--families", 2)
    expect(page.locator(".card.family")).to_have_count(2)
    go(page, "Models")
    expect(panel(page, "Refits").locator("tbody tr").first).to_contain_text("f1, f2 new")


def test_the_live_page_opens_on_families_and_renames_one(analyzed, tmp_path, start_service, visit):
    store = regrouped_copy(analyzed.data, tmp_path / "data", in_two)
    service = start_service(data=tmp_path / "data", env=NO_REFITS)
    service.post(play("newcomer", ["view_yoshi", "feed_good"]))
    page = visit(service.url, width=360)
    families = page.get_by_role("list", name="Families")
    expect(families.locator("h2")).to_have_text(["Clan 1", "Clan 2"])
    playing = panel(page, "Live assignments").get_by_role("row").filter(has_text="newcomer").locator(".tag")
    expect(playing.first).to_contain_text("Clan")
    page.get_by_role("button", name="By strategy").click()
    expect(playing.first).to_have_attribute("href", re.compile("#/strategies/"))
    assert_sound(page)

    families.get_by_role("link", name="Clan 1").click()
    page.get_by_role("button", name="Rename Clan 1").click()
    page.keyboard.type("<b>Builders</b>")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("<b>Builders</b>")
    assert store.names() == {"f1": "<b>Builders</b>"}


def test_a_script_is_counted_and_marked(analyzed, tmp_path, visit):
    data = shutil.copytree(analyzed.data, tmp_path / "data")
    start_ms = round(1000 * seconds(analyzed.events[0]["timestamp"]))
    gifts = [
        {"user_id": "script", "timestamp": start_ms + 3_600_000 * hour + 200 * n, "event": "send_gift"}
        for hour in range(60)
        for n in range(100)
    ]
    said = playstyle("analyze", write_events(tmp_path / "gifts.jsonl", gifts), "--data", data).stdout
    sessions = export("sessions", data)
    assert [session["user_id"] for session in sessions if session["automated"]] == ["script"] * 60
    counted = f"60 of {len(sessions):,} sessions ({60 / len(sessions):.0%}) look automated"
    assert counted in said

    page = visit((data / "report.html").as_uri(), offline=True)
    expect(page.locator(".automated")).to_contain_text(counted)
    go(page, "Players")
    marked = panel(page, "In this report").get_by_role("row").filter(has_text="Automated")
    marked.get_by_role("link", name="script").click()
    expect(page.locator(".finding")).to_contain_text("too fast or too regularly")
