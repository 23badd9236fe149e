"""An API replica has no archive and commits nothing, and its page must still be whole."""

from playwright.sync_api import expect

from playstyle.service.simulator import Scenario, Simulation, json_lines
from support import kafka
from support.pages import assert_sound, go, panel


def test_an_api_replica_shows_summaries_and_live_assignments(kafka_settings, start_service, visit):
    env = kafka.environment(kafka_settings)
    cluster, replica = start_service(env=env, ready=False), start_service("--role", "api", env=env)
    cluster.wait_until_ready()
    game = Simulation(Scenario(users=60))

    def play(events):
        for table in game.run(events=events):
            cluster.http.post("/v1/events", content=json_lines(table)).raise_for_status()

    def status():
        return replica.http.get("/v1/insights/activity").json()

    play(8000)
    replica.wait_for(lambda: status()["model_version"] and (play(200) or status()["assignments"]))
    assert status()["totals"]["users"] > 30 and status()["received"]["counts"]["accepted"] > 0

    page = visit(replica.url)
    expect(panel(page, "Live assignments").locator("tbody tr").first).to_be_visible()
    go(page, "Strategies")
    expect(page.locator(".card .facts").first).to_contain_text("Session length")
    go(page, "Models")
    expect(panel(page, "Refits")).to_contain_text("Serving")
    assert_sound(page)

    user_id = status()["assignments"][0]["user_id"]
    cluster.http.delete(f"/v1/users/{user_id}").raise_for_status()
    replica.wait_for(lambda: all(change["user_id"] != user_id for change in status()["assignments"]), 60)
