"""How well one session fits each strategy. The live engine and batch inference both call this."""

import math
from typing import NamedTuple

import numpy as np

from ..compiled import inner, kernel
from .local import NEGLIGIBLE, Codes, Floats, Offsets

TABULATED = 32  # Counts of an action in one session, up to which its term is looked up.
LEAST_CHANCE = 1e-18
SAFE = 1e150  # Eight more factors cannot take a product within 1 / SAFE and SAFE out of a float's range.


class Scorer(NamedTuple):
    """A model as kernels read it. Its N columns are the K strategies, then any families with own chains."""

    steps: Floats  # [S, S, N]: T, with the columns last so that a step reads one run of memory.
    variation: Floats  # [S, N]: 1 / c.
    mix_masses: Floats  # [S, N]: c * the mix. No rows if the mix does not count.
    mix_weights: Floats  # [N]
    mix_terms: Floats  # [S, TABULATED, N]: weight * rising(mass, count), from a count of 1.
    homes: Offsets  # [K]: the column of each strategy's family. Empty if families have no chains.
    log_shares: Floats  # [K]: of each strategy within its family.


def chain_scorer(transitions: Floats, variation: Floats | None) -> Scorer:
    """From `transitions[K, S, S]` and `variation[S]`."""
    columns, actions, _ = transitions.shape
    return Scorer(
        np.ascontiguousarray(np.maximum(transitions, LEAST_CHANCE).transpose(1, 2, 0)),
        np.zeros((actions, columns)) + (0.0 if variation is None else variation[:, None]),
        np.empty((0, columns)),
        np.zeros(columns),
        np.empty((0, TABULATED, columns)),
        np.empty(0, np.int64),
        np.empty(0),
    )


def with_mix(scorer: Scorer, mix: Floats, weight: float) -> Scorer:
    masses = np.ascontiguousarray(mix.T)
    terms = weight * np.log(masses[:, None, :] + np.arange(TABULATED)[:, None]).cumsum(axis=1)
    return scorer._replace(mix_masses=masses, mix_weights=np.full(len(mix), weight), mix_terms=terms)


def with_families(strategies: Scorer, families: Scorer, of_strategy: Offsets, prior: Floats) -> Scorer:
    columns = (np.concatenate(pair, axis=-1) for pair in zip(strategies[:5], families[:5], strict=True))
    log_shares = np.log(prior / np.bincount(of_strategy, prior)[of_strategy])
    return Scorer(*columns, homes=of_strategy + len(prior), log_shares=log_shares)


class Scratch(NamedTuple):
    """Room for `score_session`, which leaves the counts at zero."""

    steps: Codes  # [S, S]
    actions: Codes  # [S]
    products: Floats  # [N]
    scores: Floats  # [N]


@kernel
def scratch_for(scorer: Scorer) -> Scratch:
    actions, _, columns = scorer.steps.shape
    counts = np.zeros((actions, actions), np.int32)
    return Scratch(counts, np.zeros(actions, np.int32), np.empty(columns), np.empty(columns))


@inner
def score_session(codes: Codes, scorer: Scorer, scratch: Scratch, out: Floats) -> None:
    """Overwrite `out[K]` with a session's scores, which are log-likelihoods up to a term that all share.

    Code -1 is an unknown action. It is skipped, and the actions on either side of it are not joined.
    """
    _score_steps(codes, scorer, scratch)
    if len(scorer.mix_masses):
        _score_mix(codes, scorer, scratch)
    for k in range(len(out)):
        out[k] = scratch.scores[k]
    if len(scorer.homes):
        _families_first(scorer, scratch, out)


@inner
def _score_steps(codes: Codes, scorer: Scorer, scratch: Scratch) -> None:
    """The product of T[s, t] + n[s, t] / c[s], where n counts the session's earlier steps."""
    steps, variation, seen, products, scores = (
        scorer.steps,
        scorer.variation,
        scratch.steps,
        scratch.products,
        scratch.scores,
    )
    columns = len(scores)
    for k in range(columns):
        products[k], scores[k] = 1.0, 0.0
    for n in range(1, len(codes)):
        if codes[n - 1] >= 0 and codes[n] >= 0:
            source, target = np.uint32(codes[n - 1]), np.uint32(codes[n])
            before = float(seen[source, target])
            seen[source, target] += 1
            for k in range(columns):
                products[k] *= steps[source, target, k] + before * variation[source, k]
        if n % 8 == 0:
            for k in range(columns):
                if not 1 / SAFE < products[k] < SAFE:
                    scores[k] += math.log(products[k])
                    products[k] = 1.0
    for k in range(columns):
        scores[k] += math.log(products[k])
    for n in range(1, len(codes)):
        if codes[n - 1] >= 0 and codes[n] >= 0:
            seen[np.uint32(codes[n - 1]), np.uint32(codes[n])] = 0


@inner
def _score_mix(codes: Codes, scorer: Scorer, scratch: Scratch) -> None:
    counts, scores, tabulated = scratch.actions, scratch.scores, scorer.mix_terms
    for n in range(len(codes)):
        if codes[n] >= 0:
            counts[np.uint32(codes[n])] += 1
    for action in range(len(counts)):
        count, counts[action] = counts[action], 0
        if count > TABULATED:
            for k in range(len(scores)):
                mass = scorer.mix_masses[action, k]
                scores[k] += scorer.mix_weights[k] * (math.lgamma(mass + count) - math.lgamma(mass))
        elif count:
            for k in range(len(scores)):
                scores[k] += tabulated[action, np.uint32(count - 1), k]


@inner
def _families_first(scorer: Scorer, scratch: Scratch, out: Floats) -> None:
    """Shift each family's scores, so that its strategies together have the likelihood of its own chain."""
    homes, scores, totals = scorer.homes, scratch.scores, scratch.products
    for family in range(len(out), len(scores)):
        best, totals[family] = -np.inf, 0.0
        for k in range(len(out)):
            if homes[k] == family and scores[k] > best:
                best = scores[k]
        for k in range(len(out)):
            if homes[k] == family and scores[k] - best > NEGLIGIBLE:
                totals[family] += math.exp(scores[k] - best + scorer.log_shares[k])
        totals[family] = scores[family] - best - math.log(totals[family])
    for k in range(len(out)):
        out[k] += totals[homes[k]]
