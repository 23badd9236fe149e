"""Fixtures for the real broker. Each test process starts one, and each test has topics of its own."""

import uuid

import pytest


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    from support.kafka import start_broker

    broker = start_broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.kill()


@pytest.fixture
def kafka_settings(broker):
    from support.kafka import quick_settings

    return quick_settings(broker, f"t{uuid.uuid4().hex[:8]}")


@pytest.fixture
def start_node(kafka_settings, tmp_path):
    """start_node(folder's name, role, kafka={changed settings}, **session settings)"""
    from msgspec.structs import replace

    from playstyle.consumers.kafka.routing import shard_of
    from playstyle.consumers.kafka.topics import ensure_topics
    from playstyle.online.engine.settings import SessionSettings
    from support.kafka_nodes import USERS, Node

    assert {shard_of(user, kafka_settings.shards) for user in USERS} == {0, 1}
    ensure_topics(kafka_settings)
    nodes = []

    def start(name, role="worker", kafka=None, **sessions):
        settings = replace(kafka_settings, **kafka or {})
        nodes.append(Node(settings, SessionSettings(**sessions), tmp_path / name, role))
        return nodes[-1]

    yield start
    for node in nodes:
        node.stop()
