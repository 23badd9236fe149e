from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.errors import KafkaConnectionError
from msgspec.structs import replace

from playstyle.consumers.kafka.client.clients import SetupError
from playstyle.consumers.kafka.settings import KafkaSettings
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from support.kafka import create_topic, free_port


def test_processes_that_start_together_agree_and_the_shard_count_is_stored(kafka_settings):
    create_topic(kafka_settings, partitions=5)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(ensure_topics, [kafka_settings] * 2)
    assert first == second == ensure_topics(replace(kafka_settings, shards=None))
    assert first.shards == 2
    assert len(first.partitions[kafka_settings.topic]) == 5
    assert len(set(first.topic_ids.values())) == len(first.topic_ids)
    with pytest.raises(SetupError, match="made for 2 shards"):
        ensure_topics(replace(kafka_settings, shards=3))


def test_a_state_topic_that_is_not_compacted_is_refused(kafka_settings):
    create_topic(kafka_settings, Topics(kafka_settings).state, partitions=2)
    with pytest.raises(SetupError, match=r"state must have cleanup\.policy=compact"):
        ensure_topics(kafka_settings)


def test_a_broker_that_is_not_there_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(KafkaConnectionError, match=f"cannot connect to {address}"):
        ensure_topics(KafkaSettings(brokers=address, timeout_seconds=1))
