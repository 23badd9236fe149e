"""A batch of events, grouped by user and turned into the numbers that the kernels take."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.ragged import offsets_of
from ..ragged import Array, Ragged, hashes, text_bytes
from ..schema import EventKind
from ..sessions.order import EVENT
from ..sessions.state import END, START
from ..vocabulary import Vocabulary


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
        self.entries = np.empty(len(rows), EVENT)
        self.entries["key"], self.entries["source"] = hashes(self.labels)[label_of], ~label_of
        self.entries["time_us"] = column["time_us"].to_numpy()[rows]
        self.entries["sequence"] = column["sequence"].fill_null(0).to_numpy()[rows]
        self.entries["code"] = _codes(column["action"], rows, self.kinds, vocabulary)
        self.event_ids: Array = np.zeros(len(rows), np.int64)
        if column["event_id"].null_count < events.num_rows:
            self.event_ids = hashes(text_bytes(column["event_id"].fill_null("")))[rows]
        self.baskets = column["basket"]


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
    codes[used] = vocabulary.encode(names.dictionary.take(used).to_pylist())
    return np.where(is_action, codes[name_of], np.where(kinds == EventKind.SESSION_START, START, END))
