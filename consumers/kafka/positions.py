"""Where a worker resumes. Kafka forgets an idle group's offsets, so each commit also writes a copy."""

import logging
from collections.abc import Mapping

from kafka import KafkaAdminClient, TopicPartition

from .client.clients import SetupError
from .client.reader import end_offsets, read_all, start_offsets
from .client.writer import Records
from .settings import KafkaSettings
from .topics import Layout, Topics

log = logging.getLogger(__name__)


def position_records(topics: Topics, layout: Layout, positions: Mapping[TopicPartition, int]) -> Records:
    pairs = [(_key(layout, partition), b"%d" % position) for partition, position in positions.items()]
    return Records.of(topics.positions, pairs, 0)


def resume_positions(
    settings: KafkaSettings,
    admin: KafkaAdminClient,
    layout: Layout,
    partitions: list[TopicPartition],
    committed: Mapping[TopicPartition, int],
) -> dict[TopicPartition, int]:
    """The group's offset; failing that its copy; failing that the oldest record. Raises at a gap."""
    copies: dict[bytes, bytes] = {}
    if any(partition not in committed for partition in partitions):
        for batch in read_all(settings, Topics(settings).positions):
            copies.update(batch.pairs())
    starts, ends = start_offsets(admin, partitions), end_offsets(admin, partitions)
    positions = {}
    for partition in partitions:
        start, end = starts[partition], ends[partition]
        position = committed.get(partition, int(copies.get(_key(layout, partition), start)))
        if not start <= position <= end:
            gap = (
                f"Kafka has lost records of {partition.topic}, partition {partition.partition}: "
                f"offset {position} is next to be read, but it holds {start} to {end}."
            )
            if not settings.accept_gaps:
                raise SetupError(f"{gap} To go on without them, restart with kafka.accept_gaps = true.")
            log.warning(gap)
        positions[partition] = min(max(position, start), end)
    return positions


def _key(layout: Layout, partition: TopicPartition) -> bytes:
    return f"{partition.topic}/{layout.topic_ids[partition.topic]}/{partition.partition}".encode()
