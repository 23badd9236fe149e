"""Finds the events in JSON text by brackets and quotes alone.

That serves two cases that a parser cannot: an array too large for memory, and one in which some element
is not valid JSON.
"""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...models.compiled import kernel
from .columns import Indices

HEAD = 1 << 16  # Bytes by which the layout of a text is judged.

_WHOLE_LINE = re.compile(rb"^(?:\{.*\}|\[.*\])[ \t\r]*$(?!\s*[\]},])", re.MULTILINE)
_LISTED_LINE = re.compile(rb"^\{.*\},[ \t\r]*$", re.MULTILINE)
_OPENING = re.compile(rb'\s*(?:\[\s*[{\[\]]|\{\s*")')


def is_document(head: bytes) -> bool:
    """Whether text that starts so is laid out freely, and is not one value a line."""
    if not _OPENING.match(head):
        return False
    return len(_WHOLE_LINE.findall(head)) <= len(_LISTED_LINE.findall(head))


class Place(enum.IntEnum):
    OUTSIDE = 0
    IN_ARRAY = 1
    IN_ENVELOPE = 2
    AFTER_EVENTS = 3  # In an envelope, past its list of events.


@dataclass(frozen=True)
class Cut:
    starts: Indices
    ends: Indices
    rest: int  # Where the text that is still unfinished starts,
    place: Place  # and what it lies in.

    def pieces(self, text: bytes) -> list[bytes]:
        return list(map(text.__getitem__, map(slice, self.starts.tolist(), self.ends.tolist())))


def cut(text: bytes, envelopes: Sequence[str], place: Place = Place.OUTSIDE) -> Cut:
    """The whole values in `text`, stepping into an outermost array or the list under an envelope's key."""
    doors = []
    if envelopes:
        keys = b"|".join(re.escape(key.encode()) for key in envelopes)
        doors = [match.end() - 1 for match in re.finditer(rb'"(?:%b)"\s*:\s*\[' % keys, text)]
    spans = np.empty((len(text) + 1, 2), np.int64)  # Only the pages that are written take memory.
    count, rest, after = _cut(
        np.frombuffer(text, np.uint8), np.array([*doors, -1], np.int64), int(place), spans
    )
    return Cut(spans[:count, 0].copy(), spans[:count, 1].copy(), rest, Place(after))


def depth(text: bytes) -> int:
    """How deeply the value nests."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    codes = np.frombuffer(b"".join(unescaped.split(b'"')[::2]), np.uint8) | 0x20
    return int(np.cumsum((codes == ord("{")).astype(np.int32) - (codes == ord("}"))).max(initial=0))


@kernel
def _cut(text: NDArray[np.uint8], doors: Indices, place: int, spans: Indices) -> tuple[int, int, int]:
    count = level = door = 0
    start = -1
    quoted = escaped = False
    for i in range(len(text)):
        byte = np.int64(text[i])
        if quoted:
            # No string holds a line break, so a lost quote spoils one line at most.
            quoted = byte != 10 and (escaped or byte != 34)
            escaped = quoted and byte == 92 and not escaped
            continue
        opens, closes = byte == 91 or byte == 123, byte == 93 or byte == 125
        while 0 <= doors[door] < i:
            door += 1
        end = -1
        if opens and place == 0 and ((start < 0 and byte == 91) or (level == 1 and doors[door] == i)):
            place, level, start = 1 + level, 0, -1
        elif level == 0 and (closes or byte == 44 or byte == 10):
            end = i
        elif closes:
            level -= 1
            end = i + 1 if level == 0 else -1
        elif byte > 32:
            start = i if start < 0 else start
            quoted = byte == 34
            level += 1 if opens else 0
        if end >= 0:
            if start >= 0 and place != 3:
                spans[count, 0], spans[count, 1] = start, end
                count += 1
            if closes and end == i:
                place = 3 if place == 2 else 0
            start = -1
    return count, start if start >= 0 else len(text), place
