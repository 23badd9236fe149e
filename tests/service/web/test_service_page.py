"""The page on a service that is new, needs tokens, goes away, or is sent awkward names."""

import csv
import json

from playwright.sync_api import expect

from playstyle.online.user_keys import user_key
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from support.pages import assert_sound, go, panel
from support.service import playstyle

TOKENS = {right: f"{right}-token-0123456789" for right in ("read", "write", "admin")}
NAMES = ["<script>", "=1+1", '</script><img src=x onerror="alert(1)">', "__proto__", "constructor"]


def awkward_events():
    """Two ways to play, by users, with actions and items, that all have awkward names."""
    events = []
    for number, user in enumerate([*NAMES, *(f"u{n}" for n in range(15))]):
        for day in range(3):
            start = 1_700_000_000 + 86_400 * day
            steps = NAMES * 6 if number % 2 else [name for name in NAMES[::-1] for _ in range(6)]
            played = [{"event": name} for name in steps]
            played += [{"event": "purchase", "item": NAMES[(number + day) % 5], "offered": NAMES}]
            played += [{"event": "session_end", "dimensions": dict(zip(NAMES, NAMES[::-1], strict=True))}]
            events += [{"user_id": user, "timestamp": start + n, **event} for n, event in enumerate(played)]
    return [*events, {"user_id": NAMES[0], "timestamp": NAMES[2], "event": NAMES[1]}]


def assert_names_are_text(page, home):
    go(page, "Strategies")
    expect(page.locator("svg.graph")).to_have_count(2)
    for name in NAMES:
        assert any(title.startswith(f"{name}: ") for title in page.locator(".node title").all_text_contents())
    go(page, "Shop")
    assert sorted(panel(page, "Best sellers").locator("td .name").all_inner_texts()) == sorted(NAMES)
    go(page, "Intake")
    expect(panel(page, "Latest rejects")).to_contain_text("<img src=x")
    for view in ("Families", "Trends", "Models", "Players"):
        go(page, view)
        assert_sound(page)
    for name in NAMES:
        page.evaluate("name => location.hash = `#/players/${encodeURIComponent(name)}`", name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(panel(page, "Preference graph").locator(".node")).to_have_count(5)
        expect(page.locator(".bars .name")).to_have_count(5)
        shown = page.get_by_role("list", name="Dimensions").get_by_role("listitem").all_inner_texts()
        assert sorted(shown) == sorted(f"{a} {b}" for a, b in zip(NAMES, NAMES[::-1], strict=True))
        expect(page.locator(".tiles")).to_contain_text(
            "First seen14 Nov 2023, 22:13Last seen16 Nov 2023, 22:13"
        )
        assert page.locator("main :is(script, img)").count() == 0
    assert page.url.startswith(home)


def test_a_new_service_with_tokens_from_empty_to_offline(start_service, visit):
    service = start_service(env={f"PLAYSTYLE_HTTP_{right.upper()}_TOKEN": t for right, t in TOKENS.items()})
    for document in ("activity", "strategies", "models", "user?id=u1"):
        assert service.http.get(f"/v1/insights/{document}").status_code == 401
    service.http.headers["Authorization"] = f"Bearer {TOKENS['admin']}"

    page = visit(service.url, tolerated=("401", "403", "net::ERR_"))
    page.get_by_label("Token").fill(TOKENS["write"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not allow reading")
    page.get_by_label("Token").fill(TOKENS["read"])
    page.keyboard.press("Enter")

    expect(panel(page, "Send your first events")).to_be_visible()
    for view in ("Players", "Shop", "Models", "Intake", "Trends", "Families", "Strategies"):
        go(page, view)
        expect(page.locator(".empty").first).to_be_visible()
        assert_sound(page)
    service.post(awkward_events())
    expect(page.locator(".card")).to_have_count(2, timeout=240_000)
    assert_names_are_text(page, service.url)

    go(page, "Strategies")
    page.get_by_title("Rename").first.click()
    page.get_by_role("textbox", name="Name").fill("=1+1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("needs the admin token")
    page.get_by_label("Admin token").fill(TOKENS["admin"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="=1+1", exact=True)).to_be_visible()

    assert service.http.get("/v1/insights/strategies").json()["insights"]["example_owners"] == {}
    models = ModelStore(Database(service.data))

    def gives_an_example(user):
        return str(user_key(user)).encode() in models.insights()

    owner = next(filter(gives_an_example, (f"u{n}" for n in range(15))))
    service.http.delete(f"/v1/users/{owner}").raise_for_status()
    service.wait_for(lambda: not gives_an_example(owner), 30, "the erased user's example to go")

    service.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".card")).to_have_count(2)


def test_awkward_names_stay_text_in_the_report_and_in_csv(tmp_path, visit):
    events, data = tmp_path / "events.jsonl", tmp_path / "data"
    events.write_text("".join(json.dumps(event) + "\n" for event in awkward_events()))
    playstyle("analyze", events, "--data", data)
    report = (data / "report.html").as_uri()
    assert_names_are_text(visit(report, offline=True), report)

    playstyle("export", "purchases", "--data", data, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("user_id", "item"):
        assert {"<script>", "'=1+1"} <= {row[column] for row in rows}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
