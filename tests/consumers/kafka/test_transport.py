"""What each role answers and acknowledges, in health and under pressure."""

import os

import pytest

from playstyle.consumers.transport import UnavailableError
from playstyle.online.counts import Counts
from playstyle.storage.users import UserStore
from support.kafka import outputs, paused, produce
from support.kafka_nodes import USERS, actions, decoded
from support.service import wait_for


def test_every_role_answers_for_the_users_it_should(kafka_settings, start_node):
    both, worker, api = start_node("a", "all"), start_node("b"), start_node("c", "api")
    wait_for(lambda: all(node.status().ready for node in (both, worker, api)) and worker.actions() is None)
    produce(kafka_settings, actions())
    counts = api.submit(decoded([*actions(), {"user_id": "ada"}])).result()
    assert counts == Counts(accepted=6, rejected=1)
    both.shows(2)
    api.shows(2)
    assert api.totals().actions == both.totals().actions == 12
    wait_for(lambda: sum(step.counts.accepted for step in api.followed) == 12)
    assert [reject["user_id"] for reject in outputs(kafka_settings, "rejects")] == ["ada"]
    wait_for(lambda: both.counts + worker.counts + api.counts == Counts(accepted=12, rejected=1))
    wait_for(lambda: 0 < sum(worker.actions([user]) == [2] for user in USERS) < len(USERS))


def test_with_the_broker_away_nothing_is_acknowledged_and_reads_go_on(kafka_settings, start_node, broker):
    node = start_node("a", "all", kafka={"timeout_seconds": 5})
    wait_for(lambda: node.status().ready)
    node.submit(decoded(actions())).result()
    node.shows(1)
    with paused(broker.process):
        with pytest.raises(UnavailableError):
            node.submit(decoded(actions(["zed"]))).result()
        wait_for(lambda: "has not answered" in (node.status().problem or ""))
        assert not node.status().ready
        with pytest.raises(UnavailableError, match="has not answered"):
            node.submit(decoded(actions()))
        assert node.actions() == [1] * len(USERS)
    wait_for(lambda: node.status().ready)
    node.submit(decoded(actions())).result()
    node.shows(2)


def test_a_flood_is_refused_and_what_was_acknowledged_is_kept(
    kafka_settings, start_node, broker, monkeypatch
):
    monkeypatch.setattr("playstyle.consumers.requests.MAX_QUEUED_EVENTS", 30)
    node, futures = start_node("a", "all"), []
    wait_for(lambda: node.status().ready)
    with paused(broker.process), pytest.raises(UnavailableError, match="Too many"):
        for _ in range(20):
            futures.append(node.submit(decoded(actions())))
            assert not futures[-1].done()
    assert all(future.result().accepted == len(USERS) for future in futures)
    node.shows(len(futures))


def test_a_full_disk_is_reported_and_loses_nothing(kafka_settings, start_node, monkeypatch):
    node, add_delta, pages = start_node("a", "all"), UserStore.add_delta, 1
    wait_for(lambda: node.status().ready)

    def add_within_limit(store, *arguments):
        store.database.connection.execute(f"PRAGMA max_page_count = {pages}")
        add_delta(store, *arguments)

    monkeypatch.setattr(UserStore, "add_delta", add_within_limit)
    produce(kafka_settings, [[event | {"event_id": os.urandom(50).hex()} for event in actions(USERS * 500)]])
    assert "disk is full" in wait_for(lambda: node.status().problem)
    pages = 1 << 30
    node.shows(500)
    wait_for(lambda: node.status().ready)
