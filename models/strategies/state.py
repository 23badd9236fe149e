"""The default fit's variables, its bound, and one step of coordinate ascent.

    bound = sum over u of  w[u] * (entropy[u] + picks[u])
          + sum over k, s of  evidence[k, s]
          + sum over s, t of  STRENGTH * base[t] * ln m[s, t] - RATE * m[s, t]
          + ln beta - beta
          - K * (2 + ln(1 + sum(w)) / 2)

    entropy[u]     = - sum over u's sessions j, and k, of  phi[j, k] * ln phi[j, k]
    picks[u]       = ln Gamma(beta) - ln Gamma(beta + J[u])
                   + sum over k of  P[u, k] * (ln Gamma(prior[k] + N[u, k] / P[u, k]) - ln Gamma(prior[k]))
    evidence[k, s] = ln Gamma(sum(m[s])) - ln Gamma(sum(m[s]) + sum(n[k, s]))
                   + sum over t of  ln Gamma(m[s, t] + n[k, s, t]) - ln Gamma(m[s, t])

User u has weight w[u] and J[u] sessions. N[u, k] of them are expected to follow strategy k, and P[u, k] is
the probability that any does. n[k, s, t] counts weighted steps from action s to t, m[s] is the Dirichlet
prior on that row, and beta = sum(prior). The first line comes from `sweep`, and the next two from `rows`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from .action_groups import ActionGroups
from .counts import Counts
from .local import Floats, Offsets
from .rows import RowPrior
from .sweep import Chains, Summary, sweep

SMALLEST_PRIOR = 1e-10


class Guess(NamedTuple):
    """Where a step starts."""

    counts: Floats  # [C, K]
    prior: Floats  # [K]: beta * p.


@dataclass(frozen=True, eq=False)
class Corpus:
    """The data of a fit: a sample of users in memory, and a way to pass over all if there are more."""

    sample: Counts
    users_by_sessions: tuple[Floats, Floats]  # Each number of sessions, and the weight of users with it.
    action_groups: ActionGroups | None = None
    summarise_all: Callable[[Chains], Summary] | None = None

    @classmethod
    def whole(cls, data: Counts, action_groups: ActionGroups | None = None) -> "Corpus":
        return cls(data, histogram(np.diff(data.user_offsets), data.user_weights), action_groups)

    def homes(self, counts: Floats) -> Offsets:
        """[K]: each strategy's action group."""
        return self.action_groups.homes(counts) if self.action_groups else np.zeros(counts.shape[1], np.int64)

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
        return Guess(self.summary.counts, beta * tables / tables.sum())


def step(corpus: Corpus, rows: RowPrior, guess: Guess, *, loose: bool = False) -> FitState:
    """Update every user against the guess, then the row prior, and compute the bound.

    A loose step scores sessions by ln E[T] in place of E[ln T]. That lets a session join a strategy that
    has never shown one of its steps, which a new or changed strategy needs.
    """
    log_means = rows.log_means(guess.counts)
    logs = log_means if loose else rows.expected_logs(guess.counts)
    typical = rows.cells.row_sums(np.exp(log_means) * logs)[rows.cells.rows]
    penalties = corpus.action_groups.penalties(guess.counts) if corpus.action_groups else 0.0
    chains = Chains(logs + penalties, typical + penalties, guess.prior)
    if corpus.summarise_all is None:
        summary, phi = sweep(corpus.sample, chains)
    else:
        summary, phi = corpus.summarise_all(chains), None
    rows = rows.learn(summary.counts, rounds=2)
    beta = guess.prior.sum()
    bound = (
        summary.local_bound
        + rows.evidence(summary.counts).sum()
        + rows.log_density()
        + (np.log(beta) - beta)  # The paper's Gamma(1, 1), on a log scale.
        - corpus.charge * len(guess.prior)
    )
    return FitState(corpus, chains, summary, rows, float(bound), phi)


def histogram(values: np.ndarray, weights: Floats) -> tuple[Floats, Floats]:
    distinct, index = np.unique(values, return_inverse=True)
    return distinct.astype(float), np.bincount(index, weights).astype(float)


def _concentration(tables: float, beta: float, sizes: Floats, users: Floats) -> float:
    """Move beta towards where users would draw this many tables. No round lowers the bound."""
    for _ in range(10):
        beta = (tables + 1) / (1 + users @ (digamma(beta + sizes) - digamma(beta)))
    return float(beta)
