"""Records made of typed sections, packed one by one and unpacked many at a time.

A record is its format's number, each section's size in bytes, and then the sections. All are little-endian.
"""

from collections.abc import Sequence

import numpy as np

from ..models.compiled import inner, kernel
from ..models.ragged import offsets_of
from .ragged import Array, Ragged, chain, copy_bytes, gather


class Layout:
    def __init__(self, format: int, *types: np.dtype) -> None:
        self.format, self.types = format, types
        self.header_bytes = 4 * (1 + len(types))
        self._item_bytes = np.array([dtype.itemsize for dtype in types])

    def record(self, first: bytes = b"") -> bytes:
        """One whose sections are empty, apart from the first."""
        return np.array([self.format, len(first), *[0] * (len(self.types) - 1)], "<u4").tobytes() + first

    def unpack(self, records: Sequence[bytes]) -> list[Ragged]:
        """Writable copies of the sections, each with one item for each record."""
        packed = np.frombuffer(bytearray().join(records), np.uint8)
        data, offsets, bounds = _split(packed, len(records), self.format, self._item_bytes)
        return [
            Ragged(np.frombuffer(data, dtype, count, start), own)
            for dtype, (start, count), own in zip(self.types, bounds.tolist(), offsets, strict=True)
        ]

    def pack(self, sections: Sequence[Ragged]) -> list[bytes]:
        bounds = np.array([section.offsets for section in sections]).T * self._item_bytes
        count = len(bounds) - 1
        headers = np.column_stack([np.full(count, self.format), np.diff(bounds, axis=0)])
        parts = [headers.astype("<u4").ravel(), *[section.values for section in sections]]
        starts = np.column_stack([np.arange(count) * self.header_bytes, bounds[:-1]])
        starts += offsets_of([part.nbytes for part in parts])[:-1]
        headers[:, 0] = self.header_bytes
        pieces = gather(chain(*[part.view(np.uint8) for part in parts]), starts.ravel(), headers.ravel())
        records = Ragged(pieces.values, pieces.offsets[:: len(parts)].copy())
        return records.to_arrow().to_numpy(zero_copy_only=False).tolist()


@inner
def read_uint32(data: Array, at: int) -> int:
    value = 0
    for byte in range(4):
        value |= np.int64(data[at + byte]) << (8 * byte)
    return int(value)


@inner
def write_uint32(data: Array, at: int, value: int) -> None:
    for byte in range(4):
        data[at + byte] = (value >> (8 * byte)) & 0xFF


@kernel
def _split(packed: Array, records: int, format: int, sizes: Array) -> tuple[Array, Array, Array]:
    """Regroup records by section: the bytes, each section's offsets, and each one's start and count."""
    sections = len(sizes)
    offsets = np.empty((sections, records + 1), np.int64)
    for section in range(sections):
        offsets[section, 0] = 0
    at = 0
    for record in range(records):
        header = at
        at += 4 + 4 * sections
        if at > len(packed) or read_uint32(packed, header) != format:
            raise ValueError("a stored user is damaged")
        for section in range(sections):
            length = read_uint32(packed, header + 4 + 4 * section)
            offsets[section, record + 1] = offsets[section, record] + length // sizes[section]
            at += length
        if at > len(packed):
            raise ValueError("a stored user is damaged")
    bounds = np.empty((sections, 2), np.int64)
    total = 0
    for section in range(sections):
        bounds[section, 0], bounds[section, 1] = total, offsets[section, records]
        total += (offsets[section, records] * sizes[section] + 7) // 8 * 8  # Keeps every section aligned.
    data = np.empty(total, np.uint8)
    at = 0
    for record in range(records):
        at += 4 + 4 * sections
        for section in range(sections):
            start = offsets[section, record] * sizes[section]
            stop = offsets[section, record + 1] * sizes[section]
            copy_bytes(packed, at, data, bounds[section, 0] + start, stop - start)
            at += stop - start
    return data, offsets, bounds
