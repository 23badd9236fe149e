"""Sessions on their way out: who played each, and what its events say."""

from typing import NamedTuple

import numpy as np

from ...models.compiled import kernel
from ..attributes import ACTION_NAME, DIMENSION, MEASURE
from ..latest import KEY_AT, TABLE, TABLE_ROOM, cells_of, fill_table
from ..ragged import Array, Ragged, Records


class Listing(NamedTuple):
    """Some sessions, each with its user's index, its session id and its actions."""

    users: Array
    spans: Array
    labels: Ragged
    codes: Ragged


class Content(NamedTuple):
    """What the events of a listing's sessions say. A cell is an offset into `pool`."""

    times_us: Ragged  # Of each session's actions.
    dimensions: Ragged  # Each session's latest cells.
    measures: Ragged
    action_names: Array  # The cells of all the actions that carry their own names.
    pool: Array
    crowded: int  # Sessions that had more dimensions or measures than they can hold.


def read_content(spans: Array, events: Array, starts: Array, pool: Array) -> Content:
    """Span i's events begin at `starts[i]`."""
    times, offsets, names = _actions(spans, events, starts, pool)
    *dimensions, lost_dimensions = _latest(spans, events, starts, pool, DIMENSION)
    *measures, lost_measures = _latest(spans, events, starts, pool, MEASURE)
    crowded = int(np.count_nonzero(lost_dimensions | lost_measures))
    return Content(Ragged(times, offsets), Ragged(*dimensions), Ragged(*measures), names, pool, crowded)


@kernel
def _actions(spans: Records, events: Records, starts: Array, pool: Array) -> tuple[Array, Array, Array]:
    offsets = np.empty(len(spans) + 1, np.int64)
    offsets[0] = 0
    for s in range(len(spans)):
        offsets[s + 1] = offsets[s] + spans[s].actions
    times, names = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    at = named = 0
    for s in range(len(spans)):
        for i in range(starts[s], starts[s] + spans[s].rows):
            if events[i].code < 0:
                continue
            times[at] = events[i].time_us
            at += 1
            cell, end = cells_of(pool, events[i].attributes)
            if cell < end and pool[cell + KEY_AT] == ACTION_NAME:  # It is an event's first.
                names[named] = cell
                named += 1
    return times, offsets, names[:named]


@kernel
def _latest(
    spans: Records, events: Records, starts: Array, pool: Array, kind: int
) -> tuple[Array, Array, Array]:
    table: Records = np.empty(TABLE_ROOM, TABLE)
    cells, offsets = np.empty(len(spans) * TABLE_ROOM, np.int64), np.empty(len(spans) + 1, np.int64)
    crowded = np.empty(len(spans), np.bool_)
    offsets[0] = 0
    for s in range(len(spans)):
        rows = spans[s].rows if spans[s].size > spans[s].rows else 0
        count, crowded[s] = fill_table(table, pool, events[starts[s] : starts[s] + rows], kind)
        for i in range(count):
            cells[offsets[s] + i] = table[i].cell
        offsets[s + 1] = offsets[s] + count
    return cells[: offsets[-1]], offsets, crowded
