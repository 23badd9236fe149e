"""Committed records from Kafka, a whole fetch at a time."""

import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.protocol.consumer import OffsetSpec

from ..settings import KafkaSettings
from . import clients, private
from .batches import Fetched


class Reader:
    """For one thread. `options` go to the client, which is `consumer`.

    `arrived` is set whenever `poll` has something to return, so one thread can wait on several readers.
    """

    def __init__(
        self, settings: KafkaSettings, arrived: threading.Event | None = None, **options: Any
    ) -> None:
        defaults = {
            "max_partition_fetch_bytes": 4 << 20,
            "fetch_max_bytes": 16 << 20,
            "max_poll_records": 1 << 20,
            # Without a session, every answer tells where every partition ends.
            "enable_incremental_fetch_sessions": False,
        }
        self.consumer = clients.consumer(settings, **defaults | options)
        private.poll_whole_fetches(self.consumer, arrived or threading.Event())

    def assign(self, positions: Mapping[TopicPartition, int | None]) -> None:
        """Read exactly these partitions, each from an offset or, for None, from its oldest record."""
        self.consumer.assign(list(positions))
        for partition, position in positions.items():
            if position is None:
                self.consumer.seek_to_beginning(partition)
            else:
                self.consumer.seek(partition, position)

    def poll(self, seconds: float) -> list[Fetched]:
        """Raises OffsetOutOfRangeError if retention has removed what was to be read next."""
        found: dict[TopicPartition, list[Any]] = self.consumer.poll(timeout_ms=int(seconds * 1000))
        if found:
            private.request_more(self.consumer)
        return [batch for batches in found.values() for batch in batches]

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=2000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def end_offsets(
    admin: KafkaAdminClient, partitions: list[TopicPartition], *, committed: bool = False
) -> dict[TopicPartition, int]:
    """Where the logs end, open transactions included; with `committed`, where the first open one begins.

    A restore must read to the former: a committed record can lie beyond another's open transaction.
    """
    isolation: Any = "read_committed" if committed else "read_uncommitted"
    found = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST), isolation)
    return {partition: each.offset for partition, each in found.items()}


def start_offsets(admin: KafkaAdminClient, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.EARLIEST))
    return {partition: each.offset for partition, each in found.items()}


def read_all(settings: KafkaSettings, topic: str) -> Iterator[Fetched]:
    """Everything that had been committed to a topic when the call began."""
    with clients.admin(settings) as admin:
        (description,) = admin.describe_topics([topic])
        partitions = [TopicPartition(topic, each["partition_index"]) for each in description["partitions"]]
        ends = {partition: end for partition, end in end_offsets(admin, partitions).items() if end}
    if not ends:
        return
    with Reader(settings, fetch_max_wait_ms=50) as reader:
        reader.assign(dict.fromkeys(ends))
        positions: dict[TopicPartition, int] = {}
        progressed = time.monotonic()
        while ends:
            for batch in reader.poll(0.5):
                if positions.get(batch.partition) != batch.next_offset:
                    positions[batch.partition] = batch.next_offset
                    if len(batch):
                        yield batch
                    progressed = time.monotonic()
                if batch.next_offset >= ends.get(batch.partition, 0):
                    ends.pop(batch.partition, None)
            # An open transaction ends within its timeout and the broker's next sweep.
            if time.monotonic() - progressed > 2 * settings.timeout_seconds:
                raise KafkaTimeoutError(f"{topic} could not be read to its end")
