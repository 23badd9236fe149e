"""Sessions as sparse transition counts, which is all that a Markov chain needs of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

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


class Repeats(NamedTuple):
    """The P distinct pairs of a cell and how often one session takes it."""

    cells: Offsets  # [P]
    times: Floats  # [P]
    of_entry: Codes  # [entries]

    def sum_by_cell(self, values: Floats, n_cells: int) -> Floats:
        """[P, K] to [C, K]."""
        starts, sums = np.flatnonzero(np.diff(self.cells, prepend=-1)), np.zeros((n_cells, values.shape[1]))
        sums[self.cells[starts]] = np.add.reduceat(values, starts, axis=0)
        return sums


class Weighing(NamedTuple):
    """How much each user counts."""

    step_cap: float = np.inf  # A user with more steps is scaled down to that many.
    likeness: float = 0.0  # Of one user's sessions: see `habits`.

    def of(self, steps: Offsets, sessions: Offsets) -> Floats:
        """[users], from how many of each they have."""
        independent = 1 / (1 + self.likeness * np.maximum(sessions - 1, 0))
        return np.minimum(independent, self.step_cap / np.maximum(steps, 1))


@dataclass(frozen=True, eq=False)
class Counts:
    """A compressed sparse row matrix of sessions by cells, with the sessions' users."""

    offsets: Offsets  # [sessions + 1]
    cells: Codes  # [entries]
    values: Floats  # [entries]
    user_offsets: Offsets  # [users + 1]
    user_weights: Floats  # [users]: at most 1. The user's whole term in the bound is scaled by it.
    table: Cells
    homes: Offsets  # [sessions]: the family whose strategies it may follow; 0 if they are not kept apart.

    @classmethod
    def of(cls, sessions: Sessions, cells: Cells, weighing: Weighing | None = None) -> Self:
        """First-order counts."""
        lookup = np.full(cells.width**2, -1, np.int32)
        lookup[cells.keys] = np.arange(len(cells))
        return cls.tally(sessions, _step_cells(sessions, lookup), cells, weighing)

    @classmethod
    def of_actions(cls, sessions: Sessions, weighing: Weighing | None = None) -> Self:
        """What each session spends its time on, as one row with a cell for each action."""
        width = len(sessions.actions)
        return cls.tally(sessions, sessions.codes, Cells(np.arange(width), width), weighing)

    @classmethod
    def tally(
        cls, sessions: Sessions, step_cells: Codes, cells: Cells, weighing: Weighing | None = None
    ) -> Self:
        """Counts from the cell that each action completes, or -1."""
        offsets = np.zeros(sessions.n_sessions + 1, np.int64)
        found, values = np.empty(len(step_cells), np.int32), np.empty(len(step_cells))
        _tally(step_cells, sessions.session_offsets, np.full(len(cells), -1), offsets, found, values)
        weights = (weighing or Weighing()).of(steps_per_user(sessions), sessions.sessions_per_user)
        end, homes = offsets[-1], np.zeros(sessions.n_sessions, np.int64)
        return cls(offsets, found[:end], values[:end], sessions.user_offsets, weights, cells, homes)

    @property
    def n_cells(self) -> int:
        return len(self.table)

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

    @cached_property
    def repeats(self) -> Repeats:
        return _repeats(self.cells, self.values, self.n_cells)

    @cached_property
    def by_repeat(self) -> csr_array:
        """[sessions, P]: 1 where a session shows a repeat."""
        parts = np.ones(len(self.cells)), self.repeats.of_entry, self.offsets
        return csr_array(parts, shape=(self.n_sessions, len(self.repeats.cells)))

    @property
    def by_row(self) -> csr_array:
        """[sessions, rows]"""
        return self.matrix @ csr_array((np.ones(self.n_cells), (np.arange(self.n_cells), self.table.rows)))

    @cached_property
    def visits(self) -> tuple[Repeats, Floats]:
        """Repeats of whole rows, and the weight of the sessions that show each."""
        by_row = self.by_row
        repeats = _repeats(by_row.indices.astype(np.int32), by_row.data, len(self.table.starts))
        weights = np.bincount(repeats.of_entry, np.repeat(self.weights, np.diff(by_row.indptr)))
        return repeats, weights.astype(float)

    def take(self, sessions: Offsets) -> "Counts":
        """These sessions, each as a user of its own with the weight that it had."""
        entries, offsets = select_lists(self.offsets, sessions)
        users, weights = np.arange(len(sessions) + 1), self.weights[sessions]
        return Counts(
            offsets,
            self.cells[entries],
            self.values[entries],
            users,
            weights,
            self.table,
            self.homes[sessions],
        )


def _repeats(cells: Codes, values: Floats, n_cells: int) -> Repeats:
    most = np.zeros(n_cells, np.int64)
    _most(cells, values, most)
    starts = offsets_of(most)
    slots = starts[cells] + values.astype(np.int64) - 1
    occurs = np.zeros(starts[-1], bool)
    occurs[slots] = True
    present = np.flatnonzero(occurs)
    cell = np.searchsorted(starts, present, side="right") - 1
    return Repeats(
        cell, (present - starts[cell] + 1).astype(float), (np.cumsum(occurs, dtype=np.int32) - 1)[slots]
    )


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
def _most(cells: Codes, values: Floats, out: Offsets) -> None:
    for n in range(len(cells)):
        out[cells[n]] = max(out[cells[n]], int(values[n]))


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
