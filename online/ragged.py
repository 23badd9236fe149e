"""Many short arrays held as one, so that a kernel can walk thousands of users in a call."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..models.compiled import inner, kernel
from ..models.ragged import offsets_of

Array = NDArray[Any]
Records = Any  # A structured array inside a kernel, where fields are attributes.

_LARGE = (pa.large_binary(), pa.large_string())


class Ragged(NamedTuple):
    """Item i is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    def where(self, keep: Array) -> "Ragged":
        """The same items, with only the values that a mask keeps."""
        return Ragged(np.compress(keep, self.values), offsets_of(keep)[self.offsets])

    def items(self, start: int, stop: int) -> "Ragged":
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def to_arrow(self) -> pa.Array:
        """Items of bytes as an Arrow array, without a copy."""
        buffers: list[Any] = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.offsets) - 1, buffers)


def bytes_in_place(texts: pa.Array) -> Ragged:
    """The bytes of an Arrow string or binary array, with no copy.

    The offsets are Arrow's own: 32 bits wide unless the type is a large one, and in a slice not from 0.
    Both arrays are always read-only, since numba compiles a kernel again for writable ones.
    """
    _, offsets, data = (memoryview(buffer or bytes(8)).toreadonly() for buffer in texts.buffers())
    width = np.dtype(np.int64 if texts.type in _LARGE else np.int32)
    bounds = np.frombuffer(offsets, width, len(texts) + 1, texts.offset * width.itemsize)
    return Ragged(np.frombuffer(data, np.uint8), bounds)


def text_bytes(texts: pa.Array) -> Ragged:
    """A copy of `bytes_in_place` that is like any other `Ragged`: writable, with 64-bit offsets from 0."""
    data, bounds = bytes_in_place(texts)
    return Ragged(data[bounds[0] : bounds[-1]].copy(), bounds.astype(np.int64) - bounds[0])


def gather(values: Array, starts: Array, lengths: Array) -> Ragged:
    """Item i is the `lengths[i]` values from `starts[i]` on."""
    offsets, size = offsets_of(lengths), values.itemsize
    out = np.empty(offsets[-1], values.dtype)
    _gather_bytes(values.view(np.uint8), starts.astype(np.int64) * size, offsets * size, out.view(np.uint8))
    return Ragged(out, offsets)


def chain(*parts: Array) -> Array:
    """Concatenate records as plain bytes, which is several times faster than field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def hashes(texts: Ragged) -> Array:
    """The 64-bit FNV-1a hash of each item, with 0 kept for an empty one. Stored, so it never changes."""
    out = np.zeros(len(texts.offsets) - 1, np.int64)
    _hash_items(texts.values, texts.offsets, out)
    return out


@inner
def copy_bytes(source: Array, start: int, target: Array, at: int, count: int) -> None:
    # Unsigned indices need no check for wrapping round, which lets the loop be vectorised.
    for i in range(count):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]


@kernel
def _gather_bytes(source: Array, starts: Array, offsets: Array, out: Array) -> None:
    for item in range(len(starts)):
        copy_bytes(source, starts[item], out, offsets[item], offsets[item + 1] - offsets[item])


@kernel
def _hash_items(data: Array, offsets: Array, out: Array) -> None:
    for item in range(len(out)):
        if offsets[item + 1] > offsets[item]:
            value = np.uint64(0xCBF29CE484222325)
            for i in range(offsets[item], offsets[item + 1]):
                value = (value ^ np.uint64(data[i])) * np.uint64(0x100000001B3)
            out[item] = np.int64(value)
