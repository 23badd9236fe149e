"""Chromium on a live `playstyle demo`."""

import re

import pytest
from playwright.sync_api import expect

from support.pages import assert_readable, assert_sound, go, graphs, panel
from support.service import Service

VIEWS = ("Live", "Families", "Strategies", "Trends", "Players", "Shop", "Models", "Intake")
PLANTED = {"Expert", "Explorer", "Farmer", "Masher", "Socialite", "Trader"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    data = tmp_path_factory.mktemp("demo") / "data"
    with Service(data, "--users", 200, command=("demo",)) as service:
        service.wait_for(lambda: "is playing as" in service.log, what="an assignment in the terminal")
        yield service


def strategies(demo):
    return {each["name"]: each for each in demo.http.get("/v1/strategies").json()["strategies"]}


def test_the_terminal_gives_the_address_and_the_planted_strategies(demo):
    assert f"Open {demo.url}" in demo.log
    assert strategies(demo).keys() == PLANTED


def test_assignments_arrive_and_lead_to_a_player(demo, visit):
    page = visit(demo.url)
    newest = panel(page, "Live assignments").locator("tbody tr").first
    expect(newest).not_to_have_text(newest.text_content())
    page.get_by_role("button", name="Pause").click()
    user_id = newest.locator("a").first.inner_text()
    newest.locator("a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(user_id)
    expect(panel(page, "How they play")).to_contain_text("%")


@pytest.mark.parametrize(("width", "scheme"), [(1300, "light"), (360, "dark")])
def test_every_view_is_sound(demo, visit, width, scheme):
    page = visit(demo.url, width=width, color_scheme=scheme)
    for view in VIEWS:
        go(page, view)
        assert_sound(page)
    for route, title in ("strategies/s1", "Transitions"), ("players/u2", "Try an offer"):
        page.goto(f"{demo.url}/#/{route}")
        expect(panel(page, title)).to_be_visible()
        assert_sound(page)
    background = "getComputedStyle(document.body).backgroundColor"
    before = page.evaluate(background)
    assert (int(re.search(r"\d+", before)[0]) < 128) == (scheme == "dark")
    page.get_by_role("button", name="Switch between light and dark").click()
    assert page.evaluate(background) != before


def test_cards_draw_the_models_transitions_in_one_layout(demo, visit):
    page = visit(f"{demo.url}/#/strategies")
    expect(page.locator("svg.graph")).to_have_count(6)
    served, places = strategies(demo), {}
    for name, graph in zip(page.locator(".card h2").all_inner_texts(), graphs(page), strict=True):
        assert_readable(graph)
        for node in graph["nodes"]:
            assert places.setdefault(node["name"], node["place"]) == node["place"]
        actions, rows = served[name]["actions"], served[name]["transitions"]
        shown = [actions.index(node["name"]) for node in graph["nodes"]]
        odds = {f"{actions[a]} → {actions[b]}": rows[a][b] for a in shown for b in shown}
        widths = {edge["name"]: edge["width"] for edge in graph["edges"]}
        # A refit may come between the two readings, and moves the odds a little.
        assert {step for step, p in odds.items() if p > 0.055} <= widths.keys()
        assert all(width == pytest.approx(0.7 + 6 * odds[step], abs=0.2) for step, width in widths.items())
        assert min(odds[step] for step in widths) > 0.045
    assert len(places) == 12


def test_a_strategy_is_renamed_by_keyboard(demo, visit):
    page = visit(f"{demo.url}/#/strategies")
    page.get_by_role("link", name="Farmer", exact=True).focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox", name="Name")).to_be_focused()
    page.keyboard.type("<b>Growers</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Rename <b>Growers</b>")).to_be_focused()
    renamed = strategies(demo)["<b>Growers</b>"]["id"]
    demo.http.patch(f"/v1/strategies/{renamed}", json={"name": "Farmer"}).raise_for_status()
    expect(page.get_by_role("link", name="Farmer", exact=True)).to_be_visible()
    assert demo.http.patch("/v1/strategies/s999", json={"name": "x"}).status_code == 404
    assert demo.http.patch(f"/v1/strategies/{renamed}", json={"name": "x" * 81}).status_code == 422


def test_two_strategies_are_compared(demo, visit):
    page = visit(f"{demo.url}/#/strategies/{strategies(demo)['Expert']['id']}")
    page.get_by_label("Compare with").select_option(label="Masher")
    expect(page.locator("svg.graph")).to_have_count(2)
    page.get_by_role("button", name=re.compile("^view_yoshi")).first.press("Enter")
    for following, likeliest in zip(page.locator(".following").all(), ("feed_good", "feed_bad"), strict=True):
        expect(following.locator("li").first).to_contain_text(likeliest)


def test_trends_open_on_the_patch_day(demo, visit):
    page = visit(f"{demo.url}/#/trends")
    split = page.get_by_role("combobox", name="Before and after")
    assert split.evaluate("select => select.selectedIndex") == 13
    largest_shift = panel(page, "What changed").locator("tbody tr").first
    for by_strategy in page.get_by_role("button", name="By strategy").all():
        by_strategy.click()
    expect(largest_shift).to_contain_text(re.compile(r"Trader.*\+\d\d"))
    expect(panel(page, "Who moved").locator("tbody tr").first).to_contain_text("Trader")
    split.select_option(index=3)
    expect(largest_shift).not_to_contain_text("Trader")
    page.get_by_label("Show who came and went").check()
    expect(page.locator(".flows")).to_contain_text("Did not play")


def test_an_offer_is_tried_and_a_bad_one_is_explained(demo, visit):
    purchase = {"user_id": "a/b c", "timestamp": 1_700_000_000, "event": "purchase", "item": "bib"}
    demo.post([purchase | {"offered": ["bib", "party_hat"], "prices": [1, 2], "category": "common"}])
    page = visit(f"{demo.url}/#/players")
    page.get_by_role("searchbox").fill("a/b c")
    page.keyboard.press("Enter")
    expect(panel(page, "Preference graph").locator(".edge title")).to_have_text("bib over party_hat")
    form = panel(page, "Try an offer")
    answer = form.get_by_role("status")
    expect(answer).to_contain_text("Buys nothing")

    form.get_by_label("Price 1").fill("40")
    with page.expect_response("**/choice") as asked:
        form.get_by_role("button", name="Predict").click()
    assert asked.value.request.post_data_json["prices"] == [40, 2]
    hat = asked.value.json()["probabilities"]["party_hat"]
    expect(answer.locator("li").first).to_have_text(f"party_hat{hat:.0%}")

    form.get_by_label("Item 2", exact=True).fill("bib")
    form.get_by_role("button", name="Predict").click()
    expect(form.get_by_role("alert")).to_contain_text("only once")


def test_intake_shows_rejects_by_reason(demo, visit):
    page = visit(f"{demo.url}/#/intake")
    expect(panel(page, "Rejects by reason")).to_contain_text("An unreadable time")
    expect(panel(page, "Latest rejects")).to_contain_text("yesterday")
    expect(panel(page, "Events a second").locator(".chart svg")).to_be_visible()


def test_unknown_addresses_are_explained(demo, visit):
    page = visit(f"{demo.url}/#/players/%nobody")
    expect(page.locator("main")).to_contain_text("No player has this id")
    page.goto(f"{demo.url}/#/strategies/s999")
    expect(page.locator("main")).to_contain_text("no such strategy")
    assert demo.http.get("/static/missing.js").status_code == 404
