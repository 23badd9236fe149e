"""Lists of lists, held as one flat array and the offsets at which each list starts."""

from collections.abc import Sequence

import numpy as np


def offsets_of(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each of these consecutive lists starts, and where the last ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def check_offsets(name: str, offsets: np.ndarray, end: int) -> None:
    if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != end or (np.diff(offsets) < 0).any():
        raise ValueError(f"{name} must rise from 0 to {end}")


def spans(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indexes in each range from a start to its stop, end to end, and their offsets."""
    sizes = stops - starts
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1]), offsets


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`start, start + 1, ...` for each start and size, end to end."""
    return spans(starts, starts + sizes)[0]


def select_lists(offsets: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indexes of some lists, and their new offsets."""
    return spans(offsets[lists], offsets[lists + 1])


def owners(offsets: np.ndarray) -> np.ndarray:
    """The list that each flat element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def normalize(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Scale each list, none of them empty, to sum to 1."""
    return values / np.repeat(np.add.reduceat(values, offsets[:-1]), np.diff(offsets))


def below_best(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each value less the greatest of its list."""
    return values - np.repeat(np.maximum.reduceat(values, offsets[:-1]), np.diff(offsets))


def softmax(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    # The bound keeps every share above zero, so that its logarithm is finite.
    return normalize(np.exp(np.maximum(below_best(values, offsets), -600.0)), offsets)
