"""The routing hop: decoded events go, thousands in a record, to the partition of their user's shard."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ...online.formats import check_format
from ...online.packing import filled_columns, pack, unpack
from .client.batches import Fetched
from .client.wire import murmur2_partitions
from .client.writer import Records

FORMAT = 2
_KEY = struct.Struct(">Bq")  # The format, and when the oldest of the events arrived, in Unix milliseconds.
_RECORD_BYTES = 2 << 20  # Before compression.


def shard_of(user_id: str, shards: int) -> int:
    return int(murmur2_partitions(pa.array([user_id.encode(errors="replace")]), shards)[0])


def route(topic: str, events: pa.Table, shards: int, arrived_ms: int) -> Records:
    """Each shard's events keep their order."""
    owners = murmur2_partitions(events["user_id"], shards).astype(np.uint16)
    grouped = filled_columns(events).combine_chunks().take(np.argsort(owners, kind="stable"))
    values, partitions, start = [], [], 0
    for shard, count in enumerate(np.bincount(owners).tolist()):
        for piece in _pieces(grouped.slice(start, count)) if count else ():
            values.append(pack(piece))
            partitions.append(shard)
        start += count
    keys = pa.array([_KEY.pack(FORMAT, arrived_ms)] * len(values), pa.large_binary())
    return Records(topic, keys, pa.array(values, pa.large_binary()), np.array(partitions), compress=False)


def _pieces(events: pa.Table) -> Iterator[pa.Table]:
    if events.num_rows == 1 or events.nbytes <= _RECORD_BYTES:
        yield events
    else:
        yield from _pieces(events.slice(0, events.num_rows // 2))
        yield from _pieces(events.slice(events.num_rows // 2))


def read_routed(batch: Fetched) -> Iterator[tuple[pa.Table, int]]:
    """Each record's events, and when the oldest of them arrived."""
    for key, value in zip(batch.keys, batch.values, strict=True):
        found, arrived_ms = _KEY.unpack_from(key.as_py())
        check_format(f"A record of {batch.partition.topic}", found, FORMAT)
        yield unpack(value.as_buffer()), arrived_ms
