"""What a fetch brings from one partition, as columns of its committed records."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from crc32c import crc32c
from kafka import TopicPartition, codec
from kafka.errors import CorruptRecordError, UnsupportedVersionError
from kafka.record.default_records import DefaultRecordBatch

from .wire import Integers, split_records

# Base offset, length, leader epoch, magic, checksum, attributes, last offset's delta, first and
# greatest times, producer id, its epoch, base sequence, record count.
_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH_END, _CHECKSUM_END = 12, 21
_CODEC, _BROKER_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
_NO_VALUES = pa.array([], pa.large_binary())
_NO_INTEGERS = np.empty(0, np.int64)

# A fetch is limited in compressed bytes. Past this many inflated ones, the rest is fetched again.
MAX_INFLATED_BYTES = 64 << 20


@dataclass(frozen=True)
class Fetched:
    """Consecutive records of one partition. It may hold none, and still tell where the log ends."""

    partition: TopicPartition
    keys: pa.Array  # large_binary; null where a record has none.
    values: pa.Array  # The same; a null is a tombstone.
    offsets: Integers
    timestamps_ms: Integers
    next_offset: int  # Where to resume: past these records, and any markers and aborted records.
    end_offset: int  # The last stable offset at the time of the fetch.
    leader_epoch: int = -1

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def at_end(self) -> bool:
        return self.next_offset >= self.end_offset

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """Each record's key and value, as bytes or None."""
        return zip(self.keys.to_pylist(), self.values.to_pylist(), strict=True)


def read_batch(
    partition: TopicPartition,
    fetched: bytes,
    position: int,
    end_offset: int,
    aborted: Iterable[tuple[int, int]],
) -> Fetched:
    """`aborted` holds the (first offset, producer id) of each aborted transaction in the fetch."""
    to_abort = sorted(aborted, reverse=True)
    aborting: set[int] = set()
    view = memoryview(fetched)
    bodies, rows = [], []
    at, inflated, next_offset, leader_epoch = 0, 0, position, -1
    while at + _HEADER.size <= len(view) and inflated < MAX_INFLATED_BYTES:
        base, length, epoch, magic, checksum, flags, span, first_ms, last_ms, producer, _, _, count = (
            _HEADER.unpack_from(view, at)
        )
        start, at = at, at + _LENGTH_END + length
        if at > len(view):
            break  # The broker cuts the last batch at the size limit.
        if magic != 2:
            raise UnsupportedVersionError(f"{partition} holds records in a format older than Kafka 0.11")
        if crc32c(view[start + _CHECKSUM_END : at]) != checksum:
            raise CorruptRecordError(f"The batch at offset {base} of {partition} fails its checksum")
        next_offset, leader_epoch = max(next_offset, base + span + 1), epoch
        if flags & _TRANSACTIONAL:
            while to_abort and to_abort[-1][0] <= base + span:
                aborting.add(to_abort.pop()[1])
            if producer in aborting:
                # Compaction leaves control batches that have no record.
                if flags & _CONTROL and count and next(iter(DefaultRecordBatch(view[start:at]))).abort:
                    aborting.remove(producer)
                continue
        if flags & _CONTROL or not count:
            continue
        body = view[start + _HEADER.size : at]
        if flags & _CODEC:
            body = _DECOMPRESS[flags & _CODEC](bytes(body))
        bodies.append(body)
        inflated += len(body)
        rows.append((len(body), count, base, *((last_ms, 0) if flags & _BROKER_TIME else (first_ms, 1))))
    columns = _NO_VALUES, _NO_VALUES, _NO_INTEGERS, _NO_INTEGERS
    if rows:
        try:
            columns = split_records(b"".join(bodies), np.array(rows, np.int64), position)
        except ValueError as error:
            raise CorruptRecordError(f"After offset {position} of {partition}, {error}") from error
    return Fetched(partition, *columns, next_offset, end_offset, leader_epoch)
