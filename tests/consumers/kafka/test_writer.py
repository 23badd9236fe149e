import os

import pyarrow as pa
import pytest
from kafka import TopicPartition
from kafka.errors import IllegalStateError, KafkaError
from kafka.partitioner.default import murmur2
from msgspec.structs import replace

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.writer import Records, Writer
from support.kafka import create_topic, paused, records
from support.service import wait_for


@pytest.fixture
def member(kafka_settings):
    """A consumer that has joined a group on the test's topic."""
    create_topic(kafka_settings)
    with clients.consumer(
        kafka_settings, group_id=kafka_settings.prefix, auto_offset_reset="latest"
    ) as consumer:
        consumer.subscribe([kafka_settings.topic])
        wait_for(lambda: consumer.poll(200) or consumer.assignment())
        yield consumer


def one(settings, value):
    return [Records.of(settings.topic, [(b"key", value)])]


def test_a_plain_client_reads_what_was_written_in_bulk(kafka_settings):
    create_topic(kafka_settings, partitions=3)
    pairs = [(f"user {i % 700}", None if i % 9 == 0 else f"{i} " + "x" * (i % 2000)) for i in range(6000)]
    keys, values = map(pa.array, zip(*pairs, strict=True))
    with Writer(kafka_settings, kafka_settings.prefix) as writer:
        writer.write([Records(kafka_settings.topic, keys[:10], values[:10], compress=False)])
        ends = writer.write([Records(kafka_settings.topic, keys[10:], values[10:])])

    found = []
    with clients.consumer(kafka_settings, auto_offset_reset="earliest") as consumer:
        consumer.assign(list(ends))
        while len(found) < len(pairs):
            found += [record for batch in consumer.poll(100).values() for record in batch]
    for partition, end in ends.items():
        mine = [record for record in found if record.partition == partition.partition]
        expected = [p for p in pairs if (murmur2(p[0].encode()) & 0x7FFFFFFF) % 3 == partition.partition]
        assert [(r.key.decode(), r.value and r.value.decode()) for r in mine] == expected
        assert mine[-1].offset + 1 == end


def test_a_fenced_writer_raises_and_commits_nothing(kafka_settings):
    create_topic(kafka_settings)
    with Writer(kafka_settings, kafka_settings.prefix) as old:
        old.write(one(kafka_settings, b"first"))
        with Writer(kafka_settings, kafka_settings.prefix), pytest.raises(KafkaError):
            old.write(one(kafka_settings, b"fenced"))
    assert records(kafka_settings, kafka_settings.topic) == [(b"key", b"first")]


def test_a_failed_batch_takes_the_other_records_and_the_offsets_with_it(kafka_settings, member):
    small, partition = f"{kafka_settings.prefix}.small", TopicPartition(kafka_settings.topic, 0)
    create_topic(kafka_settings, small, configs={"max.message.bytes": "1000"})
    too_large = Records.of(small, [(b"a", b"fits"), (b"b", os.urandom(2000))])
    writer = Writer(kafka_settings, kafka_settings.prefix)
    with pytest.raises(KafkaError):
        writer.write([*one(kafka_settings, b"lost"), too_large], {partition: 5}, member.group_metadata())
    with pytest.raises(IllegalStateError):
        writer.write([])

    with Writer(kafka_settings, kafka_settings.prefix) as writer:
        writer.write(one(kafka_settings, b"next"))
    assert records(kafka_settings, kafka_settings.topic) == [(b"key", b"next")]
    assert records(kafka_settings, small) == []
    assert member.committed(partition) is None


def test_a_member_that_left_its_group_cannot_commit(kafka_settings, member):
    partition, membership = TopicPartition(kafka_settings.topic, 0), member.group_metadata()
    with Writer(kafka_settings, kafka_settings.prefix) as writer:
        writer.write(one(kafka_settings, b"member"), {partition: 1}, membership)
        member.unsubscribe()
        with pytest.raises(KafkaError):
            writer.write(one(kafka_settings, b"zombie"), {partition: 2}, membership)
    with Writer(kafka_settings, kafka_settings.prefix) as writer:
        writer.write(one(kafka_settings, b"next"))
    assert [value for _, value in records(kafka_settings, kafka_settings.topic)] == [b"member", b"next"]
    assert member.committed(partition) == 1


@pytest.mark.parametrize("step", ["records", "offsets"])
def test_no_step_waits_for_ever_on_a_silent_broker(kafka_settings, member, broker, step):
    offsets = {TopicPartition(kafka_settings.topic, 0): 1}
    writer = Writer(replace(kafka_settings, timeout_seconds=3), kafka_settings.prefix)
    writer.write(one(kafka_settings, b"first"))
    rows = one(kafka_settings, b"unsent") if step == "records" else []
    with paused(broker.process), pytest.raises(KafkaError):
        writer.write(rows, offsets, member.group_metadata())
    Writer(kafka_settings, kafka_settings.prefix).close()
    assert records(kafka_settings, kafka_settings.topic) == [(b"key", b"first")]
    assert member.committed(*offsets) is None
