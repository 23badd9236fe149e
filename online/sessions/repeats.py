"""Finds events whose id a user has already sent."""

import numpy as np

from ...models.compiled import kernel
from ..ragged import Array, Ragged, Records
from .state import MAX_EVENT_IDS, PlayState


def find_repeats(
    state: PlayState, arriving: Ragged, clock_ms: int, window_ms: int
) -> tuple[Array, PlayState]:
    """Which arriving ids are repeats, and the state that remembers the others. An id of 0 is no id.

    An id is remembered for one window at least: a user's ids are dropped in two generations.
    """
    seen = state.event_ids
    repeat = np.zeros(len(arriving.values), np.bool_)
    if not len(seen.values) and not arriving.values.any():
        return repeat, state
    kept = np.empty(len(seen.values) + len(repeat), np.int64)
    offsets = np.zeros_like(seen.offsets)
    table = np.empty(4 * int(np.diff(arriving.offsets).max()) + 16, np.int64)
    _find(state.head.values, *seen, *arriving, clock_ms, window_ms, table, repeat, kept, offsets)
    return repeat, state._replace(event_ids=Ragged(kept[: offsets[-1]], offsets))


@kernel
def _slot(table: Array, size: int, arriving: Array, event_id: int) -> int:
    """Where an id is, or would go, in an open-addressed table of indices into `arriving`."""
    slot = (event_id ^ (event_id >> 32)) & (size - 1)
    while table[slot] >= 0 and arriving[table[slot]] != event_id:
        slot = (slot + 1) & (size - 1)
    return slot


@kernel
def _find(
    heads: Records,
    seen: Array,
    seen_offsets: Array,
    arriving: Array,
    arriving_offsets: Array,
    clock_ms: int,
    window_ms: int,
    table: Array,
    repeat: Array,
    kept: Array,
    kept_offsets: Array,
) -> None:
    for user in range(len(heads)):
        head = heads[user]
        oldest, newest = seen_offsets[user], seen_offsets[user + 1]
        if clock_ms - head.ids_turned_ms >= window_ms:
            oldest += head.old_ids
            head.old_ids, head.ids_turned_ms = newest - oldest, clock_ms

        first, last = arriving_offsets[user], arriving_offsets[user + 1]
        size = 16
        while size < 2 * (last - first):
            size *= 2
        for slot in range(size):
            table[slot] = -1
        for i in range(first, last):
            if arriving[i] != 0:
                slot = _slot(table, size, arriving, arriving[i])
                if table[slot] >= 0:
                    repeat[i] = True
                else:
                    table[slot] = i

        at = base = kept_offsets[user]
        for i in range(oldest, newest):
            match = table[_slot(table, size, arriving, seen[i])]
            if match >= 0:
                repeat[match] = True
            kept[at] = seen[i]
            at += 1
        for i in range(first, last):
            if arriving[i] != 0 and not repeat[i]:
                kept[at] = arriving[i]
                at += 1

        excess = at - base - MAX_EVENT_IDS
        if excess > 0:
            for i in range(base, base + MAX_EVENT_IDS):
                kept[i] = kept[i + excess]
            at -= excess
            head.old_ids = head.old_ids - excess if head.old_ids > excess else 0
        kept_offsets[user + 1] = at
