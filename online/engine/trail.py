"""The trail: a shard's log of the rows of closed sessions, kept while a straggler may still reopen them.

It names no user, and is written and dropped a page at a time, so closed sessions cost a commit little.
"""

import msgspec
import numpy as np
import pyarrow as pa

from ..ragged import Array, chain, gather
from ..sessions.state import ROW
from .entries import TRAIL, Entries

PAGE_ROWS = 2048
_MARKS = 16  # How finely the window's end is tracked.
_CODEC = pa.Codec("zstd", 1)


class TrailBounds(msgspec.Struct, frozen=True):
    floor: int = 0
    end: int = 0
    marks: tuple[tuple[int, int], ...] = ()  # The end as it was at some times of the shard's clock.


class TrailEdit:
    """The trail during one step. Changed pages go to `changes`, and `bounds` follows them."""

    def __init__(self, entries: Entries, changes: dict[bytes, bytes | None], bounds: TrailBounds) -> None:
        self._entries, self._changes, self.bounds = entries, changes, bounds

    @property
    def floor(self) -> int:
        return self.bounds.floor

    def expire(self, clock_ms: int, window_ms: int) -> None:
        """Drop what was written more than a window ago."""
        floor, end, marks = self.bounds.floor, self.bounds.end, self.bounds.marks
        if not marks or clock_ms - marks[-1][0] >= window_ms // _MARKS:
            marks = (*marks, (clock_ms, end))
        while marks and clock_ms - marks[0][0] >= window_ms:
            floor, marks = marks[0][1], marks[1:]
        for page in range(self.floor // PAGE_ROWS, floor // PAGE_ROWS):
            self._changes[_key(page)] = None
        self.bounds = TrailBounds(floor, end, marks)

    def read(self, positions: Array, lengths: Array) -> Array:
        if not len(positions):
            return np.empty(0, ROW)
        first, last = positions // PAGE_ROWS, (positions + lengths - 1) // PAGE_ROWS
        spread = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
        pages = np.unique(spread)
        rows = chain(*[self._page(page) for page in pages.tolist()])
        return gather(rows, np.searchsorted(pages, first) * PAGE_ROWS + positions % PAGE_ROWS, lengths).values

    def append(self, rows: Array) -> int:
        position = self.bounds.end
        if len(rows):
            page, begun = divmod(position, PAGE_ROWS)
            pending = chain(self._page(page), rows) if begun else rows
            for start in range(0, len(pending), PAGE_ROWS):
                data = pending[start : start + PAGE_ROWS].view(np.uint8)
                self._changes[_key(page + start // PAGE_ROWS)] = _CODEC.compress(data.data, asbytes=True)
            self.bounds = msgspec.structs.replace(self.bounds, end=position + len(rows))
        return position

    def _page(self, page: int) -> Array:
        packed = self._changes.get(_key(page)) or self._entries.get(_key(page)) or b""
        rows = min(PAGE_ROWS, self.bounds.end - page * PAGE_ROWS)
        return np.frombuffer(_CODEC.decompress(packed, rows * ROW.itemsize), ROW)


def _key(page: int) -> bytes:
    return b"%s%d" % (TRAIL, page)
