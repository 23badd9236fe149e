"""Moves that remove strategies: merges and deletes. They only propose; the search decides by the bound."""

import numpy as np

from .local import Floats
from .state import FitState, Guess
from .sweep import membership_terms

PARTNERS = 2  # How many of a strategy's nearest neighbours are considered for a merge.
# The other strategies adapt to the sessions that they take over, so a delete loses less than it seems to.
OPTIMISM = 2.5


def promising_merges(state: FitState) -> list[tuple[int, int]]:
    """Disjoint pairs whose merge raises the bound even before anything adapts, best first."""
    chosen: list[tuple[int, int]] = []
    for gain, a, b in ranked_merges(state):
        if gain > 0 and not any(a in pair or b in pair for pair in chosen):
            chosen.append((a, b))
    return chosen


def ranked_merges(state: FitState) -> list[tuple[float, int, int]]:
    """Neighbours in one home, each pair after what its merge would add to the bound, best first."""
    counts, rows, prior = state.summary.counts, state.rows, state.chains.prior
    explained = counts.T @ rows.log_means(counts)
    regret = np.diag(explained)[:, None] - explained
    homes = state.chains.homes
    allowed = (homes[:, None] == homes) & ~np.eye(state.size, dtype=bool)
    if not allowed.any():
        return []
    regret = np.where(allowed, np.minimum(regret, regret.T), np.inf)
    nearest = np.argsort(regret, axis=1)[:, : min(PARTNERS, state.size - 1)]
    near = np.zeros_like(allowed)
    np.put_along_axis(near, nearest, True, axis=1)
    pairs = np.argwhere(np.triu((near | near.T) & allowed))
    first, second = pairs.T

    evidence = rows.evidence(counts)
    gains = rows.evidence(counts[:, first] + counts[:, second]) - evidence[first] - evidence[second]
    gains += state.corpus.charge
    # Users gain at most what it took to say, session by session, which of the two was followed.
    hopeful = gains + np.log(2) * state.summary.sessions[pairs].sum(axis=1) > 0
    for index in np.flatnonzero(hopeful):
        a, b = int(first[index]), int(second[index])
        apart = _membership(state, state.phi[:, a], prior[a]) + _membership(state, state.phi[:, b], prior[b])
        together = _membership(state, state.phi[:, a] + state.phi[:, b], prior[a] + prior[b])
        gains[index] += state.corpus.scale * (together - apart)
    return sorted(zip(gains.tolist(), first.tolist(), second.tolist(), strict=True), reverse=True)


def merge(guess: Guess, pairs: list[tuple[int, int]]) -> Guess:
    counts, prior = guess.counts.copy(), guess.prior.copy()
    for a, b in pairs:
        counts[:, a] += counts[:, b]
        prior[a] += prior[b]
    gone = [b for _, b in pairs]
    return guess._replace(counts=counts, prior=prior).take(np.delete(np.arange(len(prior)), gone))


def promising_deletes(state: FitState) -> list[int]:
    """Strategies that may cost the bound more than their sessions gain from them, likeliest first."""
    counts, rows = state.summary.counts, state.rows
    costs = (counts * state.chains.logs).sum(axis=0) - rows.evidence(counts)
    worth = state.summary.losses / (np.maximum(costs, 0) + state.corpus.charge)
    homes = state.chains.homes
    return [int(k) for k in np.argsort(worth) if worth[k] < OPTIMISM and (homes == homes[k]).sum() > 1]


def delete(guess: Guess, strategy: int) -> Guess:
    rest = guess.take(np.delete(np.arange(len(guess.prior)), strategy))
    return rest._replace(prior=rest.prior * (guess.prior.sum() / rest.prior.sum()))


def _membership(state: FitState, phi: Floats, prior: float) -> float:
    sample, members = state.corpus.sample, np.flatnonzero(phi)
    users, groups = np.unique(sample.owners[members], return_inverse=True)
    priors = np.full(len(users), prior)
    return float(membership_terms(phi[members], groups, sample.user_weights[users], priors).sum())
