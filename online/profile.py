"""What every accepted event says of its user: when they were seen, and their latest dimensions."""

import numpy as np

from ..models.compiled import kernel
from .attributes import DIMENSION
from .latest import KEY_AT, TABLE, TABLE_ROOM, cell_lengths, enter_cell, enter_event, next_cell
from .ragged import Array, Ragged, Records, chain, gather
from .sessions.state import MOMENT, PlayState


def advance_profiles(state: PlayState, events: Ragged, pool: Array) -> tuple[PlayState, int]:
    """Take in each user's events, in arrival order. Also counts those that crowded out a dimension."""
    _widen_seen(state.head.values, *events)
    if not len(pool):
        return state, 0
    known_at, pool = len(pool), chain(pool, state.dimensions.values)
    tables, offsets, crowded = _latest_dimensions(events, pool, state.dimension_moments, known_at)
    keys, values = cell_lengths(pool, tables["cell"])
    cells = gather(pool, tables["cell"], KEY_AT + keys + values)
    moments = Ragged(tables[["time_us", "sequence"]].astype(MOMENT), offsets)
    return state._replace(
        dimensions=Ragged(cells.values, cells.offsets[offsets]), dimension_moments=moments
    ), crowded


@kernel
def _widen_seen(heads: Records, events: Records, offsets: Array) -> None:
    for user in range(len(heads)):
        head = heads[user]
        for i in range(offsets[user], offsets[user + 1]):
            head.first_seen_us = min(head.first_seen_us, events[i].time_us)
            head.last_seen_us = max(head.last_seen_us, events[i].time_us)


@kernel
def _latest_dimensions(new: Ragged, pool: Array, known: Ragged, cell: int) -> tuple[Records, Array, int]:
    """Each user's table. The cells that `known` has the moments of lie in the pool from `cell` on."""
    events: Records = new.values
    moments: Records = known.values
    users = len(new.offsets) - 1
    tables, offsets = np.empty(users * TABLE_ROOM, TABLE), np.empty(users + 1, np.int64)
    offsets[0] = crowded = 0
    for user in range(users):
        table, count = tables[offsets[user] :], np.int64(0)
        for i in range(known.offsets[user], known.offsets[user + 1]):
            count = enter_cell(table, count, pool, cell, moments[i].time_us, moments[i].sequence)
            cell = next_cell(pool, cell)
        for i in range(new.offsets[user], new.offsets[user + 1]):
            count, lost = enter_event(table, count, pool, events[i], np.int64(DIMENSION))
            crowded += lost
        offsets[user + 1] = offsets[user] + count
    return tables[: offsets[users]], offsets, crowded
