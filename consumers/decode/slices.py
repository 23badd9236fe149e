"""Many JSON records, turned into columns a slice at a time.

A record's objects are visited several times before they become columns. A slice's stay in the processor's
cache meanwhile.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from .columns import Indices, Text
from .layout import Layout
from .mapping import Wanted
from .paths import Path, Step
from .rows import JsonRows

SLICE_VALUES = 1024


class SlicedRows(JsonRows):
    """It has the `wanted` paths' text, integers and objects, and keeps no record. No path may be `outer`."""

    def __init__(self, layout: Layout, shop_layout: Layout, wanted: Wanted) -> None:
        super().__init__(layout, shop_layout, [], [])
        self.stripped: list[int] = []
        self._sizes: list[int] = []
        # For each slice: whole numbers, or text, or None.
        self._pieces: dict[Path, list[Any]] = {path: [] for path in wanted.core + wanted.optional}
        self._others: dict[Path, dict[int, Any]] = {}
        self._objects: dict[tuple[Step, ...], list[Any]] = {path.steps: [] for path in wanted.objects}

    def add(self, rows: JsonRows) -> None:
        if not rows.size:
            return
        for path, pieces in self._pieces.items():
            if (piece := rows.integers(path)) is None:
                piece, others = rows.plain_text(path)
                if others:
                    self._others.setdefault(path, {}).update(
                        {self.size + row: v for row, v in others.items()}
                    )
            pieces.append(piece)
        for steps, column in self._objects.items():
            if values := rows.unparsed(steps):
                column += [None] * (self.size - len(column)) + values
        self.stripped += [self.size + row for row in rows.stripped]
        self.raws += rows.raws
        self.size += rows.size
        self._sizes.append(rows.size)

    def integers(self, path: Path) -> Indices | None:
        pieces = self._pieces[path]
        return np.concatenate(pieces) if all(isinstance(piece, np.ndarray) for piece in pieces) else None

    def plain_text(self, path: Path) -> tuple[Text | None, dict[int, Any]]:
        pieces, text = self._pieces[path], None
        if any(piece is not None for piece in pieces):
            text = pa.concat_arrays(list(map(_as_text, pieces, self._sizes)))
        return text, self._others.get(path, {})

    def unparsed(self, steps: tuple[Step, ...]) -> list[Any] | None:
        column = self._objects[steps]
        return column + [None] * (self.size - len(column)) if column else None


def _as_text(piece: Any, size: int) -> Text:
    if piece is None:
        return pa.nulls(size, pa.string())
    return pa.array(piece).cast(pa.string()) if isinstance(piece, np.ndarray) else piece
