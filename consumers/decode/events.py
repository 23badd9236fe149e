"""The fields that any event may have, as the columns of EVENTS."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...online.ragged import bytes_in_place
from ...online.schema import OPTIONAL_FIELDS, EventField, EventKind, Form
from .columns import NO_TEXT, Indices, Text, absent, as_mask, lengths
from .errors import Reason, Refusal, past_limit, shown
from .mapping import Fields, listed
from .named import NamedReader
from .paths import Path
from .rows import Rows
from .settings import Limits, Mapping
from .times import TimeReader
from .values import ROUNDED
from .verdicts import Verdicts

# Three digits after a point or a comma may be thousands.
_INTEGER = re.compile(r"\s*[-+]?\d{1,18}(?![.,]\d{3}\s*$)([.,]\d{1,18})?([eE]\+?\d\d?)?\s*", re.ASCII)
_MANY = 500  # Rows, from which it pays to keep numbers from becoming text.


class EventReader:
    def __init__(self, mapping: Mapping, fields: Fields, limits: Limits, clock: Callable[[], float]) -> None:
        self._mapping, self._fields, self._limits, self._clock = mapping, fields, limits, clock
        self._times = TimeReader(mapping)
        self._placeholders = pa.array(mapping.placeholders, pa.string())
        self._optional = {field.name: self._reader(field) for field in OPTIONAL_FIELDS}

    def _reader(self, field: EventField) -> Callable[[Rows, Verdicts], Any]:
        match field.form:
            case Form.ID:
                return partial(self._id, self._fields.scalars[field.name])
            case Form.INTEGER:
                return partial(self._integer, self._fields.scalars[field.name])
            case Form.NAMED_TEXTS | Form.NAMED_NUMBERS:
                return NamedReader(field, self._fields.named[field.name], self._mapping, self._limits).read

    def read(self, rows: Rows, names: Text, kinds: Any, verdicts: Verdicts, live: bool) -> dict[str, Any]:
        """Every column but the basket, for good rows and bad."""
        fields = self._fields
        users = self._id(fields.user_id, rows, verdicts)
        if users.null_count:
            detail = f"{listed(fields.user_id)} is missing, empty or a placeholder"
            verdicts.refuse(absent(users), Refusal(Reason.NO_USER, detail))
        if names.null_count:
            detail = f"{listed(fields.event_parts)} is missing, empty or not text"
            verdicts.refuse(absent(names) & (kinds == EventKind.ACTION), Refusal(Reason.NO_EVENT, detail))
        self._check_length(names, "the event's name", verdicts)
        return {
            "user_id": users,
            "time_us": pa.array(self._time(rows, verdicts, live)),
            "kind": pa.array(kinds),
            "action": names,
            **{name: read(rows, verdicts) for name, read in self._optional.items()},
        }

    def _first(self, rows: Rows, paths: list[Path], verdicts: Verdicts, placeholders: bool = True) -> Text:
        """Each row's text at the first of the paths that has any."""
        found = None
        for path in paths:
            text, others = rows.text(path)
            if others:
                why = Refusal(Reason.BAD_FIELD, f"{path.text} must be text or a number")
                verdicts.refuse_each((row, why) for row in others if found is None or not found[row].is_valid)
            if text is None:
                continue
            if placeholders:
                text = self._without_placeholders(text)
            found = text if found is None else pc.coalesce(found, text)
            if not found.null_count:
                break
        return pa.nulls(rows.size, pa.string()) if found is None else found

    def _without_placeholders(self, text: Text) -> Text:
        # Arrow builds its hash table anew at each call, which a small body would feel.
        if len(text) < 100 and set(text.to_pylist()).isdisjoint(self._mapping.placeholders):
            return text
        fake = pc.is_in(text, self._placeholders)
        return pc.if_else(fake, NO_TEXT, text) if fake.true_count else text

    def _id(self, paths: list[Path], rows: Rows, verdicts: Verdicts) -> Text:
        ids = self._first(rows, paths, verdicts)
        if ids.null_count < rows.size:
            self._check_length(ids, listed(paths), verdicts)
            data, offsets = bytes_in_place(ids)
            second = data.take(offsets[:-1] + 1, mode="clip")
            for row in ((second == ord(".")) | (second == ord(","))).nonzero()[0].tolist():
                if ROUNDED.fullmatch(value := ids[row].as_py() or ""):
                    detail = f"{listed(paths)} is {shown(value)}, a rounded number: export ids as text"
                    verdicts.refuse_each([(row, Refusal(Reason.BAD_FIELD, detail))])
        return ids

    def _check_length(self, text: Text, name: str, verdicts: Verdicts) -> None:
        if text.get_total_buffer_size() > self._limits.id_bytes:
            why = past_limit(self._limits, "id_bytes", f"the length of {name}")
            verdicts.refuse(lengths(text) > self._limits.id_bytes, why)

    def _time(self, rows: Rows, verdicts: Verdicts, live: bool) -> Indices:
        now, ahead = int(self._clock() * 1e6), self._limits.future_seconds
        latest = now + ahead * 1_000_000
        numbers = rows.integers(self._fields.timestamp[0]) if rows.size >= _MANY else None
        if numbers is not None and (times := self._times.read_integers(numbers, latest)) is not None:
            return times
        text = self._first(rows, self._fields.timestamp, verdicts, placeholders=False)
        untimed = absent(text)
        times, problems = self._times.read(text, verdicts.good & ~untimed)
        verdicts.refuse_each(problems.items())
        if live and self._mapping.untimed == "arrival":
            times[untimed] = now
        elif text.null_count:
            verdicts.refuse(untimed, Refusal(Reason.NO_TIME, f"{listed(self._fields.timestamp)} is missing"))
        for row in np.flatnonzero((times > latest) & verdicts.good).tolist():
            detail = f"{shown(text[row].as_py())} is over {ahead:,} s ahead (intake.limits.future_seconds)"
            verdicts.refuse_each([(row, Refusal(Reason.FUTURE_TIME, detail))])
        return times

    def _integer(self, paths: list[Path], rows: Rows, verdicts: Verdicts) -> Any:
        text = self._first(rows, paths, verdicts, placeholders=False)
        if text.null_count == rows.size:
            return pa.nulls(rows.size, pa.int64())
        plain = as_mask(pc.ascii_is_decimal(text)) & (lengths(text) <= 18)
        odd = ~plain & ~absent(text)
        if not odd.any():
            return text.cast(pa.int64())
        mended = []
        for row, value in zip(np.flatnonzero(odd).tolist(), text.filter(odd).to_pylist(), strict=True):
            mended.append(_whole_number(value))
            if mended[-1] is None and value not in self._mapping.placeholders:
                detail = f"{listed(paths)} is {shown(value)}, not a whole number"
                verdicts.refuse_each([(row, Refusal(Reason.BAD_FIELD, detail))])
        return pc.replace_with_mask(text, pa.array(odd), pa.array(mended, pa.string())).cast(pa.int64())


def _whole_number(text: str) -> str | None:
    if not _INTEGER.fullmatch(text):
        return None
    number = Fraction(text.replace(",", "."))
    return str(number) if number.denominator == 1 and abs(number) < 10**18 else None
