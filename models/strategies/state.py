"""The default fit's variables, and one step of coordinate ascent on its bound.

docs/strategies.md writes the bound out, with the code's name for each symbol.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from .counts import Counts
from .local import Floats, Offsets
from .polya import START, Tally, firmness_density, row_terms
from .rows import RowPrior
from .sweep import Chains, Summary, sweep

SMALLEST_PRIOR = 1e-10


class Guess(NamedTuple):
    """Where a step starts."""

    counts: Floats  # [C, K]
    prior: Floats  # [K]: beta * p.
    homes: Offsets  # [K]
    firmness: Floats  # [rows]

    @classmethod
    def pooled(cls, data: Counts) -> "Guess":
        """One strategy in each home."""
        homes = np.unique(data.homes)
        members = (data.homes[:, None] == homes) * data.weights[:, None]
        firmness = np.full(len(data.table.starts), START)
        return cls(data.matrix.T @ members, members.sum(axis=0) / members.sum(), homes, firmness)

    def take(self, strategies: Offsets) -> "Guess":
        return Guess(
            self.counts[:, strategies], self.prior[strategies], self.homes[strategies], self.firmness
        )

    def plus(self, counts: Floats, prior: Floats, homes: Offsets) -> "Guess":
        """With more strategies."""
        return Guess(
            np.hstack([self.counts, counts]),
            np.concatenate([self.prior, prior]),
            np.concatenate([self.homes, homes]),
            self.firmness,
        )


@dataclass(frozen=True, eq=False)
class Corpus:
    """The data of a fit: a sample of users in memory, and a way to pass over all if there are more."""

    sample: Counts
    users_by_sessions: tuple[Floats, Floats]  # Each number of sessions, and the weight of users with it.
    summarise_all: Callable[[Chains], Summary] | None = None

    @classmethod
    def whole(cls, data: Counts) -> "Corpus":
        return cls(data, histogram(np.diff(data.user_offsets), data.user_weights))

    @cached_property
    def charge(self) -> float:
        """What the bound pays for each strategy's popularity, a point estimate (Schwarz's correction)."""
        return 0.5 * float(np.log1p(self.users_by_sessions[1].sum())) + 2.0

    @cached_property
    def scale(self) -> float:
        """How many times the sample the whole is."""
        sizes, users = self.users_by_sessions
        return float(sizes @ users / self.sample.weights.sum())


@dataclass(frozen=True, eq=False)
class FitState:
    corpus: Corpus
    chains: Chains  # What the last pass read.
    summary: Summary  # What it found.
    rows: RowPrior
    firmness: Floats
    bound: float
    known_phi: Floats | None

    @property
    def size(self) -> int:
        return len(self.chains.prior)

    @cached_property
    def phi(self) -> Floats:
        """[sample's sessions, K]"""
        return sweep(self.corpus.sample, self.chains)[1] if self.known_phi is None else self.known_phi

    @cached_property
    def guess(self) -> Guess:
        """The best global variables for the last pass."""
        tables = np.maximum(self.summary.tables, SMALLEST_PRIOR)
        beta = _concentration(tables.sum(), self.chains.prior.sum(), *self.corpus.users_by_sessions)
        return Guess(self.summary.counts, beta * tables / tables.sum(), self.chains.homes, self.firmness)

    @cached_property
    def leaders(self) -> Offsets:
        """[sample's sessions]: the most probable strategy."""
        return self.phi.argmax(axis=1)

    @cached_property
    def draws(self) -> Counts:
        """The sample, with each session's draws from its leading strategy in place of its steps."""
        sample = self.corpus.sample
        leaders = np.repeat(self.leaders, np.diff(sample.offsets))
        return replace(sample, values=self.chains.terms(sample).draws[sample.repeats.of_entry, leaders])


def step(corpus: Corpus, rows: RowPrior, guess: Guess, *, loose: bool = False) -> FitState:
    """Update every user against the guess, then the chains, and compute the bound.

    A loose step scores sessions by ln E[T] in place of E[ln T]. That lets a session join a strategy that
    has never shown one of its steps, which a new or changed strategy needs.
    """
    log_means = rows.log_means(guess.counts)
    logs = log_means if loose else rows.expected_logs(guess.counts)
    typical = rows.cells.row_sums(np.exp(log_means) * logs)[rows.cells.rows]
    chains, firmness = Chains(logs, typical, guess.firmness, guess.prior, guess.homes), guess.firmness
    if corpus.summarise_all is None:
        summary, phi, tally = sweep(corpus.sample, chains)
        summary, rows, firmness = _refined(summary, tally, rows, firmness)
    else:  # The sample is enough to learn the firmness from.
        summary, phi = corpus.summarise_all(chains), None
        rows = rows.learn(summary.counts, rounds=2)
    beta = guess.prior.sum()
    bound = (
        summary.local_bound
        + summary.echo_bound
        - corpus.scale * row_terms(corpus.sample, firmness).sum()
        + firmness_density(firmness)
        + rows.evidence(summary.counts).sum()
        + rows.log_density()
        + (np.log(beta) - beta)  # The paper's Gamma(1, 1), on a log scale.
        - corpus.charge * len(guess.prior)
    )
    return FitState(corpus, chains, summary, rows, firmness, float(bound), phi)


def _refined(
    summary: Summary, tally: Tally, rows: RowPrior, firmness: Floats
) -> tuple[Summary, RowPrior, Floats]:
    """The firmness, the draws and the row prior depend on each other, and need no pass to be updated."""
    logs = rows.expected_logs(summary.counts)
    firmness = tally.learn_firmness(logs, firmness, rounds=4)
    counts, echo_bound = tally.draws(logs, firmness)
    return replace(summary, counts=counts, echo_bound=echo_bound), rows.learn(counts, rounds=2), firmness


def histogram(values: np.ndarray, weights: Floats) -> tuple[Floats, Floats]:
    distinct, index = np.unique(values, return_inverse=True)
    return distinct.astype(float), np.bincount(index, weights).astype(float)


def _concentration(tables: float, beta: float, sizes: Floats, users: Floats) -> float:
    """Move beta towards where users would draw this many tables. No round lowers the bound."""
    for _ in range(10):
        beta = (tables + 1) / (1 + users @ (digamma(beta + sizes) - digamma(beta)))
    return float(beta)
