"""The packed state of a user's play, and its unpacked form for many users at once.

These types are a stored format: a change to one needs a new FORMAT and an upgrade.
"""

import struct
from collections.abc import Sequence
from typing import LiteralString, NamedTuple

import numpy as np

from ..ragged import Array, Ragged
from ..sections import Layout

FORMAT = 2

MAX_SESSION_EVENTS = 10_000  # A longer run of events is cut, so that a bot takes bounded memory.
MAX_OPEN_SESSIONS = 8
MAX_REVISABLE_SESSIONS = 4096
MAX_EVENT_IDS = 50_000
RETAINED_SESSIONS = 32
RETAINED_ACTIONS = 16_384

EARLIEST, LATEST = -(2**63), 2**63 - 1

HEAD = np.dtype(
    [
        ("due_ms", "<i8"),  # When an open session times out, on the shard's clock; 0 if none is open.
        ("actions", "<i8"),
        ("sessions", "<i8"),
        ("purchases", "<i8"),
        ("tag", "<u8"),  # Begins the ids of the user's sessions and purchases.
        ("first_seen_us", "<i8"),  # LATEST before any event; EARLIEST if it is not known.
        ("last_seen_us", "<i8"),
        ("last_heard_us", "<i8"),  # The time of the action that arrived last.
        ("sealed_until_us", "<i8"),  # An event before this may belong to a session that is now final.
        ("ids_turned_ms", "<i8"),  # The older event ids are kept for a window from then.
        ("old_ids_until_us", "<i8"),  # None of their events is later, strays apart.
        ("old_ids", "<i4"),  # How many they are.
        ("serial", "<i4"),  # The number of the newest session id.
        ("open", "<i4"),
        ("announced", "<i4"),  # The numbers of the leading strategies last published; 0 for none.
        ("announced_session", "<i4"),
        ("announced_family", "<i4"),  # Likewise, of the leading families.
        ("announced_session_family", "<i4"),
        ("past_sessions", "<i4"),  # In the user's `past.Past`.
        ("past_version", "<i4"),  # Of the model that `past_counts` were made with.
        ("announced_automated", "?"),
        ("announced_session_automated", "?"),
    ]
)

# A session, or a run of markers that has no action yet. A user's spans are ordered by key, then time.
SPAN = np.dtype(
    [
        ("key", "<i8"),  # The hash of the events' session id; 0 if they have none.
        ("first_us", "<i8"),
        ("last_us", "<i8"),
        ("position", "<i8"),  # Of its body in the trail; or HELD, in the user's record; or SEALED, if gone.
        ("touched_ms", "<i8"),  # When it was last opened, on the shard's clock.
        ("stored_s", "<u4"),  # The same in Unix time, for retention; 0 until the step ends.
        ("rows", "<i4"),
        ("size", "<i4"),  # Of its body, in ROWs: see `bodies`.
        ("actions", "<i4"),
        ("serial", "<i4"),
        ("revision", "<i4"),  # The last one published.
        ("label_bytes", "<i4"),
        ("age", "<i2"),  # Among the retained sessions, 0 for the newest; NOT_RETAINED otherwise.
        ("open", "?"),
        ("ended", "?"),  # Its last row is an end marker.
        ("unpublished", "?"),
        ("in_past", "?"),
        ("ahead", "?"),  # Its times seem to come from a clock that runs ahead.
        ("automated", "?"),
    ]
)
HELD, SEALED = -1, -2
NOT_RETAINED = -1

ROW = np.dtype([("time_us", "<i8"), ("sequence", "<i8"), ("code", "<i4")])
START, END = -2, -3  # The codes of markers. Those of actions are from 0: see `vocabulary`.

COUNT = np.dtype([("strategy", "<i4"), ("weight", "<f8")])
MOMENT = np.dtype([("time_us", "<i8"), ("sequence", "<i8")])
BYTE = np.dtype("u1")


class PlayState(NamedTuple):
    """The sections of several users' records. Each has one item for each user."""

    head: Ragged  # One HEAD.
    spans: Ragged
    bodies: Ragged  # Of the HELD spans, in their order: see `held`.
    codes: Ragged  # The actions of the retained spans, in their order.
    labels: Ragged  # Each span's session id, in UTF-8.
    event_ids: Ragged  # Hashes, oldest first.
    dimensions: Ragged  # The latest value of each, as `attributes` packs them.
    dimension_moments: Ragged  # When each was set.
    past_counts: Ragged  # What the past sessions say, for each of a model's strategies. It spares work.
    early_counts: Ragged  # Sessions before those, of which only a COUNT for each strategy id is left.


LAYOUT = Layout(
    FORMAT, HEAD, SPAN, BYTE, np.dtype("<i4"), BYTE, np.dtype("<i8"), BYTE, MOMENT, np.dtype("<f8"), COUNT
)


def new_heads(count: int) -> Array:
    heads = np.zeros(count, HEAD)
    heads["first_seen_us"] = LATEST
    for name in ("last_seen_us", "last_heard_us", "sealed_until_us", "old_ids_until_us"):
        heads[name] = EARLIEST
    return heads


NEW_RECORD = LAYOUT.record(new_heads(1).tobytes())


def _head_field(name: LiteralString, code: str) -> struct.Struct:
    assert HEAD.fields
    return struct.Struct(f"<{LAYOUT.header_bytes + HEAD.fields[name][1]}x{code}")


_DUE, _PAST = _head_field("due_ms", "q"), _head_field("past_sessions", "i")


def due_ms(record: bytes) -> int:
    return _DUE.unpack_from(record)[0]


def has_past(record: bytes) -> bool:
    return _PAST.unpack_from(record)[0] > 0


def unpack(records: Sequence[bytes]) -> PlayState:
    return PlayState(*LAYOUT.unpack(records))


def pack(state: PlayState) -> list[bytes]:
    return LAYOUT.pack(state)
