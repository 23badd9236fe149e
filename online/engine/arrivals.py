"""A batch of events, grouped by user and turned into the numbers that the kernels take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.compiled import kernel
from ...models.ragged import offsets_of
from ..attributes import ACTION_NAME
from ..latest import KEY_AT, NO_ATTRIBUTES, same_attributes
from ..ragged import Array, Ragged, Records, copy_bytes, hashes, text_bytes
from ..schema import EventKind
from ..sections import write_uint32
from ..sessions.order import EVENT
from ..sessions.state import END, START
from ..shop import Visit, read_basket
from ..vocabulary import OVERFLOW, Vocabulary

_NOTHING = Ragged(np.empty(0, np.uint8), np.empty(0, np.int64))
_NAME_AT = KEY_AT + 1  # Within the cell of an action's name, whose key is its kind alone.


class Group(NamedTuple):
    """Some of the users, and their events."""

    user_ids: list[str]
    erased: Array  # A mask of the users.
    rows: Array  # Each event's place in the delta.
    kinds: Array
    events: Ragged
    event_ids: Ragged  # Hashes; 0 for none.
    pool: Array  # The events' attributes.


class Arrivals:
    """Users are in the order of their ids, and each one's events in the order of arrival."""

    def __init__(self, events: pa.Table, woken: Sequence[str], vocabulary: Vocabulary) -> None:
        column = {name: _whole(events[name]) for name in events.column_names}
        named = pa.concat_arrays([column["user_id"], pa.array(woken, pa.string())]).dictionary_encode()
        by_id = pc.sort_indices(named.dictionary)
        self.user_ids: list[str] = named.dictionary.take(by_id).to_numpy(zero_copy_only=False).tolist()
        rank = np.empty(len(by_id), np.int64)
        rank[by_id.to_numpy()] = np.arange(len(by_id))
        users, kinds = rank[named.indices.to_numpy()[: events.num_rows]], column["kind"].to_numpy()

        # An erasure takes with it the user's events before it in this batch.
        erasures = np.flatnonzero(kinds == EventKind.ERASE)
        self.erasure_count = len(erasures)
        erased_through = np.full(len(rank), -1)
        erased_through[users[erasures]] = erasures
        self.erased: Array = erased_through >= 0
        rows = _stable_order(users, len(rank))
        if len(erasures):
            rows = rows[rows > erased_through[users[rows]]]
        self.rows = Ragged(rows, offsets_of(np.bincount(users[rows], minlength=len(rank))))

        labels = column["session_id"].fill_null("").dictionary_encode()
        self.labels = text_bytes(labels.dictionary)
        label_of = labels.indices.to_numpy()[rows]
        self.kinds: Array = kinds[rows]
        self.events = np.empty(len(rows), EVENT)
        self.events["key"], self.events["source"] = hashes(self.labels)[label_of], ~label_of
        self.events["time_us"] = column["time_us"].to_numpy()[rows]
        self.events["sequence"] = column["sequence"].fill_null(0).to_numpy()[rows]
        self.events["code"] = codes = _codes(column["action"], rows, self.kinds, vocabulary)
        self.event_ids: Array = np.zeros(len(rows), np.int64)
        if column["event_id"].null_count < events.num_rows:
            self.event_ids = hashes(text_bytes(column["event_id"].fill_null("")))[rows]
        self.events["attributes"] = NO_ATTRIBUTES
        overflows = len(rows) and codes.max() >= OVERFLOW
        names = _values(column["action"]) if overflows else _NOTHING
        self._attributes = names, _values(column["dimensions"]), _values(column["measures"])
        self._column = column

    def group(self, start: int, stop: int) -> Group:
        own, rows = slice(self.rows.offsets[start], self.rows.offsets[stop]), self.rows.items(start, stop)
        events, pool = self.events[own], _NOTHING.values
        if any(column is not _NOTHING for column in self._attributes):
            pool = _pool(events, rows.values, *self._attributes)
        return Group(
            self.user_ids[start:stop],
            self.erased[start:stop],
            rows.values,
            self.kinds[own],
            Ragged(events, rows.offsets),
            Ragged(self.event_ids[own], rows.offsets),
            pool,
        )

    def visits(self, rows: Array, events: Array) -> list[Visit]:
        """Of some rows that are offers or purchases."""
        baskets, session_ids, dimensions, measures = (
            self._column[name].take(rows).to_numpy(zero_copy_only=False).tolist()
            for name in ("basket", "session_id", "dimensions", "measures")
        )
        visits = list(
            map(Visit, events["time_us"].tolist(), events["sequence"].tolist(), map(read_basket, baskets))
        )
        for visit, session_id, texts, numbers in zip(visits, session_ids, dimensions, measures, strict=True):
            visit.session_id, visit.attributes = session_id, (texts or b"") + (numbers or b"")
        return visits


def _whole(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _stable_order(users: Array, count: int) -> Array:
    """Two passes of 16 bits, for which numpy has a radix sort."""
    order = np.argsort(users.astype(np.uint16), kind="stable")
    if count > 1 << 16:
        order = order[np.argsort((users[order] >> 16).astype(np.uint16), kind="stable")]
    return order


def _codes(actions: pa.Array, rows: Array, kinds: Array, vocabulary: Vocabulary) -> Array:
    names = actions.fill_null("").dictionary_encode()
    name_of, is_action = names.indices.to_numpy()[rows], kinds == EventKind.ACTION
    used = np.flatnonzero(np.bincount(name_of[is_action], minlength=len(names.dictionary)))
    codes = np.zeros(len(names.dictionary), np.int32)
    codes[used] = vocabulary.encode(names.dictionary.take(used))
    return np.where(is_action, codes[name_of], np.where(kinds == EventKind.SESSION_START, START, END))


def _values(column: pa.Array) -> Ragged:
    """With a null as an empty value."""
    return text_bytes(column.fill_null("")) if column.null_count < len(column) else _NOTHING


@kernel
def _pool(events: Records, rows: Array, names: Ragged, dimensions: Ragged, measures: Ragged) -> Array:
    """The attributes of some events, whose offsets it sets. A column with no offsets is empty throughout."""
    size = 0
    for i in range(len(rows)):
        size += _length(dimensions, rows[i]) + _length(measures, rows[i]) + _NAME_AT + 4
        size += _length(names, rows[i]) if events[i].code >= OVERFLOW else 0
    pool, at, last = np.empty(size, np.uint8), 0, NO_ATTRIBUTES
    for i in range(len(rows)):
        row, end = rows[i], at + 4
        if events[i].code >= OVERFLOW:
            write_uint32(pool, end, _length(names, row) << 16 | 1)
            pool[end + KEY_AT] = ACTION_NAME
            end = _copy(names, row, pool, end + _NAME_AT)
        end = _copy(measures, row, pool, _copy(dimensions, row, pool, end))
        if end > at + 4:
            write_uint32(pool, at, end - at - 4)
            if not same_attributes(pool, last, at):
                last, at = at, end
            events[i].attributes = last
    return pool[:at]


@kernel
def _length(column: Ragged, row: int) -> int:
    return column.offsets[row + 1] - column.offsets[row] if len(column.offsets) else 0


@kernel
def _copy(column: Ragged, row: int, pool: Array, at: int) -> int:
    length = _length(column, row)
    if length > 0:
        copy_bytes(column.values, column.offsets[row], pool, at, length)
    return at + length
