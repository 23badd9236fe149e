"""How sessions vary around their strategy.

A session's own row s is Dirichlet around its strategy's, with total c[s], the row's firmness. With that row
integrated out, a session that takes the step from s to t n[s, t] times has the log-probability

    sum over s, t of  rising(c[s] * T[s, t], n[s, t])  -  sum over s of  rising(c[s], sum(n[s]))

where rising(a, n) = ln Gamma(a + n) - ln Gamma(a). The second sum is the same for every strategy. A step that
the session repeats may only echo itself, so of the n steps just

    draws(a, n) = a * (digamma(a + n) - digamma(a))

are expected to have come from the strategy. Given the draws, T is learnt as from any counts.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ..compiled import inner, kernel
from .counts import Counts, Repeats
from .local import Floats, Offsets

START = 20.0
# A looser row would let each session keep to a step of its own, and pass off different strategies as one.
LOOSEST = 2.0
FIRMEST = 1e5
SPREAD = 1.0  # Of ln c between rows, a priori. A row with few steps takes after the others.
PROBE = 0.3  # In ln c.
LONGEST_STRIDE = 2.0
SETTLED = 0.1  # Nats.
FEW_REPEATS = 10


class Terms(NamedTuple):
    """For each repeat and strategy."""

    rising: Floats  # [P, K]
    draws: Floats  # [P, K]


def terms(repeats: Repeats, masses: Floats) -> Terms:
    """`masses[C, K]` is c * T."""
    found = Terms(*np.empty((2, len(repeats.cells), masses.shape[1])))
    _terms(repeats.cells, repeats.times, np.ascontiguousarray(masses), *found)
    return found


@dataclass(frozen=True, eq=False)
class Tally:
    """The weight of each strategy's sessions that show each repeat: all that the chains are learnt from."""

    cells: Offsets  # [N], as are the next four.
    rows: Offsets
    strategies: Offsets
    times: Floats
    weights: Floats
    data: Counts

    @classmethod
    def of(cls, data: Counts, weights: Floats) -> Self:
        """From `weights[P, K]`."""
        repeat, strategy = np.nonzero(weights > 1e-9)
        cells = data.repeats.cells[repeat]
        return cls(
            cells,
            data.table.rows[cells],
            strategy,
            data.repeats.times[repeat],
            weights[repeat, strategy],
            data,
        )

    def steps(self, strategies: int) -> Floats:
        """[C, K]"""
        return self._by_cell(self.weights * self.times, strategies)

    def draws(self, logs: Floats, firmness: Floats) -> tuple[Floats, float]:
        """[C, K] under the chains exp(`logs`); and what the bound has for the steps beyond the draws."""
        own = logs[self.cells, self.strategies]
        rising, draws = np.empty((2, len(own)))
        _pairwise_terms(firmness[self.rows] * np.exp(own), self.times, rising, draws)
        return self._by_cell(self.weights * draws, logs.shape[1]), float(
            self.weights @ (rising - draws * own)
        )

    def learn_firmness(self, logs: Floats, firmness: Floats, rounds: int) -> Floats:
        """Raise the steps' log-probability plus `firmness_density`. No round lowers it."""
        chances, x = np.exp(logs[self.cells, self.strategies]), np.log(firmness)
        limits = np.log([LOOSEST, FIRMEST])

        def value(x: Floats, centre: float) -> Floats:
            c, cell_terms = np.exp(x), np.zeros(len(x))
            _rising_by_row(self.rows, chances, self.times, self.weights, c, cell_terms)
            return cell_terms - row_terms(self.data, c) - 0.5 * ((x - centre) / SPREAD) ** 2

        for _ in range(rounds):
            centre = float(x.mean())
            below, here, above = (value(x + shift, centre) for shift in (-PROBE, 0.0, PROBE))
            slope, bend = (above - below) / (2 * PROBE), (2 * here - above - below) / PROBE**2
            # Newton's step for all rows at once. Their centre follows them, which the second term allows for.
            bend = np.maximum(bend, 1 / SPREAD**2 + 1e-3)
            together = np.mean(slope / bend) / (1 - np.mean(1 / (bend * SPREAD**2)))
            before = here.sum()
            for stride in (slope + together / SPREAD**2) / bend, slope / bend:
                trial = (x + stride.clip(-LONGEST_STRIDE, LONGEST_STRIDE)).clip(*limits)
                there = value(trial, float(trial.mean()))
                if there.sum() > before:
                    x, here = trial, there
                    break
            else:
                options = np.array([below, here, above])
                options[0, x - PROBE < limits[0]] = options[2, x + PROBE > limits[1]] = -np.inf
                x, here = x + PROBE * (options.argmax(axis=0) - 1), options.max(axis=0)
            if here.sum() - before < SETTLED:
                break
        return np.exp(x)

    def _by_cell(self, values: Floats, strategies: int) -> Floats:
        size = len(self.data.table) * strategies
        sums = np.bincount(self.cells * strategies + self.strategies, values, size)
        return sums.astype(float).reshape(-1, strategies)


def row_terms(data: Counts, firmness: Floats) -> Floats:
    """[rows]: rising(c[s], sum(n[s])), summed over the sessions."""
    repeats, weights = data.visits
    c = firmness[repeats.cells]
    terms = weights * (gammaln(c + repeats.times) - gammaln(c))
    return np.bincount(repeats.cells, terms, len(firmness)).astype(float)


def firmness_density(firmness: Floats) -> float:
    """The log-density of ln c, up to a constant."""
    return float(-0.5 * len(firmness) * np.log(firmness).var() / SPREAD**2)


@inner
def rising(a: float, n: float) -> float:
    if n > FEW_REPEATS:
        return math.lgamma(a + n) - math.lgamma(a)
    product = a
    for i in range(1, int(n)):
        product *= a + i
    return math.log(product)


@inner
def draws(a: float, n: float) -> float:
    total = 1.0
    for i in range(1, int(min(n, FEW_REPEATS))):
        total += a / (a + i)
    if n > FEW_REPEATS:  # The rest by digamma's series, which is good to 1e-8 from here on.
        low, high = a + FEW_REPEATS, a + n
        total += a * (math.log(high / low) + _digamma_less_log(high) - _digamma_less_log(low))
    return total


@inner
def _digamma_less_log(x: float) -> float:
    square = 1.0 / (x * x)
    return -0.5 / x - square * (1.0 / 12.0 - square / 120.0)


@inner
def _positive(a: float) -> float:
    return a if a > 1e-100 else 1e-100


@kernel
def _terms(cells: Offsets, times: Floats, masses: Floats, risings: Floats, drawn: Floats) -> None:
    for p in range(len(cells)):
        n = times[p]
        follows = p > 0 and cells[p - 1] == cells[p] and times[p - 1] == n - 1
        for k in range(masses.shape[1]):
            a = _positive(masses[cells[p], k])
            if follows:
                risings[p, k] = risings[p - 1, k] + math.log(a + (n - 1))
                drawn[p, k] = drawn[p - 1, k] + a / (a + (n - 1))
            else:
                risings[p, k], drawn[p, k] = rising(a, n), draws(a, n)


@kernel
def _pairwise_terms(masses: Floats, times: Floats, risings: Floats, drawn: Floats) -> None:
    for i in range(len(masses)):
        a = _positive(masses[i])
        risings[i], drawn[i] = rising(a, times[i]), draws(a, times[i])


@kernel
def _rising_by_row(
    rows: Offsets, chances: Floats, times: Floats, weights: Floats, firmness: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        out[rows[i]] += weights[i] * rising(_positive(firmness[rows[i]] * chances[i]), times[i])
