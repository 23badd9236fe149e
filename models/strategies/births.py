"""Moves that add strategies: splitting one in two, and recruiting sessions that none explains.

They only propose; the search decides by the bound.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, gammaln

from ..compiled import kernel
from .counts import Cells, Counts
from .local import Codes, Floats, Offsets
from .rows import RowPrior
from .state import FitState, Guess
from .sweep import membership_terms

SPLIT_ROUNDS = 10
SPARSE_SPLIT_ROUNDS = 16  # With more cells than sessions, the halves take longer to part.
SEEDS = 24
RECRUIT_ROUNDS = 4
FEW_SESSIONS = 10_000


def split(state: FitState, rows: RowPrior, room: int, rng: np.random.Generator) -> Guess | None:
    """Try to halve every strategy at once, and propose the `room` best splits that raise the bound."""
    return _split(state, state.draws, rows, room, rng)


def split_by_steps(state: FitState, rows: RowPrior, room: int, rng: np.random.Generator) -> Guess | None:
    """The best split if sessions did not vary. Two strategies that pass for one look like variation."""
    return _split(state, state.corpus.sample, rows, min(room, 1), rng)


def _split(
    state: FitState, sample: Counts, rows: RowPrior, room: int, rng: np.random.Generator
) -> Guess | None:
    halves = _Halves(state, sample, rows)
    phi = rng.random(len(halves.parent_of_group))[halves.groups] + rng.random(len(halves.groups))
    phi /= 2
    for left in reversed(range(SPARSE_SPLIT_ROUNDS if halves.sparse else SPLIT_ROUNDS)):
        phi = halves.refine(phi, loose=left >= 2)
    gains = halves.gains(phi) - state.corpus.charge
    chosen = [k for k in np.argsort(-gains)[:room] if gains[k] > 0] or _long_shot(state, gains)
    if not chosen:
        return None

    counts, prior = state.guess.counts.copy(), state.guess.prior.copy()
    fraction = halves.fraction(phi)
    both = np.zeros((2, state.size * len(counts)))
    both[:, halves.present] = halves.counts(phi).T
    both = both.reshape(2, state.size, -1)[:, chosen]
    # The parent's counts come from all the data, and the halves only from the sample.
    share = (both[0] + 1e-3 * fraction[chosen, None]) / (both.sum(axis=0) + 1e-3)
    born_counts, born_prior = counts[:, chosen] * share.T, prior[chosen] * fraction[chosen]
    counts[:, chosen] -= born_counts
    prior[chosen] -= born_prior
    return state.guess._replace(counts=counts, prior=prior).plus(
        born_counts, born_prior, state.guess.homes[chosen]
    )


class _Halves:
    """Each strategy's own sessions as a mixture of two chains; all K problems side by side in one table."""

    def __init__(self, state: FitState, sample: Counts, rows: RowPrior) -> None:
        cells = rows.cells
        self.size, self.weights = state.size, sample.weights
        self.parents = state.leaders
        # A group is one user's sessions within one strategy.
        pairs, self.groups = np.unique(sample.owners * self.size + self.parents, return_inverse=True)
        self.parent_of_group = pairs % self.size
        self.group_weights = sample.user_weights[pairs // self.size]
        self.group_sizes = np.bincount(self.groups)
        self.group_prior = state.guess.prior[self.parent_of_group]

        entries = np.repeat(self.parents * len(cells), np.diff(sample.offsets)) + sample.cells
        occurs = np.zeros(self.size * len(cells), bool)
        occurs[entries] = True
        self.present = np.flatnonzero(occurs)
        self.entries = sample.offsets, (np.cumsum(occurs, dtype=np.int32) - 1)[entries], sample.values
        self.matrix = csr_array(self.entries[::-1], shape=(sample.n_sessions, len(self.present)))
        self.transposed = self.matrix.T
        self.parent_of_cell, cell = np.divmod(self.present, len(cells))
        contexts = self.parent_of_cell * len(cells.starts) + cells.rows[cell]
        own = Cells(contexts * cells.width + cells.columns[cell], cells.width)
        self.rows = RowPrior(own, rows.mass[cell], rows.total[cells.rows[cell[own.starts]]])
        self.sparse = len(own) > sample.n_sessions
        self.whole = self.transposed @ self.weights

    def counts(self, phi: Floats) -> Floats:
        first = self.transposed @ (self.weights * phi)
        return np.column_stack([first, np.maximum(self.whole - first, 0.0)])

    def fraction(self, phi: Floats) -> Floats:
        """[K]: the first half's share of the parent's popularity."""
        means = np.bincount(self.groups, phi) / self.group_sizes
        first = np.bincount(self.parent_of_group, self.group_weights * means, self.size)
        return (first + 0.1) / (np.bincount(self.parent_of_group, self.group_weights, self.size) + 0.2)

    def refine(self, phi: Floats, *, loose: bool) -> Floats:
        counts = self.counts(phi)
        if loose:
            cells, mass = self.rows.cells, self.rows.mass[:, None] + counts
            totals = self.rows.total[:, None] + cells.row_sums(counts)
            odds = self.matrix @ (
                np.log(mass[:, 0] / mass[:, 1]) - np.log(totals[:, 0] / totals[:, 1])[cells.rows]
            )
            if self.sparse:  # Otherwise a session's own counts weigh little.
                _leave_own_out(*self.entries, cells.rows, self.weights, phi, 1 / mass, 1 / totals, odds)
        else:
            odds = self.matrix @ (self.rows.expected_logs(counts) @ [1.0, -1.0])
        # A user's other sessions count too, but gently at first, or a random start would lock itself in.
        strength = np.maximum(self.group_prior, 1.0) if loose else self.group_prior
        first = strength * self.fraction(phi)[self.parent_of_group] + np.bincount(self.groups, phi)
        first = np.maximum(first[self.groups] - phi, 1e-12)
        second = np.maximum((strength + self.group_sizes - 1)[self.groups] - first, 1e-12)
        return expit(odds + np.log(first / second))

    def gains(self, phi: Floats) -> Floats:
        """[K]: the bound with two halves, less that with one whole."""
        first = self.group_prior * self.fraction(phi)[self.parent_of_group]
        halves = self.counts(phi)
        options = (
            (1, halves[:, 0], phi, first),
            (1, halves[:, 1], 1 - phi, self.group_prior - first),
            (-1, self.whole, np.ones_like(phi), self.group_prior),
        )
        cells, mass, total = self.rows.cells, self.rows.mass, self.rows.total
        gains = np.zeros(self.size)
        for sign, counts, members, prior in options:
            rising = cells.row_sums(gammaln(mass + counts) - gammaln(mass))
            evidence = rising - gammaln(total + cells.row_sums(counts)) + gammaln(total)
            users = membership_terms(members, self.groups, self.group_weights, prior)
            gains += sign * np.bincount(self.parent_of_cell[cells.starts], evidence, self.size)
            gains += sign * np.bincount(self.parent_of_group, users, self.size)
        return gains


@kernel
def _leave_own_out(
    offsets: Offsets,
    cells: Codes,
    values: Floats,
    rows: Offsets,
    weights: Floats,
    phi: Floats,
    per_cell: Floats,
    per_row: Floats,
    odds: Floats,
) -> None:
    """Take each session's own counts out of its log-odds for the first half.

    With a large vocabulary they outweigh all else, and hold a session wherever the random start put it.
    `per_cell[C, 2]` and `per_row[rows, 2]` are the reciprocals of the halves' Dirichlet parameters.
    """
    visits = np.zeros(per_row.shape[0])
    for j in range(phi.shape[0]):
        first, second = weights[j] * phi[j], weights[j] * (1.0 - phi[j])
        for n in range(offsets[j], offsets[j + 1]):
            cell, count = cells[n], values[n]
            visits[rows[cell]] += count
            odds[j] += count * _log_ratio(
                count * first * per_cell[cell, 0], count * second * per_cell[cell, 1]
            )
        for n in range(offsets[j], offsets[j + 1]):
            row = rows[cells[n]]
            count = visits[row]
            odds[j] -= count * _log_ratio(count * first * per_row[row, 0], count * second * per_row[row, 1])
            visits[row] = 0.0


@kernel
def _log_ratio(a: float, b: float) -> float:
    """ln((1 - a) / (1 - b)), by two terms of its series where both are small."""
    return (b - a) * (1.0 + 0.5 * (a + b)) if a + b < 0.1 else np.log((1.0 + 1e-12 - a) / (1.0 + 1e-12 - b))


def recruit(state: FitState, rows: RowPrior, room: int, rng: np.random.Generator) -> Guess | None:
    """Grow strategies from single ill-explained sessions, and propose those that pay for themselves.

    This finds a rare strategy whose sessions are scattered over several common ones, where no split can.
    """
    misfits, prior = state.summary.misfits, state.guess.prior
    ranks = np.argsort(-misfits.surprise)
    seeds = ranks[np.argsort(rng.exponential(size=len(ranks)) * (1 + np.arange(len(ranks))))[:SEEDS]]
    members = np.zeros((len(ranks), len(seeds)))
    members[seeds, np.arange(len(seeds))] = 1.0
    transposed = misfits.counts.T
    for round_ in range(RECRUIT_ROUNDS):
        born = transposed @ (members * misfits.weights[:, None])
        advantage = misfits.counts @ rows.log_means(born) - misfits.scores[:, None]
        advantage[misfits.homes[:, None] != misfits.homes[seeds]] = -1e9
        # A chain learnt from one session beats no established one, so it is given its nearest few.
        nearest = np.sort(advantage, axis=0)[-min(3 * (round_ + 1), len(ranks))]
        members = (advantage > 1.0) | ((advantage >= nearest) & (round_ < RECRUIT_ROUNDS - 2))
        members &= misfits.homes[:, None] == misfits.homes[seeds]

    weighted = members * misfits.weights[:, None]
    born, sizes = transposed @ weighted, weighted.sum(axis=0)
    # Each user also pays, once, for picking so rare a strategy. Guess at two sessions a user.
    rarity = 0.5 * sizes * np.log1p(state.summary.tables.sum() / np.maximum(sizes, 1))
    gains = rows.evidence(born) - misfits.scores @ weighted - rarity - state.corpus.charge
    chosen, taken = [], np.zeros(len(ranks), bool)
    for seed in np.argsort(-gains):
        own = np.flatnonzero(members[:, seed])
        if gains[seed] > 0 and len(chosen) < room and taken[own].mean() < 0.2:
            chosen.append(seed)
            taken[own] = True
    chosen = chosen or _long_shot(state, gains)
    if not chosen:
        return None
    born_prior = prior.sum() * sizes[chosen] / state.summary.tables.sum()
    return state.guess.plus(born[:, chosen], born_prior, misfits.homes[seeds[chosen]])


def _long_shot(state: FitState, gains: Floats) -> list[int]:
    """The best of births that seem not to pay, where passes are cheap. It may yet win others' sessions."""
    cheap = state.corpus.summarise_all is None and state.corpus.sample.n_sessions <= FEW_SESSIONS
    return [int(gains.argmax())] if cheap and state.size > 1 else []
