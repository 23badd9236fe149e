"""A user's past: the actions of the sessions before the retained ones, kept so that any model can judge them.

It is an entry of its own, which most steps neither read nor write. These types are a stored format.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..models.compiled import inner, kernel
from ..models.ragged import offsets_of, owners
from ..models.strategies.local import MAX_ACTIONS, MAX_SESSIONS
from .ragged import Array, Ragged, chain, gather
from .sections import Layout
from .sessions.content import Listing
from .varints import read_varint, write_varint

FORMAT = 1

PAST_SESSION = np.dtype(
    [("first_us", "<i8"), ("stored_s", "<u4"), ("serial", "<i4"), ("actions", "<i4"), ("bytes", "<i4")]
)
_LAYOUT = Layout(FORMAT, PAST_SESSION, np.dtype("u1"))
_EMPTY = _LAYOUT.record()


class Past(NamedTuple):
    """Of several users, with one item for each."""

    sessions: Ragged  # Oldest first.
    codes: Ragged  # Their actions, as varints.

    @staticmethod
    def unpack(records: Sequence[bytes | None]) -> "Past":
        if not any(records):
            return no_past(len(records))
        return Past(*_LAYOUT.unpack([record or _EMPTY for record in records]))

    def pack(self, users: Array) -> list[bytes | None]:
        """The records of some users; None for one with no session."""
        own = [gather(values, offsets[users], np.diff(offsets)[users]) for values, offsets in self]
        return [None if record == _EMPTY else record for record in _LAYOUT.pack(own)]

    def find(self, users: Array, spans: Array) -> Array:
        """Where some of its sessions are."""
        keys = self._keys()
        order = np.argsort(keys)
        return order[keys.searchsorted(_keys(users, spans), sorter=order)]

    def without(self, listing: Listing) -> "Past":
        if not len(listing.users):
            return self
        return self._where(~np.isin(self._keys(), _keys(listing.users, listing.spans)))

    def since(self, stored_s: int) -> "Past":
        return self._where(self.sessions.values["stored_s"] >= stored_s)

    def with_sessions(self, listing: Listing) -> "Past":
        """Each replaces any earlier revision."""
        if not len(listing.users):
            return self
        known, new = self.without(listing), np.empty(len(listing.users), PAST_SESSION)
        data, ends = _write_codes(*listing.codes)
        for name in ("first_us", "stored_s", "serial", "actions"):
            new[name] = listing.spans[name]
        new["bytes"] = np.diff(ends)
        sessions = chain(known.sessions.values, new)
        users = np.concatenate([owners(known.sessions.offsets), listing.users])
        order = np.lexsort((sessions["first_us"], users))
        offsets = offsets_of(np.bincount(users, minlength=len(self.sessions.offsets) - 1))
        return _taken(sessions, chain(known.codes.values, data), order, offsets)

    def within_horizon(self) -> "Past":
        """Without the sessions that are too far back to count in any belief."""
        sessions, offsets = self.sessions
        ends, actions = offsets[1:][owners(offsets)], offsets_of(sessions["actions"])
        recent = ends - np.arange(len(sessions)) <= MAX_SESSIONS
        return self._where(recent & (actions[ends] - actions[:-1] <= MAX_ACTIONS))

    def _keys(self) -> Array:
        return _keys(owners(self.sessions.offsets), self.sessions.values)

    def _where(self, keep: Array) -> "Past":
        if keep.all():
            return self
        offsets = offsets_of(keep)[self.sessions.offsets]
        return _taken(self.sessions.values, self.codes.values, np.flatnonzero(keep), offsets)


@lru_cache(16)
def no_past(users: int) -> Past:
    offsets = np.zeros(users + 1, np.int64)
    return Past(*[Ragged(np.empty(0, dtype), offsets) for dtype in _LAYOUT.types])


def _keys(users: Array, sessions: Array) -> Array:
    return users << 32 | sessions["serial"]


def _taken(sessions: Array, data: Array, which: Array, offsets: Array) -> Past:
    codes = gather(data, offsets_of(sessions["bytes"])[which], sessions["bytes"][which])
    return Past(Ragged(sessions.take(which), offsets), Ragged(codes.values, codes.offsets[offsets]))


@kernel
def _write_codes(codes: Array, offsets: Array) -> tuple[Array, Array]:
    data, ends = np.empty(5 * len(codes), np.uint8), np.empty(len(offsets), np.int64)
    at = ends[0] = 0
    for session in range(len(offsets) - 1):
        for i in range(offsets[session], offsets[session + 1]):
            at = write_varint(data, at, np.int64(codes[i]))
        ends[session + 1] = at
    return data[:at], ends


@inner
def read_codes(data: Array, at: int, out: Array) -> None:
    for i in range(len(out)):
        out[i], at = read_varint(data, at)
