"""A shard's way from one disk to another through the state topic."""

import os
import time

from kafka import KafkaProducer

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.group import Membership
from playstyle.consumers.kafka.routing import shard_of
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from playstyle.online.engine.shard import Shard
from support.kafka import produce, records
from support.kafka_nodes import USERS, actions, decoded
from support.service import wait_for


def open_transaction(settings, name, topic, partition=0):
    producer = KafkaProducer(
        bootstrap_servers=settings.brokers, transactional_id=name, transaction_timeout_ms=600_000
    )
    producer.init_transactions()
    producer.begin_transaction()
    producer.send(topic, b"never committed", b"M", partition=partition).get()
    return producer


def test_a_restore_waits_for_what_was_committed_beyond_an_open_transaction(kafka_settings, start_node):
    first = start_node("a")
    produce(kafka_settings, actions())
    first.shows(1)
    with open_transaction(kafka_settings, kafka_settings.prefix, Topics(kafka_settings).state) as stranger:
        produce(kafka_settings, actions())
        first.shows(2)
        first.stop()
        produce(kafka_settings, actions())
        second = start_node("b")
        held, free = ([user for user in USERS if shard_of(user, 2) == shard] for shard in (0, 1))
        # It has restored all that it can read of the one shard, and has since committed on the other.
        wait_for(lambda: second.actions(held) and second.actions(free) == [3] * len(free))
        bystander = next(user for user in map(str, range(99)) if shard_of(user, 2) == 1)
        second.submit(decoded(actions([bystander])))
        wait_for(lambda: second.actions([bystander]) == [1])
        assert not second.status().ready and second.actions(held) == [1] * len(held)
        stranger.abort_transaction()
    second.shows(3)


def test_a_dead_workers_open_transaction_does_not_hold_up_the_next(kafka_settings, start_node):
    topics = Topics(kafka_settings)
    with open_transaction(kafka_settings, f"{topics.group}.dead", topics.state):
        produce(kafka_settings, actions())
        start_node("a").shows(1)


def test_a_shard_moves_away_and_back_also_in_the_middle_of_a_restore(kafka_settings, start_node, monkeypatch):
    first = start_node("a", "all")
    wait_for(lambda: first.status().ready)
    for count in range(1, 9):
        first.submit(decoded(actions()))
        first.shows(count)
    run, slow = Shard.run, True

    def slow_restore(shard, delta, model):
        time.sleep(0.3 if slow and delta.header.sequence <= 8 else 0)
        return run(shard, delta, model)

    monkeypatch.setattr(Shard, "run", slow_restore)
    second = start_node("b")
    wait_for(lambda: second.status().restore_remaining)
    first.submit(decoded(actions())).result()
    second.stop()
    assert second.counts.accepted == 0
    first.shows(9)

    slow = False
    second = start_node("b")
    wait_for(lambda: second.status().ready)
    first.submit(decoded(actions()))
    wait_for(lambda: second.counts.accepted)
    second.stop()
    first.submit(decoded(actions()))
    first.shows(11)
    wait_for(lambda: first.counts.accepted + second.counts.accepted == 11 * len(USERS))


def test_a_restore_longer_than_the_poll_interval_keeps_its_place(kafka_settings, start_node, monkeypatch):
    first = start_node("a")
    for count in range(1, 13):
        produce(kafka_settings, actions())
        first.shows(count)
    with monkeypatch.context() as patch:
        patch.setattr("playstyle.consumers.kafka.worker.Worker.finish", lambda _: None)  # No checkpoint.
        first.stop()
    run, assigned, assignments = Shard.run, Membership.on_partitions_assigned, []
    monkeypatch.setattr(Shard, "run", lambda *arguments: time.sleep(0.25) or run(*arguments))
    monkeypatch.setattr(Membership, "on_partitions_assigned", lambda *a: assignments.append(assigned(*a)))
    monkeypatch.setattr("playstyle.consumers.kafka.client.group.stall_seconds", lambda _: 4)

    second = start_node("b")
    wait_for(lambda: second.status().restore_remaining)
    assert not second.status().ready and second.actions() is None
    produce(kafka_settings, actions())
    second.shows(13)
    assert len(assignments) == 1


def test_a_disk_from_other_topics_is_rebuilt(kafka_settings, start_node):
    first = start_node("a", "all")
    produce(kafka_settings, actions() * 3)
    first.shows(3)
    first.stop()
    with clients.admin(kafka_settings) as admin:
        names = list(ensure_topics(kafka_settings).topic_ids)
        admin.delete_topics(names)
        wait_for(lambda: not set(names) & set(admin.list_topics()))
    other = start_node("b", checkpoint_seconds=0.01)
    wait_for(lambda: other.status().ready)
    for count in (1, 2):  # The new log grows past the old disk's position.
        produce(kafka_settings, actions())
        other.shows(count)
    start_node("a", "api").shows(2)


def test_deltas_and_users_larger_than_a_record_are_carried(kafka_settings, start_node):
    worker, api = start_node("a"), start_node("b", "api")
    wait_for(lambda: api.status().ready)
    events = [event | {"event_id": os.urandom(100).hex()} for event in actions(["ada"] * 40_000)]
    api.submit(decoded(events)).result()
    wait_for(lambda: api.actions(["ada"]) == [40_000])
    deltas = [
        value for key, value in records(kafka_settings, Topics(kafka_settings).state) if key[:1] == b"D"
    ]
    assert sum(map(len, deltas)) > 4 << 20 and max(map(len, deltas)) < 1 << 20
    worker.stop()
    fresh = start_node("c", "api")
    wait_for(lambda: fresh.actions(["ada"]) == [40_000])
