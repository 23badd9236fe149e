"""Families fitted first, for players who shade into each other.

A family is a chain and a mix of actions, and a session varies around both. Families are added one at a time,
by halving the one that gains most. Nothing is random, and resampled users say how many to keep.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from scipy.sparse import hstack
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ..compiled import kernel
from .components import Components
from .counts import Cells, Counts, Weighing
from .local import Floats, Offsets, likelihood_ratios
from .sessions import Sessions
from .stability import Agreement, reproduced_count, resamples

STEP_STRENGTH = 1000.0  # Of the pull towards the pooled chain. It leaves fine detail to the strategies.
MIX_STRENGTH = 5.0
TRIAL_STEPS = 4
MOST_STEPS = 40
SETTLED = 1e-3  # The share of the sessions that a step moves.
FIRMNESS_EVERY = 8
AXIS_ROUNDS = 12
SMALLEST = 0.005  # Of the sessions, for a family that is not asked for.
SMALLEST_ASKED = 0.02
WORTH_KNOWING = 0.1  # One more family must explain this much, as a share of what the others do,
APART = 0.2  # or have less than this much of its time in common with any of them.


@dataclass(frozen=True, eq=False)
class FamilyFit:
    steps: Components
    mix: Components
    shares: Floats  # [F]

    @classmethod
    def pooled(cls, sessions: Sessions, cells: Cells, weighing: Weighing) -> Self:
        steps, mix = Counts.of(sessions, cells, weighing), Counts.of_actions(sessions, weighing)
        return cls(Components.pooled(steps, STEP_STRENGTH), Components.pooled(mix, MIX_STRENGTH), np.ones(1))

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def weights(self) -> Floats:
        return self.steps.data.weights

    @cached_property
    def _posterior(self) -> tuple[Floats, float]:
        scores = self.steps.scores() + self.mix.scores() + np.log(self.shares)
        phi = np.empty_like(scores)
        return phi, _normalise(scores, self.weights, phi)

    @property
    def phi(self) -> Floats:
        """[sessions, F]"""
        return self._posterior[0]

    @cached_property
    def leaders(self) -> Offsets:
        return self.phi.argmax(axis=1)

    @cached_property
    def objective(self) -> float:
        return self._posterior[1] + self.steps.shared() + self.mix.shared()

    @property
    def smallest(self) -> float:
        """The least share of the sessions in which any family leads."""
        return float(np.bincount(self.leaders, self.weights, self.size).min() / self.weights.sum())

    @property
    def styles(self) -> int:
        """How many groups of families there are that have next to no action in common."""
        mixes = np.exp(self.mix.logs)
        return connected_components(np.minimum(mixes[:, :, None], mixes[:, None]).sum(axis=0) >= APART)[0]

    def fitted(self, phi: Floats, firmness_rounds: int = 0) -> Self:
        shares = self.weights @ phi + 1e-6
        steps, mix = (part.fitted(phi, firmness_rounds) for part in (self.steps, self.mix))
        return type(self)(steps, mix, shares / shares.sum())

    def fitted_to(self, phi: Floats) -> Self:
        """From the pooled fit: the families that these probabilities describe."""
        fit = self.take([0] * phi.shape[1])
        for _ in range(TRIAL_STEPS):
            fit = fit.fitted(phi, firmness_rounds=1)
        return fit

    def settled(self, steps: int = MOST_STEPS) -> Self:
        fit = self
        for step in range(steps):
            before, learns_firmness = fit.phi, steps > TRIAL_STEPS and step % FIRMNESS_EVERY == 0
            fit = fit.fitted(before, int(learns_firmness))
            if self.weights @ np.abs(fit.phi - before) @ np.ones(self.size) < SETTLED * self.weights.sum():
                break
        return fit

    def among(self, sessions: Offsets) -> Self:
        """The same families, to be fitted to some of the sessions."""
        steps, mix = (replace(part, data=part.data.take(sessions)) for part in (self.steps, self.mix))
        return replace(self, steps=steps, mix=mix)

    def on(self, other: "FamilyFit") -> Self:
        """The same families, on another fit's sessions."""
        return replace(
            self, steps=replace(self.steps, data=other.steps.data), mix=replace(self.mix, data=other.mix.data)
        )

    def take(self, families: list[int]) -> Self:
        shares = self.shares[families]
        return type(self)(self.steps.take(families), self.mix.take(families), shares / shares.sum())

    def growing(self, *, asked: bool) -> Iterator[Self]:
        """This fit, and then ever one family more.

        EM drains a family that the data do not need. If more are `asked` for, the largest is simply cut.
        """
        fit = self
        while True:
            yield fit
            halvings = {family: fit._lone(family)._halving() for family in np.unique(fit.leaders).tolist()}
            for family in sorted(halvings, key=lambda family: -halvings[family][0]):
                grown = fit._divided(family, halvings[family][1]).settled()
                if not asked or grown.smallest >= SMALLEST_ASKED or grown.styles > fit.styles:
                    fit = grown
                    break
            else:
                break
        while True:
            family = int(np.bincount(fit.leaders, fit.weights).argmax())
            yield (fit := fit._divided(family, fit._lone(family)._halves()))

    def _lone(self, family: int) -> Self:
        return self.take([family]).among(np.flatnonzero(self.leaders == family))

    def _divided(self, family: int, halves: Floats) -> Self:
        phi = np.eye(self.size + 1)[self.leaders]
        phi[np.ix_(self.leaders == family, [family, self.size])] = halves
        return self.take([*range(self.size), family]).fitted(phi)

    def _halving(self) -> tuple[float, Floats]:
        """What halving a lone family gains, and the halves' phi."""
        halves = self.take([0, 0]).fitted(self._halves()).settled(TRIAL_STEPS)
        return halves.objective - self.objective if halves.smallest else -np.inf, halves.phi

    def _halves(self) -> Floats:
        """[sessions, 2]: a cut across the axis along which a lone family varies most, by power iteration."""
        parts, weights = (self.steps, self.mix), self.weights
        draws = hstack([part.draws(0) for part in parts], format="csr")
        chances = np.concatenate([np.exp(part.logs[:, 0]) for part in parts])
        rows = np.append(self.steps.data.table.rows, np.full(self.mix.data.n_cells, len(self.steps.firmness)))
        expected = (np.bincount(rows, draws.T @ weights)[rows] + STEP_STRENGTH) * chances
        axis, side = np.random.default_rng(0).normal(size=len(rows)), weights
        for _ in range(AXIS_ROUNDS):
            side = draws @ (axis - np.bincount(rows, axis * chances)[rows])
            side -= weights @ side / weights.sum()
            side = np.tanh(side / (np.sqrt(weights @ side**2 / weights.sum()) + 1e-12))  # Tames outliers.
            axis = draws.T @ (weights * side) / expected
        return expit(6 * np.column_stack([side, -side]))


def find_families(
    pooled: FamilyFit, sessions: Sessions, most: int, exactly: int | None
) -> tuple[FamilyFit, Agreement]:
    """As many as resampled users reproduce, or `exactly` so many."""
    fits: dict[int, FamilyFit] = {}
    asked = exactly is not None
    for fit in islice(pooled.growing(asked=asked), exactly or most):
        if fits and not asked and not _worth_knowing(fit, fits[fit.size - 1], pooled):
            break
        fits[fit.size] = fit
    pairs: dict[int, list[tuple[Offsets, Offsets]]] = {
        count: [] for count in ([exactly] if exactly else fits)
    }
    for users in resamples(sessions.n_users):
        part = pooled.among(np.flatnonzero(users[sessions.owners]))
        for own in islice(part.growing(asked=asked), max(pairs)):
            if own.size in pairs:
                pairs[own.size].append((fits[own.size].leaders, own.on(pooled).leaders))
    agreements = {count: Agreement.of(count, found) for count, found in pairs.items()}
    count = exactly or reproduced_count(agreements)
    return fits[count], agreements[count]


def _worth_knowing(fit: FamilyFit, fewer: FamilyFit, one: FamilyFit) -> bool:
    if fit.smallest < SMALLEST:
        return False
    explains = fit.objective - fewer.objective > WORTH_KNOWING * (fewer.objective - one.objective)
    return explains or fit.styles > fewer.styles


@kernel
def _normalise(scores: Floats, weights: Floats, phi: Floats) -> float:
    """Set `phi` to the softmax of each row. Returns the weighted sum of their log-normalisers."""
    likelihood_ratios(scores, phi)
    value = 0.0
    for j in range(len(weights)):
        total, best = 0.0, -np.inf
        for f in range(phi.shape[1]):
            total, best = total + phi[j, f], max(best, scores[j, f])
        for f in range(phi.shape[1]):
            phi[j, f] /= total
        value += weights[j] * (best + np.log(total))
    return value
