"""Fitting strategies and families, by the default algorithm or the paper's, and giving them their ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .counts import Counts
from .families import MAX_FAMILIES, Families
from .finding import Finder
from .grouping import model_groupings
from .hierarchy import Hierarchy, Outcome, too_many
from .identity import assign_ids
from .model import StrategyModel
from .settings import StrategySettings
from .shards import Loader, Map, Reading, read_shards


@dataclass(frozen=True)
class Fit:
    model: StrategyModel
    next_id: int  # The lowest id number that has never been used.
    next_family_id: int
    bounds: tuple[float, ...]  # The evidence lower bound after each step that the last search took.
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
    if (settings.families or 1) > settings.max_strategies:
        raise ValueError(
            f"max_strategies is {settings.max_strategies}, too few for {settings.families} families"
        )
    reading = read_shards(shards, settings, map, actions)
    if len(reading.cells) == 0:  # No session has a second action.
        result = Outcome(_grouped(_stepless(reading), settings), [0.0], True)
    elif settings.algorithm == "paper":
        result = _as_published(reading, settings, seed)
    else:
        # A model from before sessions could vary has many strategies that are none, and is a poor start.
        start = previous if previous and previous.variation is not None else None
        result = Hierarchy(Finder(reading, settings, np.random.default_rng(seed)), start).fit()
    model, next_id, next_family_id = assign_ids(result.model, previous, next_id, next_family_id)
    return Fit(model, next_id, next_family_id, tuple(result.bounds), result.converged, reading.pooled_actions)


def _stepless(reading: Reading) -> StrategyModel:
    model = StrategyModel.uniform(reading.sample.actions)
    spent = Counts.of_actions(reading.sample, reading.weighing).pooled[None] + 1e-3
    return replace(model, taken=np.zeros(model.eta.shape, bool), spent=spent)


def _as_published(reading: Reading, settings: StrategySettings, seed: int) -> Outcome:
    from .paper import PaperHDP  # scipy's optimisers are slow to import.

    paper = PaperHDP(reading.sample, seed, truncation=settings.max_strategies)
    converged = paper.run()
    return Outcome(_grouped(paper.model, settings), paper.bounds, converged)


def _grouped(model: StrategyModel, settings: StrategySettings) -> StrategyModel:
    """With families whose stability is unknown."""
    count = settings.families or min(MAX_FAMILIES, len(model.ids))
    if count > len(model.ids):
        raise too_many(count)
    return replace(model, families=Families.unnamed(model_groupings(model)[count], np.full(count, np.nan)))
