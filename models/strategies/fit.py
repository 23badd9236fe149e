"""The default fit: which strategies and families there are, and which of the two are found first.

Where resampled users reproduce the strategies, families are groups of them. Real players more often shade
into each other. Then the families are fitted first, and the strategies within each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .basis import basis_of, still_holds
from .families import MAX_FAMILIES, Families
from .family_fit import SMALLEST, FamilyFit, find_families
from .finding import Finder, Found
from .grouping import groupings
from .identity import assign_ids
from .inference import infer, session_scores
from .local import Offsets
from .model import StrategyModel
from .publish import family_model, strategy_model
from .settings import StrategySettings
from .shards import Loader, Map, Reading, read_shards
from .stability import FOLDS, Agreement, crossed, reproduced_count, resamples

DISTINCT = 0.9  # The adjusted Rand with resampled users at which strategies stand by themselves.
STAY_DISTINCT = 0.7  # The same, if they did at the last refit.
RESAMPLED_SEARCHES = 3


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
    if (settings.families or 1) > settings.max_strategies:
        raise ValueError(
            f"max_strategies is {settings.max_strategies}, too few for {settings.families} families"
        )
    reading = read_shards(shards, settings, map, actions)
    if len(reading.cells) == 0:  # No session has a second action.
        result = _Result(_grouped(StrategyModel.uniform(reading.sample.actions), settings), [0.0], True)
    elif settings.algorithm == "paper":
        result = _as_published(reading, settings, seed)
    else:
        # A model from before sessions could vary has many strategies that are none, and is a poor start.
        start = previous if previous and previous.variation is not None else None
        result = _Default(
            reading, settings, start, Finder(reading, settings, np.random.default_rng(seed))
        ).run()
    model, next_id, next_family_id = assign_ids(result.model, previous, next_id, next_family_id)
    return Fit(model, next_id, next_family_id, tuple(result.bounds), result.converged, reading.pooled_actions)


class _Result(NamedTuple):
    model: StrategyModel  # Without its ids and names yet.
    bounds: list[float]
    converged: bool


def _as_published(reading: Reading, settings: StrategySettings, seed: int) -> _Result:
    from .paper import PaperHDP  # scipy's optimisers are slow to import.

    paper = PaperHDP(reading.sample, seed, truncation=settings.max_strategies)
    converged = paper.run()
    return _Result(_grouped(paper.model, settings), paper.bounds, converged)


def _grouped(model: StrategyModel, settings: StrategySettings) -> StrategyModel:
    """With families whose stability is unknown."""
    count = settings.families or min(MAX_FAMILIES, len(model.ids))
    if count > len(model.ids):
        raise _too_many(count)
    return replace(model, families=Families.unnamed(_groupings(model)[count], np.full(count, np.nan)))


def _groupings(model: StrategyModel) -> dict[int, Offsets]:
    steps = model.seen_flows * model.row_counts.sum(axis=1)[:, None, None]
    return groupings(steps.reshape(len(model.ids), -1))


def _too_many(families: int) -> ValueError:
    return ValueError(f"these sessions are too few, or too much alike, to make {families} families")


@dataclass(frozen=True)
class _Default:
    reading: Reading
    settings: StrategySettings
    previous: StrategyModel | None
    finder: Finder

    def run(self) -> _Result:
        previous, asked = self.previous, self.settings.families
        kept = self._kept_families()
        if (
            kept
            and previous
            and previous.family_chains
            and (result := self._refreshed(kept, previous.family_chains))
        ):
            return result
        was_distinct = previous is not None and previous.family_chains is None
        found = self.finder.in_sample(previous if was_distinct else None)
        if asked == 1 or self.settings.max_strategies == 1:
            return self._strategies_first(found, [], None)
        if found.state.size >= (asked or 1) and not found.hides_styles():
            again = self._reproductions(found, STAY_DISTINCT if was_distinct else DISTINCT)
            if again is not None:
                result = self._strategies_first(found, again, kept)
                if len(result.model.ids) >= (asked or 1):
                    return result
        most = min(MAX_FAMILIES, self.settings.max_strategies)
        fit, agreement = find_families(self._pooled(), self.reading.sample, most, asked)
        if fit.smallest == 0:
            raise _too_many(fit.size)
        if fit.size == 1:
            return self._strategies_first(found, [], None)
        return self._families_first(
            fit, Families.unnamed(np.arange(fit.size), agreement.overlaps, self._basis())
        )

    def _kept_families(self) -> Families | None:
        """The previous ones, unless there is reason to choose again."""
        families = self.previous and self.previous.families
        if not families or len(families.ids) > self.settings.max_strategies:
            return None
        if self.settings.families:
            return replace(families, basis=None) if len(families.ids) == self.settings.families else None
        return families if still_holds(families.basis, basis_of(self.reading)) else None

    def _basis(self) -> dict[str, float] | None:
        return None if self.settings.families else basis_of(self.reading)

    def _pooled(self) -> FamilyFit:
        return FamilyFit.pooled(self.reading.sample, self.reading.cells, self.reading.weighing)

    def _refreshed(self, kept: Families, chains: StrategyModel) -> _Result | None:
        """A step of EM from the previous families. Running on would slide them along a ridge for no gain."""
        phi = softmax(session_scores(chains, self.reading.sample) + np.log(chains.shares), axis=1)
        fit = self._pooled().fitted_to(phi)
        return self._families_first(fit, kept) if fit.smallest >= SMALLEST / 2 else None

    def _reproductions(self, found: Found, enough: float) -> list[tuple[Offsets, Found]] | None:
        """Searches among resampled users, each with its sessions. None unless they agree with `found`."""
        sample, again = self.reading.sample, []
        for users in resamples(sample.n_users, RESAMPLED_SEARCHES):
            own, sessions = self.finder.among(users), np.flatnonzero(users[sample.owners])
            if own is None:
                continue
            again.append((sessions, own))
            pairs = [(found.state.leaders[sessions], own.state.leaders) for sessions, own in again]
            if found.state.size > 1 and Agreement.of(found.state.size, pairs).rand < enough:
                return None
        return again

    def _strategies_first(
        self, found: Found, again: list[tuple[Offsets, Found]], kept: Families | None
    ) -> _Result:
        found = self.finder.in_everything(found)
        model, _ = strategy_model(found, self.settings)
        leaders, options = infer(model, self.reading.sample).phi.argmax(axis=1), _groupings(model)
        theirs = [groupings(own.state.summary.taken.T) for _, own in again]

        def agreement(groups: Offsets) -> Agreement:
            count = int(groups.max()) + 1
            pairs = [
                (
                    groups[leaders[sessions]],
                    cuts[len(cuts) if count == len(groups) else min(count, len(cuts))][own.state.leaders],
                )
                for (sessions, own), cuts in zip(again, theirs, strict=True)
            ]
            return Agreement.of(count, pairs)

        size, basis = len(model.ids), self._basis()
        if self.settings.families == 1 or (not again and self.reading.sample.n_users >= FOLDS):
            groups = options[1]
        elif (
            kept
            and self.previous
            and len(kept.ids) < len(self.previous.ids)
            and (heirs := self._heirs(kept, leaders, size)) is not None
        ):
            groups, basis = heirs, kept.basis
        elif self.settings.families:
            groups = options[min(self.settings.families, size)]
        elif size <= MAX_FAMILIES:
            groups = options[size]
        else:
            groups = options[reproduced_count({n: agreement(options[n]) for n in range(1, MAX_FAMILIES + 1)})]
        families = Families.unnamed(groups, agreement(groups).overlaps, basis)
        return _Result(replace(model, families=families), found.bounds, found.converged)

    def _heirs(self, kept: Families, leaders: Offsets, size: int) -> Offsets | None:
        """Each strategy in the previous family that had most of its sessions; None if one would be empty."""
        assert self.previous is not None
        before = kept.total(infer(self.previous, self.reading.sample).phi).argmax(axis=1)
        groups = crossed(leaders, before, size).argmax(axis=1)
        return groups if len(set(groups.tolist())) == len(kept.ids) else None

    def _families_first(self, fit: FamilyFit, families: Families) -> _Result:
        order = np.argsort(-fit.shares, kind="stable")
        chains = family_model(fit, order, self.reading.sample.actions)
        found = self.finder.in_everything(self.finder.in_sample(self.previous, chains))
        model, homes = strategy_model(found, self.settings)
        families = Families.unnamed(homes, families.stability[order], families.basis)
        return _Result(replace(model, families=families, family_chains=chains), found.bounds, found.converged)
