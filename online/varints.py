"""Whole numbers in as few bytes as they need: seven bits to a byte, the lowest first."""

import numpy as np

from ..models.compiled import inner
from .ragged import Array

MOST_BYTES = 10


@inner
def write_varint(data: Array, at: int, value: int) -> int:
    """Returns where it ends. A negative number takes MOST_BYTES."""
    rest = np.uint64(value)
    while rest >= np.uint64(0x80):
        data[np.uint64(at)] = rest | np.uint64(0x80)
        at, rest = at + 1, rest >> np.uint64(7)
    data[np.uint64(at)] = rest
    return at + 1


@inner
def read_varint(data: Array, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = shift = 0
    while data[np.uint64(at)] >= 0x80:
        value |= np.int64(data[np.uint64(at)] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return int(value | np.int64(data[np.uint64(at)]) << shift), at + 1
