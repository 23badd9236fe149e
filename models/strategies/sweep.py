"""One pass of the default fit over some users: the map of its map-reduce.

A user's preference is integrated out. With sessions independent under q, let N be the expected number that
follow strategy k and P the probability that any does. The term E[f(n)], where
f(n) = ln Gamma(prior + n) - ln Gamma(prior), is then at least P * f(N / P) by Jensen's inequality. The paper
uses f(N), which is lower still. This one is exact for a single session, and whenever sessions are certain.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import digamma, entr, gammaln

from ..compiled import kernel
from ..ragged import select_lists
from .counts import Counts
from .local import Codes, Floats, Offsets, settle
from .polya import Tally, Terms, terms

TOLERANCE = 0.01  # Of the local step. The bound holds wherever it stops.
FAINT = 1e-5  # A responsibility below this is dropped, so that most sessions touch one or two strategies.
MISFITS = 600


class Chains(NamedTuple):
    """The global parameters that a pass reads."""

    logs: Floats  # [C, K]: the score of a draw.
    typical: Floats  # [C, K]: the mean score of the cell's row.
    firmness: Floats  # [rows]
    prior: Floats  # [K]
    homes: Offsets  # [K]: a strategy is open only to the sessions of its home.

    def terms(self, data: Counts) -> Terms:
        return terms(data.repeats, self.firmness[data.table.rows, None] * np.exp(self.logs))


class Misfits(NamedTuple):
    """The sessions that their strategy explains worst. Births start from them."""

    counts: csr_array  # [sessions, C]: their draws from the best strategy.
    weights: Floats
    homes: Offsets
    scores: Floats  # Of those draws.
    surprise: Floats  # How far that is below a typical score, per root draw.


@dataclass(frozen=True, eq=False)
class Summary:
    """What a pass learnt. Summaries of separate users add up."""

    counts: Floats  # [C, K]: expected draws.
    taken: Floats  # [C, K]: expected steps.
    sessions: Floats  # [K]: expected sessions, with no user scaled down.
    steps: Floats  # [K]
    top_user_steps: Floats  # [K]: the most that one user gave.
    tables: Floats  # [K]: the expected number of times that users drew the strategy from the population.
    losses: Floats  # [K]: the log-likelihood that its sessions would lose without it.
    local_bound: float  # The terms of the bound that belong to users.
    echo_bound: float  # Those for the steps that are not draws, but for `row_terms`.
    misfits: Misfits

    def __add__(self, other: "Summary") -> "Summary":
        ours, theirs = self.misfits, other.misfits
        columns: list[Any] = [np.concatenate(pair) for pair in zip(ours[1:], theirs[1:], strict=True)]
        worst = _largest(columns[-1], MISFITS)
        counts = csr_array(vstack([ours.counts, theirs.counts], format="csr"))[worst]
        return Summary(
            self.counts + other.counts,
            self.taken + other.taken,
            self.sessions + other.sessions,
            self.steps + other.steps,
            np.maximum(self.top_user_steps, other.top_user_steps),
            self.tables + other.tables,
            self.losses + other.losses,
            self.local_bound + other.local_bound,
            self.echo_bound + other.echo_bound,
            Misfits(counts, *(column[worst] for column in columns)),
        )


def sweep(data: Counts, chains: Chains) -> tuple[Summary, Floats, Tally]:
    """Infer every session's strategy. Returns the summary, phi [sessions, K], and the steps by strategy."""
    sessions, users, strategies = data.n_sessions, len(data.user_weights), len(chains.prior)
    phi, surprise = np.empty((sessions, strategies)), np.empty(sessions)
    per_user, per_strategy = np.zeros((2, users, strategies)), np.zeros((5, strategies))
    repeats, (rising, draws) = data.repeats, chains.terms(data)
    counts = np.zeros((strategies, len(repeats.cells)))
    _sweep(
        data.offsets,
        repeats.of_entry,
        repeats.times,
        data.user_offsets,
        data.user_weights,
        data.homes,
        rising,
        np.ascontiguousarray((draws * (chains.typical - chains.logs)[repeats.cells]).T),
        np.ascontiguousarray(draws.T),
        chains.prior,
        chains.homes,
        phi,
        counts,
        surprise,
        per_user,
        per_strategy,
    )
    expected, steps, top_user_steps, losses, entropy = per_strategy
    user, strategy = np.nonzero(per_user[0])
    presence = per_user[1, user, strategy]
    weights, prior = data.user_weights[user] * presence, chains.prior[strategy]
    posterior = prior + per_user[0, user, strategy] / presence
    tables = np.bincount(
        strategy, weights * (digamma(posterior) - digamma(chains.prior)[strategy]), strategies
    )
    beta = chains.prior.sum()
    bound = (
        entropy.sum()
        + weights @ (gammaln(posterior) - gammaln(chains.prior)[strategy])
        + data.user_weights @ (gammaln(beta) - gammaln(beta + np.diff(data.user_offsets)))
    )
    tally = Tally.of(data, counts.T)
    drawn, echo_bound = tally.draws(chains.logs, chains.firmness)
    worst = _largest(surprise, MISFITS)
    summary = Summary(
        drawn,
        tally.steps(strategies),
        expected,
        steps,
        top_user_steps,
        tables * chains.prior,
        losses,
        bound,
        echo_bound,
        _misfits(data, chains.logs, draws, worst, phi[worst].argmax(axis=1), surprise[worst]),
    )
    return summary, phi, tally


def _misfits(
    data: Counts, logs: Floats, draws: Floats, sessions: Offsets, best: Offsets, surprise: Floats
) -> Misfits:
    entries, offsets = select_lists(data.offsets, sessions)
    values = draws[data.repeats.of_entry[entries], np.repeat(best, np.diff(offsets))]
    counts = csr_array((values, data.cells[entries], offsets), shape=(len(sessions), data.n_cells))
    scores = (counts @ logs)[np.arange(len(sessions)), best]
    return Misfits(counts, data.weights[sessions], data.homes[sessions], scores, surprise)


def membership_terms(phi: Floats, groups: Offsets, weights: Floats, prior: Floats) -> Floats:
    """[groups]: the part of the bound that one strategy has in each user, for trying out a move.

    `phi[n]` is a session's probability of the strategy, and `groups[n]` its user, which indexes `weights`
    and `prior`.
    """
    size = len(weights)
    expected = np.bincount(groups, phi, size)
    presence = -np.expm1(np.bincount(groups, np.log1p(-np.minimum(phi, 1 - 1e-15)), size))
    given_any = expected / np.maximum(presence, 1e-300)
    entropy = np.bincount(groups, entr(phi), size)
    return weights * (entropy + presence * (gammaln(prior + given_any) - gammaln(prior)))


def _largest(values: Floats, count: int) -> Offsets:
    return np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))


@kernel
def _sweep(
    offsets: Offsets,
    repeats: Codes,
    times: Floats,
    users: Offsets,
    user_weights: Floats,
    session_homes: Offsets,
    rising: Floats,
    shortfalls: Floats,
    draws: Floats,
    prior: Floats,
    homes: Offsets,
    phi: Floats,
    counts: Floats,
    surprise: Floats,
    per_user: Floats,
    per_strategy: Floats,
) -> None:
    strategies = prior.shape[0]
    a, user_steps = np.empty(strategies), np.empty(strategies)
    for u in range(users.shape[0] - 1):
        first, end, weight = users[u], users[u + 1], user_weights[u]
        scores, ones = np.empty((end - first, strategies)), np.empty(end - first)
        for j in range(first, end):
            ones[j - first] = 1.0
            score = scores[j - first]
            for k in range(strategies):
                score[k] = 0.0 if homes[k] == session_homes[j] else -np.inf
            for n in range(offsets[j], offsets[j + 1]):
                term = rising[repeats[n]]
                for k in range(strategies):
                    score[k] += term[k]
        settle(scores, ones, prior, phi[first:end], a, TOLERANCE)

        for k in range(strategies):
            user_steps[k] = 0.0
        for j in range(first, end):
            score, best, kept = scores[j - first], 0, 0.0
            for k in range(strategies):
                if phi[j, k] < FAINT:
                    phi[j, k] = 0.0
                kept += phi[j, k]
                if phi[j, k] > phi[j, best]:
                    best = k
            steps, drawn, shortfall = 0.0, 0.0, 0.0
            for n in range(offsets[j], offsets[j + 1]):
                steps += times[repeats[n]]
                drawn += draws[best, repeats[n]]
                shortfall += shortfalls[best, repeats[n]]
            surprise[j] = shortfall / np.sqrt(drawn + 1.0)
            runner_up = -np.inf
            for k in range(strategies):
                if k != best and score[k] > runner_up:
                    runner_up = score[k]
            for k in range(strategies):
                if phi[j, k] == 0.0:
                    continue
                p = phi[j, k] / kept
                phi[j, k] = p
                for n in range(offsets[j], offsets[j + 1]):
                    counts[k, repeats[n]] += weight * p
                per_user[0, u, k] += p
                per_user[1, u, k] += p * (1.0 - per_user[1, u, k])
                user_steps[k] += weight * p * steps
                per_strategy[0, k] += p
                if p < 1.0:
                    per_strategy[3, k] -= weight * np.log(1.0 - p)
                    per_strategy[4, k] -= weight * p * np.log(p)
                else:
                    per_strategy[3, k] += weight * (score[k] - runner_up)
        for k in range(strategies):
            per_strategy[1, k] += user_steps[k]
            if user_steps[k] > per_strategy[2, k]:
                per_strategy[2, k] = user_steps[k]
