"""The trail: a shard's log of the bodies of closed sessions, kept while a straggler may still reopen them.

It is written and dropped a page at a time, so closed sessions cost a commit little. A body that no span
points to any more is wiped, so a user's spans lead to all that the trail holds of them.
"""

import msgspec
import numpy as np
import pyarrow as pa

from ...models.ragged import ranges
from ..ragged import Array, chain, gather
from ..sessions.state import ROW
from .delta import Header
from .entries import TRAIL, Entries

PAGE_ROWS = 2048
_MARKS = 16  # How finely a window's end is tracked.
_CODEC = pa.Codec("zstd", 1)

Marks = tuple[tuple[int, int], ...]  # Some times, and the trail's end as it was at each.


class TrailBounds(msgspec.Struct, frozen=True):
    floor: int = 0
    end: int = 0
    marks: Marks = ()  # On the shard's clock.
    wall_marks: Marks = ()

    def outlived(self, last_step_ms: int, final_before_ms: int) -> bool:
        """Whether the wall clock has passed some of it by."""
        oldest_ms = self.wall_marks[0][0] if self.wall_marks else last_step_ms
        return self.floor < self.end and oldest_ms <= final_before_ms


class TrailEdit:
    """The trail during one step. Changed pages go to `changes`, and `bounds` follows them."""

    def __init__(self, entries: Entries, changes: dict[bytes, bytes | None], bounds: TrailBounds) -> None:
        self._entries, self._changes, self.bounds = entries, changes, bounds

    @property
    def floor(self) -> int:
        return self.bounds.floor

    def expire(self, header: Header, last_step_ms: int) -> None:
        """Drop what was written more than a window ago, on the shard's clock or by the wall clock."""
        before, end = self.floor, self.bounds.end
        floor, marks = _passed(self.bounds.marks, (header.clock_ms, end), header.clock_ms, header.lateness_ms)
        wall_floor, wall_marks = _passed(
            self.bounds.wall_marks,
            (last_step_ms, end),
            header.recorded_ms,
            header.recorded_ms - header.final_before_ms,
        )
        floor = max(before, floor, wall_floor)
        for page in range(before // PAGE_ROWS, floor // PAGE_ROWS):
            self._changes[_key(page)] = None
        self.bounds = TrailBounds(floor, end, marks, wall_marks)
        if floor > before and (begun := floor % PAGE_ROWS):
            self.wipe(np.array([floor - begun]), np.array([begun]))

    def read(self, positions: Array, sizes: Array) -> Array:
        if not len(positions):
            return np.empty(0, ROW)
        _, rows, starts = self._pages(positions, sizes)
        return gather(rows, starts, sizes).values

    def wipe(self, positions: Array, sizes: Array) -> None:
        if not len(positions):
            return
        pages, rows, starts = self._pages(positions, sizes)
        rows.view(np.uint8).reshape(len(rows), -1)[ranges(starts, sizes)] = 0
        for place, page in enumerate(pages):
            self._write(page, rows[place * PAGE_ROWS : (place + 1) * PAGE_ROWS])

    def append(self, rows: Array) -> int:
        position = self.bounds.end
        if len(rows):
            page, begun = divmod(position, PAGE_ROWS)
            pending = chain(self._page(page), rows) if begun else rows
            for start in range(0, len(pending), PAGE_ROWS):
                self._write(page + start // PAGE_ROWS, pending[start : start + PAGE_ROWS])
            self.bounds = msgspec.structs.replace(self.bounds, end=position + len(rows))
        return position

    def _pages(self, positions: Array, sizes: Array) -> tuple[list[int], Array, Array]:
        """The pages that some bodies lie in, a copy of their rows, and where each body starts there."""
        first, last = positions // PAGE_ROWS, (positions + sizes - 1) // PAGE_ROWS
        pages = np.unique(ranges(first, last - first + 1))
        starts = np.searchsorted(pages, first) * PAGE_ROWS + positions % PAGE_ROWS
        return pages.tolist(), chain(*[self._page(page) for page in pages.tolist()]), starts

    def _page(self, page: int) -> Array:
        packed = self._changes.get(_key(page)) or self._entries.get(_key(page)) or b""
        rows = min(PAGE_ROWS, self.bounds.end - page * PAGE_ROWS)
        return np.frombuffer(_CODEC.decompress(packed, rows * ROW.itemsize), ROW)

    def _write(self, page: int, rows: Array) -> None:
        self._changes[_key(page)] = _CODEC.compress(rows.view(np.uint8).data, asbytes=True)


def _passed(marks: Marks, latest: tuple[int, int], now_ms: int, window_ms: int) -> tuple[int, Marks]:
    """The end as it was a window ago (0 if no mark says), and the marks since."""
    floor = 0
    if not marks or now_ms - marks[-1][0] >= window_ms // _MARKS:
        marks = (*marks, latest)
    while marks and now_ms - marks[0][0] >= window_ms:
        floor, marks = marks[0][1], marks[1:]
    return floor, marks


def _key(page: int) -> bytes:
    return b"%s%d" % (TRAIL, page)
