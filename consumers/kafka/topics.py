"""The topics' names and their creation."""

from dataclasses import dataclass

import msgspec
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import (
    InvalidReplicationFactorError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from ...online.formats import check_format
from .client import clients
from .client.clients import MAX_RECORD_BYTES, SetupError
from .client.reader import read_all
from .client.writer import Records, Writer
from .settings import KafkaSettings

FORMAT_VERSION = 1
DEFAULT_SHARDS = 8
SHARD_HASH = "murmur2"
DAY_MS = 86_400_000
TOMBSTONE_MS = 7 * DAY_MS  # A reader that was away for longer may have missed a deletion.

_LOG = {"cleanup.policy": "delete", "max.message.bytes": str(MAX_RECORD_BYTES)}
_COMPACTED = _LOG | {
    "cleanup.policy": "compact",
    "delete.retention.ms": str(TOMBSTONE_MS),
    "max.compaction.lag.ms": str(DAY_MS),  # Bounds how long an erased user's bytes remain.
    "segment.bytes": str(128 << 20),
}


class Topics:
    def __init__(self, settings: KafkaSettings) -> None:
        prefix = settings.prefix
        self.input = settings.topic
        self.sessions = f"{prefix}.sessions"
        self.purchases = f"{prefix}.purchases"
        self.assignments = f"{prefix}.assignments"
        self.rejects = f"{prefix}.rejects"
        self.routed = f"{prefix}.routed"
        self.state = f"{prefix}.state"
        self.positions = f"{prefix}.positions"  # A copy of the workers' offsets that does not expire.
        self.erasures = f"{prefix}.erasures"
        self.models = f"{prefix}.models"
        self.layout = f"{prefix}.layout"
        self.group = f"{prefix}.workers"
        self.refit_group = f"{prefix}.refit"


class _StoredLayout(msgspec.Struct):
    format: int
    shards: int
    hash: str


@dataclass(frozen=True)
class Layout:
    shards: int
    topic_ids: dict[str, str]  # A topic that is deleted and made again has a new id.
    partitions: dict[str, list[TopicPartition]]

    def same_topics(self, other: "Layout") -> bool:
        return self.topic_ids.items() <= other.topic_ids.items()


def ensure_topics(settings: KafkaSettings) -> Layout:
    """Create what is missing, the input topic too, and check the rest. Any number may do so at once."""
    topics = Topics(settings)
    with clients.admin(settings) as admin:
        _create(admin, settings, {topics.layout: (1, _COMPACTED)})
        shards = _agree_on_shards(settings, topics)
        wanted = {
            topics.sessions: (shards, _LOG),
            topics.purchases: (shards, _LOG),
            topics.rejects: (1, _LOG),
            topics.assignments: (shards, _COMPACTED),
            topics.routed: (shards, _LOG),
            topics.state: (shards, _COMPACTED),
            topics.positions: (1, _COMPACTED | {"segment.bytes": str(16 << 20)}),
            topics.erasures: (1, _COMPACTED),
            topics.models: (1, _COMPACTED),
        }
        if topics.input in (*wanted, topics.layout):
            raise SetupError(f"{topics.input} is one of Playstyle's own topics, and cannot be its input.")
        _create(admin, settings, wanted | {topics.input: (shards, {})})
        _check_compaction(admin, [name for name, (_, config) in wanted.items() if config != _LOG])
        layout = describe(admin, shards, [*wanted, topics.input])
    for name in (topics.routed, topics.state):
        if (count := len(layout.partitions[name])) != shards:
            raise SetupError(f"{name} has {count} partitions, but there are {shards} shards.")
    return layout


def describe(admin: KafkaAdminClient, shards: int, names: list[str]) -> Layout:
    found = admin.describe_topics(names)
    for topic in found:
        if topic["error_code"]:
            raise for_code(topic["error_code"])(topic["name"])
    return Layout(
        shards,
        {topic["name"]: str(topic.get("topic_id")) for topic in found},
        {t["name"]: [TopicPartition(t["name"], i) for i in range(len(t["partitions"]))] for t in found},
    )


def _create(
    admin: KafkaAdminClient, settings: KafkaSettings, wanted: dict[str, tuple[int, dict[str, str]]]
) -> None:
    missing = [topic["name"] for topic in admin.describe_topics(list(wanted)) if topic["error_code"]]
    if not missing:
        return
    replicas = settings.replication_factor or min(3, len(admin.describe_cluster()["brokers"]))
    durable = {"min.insync.replicas": str(2 if replicas >= 3 else 1)}
    request = {
        name: {"num_partitions": partitions, "replication_factor": replicas, "configs": config | durable}
        for name, (partitions, config) in wanted.items()
        if name in missing
    }
    for topic in admin.create_topics(request, raise_errors=False)["topics"]:
        error = for_code(topic["error_code"])
        if error in (TopicAuthorizationFailedError, InvalidReplicationFactorError, PolicyViolationError):
            raise SetupError(
                f"Kafka refuses to create {topic['name']}: {topic['error_message'] or error.message}"
            )
        if topic["error_code"] and error is not TopicAlreadyExistsError:
            raise error(f"{topic['name']}: {topic['error_message']}")
    admin.wait_for_topics(missing, timeout_ms=int(settings.timeout_seconds * 1000))


def _agree_on_shards(settings: KafkaSettings, topics: Topics) -> int:
    """The first layout written stands. Each has a key of its own, so compaction keeps it."""

    def stored() -> _StoredLayout | None:
        for batch in read_all(settings, topics.layout):
            return msgspec.json.decode(batch.values[0].as_py(), type=_StoredLayout)
        return None

    layout = stored()
    while layout is None:
        proposal = msgspec.json.encode(
            _StoredLayout(FORMAT_VERSION, settings.shards or DEFAULT_SHARDS, SHARD_HASH)
        )
        with Writer(settings) as writer:
            writer.write([Records.of(topics.layout, [(proposal, proposal)])])
        layout = stored()
    check_format(f"The topics {settings.prefix}.*", layout.format, FORMAT_VERSION)
    if layout.hash != SHARD_HASH or settings.shards not in (None, layout.shards):
        raise SetupError(
            f"The topics {settings.prefix}.* were made for {layout.shards} shards by {layout.hash}, "
            "which cannot change. Leave kafka.shards unset, or start afresh under another kafka.prefix."
        )
    return layout.shards


def _check_compaction(admin: KafkaAdminClient, names: list[str]) -> None:
    """A topic made by hand, or by a broker's auto-creation, would lose state to retention."""
    resources = [ConfigResource(ConfigResourceType.TOPIC, name, {"cleanup.policy": ""}) for name in names]
    for name, config in admin.describe_configs(resources, config_filter="all")["topic"].items():
        if config["cleanup.policy"]["value"] != "compact":
            raise SetupError(f"{name} must have cleanup.policy=compact, or Kafka will delete its records.")
