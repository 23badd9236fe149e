"""The packed state of a user's play, and its unpacked form for many users at once.

A user's record is seven little-endian byte counts followed by the seven sections of `State`. It
holds nothing that a refit makes stale. This layout is part of the stored format.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...models.compiled import kernel
from ...models.ragged import offsets_of
from ..ragged import Array, Ragged, chain, copy_bytes, gather

MAX_SESSION_EVENTS = 10_000  # A longer run of events is cut, so that a bot takes bounded memory.
MAX_OPEN_SESSIONS = 8
MAX_REVISABLE_SESSIONS = 4096
MAX_EVENT_IDS = 50_000
RETAINED_SESSIONS = 32
RETAINED_ACTIONS = 16_384

HEAD = np.dtype(
    [
        ("due_ms", "<i8"),  # When an open session times out, on the shard's clock; 0 if none is open.
        ("actions", "<i8"),
        ("sessions", "<i8"),
        ("purchases", "<i8"),
        ("tag", "<u8"),  # Begins the ids of the user's sessions and purchases.
        ("sealed_until_us", "<i8"),  # An event before this may belong to a session that is now final.
        ("ids_turned_ms", "<i8"),  # When `old_ids` was set.
        ("old_ids", "<i4"),  # How many event ids had been seen by then.
        ("serial", "<i4"),  # The number of the newest session id.
        ("open", "<i4"),
        ("announced", "<i4"),  # The numbers of the leading strategies last published; 0 for none.
        ("announced_session", "<i4"),
    ]
)

# A session, or a run of markers that has no action yet. A user's spans are ordered by key, then time.
SPAN = np.dtype(
    [
        ("key", "<i8"),  # The hash of the events' session id; 0 if they have none.
        ("first_us", "<i8"),
        ("last_us", "<i8"),
        ("position", "<i8"),  # Of its rows in the trail, or UNWRITTEN, or SEALED.
        ("touched_ms", "<i8"),
        ("rows", "<i4"),
        ("actions", "<i4"),
        ("serial", "<i4"),
        ("revision", "<i4"),  # The last one published.
        ("label_bytes", "<i4"),
        ("age", "<i2"),  # Among the retained sessions, 0 for the newest; NOT_RETAINED otherwise.
        ("open", "?"),
        ("ended", "?"),  # Its last row is an end marker.
        ("unpublished", "?"),
        ("folded", "?"),
    ]
)
UNWRITTEN, SEALED = -1, -2
NOT_RETAINED = -1

ROW = np.dtype([("time_us", "<i8"), ("sequence", "<i8"), ("code", "<i4")])
START, END = -2, -3  # The codes of markers. An action's code is its place in the shard's vocabulary.

FOLDED = np.dtype([("strategy", "<i4"), ("weight", "<f8")])


class PlayState(NamedTuple):
    """The sections of several users' records. Each has one item for each user."""

    head: Ragged  # One HEAD.
    spans: Ragged
    rows: Ragged  # Of the open spans, in their order.
    codes: Ragged  # The actions of the retained spans, in their order.
    labels: Ragged  # Each span's session id, in UTF-8.
    event_ids: Ragged  # Hashes, oldest first.
    folded: Ragged  # What sessions no longer retained said, as a count for each strategy.


_TYPES = (HEAD, SPAN, ROW, np.dtype("<i4"), np.dtype("u1"), np.dtype("<i8"), FOLDED)
_SIZES = np.array([dtype.itemsize for dtype in _TYPES])
_DUE = struct.Struct(f"<{4 * len(_TYPES)}xq")


def _new_record() -> bytes:
    head = np.zeros(1, HEAD)
    head["sealed_until_us"] = np.iinfo(np.int64).min
    return struct.pack("<7I", HEAD.itemsize, 0, 0, 0, 0, 0, 0) + head.tobytes()


NEW_RECORD = _new_record()


def due_ms(record: bytes) -> int:
    return _DUE.unpack_from(record)[0]


def unpack(records: Sequence[bytes]) -> PlayState:
    """Writable copies of the records' sections."""
    packed = np.frombuffer(bytearray().join(records), np.uint8)
    data, offsets, bounds = _split(packed, len(records), _SIZES)
    return PlayState(
        *[
            Ragged(np.frombuffer(data, dtype, count, start), offsets[section])
            for section, (dtype, (start, count)) in enumerate(zip(_TYPES, bounds.tolist(), strict=True))
        ]
    )


def pack(state: PlayState) -> list[bytes]:
    lengths = np.column_stack([np.diff(part.offsets) * part.values.itemsize for part in state])
    users, sections = lengths.shape
    parts = [Ragged(lengths.astype("<u4").ravel(), np.arange(users + 1) * sections), *state]
    bases = offsets_of(np.array([part.values.nbytes for part in parts]))
    starts = np.column_stack([part.offsets[:-1] * part.values.itemsize for part in parts]) + bases[:-1]
    sizes = np.column_stack([np.full(users, 4 * sections), lengths])
    pieces = gather(chain(*[part.values.view(np.uint8) for part in parts]), starts.ravel(), sizes.ravel())
    records = Ragged(pieces.values, pieces.offsets[:: len(parts)].copy())
    return records.to_arrow().to_numpy(zero_copy_only=False).tolist()


@kernel
def _split(packed: Array, users: int, sizes: Array) -> tuple[Array, Array, Array]:
    """Regroup records by section: the bytes, each section's offsets, and each one's start and count."""
    sections = len(sizes)
    offsets = np.empty((sections, users + 1), np.int64)
    for section in range(sections):
        offsets[section, 0] = 0
    at = 0
    for user in range(users):
        header = at
        at += 4 * sections
        for section in range(sections):
            length = 0
            for byte in range(4):
                length |= np.int64(packed[header + 4 * section + byte]) << (8 * byte)
            offsets[section, user + 1] = offsets[section, user] + length // sizes[section]
            at += length
        if at > len(packed):
            raise ValueError("a stored user is damaged")
    bounds = np.empty((sections, 2), np.int64)
    total = 0
    for section in range(sections):
        bounds[section, 0], bounds[section, 1] = total, offsets[section, users]
        total += (offsets[section, users] * sizes[section] + 7) // 8 * 8  # Keeps every section aligned.
    data = np.empty(total, np.uint8)
    at = 0
    for user in range(users):
        at += 4 * sections
        for section in range(sections):
            start, stop = offsets[section, user] * sizes[section], offsets[section, user + 1] * sizes[section]
            copy_bytes(packed, at, data, bounds[section, 0] + start, stop - start)
            at += stop - start
    return data, offsets, bounds
