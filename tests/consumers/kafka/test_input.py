"""Reading the input topic: bad records, lag, and changes to the topic or the group."""

import uuid

import pytest
from kafka import TopicPartition

from playstyle.consumers.kafka import lag
from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from playstyle.online.engine.shard import Shard
from support.kafka import outputs, produce
from support.kafka_cluster import drained
from support.kafka_nodes import USERS, actions, decoded, idle_member
from support.service import wait_for


def test_bad_records_are_rejected_with_their_place_and_stop_nothing(kafka_settings, start_node):
    produce(kafka_settings, [*actions(), b"\xff\x00", b"[", *actions()])
    start_node("a").shows(2)
    sources = sorted(reject["source"] for reject in outputs(kafka_settings, "rejects"))
    assert sources == [f"{kafka_settings.topic}:0:3", f"{kafka_settings.topic}:1:3"]


@pytest.mark.parametrize("watch_seconds", [lag.PERIOD_SECONDS, 3600])
def test_an_input_topic_that_is_replaced_is_read_from_its_start(
    kafka_settings, start_node, monkeypatch, watch_seconds
):
    monkeypatch.setattr(lag, "PERIOD_SECONDS", watch_seconds)  # A slow watch leaves the worker to notice.
    node = start_node("a")
    produce(kafka_settings, actions())
    node.shows(1)
    with clients.admin(kafka_settings) as admin:
        old = ensure_topics(kafka_settings).topic_ids[kafka_settings.topic]
        admin.delete_topics([kafka_settings.topic])
    wait_for(lambda: ensure_topics(kafka_settings).topic_ids[kafka_settings.topic] != old)
    produce(kafka_settings, actions() + actions())
    node.shows(3)


def test_partitions_added_to_the_input_are_read_from_their_start(kafka_settings, start_node, monkeypatch):
    monkeypatch.setattr(clients, "METADATA_MS", 500)
    node = start_node("a")
    wait_for(lambda: node.status().ready)
    with clients.admin(kafka_settings) as admin:
        admin.create_partitions({kafka_settings.topic: 6})
    wait_for(lambda: len(ensure_topics(kafka_settings).partitions[kafka_settings.topic]) == 6)
    produce(kafka_settings, actions())
    node.shows(1)


def test_a_deleted_group_resumes_where_it_was_and_a_gap_stops_it(kafka_settings, start_node):
    first = start_node("a")
    produce(kafka_settings, actions())
    first.shows(1)
    first.stop()
    group = Topics(kafka_settings).group
    with clients.admin(kafka_settings) as admin:
        admin.delete_groups([group])
        assert admin.list_group_offsets(group) == {group: {}}
        produce(kafka_settings, actions())
        second = start_node("a")
        wait_for(lambda: drained(kafka_settings))
        second.shows(2)
        second.stop()

        produce(kafka_settings, actions())
        admin.delete_records({TopicPartition(kafka_settings.topic, index): 9 for index in (0, 1)})
    third = start_node("a")
    assert "offset 6 is next to be read, but it holds 9 to 9" in wait_for(lambda: third.status().problem)
    third.stop()
    produce(kafka_settings, actions())
    start_node("a", kafka={"accept_gaps": True}).shows(3)


def test_sessions_do_not_time_out_while_another_workers_input_lags(kafka_settings, start_node, monkeypatch):
    pass_time = Shard.pass_time  # Sped up, so that any time between two commits is enough to end a session.
    monkeypatch.setattr(Shard, "pass_time", lambda shard, seconds: pass_time(shard, 1e6 * seconds))
    node = start_node("a")
    wait_for(lambda: node.status().ready)

    def commits_knowing_of_the_lag():
        """A stale sample would stop the clock too."""
        sample, users = node.lag_sample, [uuid.uuid4().hex for _ in range(40)]
        node.submit(decoded(actions(users)))
        wait_for(lambda: any(node.actions([user]) == [1] for user in users))
        return sample.fresh

    def closed():
        return {row["user_id"] for row in outputs(kafka_settings, "sessions")} & set(USERS)

    with idle_member(kafka_settings):
        produce(kafka_settings, actions(["zed", "zed"]))
        wait_for(lambda: node.lag_sample and not node.lag_sample.input_caught_up)
        node.submit(decoded(actions()))
        wait_for(lambda: any(node.actions([user]) == [1] for user in USERS))
        for _ in range(3):
            wait_for(commits_knowing_of_the_lag)
        assert closed() == set()
    wait_for(lambda: closed() == set(USERS))
