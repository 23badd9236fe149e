"""The one decoder: records in any mapped format to the engine's columns, and rejects with reasons."""

import gzip
import io
import re
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...online.ragged import bytes_in_place
from ...online.schema import EVENTS, EventKind
from ..decoded import Decoded, Reject
from .baskets import BasketReader
from .columns import NO_TEXT, Indices, Mask, Text, absent, as_mask, lengths
from .errors import Reason, Refusal, Refused, past_limit, shown
from .mapping import Fields, listed, resolve
from .names import FILTERED, Namer
from .paths import Path
from .records import Parser
from .rows import Rows
from .settings import IntakeSettings
from .times import TimeReader

Source = Callable[[int], str | None]

GZIP = b"\x1f\x8b"
RAW_BYTES = 1 << 14  # How much of its record a reject keeps.
_SLICE = 1 << 14  # Values parsed at once: their objects stay in the processor's cache.
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+?\d+", re.ASCII)
# Three digits after a point or a comma may be thousands.
_SEQUENCE = re.compile(r"\s*[-+]?\d{1,18}(?![.,]\d{3}\s*$)([.,]\d{1,18})?([eE]\+?\d\d?)?\s*", re.ASCII)


class _Verdicts:
    """Which rows are still good. A row keeps the first reason that is given against it."""

    def __init__(self, good: Mask) -> None:
        self.good = good
        self.problems: dict[int, Refusal] = {}

    def refuse(self, rows: Mask, why: Refusal) -> None:
        if rows.any():
            self.refuse_each((row, why) for row in np.flatnonzero(rows & self.good).tolist())

    def refuse_each(self, problems: Iterable[tuple[int, Refusal]]) -> None:
        for row, why in problems:
            if self.good[row]:
                self.good[row] = False
                self.problems[row] = why


class _Traced(NamedTuple):
    """What was decoded, with the value that each event, filtered event and reject came in."""

    events: pa.Table
    origins: Indices
    filtered: Indices
    rejects: list[tuple[int, Reject]]


class Decoder:
    """Decodes telemetry as `settings` describe it. It keeps nothing between calls, so threads may share one.

    `clock` gives Unix seconds, and is what makes an event one from the future.

    >>> body = b'{"user_id": 7, "timestamp": 1773482465, "event": "feed"}'
    >>> Decoder().decode_body(body).events["user_id"].to_pylist()
    ['7']
    """

    def __init__(
        self, settings: IntakeSettings | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings = settings or IntakeSettings()
        self.clock = clock
        self.limits = self.settings.limits
        self.mapping = resolve(self.settings)
        self.fields = Fields(self.mapping)
        self.parser = Parser(self.fields, self.limits)
        self._namer = Namer(self.mapping, self.fields, self.limits.id_bytes)
        self._times = TimeReader(self.mapping)
        self._baskets = BasketReader(self.mapping, self.fields, self.limits)
        self._placeholders = pa.array(self.mapping.placeholders, pa.string())

    def decode_body(self, body: bytes, source: str | None = None) -> Decoded:
        """One event, an array, JSON Lines or an envelope, gzipped or not."""
        if body.startswith(GZIP):
            try:
                body = inflate(body, self.limits.body_bytes)
            except Refusal as why:
                return Decoded(rejects=[_reject(Refused(0, body, why), None, source)])
        return self.decode_values([body], lambda _: source)

    def decode_bodies(self, bodies: list[bytes]) -> list[Decoded]:
        """As `decode_body` on each, none gzipped. Many small ones cost little more than one."""
        found = self._decode(*self.parser.parse(bodies), lambda _: None, live=True)
        bounds = found.origins.searchsorted(np.arange(len(bodies) + 1)).tolist()
        filtered = np.bincount(found.filtered, minlength=len(bodies)).tolist()
        rejects: list[list[Reject]] = [[] for _ in bodies]
        for origin, reject in found.rejects:
            rejects[origin].append(reject)
        events = [found.events.slice(start, stop - start) for start, stop in pairwise(bounds)]
        return list(map(Decoded, events, rejects, filtered))

    def decode_records(self, data: Any, offsets: Indices, source: Source) -> Decoded:
        """Kafka values, laid end to end in `data`: value i is `data[offsets[i]:offsets[i + 1]]`."""
        ends = pa.py_buffer(np.ascontiguousarray(offsets, np.int64).data)
        column = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, ends, pa.py_buffer(data)])
        parts = []
        for start in range(0, len(column), _SLICE):
            values = column.slice(start, _SLICE).to_numpy(zero_copy_only=False).tolist()
            parts.append(self.decode_values(values, lambda row, start=start: source(start + row)))
        return Decoded.join(parts)

    def decode_values(self, values: list[bytes], source: Source) -> Decoded:
        """JSON values that have only just been sent, unlike those of a file."""
        return self.decode_rows(*self.parser.parse(values), source, live=True)

    def decode_rows(
        self, rows: Rows, origins: Indices, refused: Sequence[Refused], source: Source, live: bool = False
    ) -> Decoded:
        """Parsed records. Row i came in value `origins[i]`, which `source` names for a reject."""
        found = self._decode(rows, origins, refused, source, live)
        return Decoded(found.events, [reject for _, reject in found.rejects], len(found.filtered))

    def _decode(
        self, rows: Rows, origins: Indices, refused: Sequence[Refused], source: Source, live: bool
    ) -> _Traced:
        rejects = [(each.origin, _reject(each, None, source(each.origin))) for each in refused]
        if not rows.size:
            return _Traced(EVENTS.empty_table(), origins, origins, sorted(rejects, key=itemgetter(0)))
        names, kinds = self._namer.read(rows)
        verdicts = _Verdicts(kinds != FILTERED)
        filtered = origins[~verdicts.good]
        columns = self._columns(rows, names, kinds, verdicts, live)
        events, copies = self._with_baskets(rows, columns, kinds, verdicts)
        for row, why in sorted(verdicts.problems.items()):
            origin, user = int(origins[row]), columns["user_id"][row].as_py()
            user = user if user and len(user.encode()) <= self.limits.id_bytes else None
            rejects.append((origin, _reject(Refused(origin, rows.raw(row), why), user, source(origin))))
        return _Traced(events, origins.repeat(copies), filtered, sorted(rejects, key=itemgetter(0)))

    def _columns(
        self, rows: Rows, names: Text, kinds: Any, verdicts: _Verdicts, live: bool
    ) -> dict[str, Any]:
        fields = self.fields
        users = self._id(rows, fields.user_id, verdicts)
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
            "session_id": self._id(rows, fields.session_id, verdicts),
            "event_id": self._id(rows, fields.event_id, verdicts),
            "sequence": self._sequence(rows, verdicts),
        }

    def _first(self, rows: Rows, paths: list[Path], verdicts: _Verdicts, placeholders: bool = True) -> Text:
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
        if len(text) < 100 and set(text.to_pylist()).isdisjoint(self.mapping.placeholders):
            return text
        fake = pc.is_in(text, self._placeholders)
        return pc.if_else(fake, NO_TEXT, text) if fake.true_count else text

    def _id(self, rows: Rows, paths: list[Path], verdicts: _Verdicts) -> Text:
        ids = self._first(rows, paths, verdicts)
        if ids.null_count < rows.size:
            self._check_length(ids, listed(paths), verdicts)
            # A spreadsheet turns long numbers into 9.00720E+15, which would merge their owners.
            data, offsets = bytes_in_place(ids)
            second = data.take(offsets[:-1] + 1, mode="clip")
            for row in ((second == ord(".")) | (second == ord(","))).nonzero()[0].tolist():
                if _ROUNDED.fullmatch(value := ids[row].as_py() or ""):
                    detail = f"{listed(paths)} is {shown(value)}, a rounded number: export ids as text"
                    verdicts.refuse_each([(row, Refusal(Reason.BAD_FIELD, detail))])
        return ids

    def _check_length(self, text: Text, name: str, verdicts: _Verdicts) -> None:
        if text.get_total_buffer_size() > self.limits.id_bytes:
            why = past_limit(self.limits, "id_bytes", f"the length of {name}")
            verdicts.refuse(lengths(text) > self.limits.id_bytes, why)

    def _time(self, rows: Rows, verdicts: _Verdicts, live: bool) -> Indices:
        text = self._first(rows, self.fields.timestamp, verdicts, placeholders=False)
        untimed = absent(text)
        times, problems = self._times.read(text, verdicts.good & ~untimed)
        verdicts.refuse_each(problems.items())
        now = int(self.clock() * 1e6)
        if live and self.mapping.untimed == "arrival":
            times[untimed] = now
        elif text.null_count:
            verdicts.refuse(untimed, Refusal(Reason.NO_TIME, f"{listed(self.fields.timestamp)} is missing"))
        ahead = self.limits.future_seconds
        for row in np.flatnonzero((times > now + ahead * 1_000_000) & verdicts.good).tolist():
            detail = f"{shown(text[row].as_py())} is over {ahead:,} s ahead (intake.limits.future_seconds)"
            verdicts.refuse_each([(row, Refusal(Reason.FUTURE_TIME, detail))])
        return times

    def _sequence(self, rows: Rows, verdicts: _Verdicts) -> Any:
        text = self._first(rows, self.fields.sequence, verdicts, placeholders=False)
        if text.null_count == rows.size:
            return pa.nulls(rows.size, pa.int64())
        plain = as_mask(pc.ascii_is_decimal(text)) & (lengths(text) <= 18)
        odd = ~plain & ~absent(text)
        if not odd.any():
            return text.cast(pa.int64())
        mended = []
        for row, value in zip(np.flatnonzero(odd).tolist(), text.filter(odd).to_pylist(), strict=True):
            mended.append(_whole_number(value))
            if mended[-1] is None and value not in self.mapping.placeholders:
                detail = f"{listed(self.fields.sequence)} is {shown(value)}, not a whole number"
                verdicts.refuse_each([(row, Refusal(Reason.BAD_FIELD, detail))])
        return pc.replace_with_mask(text, pa.array(odd), pa.array(mended, pa.string())).cast(pa.int64())

    def _with_baskets(
        self, rows: Rows, columns: dict[str, Any], kinds: Any, verdicts: _Verdicts
    ) -> tuple[pa.Table, Indices]:
        """The events, and how many each row gave: an order of several items is a purchase of each."""
        shopping = np.flatnonzero((kinds >= EventKind.OFFER) & verdicts.good)
        copies = verdicts.good.astype(np.int64)
        baskets: list[bytes] = []
        if len(shopping):
            results = self._baskets.read(
                rows.shop(shopping), (kinds[shopping] == EventKind.PURCHASE).tolist()
            )
            verdicts.refuse_each(
                (row, why)
                for row, why in zip(shopping.tolist(), results, strict=True)
                if isinstance(why, Refusal)
            )
            copies[shopping] = [len(result) if isinstance(result, list) else 0 for result in results]
            baskets = [basket for result in results if isinstance(result, list) for basket in result]
        arrays = dict(columns)
        if (copies != 1).any():
            picks = np.repeat(np.arange(rows.size), copies)
            kinds = kinds[picks]
            arrays = {name: column.take(picks) for name, column in columns.items()}
            if copies.max() > 1:
                arrays["event_id"] = _numbered(
                    arrays["event_id"], np.arange(len(picks)) - picks.searchsorted(picks)
                )
        column = pa.nulls(len(kinds), pa.binary())
        if baskets:
            holds = kinds >= EventKind.OFFER
            places: Any = pa.array(np.cumsum(holds) - 1, mask=~holds)
            column = pa.array(baskets, pa.binary()).take(places)
        arrays["basket"] = column
        whole = [arrays.get(field.name, pa.nulls(len(kinds), field.type)) for field in EVENTS]
        return pa.Table.from_arrays(whole, schema=EVENTS), copies


def _whole_number(text: str) -> str | None:
    if not _SEQUENCE.fullmatch(text):
        return None
    number = Fraction(text.replace(",", "."))
    return str(number) if number.denominator == 1 and abs(number) < 10**18 else None


def _numbered(event_ids: Text, places: Indices) -> Text:
    """The later items of an order must not look like repeats of the first."""
    later: Any = pa.array(places + 1).cast(pa.string())
    return pc.if_else(pa.array(places > 0), pc.binary_join_element_wise(event_ids, later, "#"), event_ids)


def _reject(refused: Refused, user_id: str | None, source: str | None) -> Reject:
    raw = refused.raw[:RAW_BYTES].decode(errors="backslashreplace")
    return Reject(refused.why.reason.value, refused.why.detail, raw, user_id, source)


def inflate(body: bytes, limit: int) -> bytes:
    """A gzipped body, cut off one byte past `limit`, so that a bomb is never unpacked."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            return stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(Reason.BAD_ENCODING, f"the gzip data is damaged: {error}") from None
