"""What a user is told about events that were accepted with a fault, in each place where they may look."""

import json
import re

from playwright.sync_api import expect

from support.pages import assert_sound, go
from support.service import Service, playstyle

FULL = 10_000
NO_REFITS = {"PLAYSTYLE_REFIT_AUTOMATIC": "false"}
FLOODED = "250 actions had a name beyond the first 10,000"


def chests(numbers):
    return [{"user_id": n % 50, "timestamp": 1_700_000_000 + n, "event": f"open_chest_{n}"} for n in numbers]


def unreadable(count):
    event = {"user_id": "u1", "event": "open_chest_0", "measures": {"score": "high"}}
    return [event | {"timestamp": 1_700_100_000 + n} for n in range(count)]


def assert_notices(page):
    flood, trimmed = page.get_by_role("note").nth(0), page.get_by_role("note").nth(1)
    expect(flood).to_contain_text(FLOODED)
    expect(flood).to_contain_text("intake.mapping.rename")
    expect(trimmed).to_contain_text("3 events had one that was unreadable")
    assert_sound(page)


def test_a_running_service_tells_in_its_metrics_and_on_its_page(start_service, visit):
    service = start_service(env=NO_REFITS)

    def metrics():
        names = ("action_names", "overflow_actions_total", "trimmed_events_total")
        return [service.metric(f"playstyle_{name}") for name in names]

    service.post(chests(range(FULL)))
    page = visit(service.url, width=360)
    expect(page.locator("main")).to_contain_text("10,000 since the start")
    assert page.get_by_role("note").count() == 0 and metrics() == [FULL, 0, 0]

    service.post(chests(range(FULL, FULL + 250)) + unreadable(3))
    assert_notices(page)
    assert metrics() == [FULL, 250, 3]
    go(page, "Intake")
    assert_notices(page)


def test_a_mended_name_stops_counting_as_a_flood_once_a_model_knows_it(tmp_path):
    mended = [event | {"event": "open_chest"} for event in chests(range(FULL, FULL + 600))]
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in chests(range(FULL)) + mended[:500]))
    playstyle("analyze", path, "--data", tmp_path / "data")
    with Service(tmp_path / "data", env=NO_REFITS) as service:

        def shown():
            return service.http.get("/v1/insights/activity").json()["received"]["lately"]["overflow"]

        service.post(mended[500:])
        assert (service.metric("playstyle_overflow_actions_total"), shown()) == (0, 0)
        service.post(chests(range(2 * FULL, 2 * FULL + 7)))
        assert (service.metric("playstyle_overflow_actions_total"), shown()) == (7, 7)


def test_analyze_tells_in_the_terminal_and_in_the_report_until_its_advice_is_taken(tmp_path, visit):
    def analyze(name, events, *options):
        path, data = tmp_path / f"{name}.jsonl", tmp_path / name
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        told = playstyle("analyze", path, "--data", data, *options).stderr
        return told, visit((data / "report.html").as_uri(), offline=True)

    told, page = analyze("flooded", chests(range(FULL + 250)) + unreadable(3))
    assert FLOODED in told and "3 events were kept without" in told
    assert re.search(r"^  3: .*measure", told, re.MULTILINE)
    assert_notices(page)

    advice = page.get_by_role("note").first.locator("code").all_inner_texts()[-2:]
    assert all(words in told for words in advice)
    (tmp_path / "mended.toml").write_text(" = ".join(advice))
    told, page = analyze("mended", chests(range(FULL + 250)), "--config", tmp_path / "mended.toml")
    expect(page.locator("main")).to_contain_text("only one way to play")
    assert "beyond the first" not in told and "kept without" not in told
    assert page.get_by_role("note").count() == 0
