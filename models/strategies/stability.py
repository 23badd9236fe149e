"""How far two ways of sorting the same sessions agree, and the resamples of users that are compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .local import Floats, Offsets

FOLDS = 5
REPRODUCED = 0.8  # The mean adjusted Rand with the resamples.
NEARLY = 0.1  # Where the best count barely gets there, one this close to the best will do.
LEAST = 0.6  # Below this, families would be an accident of who happened to play.


class Agreement(NamedTuple):
    rand: float
    overlaps: Floats  # [groups]: each one's Jaccard index with its closest match; NaN if it has no session.

    @classmethod
    def of(cls, groups: int, pairs: Sequence[tuple[Offsets, Offsets]]) -> "Agreement":
        """The mean over pairs of our labels and a resample's. Unknown if there is none."""
        overlaps = np.array([_overlaps(groups, *pair) for pair in pairs]).reshape(-1, groups)
        known = np.isfinite(overlaps).sum(axis=0)
        means = np.where(known, np.nansum(overlaps, axis=0) / np.maximum(known, 1), np.nan)
        return cls(float(np.mean([adjusted_rand(*pair) for pair in pairs])) if pairs else np.nan, means)


def resamples(users: int, count: int = FOLDS) -> list[NDArray[np.bool_]]:
    """Masks that each leave out another fifth of the users. None if there are too few for that."""
    fold = np.random.default_rng(0).permutation(users) % FOLDS
    return [fold != left_out for left_out in range(count)] if users >= FOLDS else []


def reproduced_count(agreements: dict[int, Agreement]) -> int:
    """The most families that the resamples reproduce."""
    rands = {count: found.rand for count, found in agreements.items() if count > 1}
    if not rands or np.isnan(list(rands.values())).any():
        return max(agreements)
    enough = max(min(REPRODUCED, max(rands.values()) - NEARLY), LEAST)
    return max((count for count, rand in rands.items() if rand >= enough), default=1)


def adjusted_rand(first: Offsets, second: Offsets) -> float:
    """Agreement of two labellings, whatever their numbering: 1 if they are the same, about 0 by chance."""
    table = crossed(first, second)
    both, left, right, pairs = (
        float((n * (n - 1)).sum()) for n in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    chance, most = left * right / max(pairs, 1), (left + right) / 2
    return 1.0 if most == chance else (both - chance) / (most - chance)


def crossed(first: Offsets, second: Offsets, groups: int = 0) -> Floats:
    """How many have each pair of labels. It has at least `groups` rows."""
    rows, columns = max(first.max(initial=0) + 1, groups), second.max(initial=0) + 1
    return (
        np.bincount(first * columns + second, minlength=rows * columns).reshape(rows, columns).astype(float)
    )


def _overlaps(groups: int, ours: Offsets, theirs: Offsets) -> Floats:
    both = crossed(ours, theirs, groups)
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    return np.where(both.any(axis=1), (both / np.maximum(either, 1)).max(axis=1), np.nan)
