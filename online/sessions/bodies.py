"""A span's body: its events, as they are stored for as long as it may be cut afresh.

A body is a ROW for each event. If any has attributes, runs follow, padded to a whole number of ROWs: how many
events in a row have the same attributes, as a uint32, and then those attributes as a pool holds them.
"""

import numpy as np

from ...models.compiled import inner, kernel
from ..attributes import ACTION_NAME, DIMENSION, MEASURE
from ..latest import (
    KEY_AT,
    NO_ATTRIBUTES,
    TABLE,
    TABLE_ROOM,
    cells_of,
    fill_table,
    next_cell,
    same_attributes,
)
from ..ragged import Array, Ragged, Records, copy_bytes
from ..sections import read_uint32, write_uint32
from .state import ROW

# Past this, a session's older events keep only the values that are their latest.
MAX_ATTRIBUTE_BYTES = 256 << 10
ROW_BYTES = ROW.itemsize
_RUN_BYTES = 8


def write_bodies(events: Array, starts: Array, counts: Array, pool: Array) -> Ragged:
    """Body i holds the `counts[i]` events from `starts[i]` on."""
    attribute_bytes = _attribute_bytes(events, starts, counts, pool) if len(pool) else np.zeros_like(counts)
    rows = np.empty(int(counts.sum() + (attribute_bytes // ROW_BYTES + 1).sum()), ROW)
    offsets = _write(events, starts, counts, pool, attribute_bytes, rows, rows.view(np.uint8))
    return Ragged(rows[: offsets[-1]], offsets)


@inner
def read_body(span: np.record, rows: Records, at: int, pool: Array, pool_at: int, events: Records) -> None:
    """Fill `events` from the body at `rows[at]`. Its attributes are read in the pool: see `Bodies`."""
    for i in range(span.rows):
        event, row = events[i], rows[at + i]
        event.key, event.attributes = span.key, NO_ATTRIBUTES
        event.time_us, event.sequence, event.code = row.time_us, row.sequence, row.code
    run, done = pool_at + (at + span.rows) * ROW_BYTES, 0
    while span.size > span.rows and done < span.rows:
        count, size = read_uint32(pool, run), read_uint32(pool, run + 4)
        for i in range(done, done + count if size else done):
            events[i].attributes = run + 4
        run, done = run + _RUN_BYTES + size, done + count


@inner
def _run_end(events: Records, first: int, pool: Array) -> int:
    last = first + 1
    while last < len(events) and same_attributes(pool, events[last - 1].attributes, events[last].attributes):
        last += 1
    return last


@kernel
def _attribute_bytes(events: Records, starts: Array, counts: Array, pool: Array) -> Array:
    """What each body's runs take before any thinning."""
    sizes = np.empty(len(starts), np.int64)
    for body in range(len(starts)):
        own = events[starts[body] : starts[body] + counts[body]]
        first, runs, cells = np.int64(0), 0, 0
        while first < len(own):
            begin, end = cells_of(pool, own[first].attributes)
            first, runs, cells = _run_end(own, first, pool), runs + 1, cells + end - begin
        sizes[body] = runs * _RUN_BYTES + cells if cells else 0
    return sizes


@kernel
def _write(
    events: Records, starts: Array, counts: Array, pool: Array, sizes: Array, rows: Records, data: Array
) -> Array:
    """`data` is the bytes of `rows`. Returns the bodies' offsets."""
    offsets = np.empty(len(starts) + 1, np.int64)
    at = offsets[0] = 0
    for body in range(len(starts)):
        own = events[starts[body] : starts[body] + counts[body]]
        for i in range(len(own)):
            row, event = rows[at + i], own[i]
            row.time_us, row.sequence, row.code = event.time_us, event.sequence, event.code
        at += len(own)
        if sizes[body]:
            end = _write_runs(own, pool, sizes[body], data, at * ROW_BYTES)
            at = (end + ROW_BYTES - 1) // ROW_BYTES
            for i in range(end, at * ROW_BYTES):
                data[i] = 0
        offsets[body + 1] = at
    return offsets


@kernel
def _write_runs(events: Records, pool: Array, size: int, data: Array, at: int) -> int:
    """Returns where they end. `size` is what they would take whole."""
    excess = size - MAX_ATTRIBUTE_BYTES // 2 if size > MAX_ATTRIBUTE_BYTES else 0
    latest = _latest_cells(events, pool) if excess else np.empty(0, TABLE)
    first = np.int64(0)
    while first < len(events):
        last, run = _run_end(events, first, pool), at
        cell, end = cells_of(pool, events[last - 1].attributes)
        thinned, excess, at = excess > 0, excess - _RUN_BYTES - (end - cell), at + _RUN_BYTES
        while cell < end:
            following = next_cell(pool, cell) if thinned else end
            if not thinned or pool[cell + KEY_AT] == ACTION_NAME or _holds(latest, cell, events[last - 1]):
                copy_bytes(pool, cell, data, at, following - cell)
                at += following - cell
            cell = following
        write_uint32(data, run, last - first)
        write_uint32(data, run + 4, at - run - _RUN_BYTES)
        first = last
    return at


@kernel
def _latest_cells(events: Records, pool: Array) -> Records:
    table = np.empty(2 * TABLE_ROOM, TABLE)
    dimensions, _ = fill_table(table, pool, events, np.int64(DIMENSION))
    measures, _ = fill_table(table[dimensions:], pool, events, np.int64(MEASURE))
    return table[: dimensions + measures]


@inner
def _holds(table: Records, cell: int, event: np.record) -> bool:
    found = False
    for i in range(len(table)):
        found |= table[i].cell == cell and table[i].time_us == event.time_us
    return found
