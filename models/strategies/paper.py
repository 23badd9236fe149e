"""The four models of Virtanen et al. (2015), fitted as the paper fits them. They are the baselines.

Each has a flat prior on transition rows and a random start, at a fixed truncation. They differ in what picks
a strategy: a session (`PaperHDP`), a step (`SMMC`), a user (`DPMM`) or nothing (`GlobalChain`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, digamma, logsumexp, softmax

from ..compiled import kernel
from .counts import Cells, Counts, occurring_keys
from .identity import assign_ids
from .inference import beliefs_from_scores
from .local import NEGLIGIBLE, Codes, Floats, Offsets
from .model import StrategyModel
from .rows import RowPrior, first_order_posterior
from .sessions import Sessions
from .sticks import RATE, Preferences

TRUNCATION = 50
MAX_ITERATIONS = 1000
MIN_ITERATIONS = 30  # A random start is nearly symmetric, and the bound hardly moves at first.
TOLERANCE = 1e-6  # Of the bound; or of SMALL_BOUND, so that tiny data do not run to the limit.
SMALL_BOUND = 30_000
LOCAL_ITERATIONS = 50  # For new users.


class Forecast(NamedTuple):
    """The log-probability of sessions' last parts, given their first."""

    best_strategy: float  # The paper's rule: under the single most probable strategy.
    mixture: float  # Under the posterior over strategies.


def forecast(phi: Floats, scores: Floats) -> Forecast:
    """Both rules, from beliefs and the last parts' log-likelihoods, each [units, K]."""
    best = scores[np.arange(len(phi)), phi.argmax(axis=1)].sum()
    with np.errstate(divide="ignore"):
        return Forecast(float(best), float(np.sum(logsumexp(scores + np.log(phi), axis=1))))


class Baseline(ABC):
    """A model on its training sessions. `run` fits it."""

    def __init__(self, sessions: Sessions, seed: int = 0, truncation: int = TRUNCATION) -> None:
        cells = Cells(occurring_keys(sessions), len(sessions.actions))
        if len(cells) == 0:
            raise ValueError("no session has two actions, so there are no transitions to fit")
        self.sessions, self.rows = sessions, RowPrior.flat(cells)
        self.data = self._units(sessions, Counts.of(sessions, cells).matrix)
        self.phi = np.random.default_rng(seed).dirichlet(np.ones(truncation), self.data.shape[0])
        self.counts: Floats = self.data.T @ self.phi
        self.bounds: list[float] = []

    def run(self, observe: Callable[[int], None] = lambda _: None, iterations: int = MAX_ITERATIONS) -> bool:
        """Iterate until the bound settles, calling `observe` after each. Returns whether it did."""
        for iteration in range(1, iterations + 1):
            self.bounds.append(self._step() + float(self.rows.evidence(self.counts).sum()))
            observe(iteration)
            enough = TOLERANCE * max(abs(self.bounds[-1]), SMALL_BOUND)
            if iteration >= MIN_ITERATIONS and self.bounds[-1] - self.bounds[-2] <= enough:
                return True
        return False

    @property
    def eta(self) -> Floats:
        """[K, S, S]"""
        return first_order_posterior(self.rows, self.counts)

    @property
    def n_strategies(self) -> int:
        """How many strategies are the most probable one somewhere."""
        return len(np.unique(self.phi.argmax(axis=1)))

    def training_log_likelihood(self) -> float:
        return forecast(self.phi, self.data @ self.rows.log_means(self.counts)).best_strategy

    @abstractmethod
    def predict(self, heads: Sessions, tails: Sessions) -> Forecast:
        """Score new users' `tails`, after fitting their own variables to `heads`."""

    @abstractmethod
    def _step(self) -> float:
        """Update every variable once. Returns the bound, less the evidence of the counts."""

    def _units(self, sessions: Sessions, counts: csr_array) -> csr_array:
        """Counts by what has its own row of phi: users, unless a model says otherwise."""
        return _by_user(sessions) @ counts

    def _assign(self, log_priors: Floats, owners: Offsets) -> float:
        """Update phi and the counts. Returns the entropy of phi. `owners` gives each unit's log-prior."""
        logs, self.counts = self.rows.expected_logs(self.counts), np.zeros_like(self.counts)
        data = self.data
        return _assign_units(*_layout(data), data.data, logs, log_priors, owners, self.phi, self.counts)

    def _new(self, sessions: Sessions) -> tuple[csr_array, Floats, Floats]:
        """New sessions' counts, with E[ln T] and ln E[T] for their cells."""
        cells = Cells(occurring_keys(sessions), len(sessions.actions))
        eta = self.eta
        cell, row = eta[:, cells.contexts, cells.columns].T, eta.sum(axis=2)[:, cells.contexts].T
        data = self._units(sessions, Counts.of(sessions, cells).matrix)
        return data, digamma(cell) - digamma(row), np.log(cell / row)


class PaperHDP(Baseline):
    """The paper's own model: each session follows one strategy, drawn from its user's preference."""

    def __init__(self, sessions: Sessions, seed: int = 0, truncation: int = TRUNCATION) -> None:
        super().__init__(sessions, seed, truncation)
        self.preferences = Preferences(sessions.sessions_per_user.astype(float), truncation)
        self._owners, self._by_user = sessions.owners, _by_user(sessions)

    @property
    def model(self) -> StrategyModel:
        """The strategies that lead in some session, commonest first."""
        sizes = np.bincount(self.phi.argmax(axis=1))
        kept = np.argsort(-sizes, kind="stable")[: self.n_strategies]
        ids, shares = tuple(map(str, kept)), sizes[kept] / sizes.sum()
        visits = self.rows.cells.square(self.counts[:, kept]).sum(axis=2)
        prior = self.preferences.prior[kept]
        model = StrategyModel(ids, ids, self.sessions.actions, self.eta[kept], prior, shares, visits=visits)
        return assign_ids(model, None, 1)[0]

    def predict(self, heads: Sessions, tails: Sessions) -> Forecast:
        (head, expected_logs, head_means), (tail, _, tail_means) = self._new(heads), self._new(tails)
        scores, prior, by_user = head @ expected_logs, self.preferences.prior, _by_user(heads)
        phi = softmax(scores + np.log(prior), axis=1)
        for _ in range(LOCAL_ITERATIONS):
            phi = softmax(scores + digamma(prior + by_user @ phi)[heads.owners], axis=1)
        # That phi is fit for picking the best strategy, but too sure of it to weigh the others fairly.
        posterior = beliefs_from_scores(head @ head_means, heads, prior, 1.0).phi
        later = tail @ tail_means
        return Forecast(forecast(phi, later).best_strategy, forecast(posterior, later).mixture)

    def _step(self) -> float:
        entropy = self._assign(self.preferences.expected_logs, self._owners)
        bound = entropy + self.preferences.update_users(self._by_user @ self.phi)
        self.preferences.update_population()
        return bound

    def _units(self, sessions: Sessions, counts: csr_array) -> csr_array:
        return counts


class SMMC(Baseline):
    """The simplicial mixture of Markov chains: every step draws its own strategy. `phi` is per user."""

    def __init__(self, sessions: Sessions, seed: int = 0, truncation: int = TRUNCATION) -> None:
        super().__init__(sessions, seed, truncation)
        self.preferences = Preferences(self.data.sum(axis=1), truncation)

    def training_log_likelihood(self) -> float:
        return _blend(self.data, np.log(self.phi), self.rows.log_means(self.counts))[0]

    def predict(self, heads: Sessions, tails: Sessions) -> Forecast:
        (head, expected_logs, _), (tail, _, tail_means) = self._new(heads), self._new(tails)
        prior = self.preferences.prior
        a = prior + head.sum(axis=1)[:, None] * prior / prior.sum()
        for _ in range(LOCAL_ITERATIONS):
            a = prior + _blend(head, digamma(a), expected_logs)[1]
        # A session has no one strategy here, so there is one rule: steps follow the user's blend of chains.
        value = _blend(tail, np.log(a / a.sum(axis=1, keepdims=True)), tail_means)[0]
        return Forecast(value, value)

    def _step(self) -> float:
        by_user, by_cell = self.preferences.expected_logs, self.rows.expected_logs(self.counts)
        by_user = np.maximum(by_user - by_user.max(axis=1, keepdims=True), -300)
        normaliser, picks, self.counts = _blend(self.data, by_user, by_cell)
        entropy = normaliser - np.vdot(picks, by_user) - np.vdot(self.counts, by_cell)
        bound = float(entropy) + self.preferences.update_users(picks)
        self.phi = self.preferences.a / self.preferences.a.sum(axis=1, keepdims=True)
        self.preferences.update_population()
        return bound


class DPMM(Baseline):
    """The Dirichlet process mixture, by Blei and Jordan's (2006) algorithm: a user keeps one strategy."""

    def __init__(self, sessions: Sessions, seed: int = 0, truncation: int = TRUNCATION) -> None:
        super().__init__(sessions, seed, truncation)
        self.alpha, self.log_popularity = 1.0, np.zeros(truncation)

    def predict(self, heads: Sessions, tails: Sessions) -> Forecast:
        head, _, head_means = self._new(heads)
        phi = softmax(head @ head_means + self.log_popularity, axis=1)
        # Each session's tail is scored on its own, as for the other models.
        cells = Cells(occurring_keys(tails), len(tails.actions))
        return forecast(phi[tails.owners], Counts.of(tails, cells).matrix @ self._new(tails)[2])

    def _step(self) -> float:
        entropy = self._assign(self.log_popularity[None], np.zeros(len(self.phi), np.int64))
        sizes = self.phi.sum(axis=0)
        taken, left = 1 + sizes[:-1], self.alpha + np.cumsum(sizes[::-1])[::-1][1:]
        sticks = (betaln(taken, left) + np.log(self.alpha)).sum() + np.log(RATE) - RATE * self.alpha
        log_taken, log_left = digamma(taken) - digamma(taken + left), digamma(left) - digamma(taken + left)
        self.log_popularity = np.append(log_taken, 0.0) + np.append(0.0, np.cumsum(log_left))
        self.alpha = len(taken) / (RATE - log_left.sum())
        return entropy + float(sticks)


class GlobalChain(Baseline):
    """One chain for everybody."""

    def __init__(self, sessions: Sessions, seed: int = 0) -> None:
        super().__init__(sessions, seed, truncation=1)

    def predict(self, heads: Sessions, tails: Sessions) -> Forecast:
        tail, _, log_means = self._new(tails)
        value = float((tail @ log_means).sum())
        return Forecast(value, value)

    def _step(self) -> float:
        return 0.0  # The counts are the data's own, so their evidence is the whole bound, and exact.


def _by_user(sessions: Sessions) -> csr_array:
    """[users, sessions]: sums sessions into their users."""
    parts = np.ones(sessions.n_sessions), np.arange(sessions.n_sessions), sessions.user_offsets
    return csr_array(parts, shape=(sessions.n_users, sessions.n_sessions))


def _blend(data: csr_array, by_user: Floats, by_cell: Floats) -> tuple[float, Floats, Floats]:
    """Share each step among strategies in proportion to exp(by_user + by_cell).

    Returns the summed log-normalisers, and the shares summed by user [users, K] and by cell [C, K].
    """
    users, cells = np.exp(by_user), np.ascontiguousarray(np.exp(by_cell))
    normalisers = np.empty(data.nnz)
    _dots(*_layout(data), users, cells, normalisers)
    scaled = csr_array((data.data / normalisers, data.indices, data.indptr), shape=data.shape)
    return float(data.data @ np.log(normalisers)), users * (scaled @ cells), cells * (scaled.T @ users)


def _layout(data: csr_array) -> tuple[Offsets, Codes]:
    return data.indptr.astype(np.int64, copy=False), data.indices.astype(np.int32, copy=False)


@kernel
def _assign_units(
    offsets: Offsets,
    cells: Codes,
    values: Floats,
    logs: Floats,
    log_priors: Floats,
    owners: Offsets,
    phi: Floats,
    counts: Floats,
) -> float:
    strategies, entropy = phi.shape[1], 0.0
    logits = np.empty(strategies)
    for unit in range(phi.shape[0]):
        for k in range(strategies):
            logits[k] = log_priors[owners[unit], k]
        for n in range(offsets[unit], offsets[unit + 1]):
            value, log = values[n], logs[cells[n]]
            for k in range(strategies):
                logits[k] += value * log[k]
        best, total, own = logits.max(), 0.0, phi[unit]
        for k in range(strategies):
            logits[k] -= best
            own[k] = np.exp(logits[k]) if logits[k] > NEGLIGIBLE else 0.0
            total += own[k]
        entropy += np.log(total)
        for k in range(strategies):
            if own[k] > 0.0:
                own[k] /= total
                entropy -= own[k] * logits[k]
        for n in range(offsets[unit], offsets[unit + 1]):
            value, count = values[n], counts[cells[n]]
            for k in range(strategies):
                count[k] += value * own[k]
    return entropy


@kernel
def _dots(offsets: Offsets, columns: Codes, left: Floats, right: Floats, out: Floats) -> None:
    for row in range(offsets.shape[0] - 1):
        for n in range(offsets[row], offsets[row + 1]):
            total = 0.0
            for k in range(left.shape[1]):
                total += left[row, k] * right[columns[n], k]
            out[n] = total
