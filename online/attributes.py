"""An event's dimensions and measures, packed so that kernels can carry and compare them.

They are cells, end to end. A cell is the lengths of its key and its value, then those two. A key is a letter
for the cell's kind and then a name. This layout is part of the stored formats.
"""

import struct
from collections.abc import Iterator, Mapping

DIMENSION, MEASURE, ACTION_NAME = b"dma"
MAX_NAMES = 32  # Of dimensions, and of measures: in an event, a session or a user.

LENGTHS = struct.Struct("<HH")
_NUMBER = struct.Struct("<d")


def pack_dimensions(values: Mapping[str, str]) -> bytes:
    return b"".join([_cell(DIMENSION, name, value.encode()) for name, value in values.items()])


def pack_measures(values: Mapping[str, float]) -> bytes:
    return b"".join([_cell(MEASURE, name, _NUMBER.pack(value)) for name, value in values.items()])


def read_dimensions(cells: bytes) -> dict[str, str]:
    return {name: value.decode() for name, value in _read(cells, DIMENSION)}


def read_measures(cells: bytes) -> dict[str, float]:
    return {name: _NUMBER.unpack(value)[0] for name, value in _read(cells, MEASURE)}


def _cell(kind: int, name: str, value: bytes) -> bytes:
    key = b"%c%s" % (kind, name.encode())
    return LENGTHS.pack(len(key), len(value)) + key + value


def _read(cells: bytes, kind: int) -> Iterator[tuple[str, bytes]]:
    at = 0
    while at < len(cells):
        key_bytes, value_bytes = LENGTHS.unpack_from(cells, at)
        key = at + LENGTHS.size
        at = key + key_bytes + value_bytes
        if cells[key] == kind:
            yield cells[key + 1 : key + key_bytes].decode(), cells[key + key_bytes : at]
