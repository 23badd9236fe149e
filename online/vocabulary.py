"""The codes that stand for action names in one shard's stored state.

The first names to come get the codes from 0. When an id leaks into names there is no end of them, so a later
name *overflows*: its code is a hash, by which any model can know it, and each event carries the name itself
among its `attributes`.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from .ragged import Array, hashes, text_bytes

MAX_NAMES = 10_000
OVERFLOW = 1 << 30  # The lowest of the hashed codes.


def overflow_codes(names: pa.Array) -> Array:
    hashed = hashes(text_bytes(names))
    return ((hashed ^ hashed >> 32) & OVERFLOW - 1 | OVERFLOW).astype(np.int32)


class Vocabulary:
    """A code never passes to another name, so that threads which read users need no lock."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(self.names) if name}
        self._arrow = pa.array([], pa.string())

    def encode(self, names: pa.Array) -> Array:
        """The codes of some different names. New ones are added while there is room."""
        codes, texts = self._codes, names.to_numpy(zero_copy_only=False).tolist()
        for name in [name for name in texts if name not in codes][: max(MAX_NAMES - len(self.names), 0)]:
            codes[name] = len(self.names)
            self.names.append(name)
        found = np.array([codes.get(name, OVERFLOW) for name in texts], np.int32)
        return np.where(found < OVERFLOW, found, overflow_codes(names)) if OVERFLOW in found else found

    def drop(self, codes: Iterable[int]) -> None:
        """Blank the names of codes that nothing uses. One that comes again is a new name."""
        for code in codes:
            del self._codes[self.names[code]]
            self.names[code], self._arrow = "", pa.array([], pa.string())

    def decode(self, codes: Array, overflow_names: pa.Array) -> pa.Array:
        """`overflow_names` has one for each code that is a hash."""
        arrow = self._arrow
        if len(arrow) < len(self.names):
            arrow = self._arrow = pa.concat_arrays([arrow, pa.array(self.names[len(arrow) :], pa.string())])
        if len(overflow_names):
            hashed = codes >= OVERFLOW
            codes = np.where(hashed, len(arrow) + np.cumsum(hashed) - 1, codes)
            arrow = pa.concat_arrays([arrow, overflow_names])
        return arrow.take(pa.array(codes))
