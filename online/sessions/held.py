"""The bodies that a user's record holds, in a third of the room, since each checkpoint writes them.

A row is three varints: its time and its sequence, each less the row before's, and its code less END.
Runs of attributes follow as they are.
"""

import numpy as np

from ...models.compiled import inner, kernel
from ..ragged import Array, Ragged, Records, copy_bytes
from ..varints import MOST_BYTES, read_varint, write_varint
from .bodies import ROW_BYTES
from .state import END, HELD, ROW


def pack_held(spans: Ragged, bodies: Array) -> Ragged:
    """Each user's bytes, from the bodies of the HELD spans in their order."""
    data, offsets = np.empty(3 * MOST_BYTES * len(bodies), np.uint8), np.zeros_like(spans.offsets)
    _pack(*spans, bodies, bodies.view(np.uint8), data, offsets)
    return Ragged(data[: offsets[-1]], offsets)


def unpack_held(spans: Array, data: Array) -> Array:
    bodies = np.empty(int(spans["size"].sum(where=spans["position"] == HELD)), ROW)
    _unpack(spans, data, bodies, bodies.view(np.uint8))
    return bodies


@kernel
def _pack(spans: Records, offsets: Array, rows: Records, row_bytes: Array, data: Array, ends: Array) -> None:
    at = first = 0
    for user in range(len(offsets) - 1):
        for s in range(offsets[user], offsets[user + 1]):
            span = spans[s]
            if span.position == HELD:
                at, runs = _pack_rows(span, rows, first, data, at), (span.size - span.rows) * ROW_BYTES
                copy_bytes(row_bytes, (first + span.rows) * ROW_BYTES, data, at, runs)
                at, first = at + runs, first + span.size
        ends[user + 1] = at


@inner
def _pack_rows(span: np.record, rows: Records, first: int, data: Array, at: int) -> int:
    time_us, sequence = span.first_us, 0
    for i in range(first, first + span.rows):
        row = rows[i]
        at = write_varint(data, at, row.time_us - time_us)
        at = write_varint(data, at, row.sequence - sequence)
        at = write_varint(data, at, row.code - END)
        time_us, sequence = row.time_us, row.sequence
    return at


@kernel
def _unpack(spans: Records, data: Array, rows: Records, row_bytes: Array) -> None:
    at = first = 0
    for s in range(len(spans)):
        span = spans[s]
        if span.position == HELD:
            at, runs = _unpack_rows(span, data, at, rows, first), (span.size - span.rows) * ROW_BYTES
            copy_bytes(data, at, row_bytes, (first + span.rows) * ROW_BYTES, runs)
            at, first = at + runs, first + span.size


@inner
def _unpack_rows(span: np.record, data: Array, at: int, rows: Records, first: int) -> int:
    time_us, sequence = span.first_us, 0
    for i in range(first, first + span.rows):
        later_us, at = read_varint(data, at)
        further, at = read_varint(data, at)
        code, at = read_varint(data, at)
        row, time_us, sequence = rows[i], time_us + later_us, sequence + further
        row.time_us, row.sequence, row.code = time_us, sequence, code + END
    return at
