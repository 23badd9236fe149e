"""Sessions as sparse transition counts, which is all that a Markov chain needs of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ..compiled import kernel
from ..ragged import offsets_of, owners, select_lists
from .local import Codes, Floats, Offsets
from .sessions import Sessions


@dataclass(frozen=True, eq=False)
class Cells:
    """The C transitions that occur at all. Most of a large vocabulary's S * S never do.

    A cell is a context (for a first-order chain, the previous action) and the action that followed.
    The cells of one context are neighbours, and make a row.
    """

    keys: Offsets  # [C], ascending: context * width + action.
    width: int  # S

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def contexts(self) -> Offsets:
        """[C]"""
        return self.keys // self.width

    @cached_property
    def columns(self) -> Offsets:
        """[C]: the action that followed."""
        return self.keys % self.width

    @cached_property
    def starts(self) -> Offsets:
        """[rows]: the first cell of each."""
        return np.flatnonzero(np.diff(self.contexts, prepend=-1))

    @cached_property
    def rows(self) -> Offsets:
        """[C]: the row of each cell."""
        return np.cumsum(np.diff(self.contexts, prepend=-1) != 0) - 1

    def row_sums(self, values: Floats) -> Floats:
        """[C, ...] to [rows, ...]."""
        return np.add.reduceat(values, self.starts, axis=0)

    def square(self, values: Floats) -> Floats:
        """First-order [C, K] to [K, S, S], with zeros in the cells that never occur."""
        square = np.zeros((values.shape[1], self.width * self.width))
        square[:, self.keys] = values.T
        return square.reshape(-1, self.width, self.width)


@dataclass(frozen=True, eq=False)
class Counts:
    """A compressed sparse row matrix of sessions by cells, with the sessions' users."""

    offsets: Offsets  # [sessions + 1]
    cells: Codes  # [entries]
    values: Floats  # [entries]
    user_offsets: Offsets  # [users + 1]
    user_weights: Floats  # [users]: at most 1. The user's whole term in the bound is scaled by it.
    n_cells: int

    @classmethod
    def of(cls, sessions: Sessions, cells: Cells, step_cap: float = np.inf) -> Self:
        """First-order counts. A user with more than `step_cap` steps is scaled down to that many."""
        lookup = np.full(cells.width**2, -1, np.int32)
        lookup[cells.keys] = np.arange(len(cells))
        return cls.tally(sessions, _step_cells(sessions, lookup), len(cells), step_cap)

    @classmethod
    def tally(cls, sessions: Sessions, step_cells: Codes, n_cells: int, step_cap: float = np.inf) -> Self:
        """Counts from the cell that each action completes, or -1."""
        offsets = np.zeros(sessions.n_sessions + 1, np.int64)
        cells, values = np.empty(len(step_cells), np.int32), np.empty(len(step_cells))
        _tally(step_cells, sessions.session_offsets, np.full(n_cells, -1), offsets, cells, values)
        weights = np.minimum(1.0, step_cap / np.maximum(steps_per_user(sessions), 1))
        end = offsets[-1]
        return cls(offsets, cells[:end], values[:end], sessions.user_offsets, weights, n_cells)

    @property
    def n_sessions(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> Offsets:
        """[sessions]: the index of the user."""
        return owners(self.user_offsets)

    @cached_property
    def weights(self) -> Floats:
        """[sessions]: the weight of the user."""
        return self.user_weights[self.owners]

    @cached_property
    def matrix(self) -> csr_array:
        return csr_array((self.values, self.cells, self.offsets), shape=(self.n_sessions, self.n_cells))

    @cached_property
    def pooled(self) -> Floats:
        """[C]: everybody's weighted counts."""
        return self.matrix.T @ self.weights

    def take(self, sessions: Offsets) -> csr_array:
        """The rows of these sessions."""
        entries, offsets = select_lists(self.offsets, sessions)
        parts = self.values[entries], self.cells[entries], offsets
        return csr_array(parts, shape=(len(sessions), self.n_cells))


def step_keys(sessions: Sessions) -> Codes:
    """For each action, `previous * S + action`; -1 at a session's start and beside an unknown action."""
    return _step_cells(sessions, np.arange(len(sessions.actions) ** 2, dtype=np.int32))


def _step_cells(sessions: Sessions, lookup: Codes) -> Codes:
    """`step_keys`, with each key replaced by its entry in `lookup`."""
    cells = np.full(len(sessions.codes), -1, np.int32)
    _look_up_steps(sessions.codes, sessions.session_offsets, len(sessions.actions), lookup, cells)
    return cells


def occurring_keys(sessions: Sessions) -> Offsets:
    """The distinct first-order keys, ascending."""
    seen = np.zeros(len(sessions.actions) ** 2 + 1, bool)
    seen[step_keys(sessions)] = True
    return np.flatnonzero(seen[:-1])


def steps_per_user(sessions: Sessions) -> Offsets:
    return np.diff(offsets_of(sessions.steps)[sessions.user_offsets])


def busy_user_steps(steps: Offsets | Floats) -> float:
    """The steps of the user at the 90th percentile, among those with any."""
    return float(np.quantile(steps[steps > 0], 0.9, method="lower")) if steps.any() else 1.0


@kernel
def _look_up_steps(codes: Codes, sessions: Offsets, width: int, lookup: Codes, out: Codes) -> None:
    for j in range(sessions.shape[0] - 1):
        for n in range(sessions[j] + 1, sessions[j + 1]):
            if codes[n - 1] >= 0 and codes[n] >= 0:
                out[n] = lookup[codes[n - 1] * width + codes[n]]


@kernel
def _tally(
    steps: Codes, sessions: Offsets, slots: Offsets, offsets: Offsets, cells: Codes, values: Floats
) -> None:
    end = 0
    for j in range(sessions.shape[0] - 1):
        first = end
        for n in range(sessions[j], sessions[j + 1]):
            cell = steps[n]
            if cell < 0:
                continue
            if slots[cell] < first:  # Its slot, if any, is an earlier session's.
                slots[cell] = end
                cells[end] = cell
                values[end] = 0.0
                end += 1
            values[slots[cell]] += 1.0
        offsets[j + 1] = end
