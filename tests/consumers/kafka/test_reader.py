import random
import time

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.errors import CorruptRecordError, OffsetOutOfRangeError
from kafka.record.memory_records import MemoryRecordsBuilder

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.batches import read_batch
from playstyle.consumers.kafka.client.reader import Reader, end_offsets
from playstyle.consumers.kafka.client.writer import Records, Writer
from support.kafka import create_topic, produce, records
from support.service import wait_for


def transactional(settings, name, **options):
    producer = KafkaProducer(
        bootstrap_servers=settings.brokers, transactional_id=settings.prefix + name, **options
    )
    producer.init_transactions()
    return producer


def log_end(settings):
    partition = TopicPartition(settings.topic, 0)
    with clients.admin(settings) as admin:
        return end_offsets(admin, [partition])[partition]


def by_poll(settings, start, end):
    partition, found = TopicPartition(settings.topic, 0), []
    with clients.consumer(settings, fetch_max_wait_ms=20) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        while consumer.position(partition) < end:
            found += [(r.offset, r.timestamp, r.key, r.value) for r in consumer.poll(50).get(partition, [])]
    return found


def by_reader(settings, start, end, **options):
    found, position = [], start
    with Reader(settings, **options) as reader:
        reader.assign({TopicPartition(settings.topic, 0): start})
        while position < end:
            for batch in reader.poll(1):
                columns = batch.offsets.tolist(), batch.timestamps_ms.tolist()
                found += zip(*columns, batch.keys.to_pylist(), batch.values.to_pylist(), strict=True)
                position = batch.next_offset
    return found


@pytest.mark.parametrize("times", ["CreateTime", "LogAppendTime"])
def test_the_reader_yields_exactly_what_poll_yields(kafka_settings, times):
    create_topic(kafka_settings, configs={"message.timestamp.type": times})
    rng = random.Random(1)
    producers = [
        transactional(kafka_settings, str(codec), compression_type=codec, linger_ms=50, retry_backoff_ms=5)
        for codec in (None, "gzip", "snappy", "lz4", "zstd")
    ]
    plain = KafkaProducer(bootstrap_servers=kafka_settings.brokers, linger_ms=50)
    committed = 0
    for _ in range(4):
        sent = dict.fromkeys([*producers, plain], 0)
        for producer in producers:
            producer.begin_transaction()
        for producer in rng.sample(list(sent) * 2, 2 * len(sent)):
            for _ in range(rng.randint(1, 30)):
                key = rng.choice([None, b"", rng.randbytes(9)])
                value = rng.choice([b"", b"abc" * rng.randint(1, 300), None if key else b"x"])
                headers = rng.choice([[], [("trace", b"1"), ("empty", b"")]])
                producer.send(kafka_settings.topic, value, key, headers, timestamp_ms=rng.randint(1, 10**12))
                sent[producer] += 1
            producer.flush()
        committed += sent[plain]
        for producer in producers:
            if rng.random() < 0.5:
                producer.abort_transaction()
            else:
                producer.commit_transaction()
                committed += sent[producer]
    for producer in [*producers, plain]:
        producer.close()

    end = log_end(kafka_settings)
    assert len(by_poll(kafka_settings, 0, end)) == committed < end - 100
    for start in [0, *rng.sample(range(end), 4)]:
        expected = by_poll(kafka_settings, start, end)
        assert by_reader(kafka_settings, start, end) == expected
        assert by_reader(kafka_settings, start, end, max_partition_fetch_bytes=3000) == expected


def test_reading_to_the_end_finishes_on_logs_that_are_empty_aborted_or_end_in_a_marker(kafka_settings):
    topic = kafka_settings.topic
    create_topic(kafka_settings)
    assert records(kafka_settings, topic) == []
    with transactional(kafka_settings, "a") as producer:
        producer.begin_transaction()
        producer.send(topic, b"aborted").get()
        producer.abort_transaction()
        assert records(kafka_settings, topic) == []
        producer.begin_transaction()
        producer.send(topic, b"kept")
        producer.commit_transaction()
    assert records(kafka_settings, topic) == [(None, b"kept")]


def test_a_compacted_log_with_emptied_markers_is_read(kafka_settings):
    topic = kafka_settings.topic
    eager = {"segment.ms": "50", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1"}
    create_topic(kafka_settings, configs={"cleanup.policy": "compact", **eager})
    # The marker that aborts a dead producer's transaction is kept, emptied, for the sake of its epoch.
    with transactional(kafka_settings, "") as dead:
        dead.begin_transaction()
        dead.send(topic, b"old", b"key").get()
        Writer(kafka_settings, kafka_settings.prefix).close()

    def client_fails():
        with Writer(kafka_settings) as writer:
            writer.write([Records.of(topic, [(b"key", b"new")])])
        time.sleep(0.1)
        try:
            by_poll(kafka_settings, 0, log_end(kafka_settings))
        except RuntimeError:  # The client's own reader cannot pass the marker once it is emptied.
            return True

    wait_for(client_fails, 60)
    assert set(records(kafka_settings, topic)) == {(b"key", b"new")}


def test_a_gap_raises(kafka_settings):
    create_topic(kafka_settings)
    produce(kafka_settings, [b"a", b"b", b"c"])
    with clients.admin(kafka_settings) as admin:
        admin.delete_records({TopicPartition(kafka_settings.topic, 0): 2})
    with pytest.raises(OffsetOutOfRangeError):
        by_reader(kafka_settings, 1, 3)


def test_a_flipped_bit_is_found():
    builder = MemoryRecordsBuilder(2, 0, 1000)
    builder.append(1, b"key", b"value")
    builder.close()
    fetched = bytearray(builder.buffer())
    assert read_batch(TopicPartition("t", 0), fetched, 0, 1, []).values.to_pylist() == [b"value"]
    fetched[-3] ^= 1
    with pytest.raises(CorruptRecordError, match="checksum"):
        read_batch(TopicPartition("t", 0), fetched, 0, 1, [])
