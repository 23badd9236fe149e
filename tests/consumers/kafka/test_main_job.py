"""The whole path through `playstyle run`, with a plain client on either side."""

import csv
import gzip
import json
from collections import Counter

import pytest

from playstyle.online.engine.settings import SessionSettings
from support.kafka import create_topic, environment, outputs, produce
from support.kafka_cluster import Load, differences, drained, game, latest, recompute
from support.service import export, playstyle


def simulated_events(folder):
    playstyle("simulate", "--users", 60, "--events", 6000, "--out", folder / "events.jsonl")
    return folder / "events.jsonl", [
        json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()
    ]


def hanabi_events(real_data):
    path = real_data / "hanabi" / "events.csv.gz"
    with gzip.open(path, "rt") as file:
        return path, list(csv.DictReader(file))


def shape(session):
    return session["user_id"], session["session_id"], session["start"], session["end"], *session["actions"]


@pytest.mark.parametrize("source", ["simulated", "hanabi"])
def test_events_in_strategies_and_choices_out(source, request, kafka_settings, start_service, tmp_path):
    path, events = (
        hanabi_events(request.getfixturevalue("real_data"))
        if source == "hanabi"
        else simulated_events(tmp_path)
    )
    playstyle("ingest", path, "--data", tmp_path / "embedded")
    expected = export("sessions", tmp_path / "embedded")
    create_topic(kafka_settings, partitions=4)
    produce(kafka_settings, [*events, b"{not json"])
    service = start_service(env=environment(kafka_settings))

    service.wait_for(lambda: service.metric("playstyle_events_total") == len(events) + 1, what="every event")
    assert service.metric("playstyle_events_total", outcome="accepted") == len(events)
    assert service.metric("playstyle_rejects_total") == 1
    assert service.metric("playstyle_sessions") == len(expected)
    assert service.metric("playstyle_actions") == sum(len(session["actions"]) for session in expected)
    (reject,) = outputs(kafka_settings, "rejects")
    assert reject["raw"] == "{not json" and reject["source"].startswith(kafka_settings.topic)

    published = latest(outputs(kafka_settings, "sessions"), "session")
    still_open = [session for session in export("sessions", service.data) if session["open"]]
    assert len(still_open) == service.metric("playstyle_open_sessions")
    found = {session["id"]: session for session in published + still_open}
    assert Counter(map(shape, found.values())) == Counter(map(shape, expected))

    service.wait_for(lambda: service.user("u1")["strategy"], what="a refit by itself")
    user = service.user("u1")
    assert user["known"] and user["model_version"] >= 1
    assert user["sessions"] == sum(session["user_id"] == "u1" for session in expected)
    assert sum(user["strategies"].values()) == pytest.approx(1)
    choice = service.http.post("/v1/users/u1/choice", json={"offered": ["a", "b"]}).raise_for_status().json()
    assert choice["model_version"] >= 1
    assert sum(choice["probabilities"].values()) + (choice["no_purchase"] or 0) == pytest.approx(1)

    def announced():
        last = {each["user_id"]: each["strategy"] for each in outputs(kafka_settings, "assignments")}
        users = {session["user_id"] for session in expected}
        return last.keys() == users and all(service.user(name)["strategy"] == last[name] for name in users)

    service.wait_for(announced, what="every user's assignment")
    assert service.metric("playstyle_lag_records") == 0


def test_stopping_and_restarting_under_load_loses_and_repeats_nothing(
    kafka_settings, start_service, tmp_path
):
    create_topic(kafka_settings, partitions=3)
    env = environment(kafka_settings) | {
        "PLAYSTYLE_SESSIONS_GAP_SECONDS": 1,
        "PLAYSTYLE_REFIT_AUTOMATIC": "false",
    }
    service = start_service(env=env)
    load = Load(kafka_settings, 3, game(1, 40, 1))
    load.start()
    try:
        for _ in range(2):
            service.wait_for(lambda: service.metric("playstyle_events_total", outcome="accepted"))
            assert service.stop() == 0
            service.start()
    finally:
        load.stop()
    service.wait_for(lambda: drained(kafka_settings) and service.metric("playstyle_open_sessions") == 0)
    expected = recompute(kafka_settings, SessionSettings(gap_seconds=1), tmp_path / "single")
    service.wait_for(lambda: not differences(kafka_settings, expected, service.user), seconds=30)
