"""How new events and the passing of time change users' sessions.

A user's event times alone decide which session an event belongs to and its place there. Sessions near a
new event are reopened, and their events and the new ones are sorted and cut afresh, so the result does not
depend on the order or the batches in which events came.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...models.ragged import offsets_of
from ..ragged import Array, Ragged, chain, gather
from .cut import PLACE, cut_spans, settle_spans
from .order import EVENT, sort_events
from .reopen import choose_spans, collect_events
from .state import NOT_RETAINED, ROW, SEALED, SPAN, UNWRITTEN, PlayState


class Trail(Protocol):
    """The rows of closed sessions, kept aside for as long as a straggler may reopen them."""

    @property
    def floor(self) -> int:
        """The lowest position that can still be read."""
        ...

    def read(self, positions: Array, lengths: Array) -> Array: ...

    def append(self, rows: Array) -> int:
        """Returns the position of the first row."""
        ...


@dataclass(frozen=True)
class Timing:
    clock_ms: int  # Arrival time, which stands still while input lags.
    gap_ms: int
    closing: bool = False  # Close every open session, as at the end of a file.


class Listing(NamedTuple):
    """Some sessions, each with its user's index, its session id and its actions."""

    users: Array
    spans: Array
    labels: Ragged
    codes: Ragged


class Advance(NamedTuple):
    state: PlayState
    late: int
    published: Listing  # With `first_us` and `last_us` of the actions alone.
    published_at: (
        Array  # For each of those, its index in `state.spans` if it is retained, or else in `dropped`.
    )
    deleted: Listing  # Published before, and now merged into another.
    dropped: Listing  # No longer retained, each user's oldest first. Fold those not yet `folded`.


def advance_sessions(state: PlayState, new: Ragged, labels: Ragged, timing: Timing, trail: Trail) -> Advance:
    """Take in each user's new entries, whose `source` points into the session ids in `labels`."""
    heads, old, gap_us = state.head.values, state.spans, timing.gap_ms * 1000

    # 1. Reopen what the new events can change.
    sort_events(*new)
    chosen = np.zeros(len(old.values), np.bool_)
    late = choose_spans(heads, *old, *new, gap_us, trail.floor, chosen)
    reopened = np.compress(chosen & ~old.values["open"], old.values)
    closed_rows = trail.read(reopened["position"], reopened["rows"])
    count = len(state.rows.values) + len(closed_rows) + len(new.values)
    entries = Ragged(np.empty(count, EVENT), np.zeros_like(new.offsets))
    collect_events(*old, chosen, state.rows.values, closed_rows, *new, *entries)
    sort_events(*entries)

    # 2. Cut it afresh.
    spans, places = np.zeros(len(old.values) + count, SPAN), np.empty(len(old.values) + count, PLACE)
    offsets, codes, inherited = np.zeros_like(old.offsets), np.empty(count, np.int32), np.zeros_like(chosen)
    code_count = cut_spans(
        heads, *old, chosen, *entries, gap_us, timing.clock_ms, spans, offsets, places, codes, inherited
    )
    draft = _Draft(state, labels, Ragged(spans[: offsets[-1]], offsets), places, codes[:code_count])
    spans = draft.spans.values

    # 3. Close what has ended, and set its rows aside.
    by_time, publish = _by_time(draft.spans), np.zeros(len(spans), np.bool_)
    settle_spans(heads, *draft.spans, by_time, gap_us, timing.clock_ms, timing.closing, publish)
    is_open, retained = spans["open"].copy(), spans["age"] != NOT_RETAINED
    closed = np.flatnonzero(~is_open & (spans["position"] == UNWRITTEN))
    rows = draft.rows(entries.values, closed)
    spans["position"][closed] = trail.append(rows.values) + rows.offsets[:-1]

    # 4. Say what happened, and keep what is still of use.
    published = np.flatnonzero(publish)
    leaving = ~retained & (spans["actions"] > 0) & (publish | ~spans["folded"])
    leavers = by_time[leaving[by_time]]
    dropped = draft.listing(leavers)
    spans["folded"][leaving] = True
    keep = retained | (spans["position"] != SEALED)
    index = offsets_of(keep)
    index[leavers] = np.arange(len(leavers))
    gone = np.flatnonzero(chosen & ~inherited & (old.values["revision"] > 0))
    state = state._replace(
        spans=draft.spans.where(keep),
        rows=draft.by_user(is_open, draft.rows(entries.values, np.flatnonzero(is_open))),
        codes=draft.by_user(retained, draft.codes(np.flatnonzero(retained))),
        labels=draft.by_user(keep, draft.labels(np.flatnonzero(keep))),
    )
    return Advance(
        state,
        late,
        _without_markers(draft.listing(published), draft.rows(entries.values, published)),
        index[published],
        _listing(draft.before, gone, np.zeros(len(chosen), np.int64)),
        dropped,
    )


def open_sessions(state: PlayState) -> tuple[Listing, Array]:
    """The open sessions that hold an action, and their indices in `state.spans`."""
    spans = state.spans.values
    which = np.flatnonzero(spans["open"] & (spans["actions"] > 0))
    starts = offsets_of(spans["rows"] * spans["open"])
    rows = gather(state.rows.values, starts[which], spans["rows"][which])
    return _without_markers(retained_listing(state, which), rows), which


def retained_listing(state: PlayState, which: Array) -> Listing:
    return _listing(state, which, _retained_actions(state.spans.values))


def _retained_actions(spans: Array) -> Array:
    return spans["actions"] * (spans["age"] != NOT_RETAINED)


def _listing(state: PlayState, which: Array, actions: Array) -> Listing:
    spans = state.spans.values
    return Listing(
        np.searchsorted(state.spans.offsets, which, "right") - 1,
        spans.take(which),
        gather(state.labels.values, offsets_of(spans["label_bytes"])[which], spans["label_bytes"][which]),
        gather(state.codes.values, offsets_of(actions)[which], actions[which]),
    )


def _without_markers(listing: Listing, rows: Ragged) -> Listing:
    actions = rows.where(rows.values["code"] >= 0)
    listing.spans["first_us"] = actions.values["time_us"][actions.offsets[:-1]]
    listing.spans["last_us"] = actions.values["time_us"][actions.offsets[1:] - 1]
    return listing


def _by_time(spans: Ragged) -> Array:
    """The indices of each user's spans, oldest first."""
    order = np.zeros(len(spans.values), EVENT)
    order["time_us"], order["source"] = spans.values["first_us"], np.arange(len(order))
    sort_events(order, spans.offsets)
    return order["source"].astype(np.int64)


class _Draft:
    """Spans just cut, and where to find the parts of each: in the state before, or among the new."""

    def __init__(self, before: PlayState, labels: Ragged, spans: Ragged, places: Array, codes: Array) -> None:
        self.before, self.spans = before, spans
        old, places = before.spans.values, places[: len(spans.values)]
        self._row_at = places["row_at"]
        source = np.where(places["source"] < 0, len(old) + ~places["source"], places["source"])

        label_bytes = np.concatenate([old["label_bytes"], np.diff(labels.offsets)])
        spans.values["label_bytes"] = label_bytes[source]
        self._labels, self._label_at = (
            chain(before.labels.values, labels.values),
            offsets_of(label_bytes)[source],
        )

        old_code_at = offsets_of(_retained_actions(old)).take(source, mode="clip")
        self._codes = chain(codes, before.codes.values)
        self._code_at = np.where(places["code_at"] >= 0, places["code_at"], len(codes) + old_code_at)

    def rows(self, entries: Array, which: Array) -> Ragged:
        found = gather(entries, self._row_at[which], self.spans.values["rows"][which])
        rows = np.empty(len(found.values), ROW)
        for name in ROW.names or ():
            rows[name] = found.values[name]
        return Ragged(rows, found.offsets)

    def codes(self, which: Array) -> Ragged:
        return gather(self._codes, self._code_at[which], self.spans.values["actions"][which])

    def labels(self, which: Array) -> Ragged:
        return gather(self._labels, self._label_at[which], self.spans.values["label_bytes"][which])

    def listing(self, which: Array) -> Listing:
        users = np.searchsorted(self.spans.offsets, which, "right") - 1
        return Listing(users, self.spans.values.take(which), self.labels(which), self.codes(which))

    def by_user(self, mask: Array, parts: Ragged) -> Ragged:
        """Parts of the spans in a mask, regrouped with one item for each user."""
        return Ragged(parts.values, parts.offsets[offsets_of(mask)[self.spans.offsets]])
