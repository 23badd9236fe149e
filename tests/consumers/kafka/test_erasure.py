"""An erasure reaches every topic and disk, and nothing brings the user back."""

import time

import pytest

from playstyle.consumers.kafka import replica
from playstyle.consumers.kafka.client.reader import read_all
from playstyle.consumers.kafka.outputs import read_erasures
from playstyle.consumers.kafka.routing import shard_of
from playstyle.consumers.kafka.topics import Topics
from playstyle.consumers.transport import UnavailableError
from playstyle.online.user_keys import user_key
from playstyle.storage.database import Database
from playstyle.storage.users import UserStore
from support.kafka import compact_eagerly, produce, records
from support.kafka_cluster import drained
from support.kafka_nodes import USERS, actions, decoded, idle_member
from support.service import wait_for


def test_an_erasure_is_not_overtaken_by_earlier_input(kafka_settings, start_node):
    api = start_node("a", "api", kafka={"timeout_seconds": 3})
    wait_for(lambda: api.status().ready)
    produce(kafka_settings, actions())
    with pytest.raises(UnavailableError, match="Nothing was erased"):
        api.forget("ada").result()
    patient = start_node("b", "api")
    wait_for(lambda: patient.status().ready)
    erased = patient.forget("ada")
    start_node("c")
    erased.result()
    wait_for(lambda: drained(kafka_settings) and api.actions() == [0, 1, 1, 1, 1, 1])


def test_an_erased_user_leaves_the_compacted_topics_and_every_disk(kafka_settings, start_node, monkeypatch):
    topics, user = Topics(kafka_settings), "someone-who-asked"
    worker, live, away, long_away = (
        start_node("a"),
        start_node("b", "api"),
        start_node("c", "api"),
        start_node("d", "api"),
    )
    produce(kafka_settings, actions([user, *USERS]))
    worker.shows(1)
    worker.stop()
    for node in (away, long_away):
        wait_for(
            lambda node=node: (
                len(UserStore(Database(node.folder)).users_after(shard_of(user, 2), b"p", 9)) > 1
            )
        )
        node.stop()
        assert user.encode() in node.bytes_on_disk()

    worker = start_node("a", checkpoint_seconds=0.2)
    before_ms = time.time() * 1000
    live.forget(user).result()
    ((key, cutoff_ms),) = [
        entry for batch in read_all(kafka_settings, topics.erasures) for entry in read_erasures(batch)
    ]
    assert key == user_key(user) and cutoff_ms >= before_ms
    assert records(kafka_settings, topics.assignments) == [(user.encode(), None)]
    away = start_node("c", "api")
    for node in (worker, live, away):
        wait_for(lambda node=node: node.actions([user]) == [0] and user.encode() not in node.bytes_on_disk())

    def tombstone_is_gone():
        live.submit(decoded(actions())).result()  # Only a log that grows is compacted.
        time.sleep(0.3)
        return not any(user.encode() in key for key, _ in records(kafka_settings, topics.state))

    compact_eagerly(kafka_settings, topics.state, {"delete.retention.ms": "100"})
    wait_for(tombstone_is_gone)
    monkeypatch.setattr(replica, "TOMBSTONE_MS", replica.DAY_MS + 100)
    for node in (start_node("d", "api"), start_node("empty", "api")):
        wait_for(lambda node=node: node.actions([user]) == [0] and node.actions() == worker.actions())
        assert user.encode() not in node.bytes_on_disk()


def test_a_worker_keeps_no_copy_of_a_shard_that_it_lost(kafka_settings, start_node):
    node = start_node("a", checkpoint_seconds=0.01)
    produce(kafka_settings, actions())
    store = UserStore(Database(node.folder))
    wait_for(lambda: store.shards() == [0, 1])
    with idle_member(kafka_settings):
        wait_for(lambda: len(store.shards()) == 1)
