"""The ledger of erased users, which names them only by a hash of their id."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...online.user_keys import user_keys

# An id in an unreadable record stands between quotes, or between separators.
_DELIMITERS = (r'\\?"', r"""[\s"'\\,;:=&{}\[\]]+""", r"[,;\t\r\n]")


@dataclass(frozen=True)
class Erasures:
    """A user's rows recorded before their cut-off are erased. `keys` is sorted."""

    keys: NDArray[np.int64]
    cutoffs_ms: NDArray[np.int64]

    @staticmethod
    def of(entries: Iterable[tuple[int, int]]) -> "Erasures":
        pairs = np.array(sorted(entries), np.int64).reshape(-1, 2)
        return Erasures(pairs[:, 0].copy(), pairs[:, 1].copy())

    def between(self, low: int, high: int) -> "Erasures":
        """The entries with keys from `low` to `high`, both included."""
        inside = slice(np.searchsorted(self.keys, low), np.searchsorted(self.keys, high, "right"))
        return Erasures(self.keys[inside], self.cutoffs_ms[inside])

    def cover(self, keys: NDArray[np.int64], recorded_ms: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of the rows with these user keys and times are erased."""
        if not len(self.keys):
            return np.zeros(len(keys), bool)
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return (self.keys[at] == keys) & (recorded_ms < self.cutoffs_ms[at])

    def cover_rejects(self, rejects: pa.Table) -> NDArray[np.bool_]:
        """Which rejects are erased. One with no known user goes if its text holds an erased id as a word."""
        recorded_ms = rejects["recorded_ms"].to_numpy()
        if not len(self.keys):
            return np.zeros(len(rejects), bool)
        owners = user_keys(rejects["user_id"])
        erased = self.cover(owners, recorded_ms)
        ownerless = np.flatnonzero((owners < 0) & (recorded_ms < self.cutoffs_ms.max()))
        texts = rejects["raw"].take(ownerless).combine_chunks()
        for delimiter in _DELIMITERS:
            words = pc.split_pattern_regex(texts, delimiter)
            rows = ownerless[pc.list_parent_indices(words).to_numpy()]
            erased[rows[self.cover(user_keys(words.flatten()), recorded_ms[rows])]] = True
        return erased
