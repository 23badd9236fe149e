"""The default fit: the HDP mixture of Markov chains, by variational Bayes with birth, merge and delete moves.

The model is that of Virtanen et al. (2015), "Nonparametric Bayes to infer playing strategies adopted in a
population of mobile gamers".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .families import MAX_FAMILIES, Families
from .grouping import groupings
from .identity import assign_ids
from .model import StrategyModel
from .newcomers import check_on_newcomers
from .recency import learn_decay
from .rows import first_order_posterior, first_order_prior
from .search import Search
from .sessions import Sessions
from .settings import StrategySettings
from .shards import Loader, Map, Reading, read_shards
from .state import Corpus, FitState, Guess

PASSES_IN_MEMORY = 400
PASSES_OVER_SHARDS = 6


@dataclass(frozen=True)
class Fit:
    model: StrategyModel
    next_id: int  # The lowest id number that has never been used.
    next_family_id: int
    bounds: tuple[float, ...]  # The evidence lower bound on all the data, after each step that was taken.
    converged: bool  # False if the search ran out of passes while moves still helped.
    pooled_actions: int  # How many distinct actions became "other".


def fit_strategies(
    shards: Sequence[Loader],
    *,
    settings: StrategySettings | None = None,
    previous: StrategyModel | None = None,
    next_id: int = 1,
    next_family_id: int = 1,
    seed: int = 0,
    map: Map = map,
    actions: tuple[str, ...] | None = None,
) -> Fit:
    """Find the strategies in shards of whole users.

    Each shard is a function that loads its `Sessions`. `map(function, shards)` runs a pass, so it may be a
    thread pool's or a cluster's. There are two passes if the data fit `settings.sample_sessions`, and at
    most eight if not. The search starts from `previous`, whose ids and names are kept where its strategies
    live on; new strategies are numbered from `next_id`. `actions` fixes the vocabulary, which otherwise
    comes from the data.
    """
    settings = settings or StrategySettings()
    reading = read_shards(shards, settings, seed, map, actions)
    if len(reading.cells) == 0:  # No session has a second action.
        result = _Result(StrategyModel.uniform(reading.sample.actions), [0.0], True)
    elif settings.algorithm == "paper":
        result = _as_published(reading.sample, settings, seed)
    else:
        result = _by_search(reading, settings, previous, np.random.default_rng(seed))
    count = min(settings.families or MAX_FAMILIES, len(result.model.ids))
    families = Families.unnamed(groupings(result.model)[count], np.full(count, np.nan))
    model, *unused = assign_ids(replace(result.model, families=families), previous, next_id, next_family_id)
    return Fit(model, *unused, tuple(result.bounds), result.converged, reading.pooled_actions)


class _Result(NamedTuple):
    model: StrategyModel  # Without its ids and names yet.
    bounds: list[float]
    converged: bool


def _by_search(
    reading: Reading, settings: StrategySettings, previous: StrategyModel | None, rng: np.random.Generator
) -> _Result:
    corpus, rows = reading.corpus, first_order_prior(reading.cells, settings.learn_prior)
    warm = None if previous is None else _warm_start(previous, reading)
    start = _in_every_group(corpus, warm, settings.max_strategies)
    if warm is None and corpus.summarise_all is not None:
        on_sample = Search(
            Corpus.whole(corpus.sample, corpus.action_groups), rows, start, passes=PASSES_IN_MEMORY
        )
        on_sample.run(settings.max_strategies, rng)
        rows, start = on_sample.state.rows, on_sample.state.guess
    passes = PASSES_IN_MEMORY if corpus.summarise_all is None else PASSES_OVER_SHARDS
    search = Search(corpus, rows, start, passes=passes)
    converged = search.run(settings.max_strategies, rng)
    return _Result(_publish(search.state, reading, settings), search.bounds, converged)


def _as_published(sample: Sessions, settings: StrategySettings, seed: int) -> _Result:
    from .paper import PaperHDP  # scipy's optimisers are slow to import.

    paper = PaperHDP(sample, seed, truncation=settings.max_strategies)
    converged = paper.run()
    return _Result(paper.model, paper.bounds, converged)


def _publish(state: FitState, reading: Reading, settings: StrategySettings) -> StrategyModel:
    blend, kept = check_on_newcomers(state)
    counts, prior, sample = state.guess.counts[:, kept], state.guess.prior[kept], state.corpus.sample
    eta = first_order_posterior(state.rows, counts, blend)
    if state.corpus.action_groups:
        eta = state.corpus.action_groups.confine(eta, counts)
    means = (eta / eta.sum(axis=2, keepdims=True))[:, reading.cells.contexts, reading.cells.columns]
    scores = np.ascontiguousarray(sample.matrix @ np.log(means).T)
    ids, steps = tuple(str(k) for k in kept), reading.cells.square(counts)
    return StrategyModel(
        ids=ids,
        names=ids,
        actions=reading.sample.actions,
        eta=eta,
        prior=prior,
        shares=state.summary.sessions[kept] / state.summary.sessions[kept].sum(),
        decay=settings.decay or learn_decay(sample, scores, prior),
        visits=steps.sum(axis=2),
        taken=steps >= 0.5,
    )


def _warm_start(previous: StrategyModel, reading: Reading) -> Guess | None:
    """The previous strategies as counts over the new data's cells; None if they say nothing about them."""
    cells = reading.cells
    known = {action: code for code, action in enumerate(previous.actions)}
    codes = np.array([known.get(action, -1) for action in reading.sample.actions])
    source, target = codes[cells.contexts], codes[cells.columns]
    visits = previous.row_counts
    counts = previous.transitions[:, source, target] * visits[:, source] * ((source >= 0) & (target >= 0))
    kept = np.argsort(-previous.shares, kind="stable")
    return Guess(np.ascontiguousarray(counts[kept].T), previous.prior[kept]) if counts.any() else None


def _in_every_group(corpus: Corpus, warm: Guess | None, limit: int) -> Guess:
    """The warm start, with one strategy added for each action group that has none; at most `limit` in all."""
    pooled = corpus.sample.pooled[:, None]
    each = pooled * corpus.action_groups.members if corpus.action_groups else pooled
    popularity = each.sum(axis=0) / each.sum()
    if warm is None:
        return Guess(each, popularity)
    homes, leaders = np.unique(corpus.homes(warm.counts), return_index=True)
    missing = np.setdiff1d(np.arange(len(popularity)), homes)
    kept = np.concatenate([leaders, np.setdiff1d(np.arange(len(warm.prior)), leaders)])[
        : limit - len(missing)
    ]
    counts = np.hstack([warm.counts[:, kept], each[:, missing]])
    return Guess(counts, np.concatenate([warm.prior[kept], warm.prior.sum() * popularity[missing]]))
