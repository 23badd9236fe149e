"""One kind of counts as a mixture of Polya components, given who belongs to each: a half of an EM step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from .counts import Counts
from .local import Floats
from .polya import START, Tally, Terms, row_terms, terms
from .rows import RowPrior, first_order_prior


@dataclass(frozen=True, eq=False)
class Components:
    data: Counts
    rows: RowPrior
    counts: Floats  # [C, F]: the draws of each component.
    firmness: Floats  # [rows]

    @classmethod
    def pooled(cls, data: Counts, strength: float) -> Self:
        """A single component. Any more are drawn towards it as by `strength` draws in each row."""
        rows = first_order_prior(data.table, learn=True)
        one = cls(data, rows, data.pooled[:, None], np.full(len(rows.total), START))
        for _ in range(4):
            one = one.fitted(np.ones((data.n_sessions, 1)), firmness_rounds=2)
        mass, total = strength * np.exp(one.logs[:, 0]), np.full(len(rows.total), strength)
        return replace(one, rows=replace(rows, mass=mass, total=total))

    @cached_property
    def logs(self) -> Floats:
        """[C, F]: ln E[T]."""
        return self.rows.log_means(self.counts)

    @cached_property
    def masses(self) -> Floats:
        """[C, F]"""
        return self.firmness[self.data.table.rows, None] * np.exp(self.logs)

    @cached_property
    def terms(self) -> Terms:
        return terms(self.data.repeats, self.masses)

    def scores(self) -> Floats:
        """[sessions, F]: log-likelihoods, less `shared`."""
        return self.data.by_repeat @ self.terms.rising

    def shared(self) -> float:
        """The rest of what the fit raises: the terms that no assignment changes, and the prior's."""
        prior = self.rows.mass @ (self.logs - np.log(self.rows.mass / self.rows.total[0])[:, None])
        return float(prior.sum() - row_terms(self.data, self.firmness).sum())

    def fitted(self, phi: Floats, firmness_rounds: int = 0) -> Self:
        """After one update from `phi[sessions, F]`."""
        weights = self.data.by_repeat.T @ (phi * self.data.weights[:, None])
        if firmness_rounds:
            tally = Tally.of(self.data, weights)
            firmness = tally.learn_firmness(self.logs, self.firmness, firmness_rounds)
            return replace(self, counts=tally.draws(self.logs, firmness)[0], firmness=firmness)
        return replace(
            self, counts=self.data.repeats.sum_by_cell(weights * self.terms.draws, self.data.n_cells)
        )

    def take(self, components: list[int]) -> Self:
        return replace(self, counts=self.counts[:, components])

    def draws(self, component: int) -> csr_array:
        """[sessions, C]: what each session would have drawn from a component."""
        data = self.data
        values = self.terms.draws[:, component][data.repeats.of_entry]
        return csr_array((values, data.cells, data.offsets), shape=(data.n_sessions, data.n_cells))
