"""The real broker, and plain clients that play the game's and the studio's parts."""

import contextlib
import json
import runpy
import signal
from pathlib import Path

import msgspec
from kafka import KafkaProducer
from kafka.admin import ConfigResource, ConfigResourceType

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.reader import read_all
from playstyle.consumers.kafka.settings import KafkaSettings

_script = runpy.run_path(str(Path(__file__).parents[2] / "deploy" / "kafka" / "broker.py"))
Broker, free_port = _script["Broker"], _script["free_port"]


def start_broker(folder, listeners=None, properties=None):
    quick = {"log.cleaner.backoff.ms": "300", "log.initial.task.delay.ms": "0"}
    broker = Broker(folder, free_port(), listeners, quick | (properties or {}))
    broker.start()
    return broker


def quick_settings(broker, prefix):
    """Topics of their own, in two shards, with short waits."""
    return KafkaSettings(
        brokers=broker.address,
        topic=f"{prefix}.events",
        prefix=prefix,
        shards=2,
        commit_seconds=0.05,
        session_timeout_seconds=3,
    )


@contextlib.contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def environment(settings):
    """The variables that give `playstyle` these KafkaSettings."""

    def flatten(prefix, values):
        for key, value in values.items():
            if isinstance(value, dict):
                yield from flatten(f"{prefix}_{key.upper()}", value)
            elif value is not None:
                yield f"{prefix}_{key.upper()}", value if isinstance(value, str) else json.dumps(value)

    return dict(flatten("PLAYSTYLE_KAFKA", msgspec.to_builtins(settings)))


def create_topic(settings, name=None, partitions=1, configs=None):
    with clients.admin(settings) as admin:
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}
        admin.create_topics({name or settings.topic: topic}, wait_for_metadata=True)


def compact_eagerly(settings, topic, more=None):
    """Have the broker compact a topic within a second or so of each write."""
    eager = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0", "file.delete.delay.ms": "100"}
    eager |= more or {}
    with clients.admin(settings) as admin:
        admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, eager)], incremental=True)


def produce(settings, events):
    """Send events (dicts or bytes) with no keys, to the input topic's partitions in turn."""
    with KafkaProducer(
        bootstrap_servers=settings.brokers, linger_ms=5, allow_auto_create_topics=False
    ) as producer:
        count = len(producer.partitions_for(settings.topic))
        values = (event if isinstance(event, bytes) else json.dumps(event).encode() for event in events)
        futures = [
            producer.send(settings.topic, value, partition=i % count) for i, value in enumerate(values)
        ]
        for future in futures:
            future.get(timeout=120)


def records(settings, topic):
    """Every committed (key, value) of a topic."""
    return [pair for batch in read_all(settings, topic) for pair in batch.pairs()]


def outputs(settings, name):
    """Every committed object of an output topic, such as "sessions"."""
    return [json.loads(value) for _, value in records(settings, f"{settings.prefix}.{name}") if value]
