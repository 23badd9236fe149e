"""Records to Kafka in bulk, durably, and in transactions if asked."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from kafka import TopicPartition
from kafka.errors import IllegalStateError
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from ..settings import KafkaSettings
from . import clients, private
from .wire import Column, Integers, join_records, murmur2_partitions

BATCH_BYTES = 1_000_000  # Within Kafka's default limit, which a game's own topic may have.


@dataclass(frozen=True)
class Records:
    """Rows for one topic. Keys and values are string or binary columns; a null value is a tombstone."""

    topic: str
    keys: Column
    values: Column
    partition: int | Integers | None = None  # By default, by the key as Java's partitioner does it.
    compress: bool = True

    @classmethod
    def of(
        cls, topic: str, pairs: Sequence[tuple[bytes | None, bytes | None]], partition: int | None = None
    ) -> Self:
        keys, values = (pa.array([pair[i] for pair in pairs], pa.large_binary()) for i in (0, 1))
        return cls(topic, keys, values, partition)


class _Encoded(NamedTuple):
    partition: TopicPartition
    size: int  # In records.
    body: memoryview
    compress: bool


class Writer:
    """For one thread. With a transactional id, each `write` is a transaction, and any earlier
    writer with that id is fenced.

    An error closes the writer, since the client would carry a failed transaction's offsets into the
    next. A transaction that raised may still have been committed.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        transactional_id: str | None = None,
        topic_ids: Mapping[str, str] | None = None,
    ) -> None:
        """An offset is committed with its topic's id, since a topic's name can be used again."""
        self._topic_ids = topic_ids or {}
        self.closed = False
        self._transactional = transactional_id is not None
        self._timeout_seconds = settings.timeout_seconds
        self._producer = clients.producer(settings, transactional_id)
        private.never_split(self._producer)
        try:
            if self._transactional:
                self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def write(
        self,
        records: Iterable[Records],
        offsets: Mapping[TopicPartition, int] | None = None,
        member: ConsumerGroupMetadata | None = None,
    ) -> dict[TopicPartition, int]:
        """Return, once all is durable, the offset after the last record in each partition written.

        `offsets` are committed with the records, and only if `member` still belongs to its group.
        """
        if self.closed:
            raise IllegalStateError("This writer is closed.")
        try:
            batches = [batch for rows in records if len(rows.keys) for batch in self._encode(rows)]
            deadline = time.monotonic() + self._timeout_seconds
            if self._transactional:
                self._producer.begin_transaction()
            ends = self._send(batches, deadline)
            if offsets:
                assert member is not None and member.generation_id >= 0, "only a generation fences"
                stamped = {
                    partition: OffsetAndMetadata(offset, self._topic_ids.get(partition.topic, ""), -1)
                    for partition, offset in offsets.items()
                }
                private.send_offsets(self._producer, stamped, member, deadline - time.monotonic())
            if self._transactional:
                private.commit(self._producer, deadline - time.monotonic())
        except BaseException:
            self.close()
            raise
        return ends

    def _encode(self, rows: Records) -> list[_Encoded]:
        partition_count = len(self._producer.partitions_for(rows.topic))
        if rows.partition is None:
            partitions = murmur2_partitions(rows.keys, partition_count)
        else:
            partitions = np.broadcast_to(rows.partition, len(rows.keys))
        bodies = join_records(rows.keys, rows.values, partitions, BATCH_BYTES)
        return [
            _Encoded(TopicPartition(rows.topic, index), count, body, rows.compress)
            for index, count, body in bodies
        ]

    def _send(self, batches: list[_Encoded], deadline: float) -> dict[TopicPartition, int]:
        futures = [private.append_batch(self._producer, *batch) for batch in batches]
        private.wake(self._producer)
        # The client would commit although a batch had failed or expired, so each one is checked.
        ends = {}
        for batch, future in zip(batches, futures, strict=True):
            ends[batch.partition] = future.get(max(deadline - time.monotonic(), 0.001)).offset + batch.size
        return ends

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            private.discard(self._producer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
