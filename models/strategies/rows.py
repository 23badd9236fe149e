"""The Dirichlet prior on transition rows, and what follows from it for any table of counts.

Counts are [C, K] throughout: cells by strategies.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from .counts import Cells
from .local import Floats

# A learnt row's mean has a Dirichlet(STRENGTH * base) prior, where `base` sums to 1 over the row, and its
# total a Gamma(SHAPE, RATE) prior. The rate keeps the total finite when there is one strategy, where it would
# otherwise smother every birth. The shape is low, so that a few sessions can show that strategies differ.
STRENGTH = 20.0
SHAPE = 2.0
RATE = 0.01
TRACE = 1e-8  # A count below this is taken as zero.
LEAST_STIFFNESS = 0.02  # Keeps Newton's step uphill where a row's problem is not concave.


@dataclass(frozen=True, eq=False)
class RowPrior:
    """One Dirichlet for each context, shared by all strategies."""

    cells: Cells
    mass: Floats  # [C]
    total: Floats  # [rows]: with the cells that never occur.
    base: Floats | None = None  # [C]: what a learnt prior backs off to. None if the prior is fixed.

    @classmethod
    def flat(cls, cells: Cells) -> Self:
        """The paper's: 1 in every cell."""
        return cls(cells, np.ones(len(cells)), np.full(len(cells.starts), float(cells.width)))

    @classmethod
    def learnable(cls, cells: Cells, base: Floats) -> Self:
        return cls(cells, STRENGTH * base, np.full(len(cells.starts), STRENGTH), base)

    @property
    def spare(self) -> Floats:
        """[rows]: the mass of the cells that never occur."""
        return np.maximum(self.total - self.cells.row_sums(self.mass), 0.0)

    def log_means(self, counts: Floats) -> Floats:
        """[C, K]: ln E[T]."""
        totals = self.total[:, None] + self.cells.row_sums(counts)
        return np.log((self.mass[:, None] + counts) / totals[self.cells.rows])

    def expected_logs(self, counts: Floats) -> Floats:
        """[C, K]: E[ln T]."""
        logs = np.repeat(digamma(self.mass)[:, None], counts.shape[1], axis=1)
        cell, strategy = np.nonzero(counts > TRACE)
        logs[cell, strategy] = digamma(self.mass[cell] + counts[cell, strategy])
        return logs - digamma(self.total[:, None] + self.cells.row_sums(counts))[self.cells.rows]

    def evidence(self, counts: Floats) -> Floats:
        """[K]: the log-probability of each strategy's counts, with its transitions integrated out."""
        cell, strategy = np.nonzero(counts > TRACE)
        rising = gammaln(self.mass[cell] + counts[cell, strategy]) - gammaln(self.mass)[cell]
        totals = self.total[:, None]
        falling = gammaln(totals + self.cells.row_sums(counts)) - gammaln(totals)
        return np.bincount(strategy, rising, counts.shape[1]) - falling.sum(axis=0)

    def log_density(self) -> float:
        """The prior's own term in the bound: its masses' log-density, on a log scale, up to a constant."""
        if self.base is None:
            return 0.0
        return float(_log_densities(self.cells, self.base, self.mass, self.spare).sum())

    def learn(self, counts: Floats, rounds: int = 1) -> Self:
        """Raise `evidence(counts).sum() + log_density()`. No round lowers it."""
        if self.base is None:
            return self
        problem = _Learning(self.cells, self.base, counts)
        masses = _Masses(self.mass, self.spare)
        for _ in range(rounds):
            masses = problem.improve(masses)
        return replace(self, mass=masses.mass, total=self.cells.row_sums(masses.mass) + masses.spare)

    def weakened(self) -> Self:
        """The same mean rows, held no more firmly than at the start."""
        if self.base is None:
            return self
        scale = np.minimum(STRENGTH / self.total, 1.0)
        return replace(self, mass=self.mass * scale[self.cells.rows], total=self.total * scale)


class _Masses(NamedTuple):
    mass: Floats  # [C]
    spare: Floats  # [rows]


class _Learning:
    """The row prior's masses, as a separate problem for each row.

    Take a row's spare mass as one more cell, which has no counts. With masses m[c] that sum to M, and
    strategy k's counts n[c, k] that sum to N[k], the aim is to raise

        f(m) = sum over c, k of  ln Gamma(m[c] + n[c, k]) - ln Gamma(m[c])
             - sum over k of     ln Gamma(M + N[k]) - ln Gamma(M)
             + sum over c of     STRENGTH * base[c] * ln m[c]
             - (STRENGTH - SHAPE) * ln M - RATE * M

    Its derivative by ln m[c] is STRENGTH * base[c] + tables[c] - rate * m[c], where

        tables[c] = m[c] * sum over k of  digamma(m[c] + n[c, k]) - digamma(m[c])
        rate      = RATE + (STRENGTH - SHAPE) / M + sum over k of  digamma(M + N[k]) - digamma(M)
    """

    def __init__(self, cells: Cells, base: Floats, counts: Floats) -> None:
        self.cells, self.base, self.spare_base = cells, base, _spare_base(cells, base)
        self.cell, strategy = np.nonzero(counts > TRACE)
        self.seen, self.visits = counts[self.cell, strategy], cells.row_sums(counts)

    def improve(self, now: _Masses) -> _Masses:
        """For each row, the better of Minka's fixed point, which always helps, and Newton's step.

        The fixed point alone creeps. Every move of the search would then seem to raise the bound, only
        because it came a step later.
        """
        total = (self.cells.row_sums(now.mass) + now.spare)[:, None]
        rate = RATE + (STRENGTH - SHAPE) / total[:, 0]
        rate += (digamma(total + self.visits) - digamma(total)).sum(axis=1)
        safe = self._fixed_point(now.mass, rate)
        bold = self._newton(now, total, rate, gradient=(safe.mass - now.mass) * rate[self.cells.rows])
        better = self._objective(*bold) > self._objective(*safe)
        return _Masses(
            np.where(better[self.cells.rows], bold.mass, safe.mass), np.where(better, bold.spare, safe.spare)
        )

    def _fixed_point(self, mass: Floats, rate: Floats) -> _Masses:
        """m[c] = (STRENGTH * base[c] + tables[c]) / rate, where the derivative would be 0."""
        cell = self.cell
        tables = mass * np.bincount(cell, digamma(mass[cell] + self.seen) - digamma(mass)[cell], len(mass))
        return _Masses(
            (STRENGTH * self.base + tables) / rate[self.cells.rows], STRENGTH * self.spare_base / rate
        )

    def _newton(self, now: _Masses, total: Floats, rate: Floats, gradient: Floats) -> _Masses:
        """A step in ln m, of 1 at most in each cell.

        Without a term that is 0 at the optimum, the Hessian is coupling * outer(m, m) - diag(diagonal):

            diagonal[c] = STRENGTH * base[c] + m[c]^2 * bends[c]
            bends[c]    = sum over k of  trigamma(m[c]) - trigamma(m[c] + n[c, k])
            coupling    = (STRENGTH - SHAPE) / M^2 + sum over k of  trigamma(M) - trigamma(M + N[k])

        By the Sherman-Morrison formula the step is alone[c] + reach[c] * together, where

            alone    = gradient / diagonal
            reach    = m / diagonal
            together = coupling * (m . alone) / (1 - coupling * (m . reach))
        """
        (mass, spare), cells, cell = now, self.cells, self.cell
        bends = np.bincount(cell, _trigamma(mass)[cell] - _trigamma(mass[cell] + self.seen), len(mass))
        diagonal = STRENGTH * self.base + mass**2 * bends
        coupling = (_trigamma(total) - _trigamma(total + self.visits)).sum(axis=1)
        coupling += (STRENGTH - SHAPE) / total[:, 0] ** 2
        alone, reach = gradient / diagonal, mass / diagonal

        # The same for the spare mass. A row in which every cell occurs has none.
        has_spare = self.spare_base > 0
        spare_reach = spare / np.maximum(STRENGTH * self.spare_base, 1e-300) * has_spare
        spare_alone = has_spare - spare_reach * rate

        pull = coupling * (cells.row_sums(mass * alone) + spare * spare_alone)
        stiffness = 1 - coupling * (cells.row_sums(mass**2 / diagonal) + spare * spare_reach)
        together = pull / np.maximum(stiffness, LEAST_STIFFNESS)
        return _Masses(
            mass * np.exp((alone + reach * together[cells.rows]).clip(-1, 1)),
            spare * np.exp((spare_alone + spare_reach * together).clip(-1, 1)),
        )

    def _objective(self, mass: Floats, spare: Floats) -> Floats:
        """[rows]: f."""
        cells, cell = self.cells, self.cell
        total = cells.row_sums(mass) + spare
        rising = np.bincount(
            cells.rows[cell], gammaln(mass[cell] + self.seen) - gammaln(mass)[cell], len(total)
        )
        falling = (gammaln(total[:, None] + self.visits) - gammaln(total)[:, None]).sum(axis=1)
        return rising - falling + _log_densities(cells, self.base, mass, spare)


def _trigamma(x: Floats) -> Floats:
    """Within 2%, and much faster than scipy's."""
    return 1 / x**2 + 1 / (x + 0.5)


def _log_densities(cells: Cells, base: Floats, mass: Floats, spare: Floats) -> Floats:
    """[rows]"""
    logs = cells.row_sums(base * np.log(mass)) + _spare_base(cells, base) * np.log(np.maximum(spare, 1e-300))
    total = cells.row_sums(mass) + spare
    return STRENGTH * logs - (STRENGTH - SHAPE) * np.log(total) - RATE * total


def _spare_base(cells: Cells, base: Floats) -> Floats:
    spare = 1 - cells.row_sums(base)
    return np.where(spare > 1e-9, spare, 0.0)


def action_base(cells: Cells) -> Floats:
    """[S]: a guess at the next action when the context says nothing: by how many contexts lead to it."""
    contexts = np.bincount(cells.columns, minlength=cells.width) + 1.0
    return contexts / contexts.sum()


def first_order_prior(cells: Cells, learn: bool) -> RowPrior:
    return RowPrior.learnable(cells, action_base(cells)[cells.columns]) if learn else RowPrior.flat(cells)


def first_order_posterior(prior: RowPrior, counts: Floats, blend: float = 0.0) -> Floats:
    """[K, S, S]: eta, with each row's mean moved the fraction `blend` of the way to the prior's."""
    mass = np.ones((prior.cells.width,) * 2) if prior.base is None else _square_mass(prior)
    eta = mass + prior.cells.square(counts)
    return (1 - blend) * eta + blend * eta.sum(axis=2, keepdims=True) * mass / mass.sum(axis=1, keepdims=True)


def _square_mass(prior: RowPrior) -> Floats:
    """[S, S]: a learnt prior, with each row's spare mass spread over the cells that never occurred."""
    cells = prior.cells
    mass = np.tile(action_base(cells), (cells.width, 1))
    mass.flat[cells.keys] = 0.0
    rows, spare = cells.contexts[cells.starts], np.full(cells.width, STRENGTH)
    spare[rows] = prior.spare
    mass *= (spare / np.maximum(mass.sum(axis=1), 1e-300))[:, None]
    mass.flat[cells.keys] = prior.mass
    return mass
