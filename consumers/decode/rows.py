"""A batch of records from which a path picks a column, whether they came as JSON or as a table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .columns import NO_TEXT, Indices, Text, as_text, lengths, rewritten
from .errors import Refusal, unparsable
from .paths import Path, Shape, Step, parse_each
from .settings import LONGEST_ID

MISSING = msgspec.UNSET


def extract(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1 if pattern.groups else 0] if match else None


class Rows(ABC):
    size: int
    unreadable: Mapping[int, Refusal] = MappingProxyType({})  # Rows whose shop fields do not parse.
    omits_nulls = False  # Whether a field that is missing may mean null.

    @abstractmethod
    def values(self, path: Path) -> list[Any] | None:
        """Each row's value, or None if no row has one."""

    @abstractmethod
    def raw(self, row: int) -> bytes:
        """The record as it came."""

    @abstractmethod
    def shop(self, rows: Indices) -> "Rows":
        """Some rows, with their shop fields. There a field that is not even null is MISSING."""

    def _text(self, path: Path) -> tuple[Text | None, dict[int, Any]]:
        values = self.values(path)
        return (None, {}) if values is None else as_text(values)

    def text(self, path: Path) -> tuple[Text | None, dict[int, Any]]:
        """The column as text, in which empty is null; and by row, values that are not text or numbers."""
        text, others = self._text(path)
        if text is None or text.null_count == self.size:
            return None, others
        if pattern := path.pattern:
            text = rewritten(text, lambda value: extract(pattern, value))
        sizes = lengths(text)
        if self.size - np.count_nonzero(sizes) > text.null_count:
            text = pc.if_else(pa.array(sizes > 0), text, NO_TEXT)
        return text, others


def shape_of(paths: Iterable[Path], missing: Any = None) -> Shape:
    shape = Shape(missing)
    for path in paths:
        shape.add(path.steps)
    return shape


class JsonRows(Rows):
    omits_nulls = True

    def __init__(self, shape: Shape, shop_shape: Shape, records: list[Any], raws: list[Any]) -> None:
        self.size, self.records, self.raws = len(records), records, raws
        self._shape, self._shop_shape = shape, shop_shape
        # The batch's envelopes, and each row's place among them or -1.
        self.envelopes: tuple[JsonRows, Indices] | None = None

    def values(self, path: Path) -> list[Any] | None:
        if not path.outer:
            return self._inner(path.steps)
        if self.envelopes is None:
            return None
        envelopes, places = self.envelopes
        values = envelopes._inner(path.steps)
        return values and list(map([*values, None].__getitem__, places.tolist()))

    def _text(self, path: Path) -> tuple[Text | None, dict[int, Any]]:
        if not path.outer or self.envelopes is None:
            return super()._text(path)
        envelopes, places = self.envelopes
        text, others = as_text([*(envelopes._inner(path.steps) or [None] * envelopes.size), None])
        # Every event gets a copy, so keep no more than shows that it is too long.
        text = pc.utf8_slice_codeunits(text, 0, LONGEST_ID + 1).take(places % len(text))
        return text, {row: others[place] for row, place in enumerate(places.tolist()) if place in others}

    def _inner(self, steps: Sequence[Step]) -> list[Any] | None:
        key = str(steps[0])
        column = self._members.get(key)
        return column and self._shape.members[key].follow(column, steps[1:])

    @cached_property
    def _members(self) -> dict[str, list[Any]]:
        """The outermost keys that some record has."""
        missing = self._shape.missing
        return {
            key: column
            for key, column in self._shape.columns(self.records).items()
            if column and (column[0] is not missing or column.count(missing) < self.size)
        }

    def raw(self, row: int) -> bytes:
        return bytes(self.raws[row])

    def shop(self, rows: Indices) -> "JsonRows":
        raws = [self.raws[row] for row in rows.tolist()]
        records, failures = parse_each(self._shop_shape.parse, raws)
        shop = JsonRows(self._shop_shape, self._shop_shape, records, raws)
        if self.envelopes:
            outer, places = self.envelopes
            wanted = sorted(set(places[rows].tolist()) - {-1})
            moved = {place: new for new, place in enumerate(wanted)}
            shop.envelopes = (
                outer.shop(np.array(wanted, np.int64)),
                np.array([moved.get(place, -1) for place in places[rows].tolist()], np.int64),
            )
        shop.unreadable = {row: unparsable(error, bytes(raws[row])) for row, error in failures}
        return shop


def folded(name: str) -> str:
    """A column's name, less what people vary: `User ID` and `userId` are `user_id`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def locate(path: Path, names: Sequence[str]) -> tuple[list[int], Sequence[Step]]:
    """The columns that could start a path, and the steps left inside the cell.

    A nested field may have been flattened into a column such as `properties.time`.
    """
    keys = next((i for i, step in enumerate(path.steps) if not isinstance(step, str)), len(path.steps))
    for taken in range(keys, 0, -1):
        wanted = ".".join(map(str, path.steps[:taken]))
        places = [place for place, name in enumerate(names) if name == wanted] or [
            place for place, name in enumerate(names) if folded(name) == (folded(wanted) or None)
        ]
        if places:
            return places, path.steps[taken:]
    return [], ()


def _tidy(cells: Text) -> Text:
    """A data frame writes 7 as 7.0 once its column has a gap."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.ends_with(cells, ".0").true_count:
        return pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")
    return cells


class TableRows(Rows):
    def __init__(
        self, names: Sequence[str], columns: Sequence[Text], raw: Callable[[int], bytes] | None
    ) -> None:
        """Every column is text. A cell with parts holds JSON."""
        self.size = len(columns[0])
        self._names, self._columns, self._raw = names, columns, raw

    def _text(self, path: Path) -> tuple[Text | None, dict[int, Any]]:
        places, rest = locate(path, self._names)
        if places and not rest:
            return _tidy(self._columns[places[0]]), {}
        return super()._text(path)

    def values(self, path: Path) -> list[Any] | None:
        places, rest = locate(path, self._names)
        if not places:
            return None
        cells = _tidy(self._columns[places[0]]).to_numpy(zero_copy_only=False).tolist()
        shape = Shape()
        shape.add(rest)
        return shape.follow([cell or None for cell in cells], rest)

    def raw(self, row: int) -> bytes:
        if self._raw:
            return self._raw(row)
        return msgspec.json.encode(
            {name: column[row].as_py() for name, column in zip(self._names, self._columns, strict=True)}
        )

    def shop(self, rows: Indices) -> "TableRows":
        return TableRows(self._names, [column.take(rows) for column in self._columns], None)
