"""The default fit: which strategies and families there are, and which of the two are found first.

Where resampled users reproduce the strategies, families are groups of them. Real players more often shade
into each other. Then the families are fitted first, and the strategies within each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .basis import basis_of, still_holds
from .families import MAX_FAMILIES, Families
from .family_fit import SMALLEST, FamilyFit, find_families
from .finding import Finder, Found
from .grouping import groupings, model_groupings
from .inference import infer, likeliest, session_scores
from .local import Floats, Offsets
from .model import StrategyModel
from .publish import family_model, strategy_model
from .sessions import Sessions
from .stability import Agreement, crossed, reproduced_count, resamples
from .sweep import sweep

DISTINCT = 0.9  # The adjusted Rand with resampled users at which strategies stand by themselves.
STAY_DISTINCT = 0.7  # The same, if they did at the last refit.
RESAMPLED_SEARCHES = 3


class Outcome(NamedTuple):
    model: StrategyModel  # Without its ids and names yet.
    bounds: list[float]
    converged: bool


class _Resample(NamedTuple):
    leaders: Offsets  # Of the whole sample, the users that it left out included.
    groupings: dict[int, Offsets]


def too_many(families: int) -> ValueError:
    return ValueError(f"these sessions are too few, or too much alike, to make {families} families")


@dataclass(frozen=True)
class Hierarchy:
    finder: Finder
    previous: StrategyModel | None

    def fit(self) -> Outcome:
        previous, asked, kept = self.previous, self._asked, self._kept_families()
        chains = previous and previous.family_chains
        if kept and chains and (outcome := self._refreshed(kept, chains)):
            return outcome
        found = self.finder.in_sample(self._distinct_before)
        if asked == 1 or self.finder.settings.max_strategies == 1:
            return self._one_family(found)

        if found.state.size >= (asked or 1) and not found.hides_styles():
            if found.state.size == 1:
                return self._one_family(found)
            if outcome := self._strategies_first(found, kept):
                return outcome
            if not asked and self.finder.only_habits(found):
                return Hierarchy(self.finder.limited_to(1), previous).fit()

        most = min(MAX_FAMILIES, self.finder.settings.max_strategies)
        fit, agreement = find_families(self._pooled(), self.finder.reading.cross_section, most, asked)
        if fit.smallest == 0:
            raise too_many(fit.size)
        if fit.size == 1:
            return self._one_family(found)
        stability = np.where(self._cut_from_one(fit, found), np.nan, agreement.overlaps)
        return self._families_first(fit, self._chosen(np.arange(fit.size), stability))

    @property
    def _asked(self) -> int | None:
        return self.finder.settings.families

    @property
    def _sample(self) -> Sessions:
        return self.finder.reading.sample

    @property
    def _distinct_before(self) -> StrategyModel | None:
        """The previous model, if its strategies were found first."""
        return self.previous if self.previous and self.previous.family_chains is None else None

    def _kept_families(self) -> Families | None:
        """The previous ones, unless there is reason to choose again."""
        families = self.previous and self.previous.families
        if not families or len(families.ids) > self.finder.settings.max_strategies:
            return None
        fitting = len(families.ids) == self._asked if self._asked else not families.asked
        if fitting and still_holds(families.basis, basis_of(self.finder.reading)):
            return replace(families, asked=bool(self._asked))
        return None

    def _chosen(self, of_strategy: Offsets, stability: Floats) -> Families:
        families = Families.unnamed(of_strategy, stability)
        return replace(families, basis=basis_of(self.finder.reading), asked=bool(self._asked))

    def _pooled(self) -> FamilyFit:
        reading = self.finder.reading
        return FamilyFit.pooled(reading.cross_section, reading.cells, reading.cross_section_weighing)

    def _refreshed(self, kept: Families, chains: StrategyModel) -> Outcome | None:
        """A step of EM from the previous families. Running on would slide them along a ridge for no gain."""
        scores = session_scores(chains, self.finder.reading.cross_section)
        fit = self._pooled().fitted_to(softmax(scores + np.log(chains.shares), axis=1))
        return self._families_first(fit, kept) if fit.smallest >= SMALLEST / 2 else None

    def _reproductions(self, found: Found, enough: float) -> list[_Resample] | None:
        """Searches among resampled users. None unless they agree with `found`."""
        again: list[_Resample] = []
        for users in resamples(self._sample.n_users, RESAMPLED_SEARCHES):
            if (own := self.finder.among(users)) is None:
                continue
            leaders = sweep(found.state.corpus.sample, own.state.chains)[1].argmax(axis=1)
            again.append(_Resample(leaders, groupings(own.state.summary.taken.T)))
            pairs = [(found.state.leaders, each.leaders) for each in again]
            if Agreement.of(found.state.size, pairs).rand < enough:
                return None
        return again

    def _cut_from_one(self, fit: FamilyFit, found: Found) -> NDArray[np.bool_]:
        """[F]: the families that were asked for, and share one distinct strategy.

        Resamples cut it at much the same place, which says nothing of the players.
        """
        size = found.state.size
        if size >= (self._asked or 1) or found.hides_styles():
            return np.zeros(fit.size, bool)
        if size > 1 and self._reproductions(found, DISTINCT) is None:
            return np.zeros(fit.size, bool)
        chains = family_model(fit, np.arange(fit.size), self._sample.actions)
        homes = likeliest(chains, self._sample)
        sources = crossed(homes, found.state.leaders, fit.size).argmax(axis=1)
        return np.bincount(sources)[sources] > 1

    def _one_family(self, found: Found) -> Outcome:
        found = self.finder.in_everything(found)
        model, _ = strategy_model(found, self.finder.settings)
        families = self._chosen(np.zeros(len(model.ids), np.int64), np.full(1, np.nan))
        return Outcome(replace(model, families=families), found.bounds, found.converged)

    def _strategies_first(self, found: Found, kept: Families | None) -> Outcome | None:
        """None if resamples do not reproduce them, or they are fewer than the families asked for."""
        before, again = self._distinct_before, []
        size_before = len(before.ids) if before else 0
        if not kept or found.state.size != size_before:
            again = self._reproductions(found, STAY_DISTINCT if before else DISTINCT)
            if again is None:
                return None
        whole = self.finder.in_everything(found)
        model, _ = strategy_model(whole, self.finder.settings)
        size, leaders = len(model.ids), infer(model, self._sample).phi.argmax(axis=1)
        if size < (self._asked or 1):
            return None
        # Where each strategy was a family of its own, a new one becomes one too.
        inherits = kept and (size == size_before or len(kept.ids) < size_before)
        if kept and inherits and (heirs := self._heirs(kept, leaders, size)) is not None:
            families = _carried_on(kept, heirs, kept.stability)
        else:
            families = self._grouped(model, leaders, again or self._reproductions(found, -np.inf) or [])
        return Outcome(replace(model, families=families), whole.bounds, whole.converged)

    def _grouped(self, model: StrategyModel, leaders: Offsets, again: list[_Resample]) -> Families:
        size, options = len(model.ids), model_groupings(model)

        def agreement(count: int) -> Agreement:
            """With each resample's strategies in as many groups, or ungrouped if ours are."""
            theirs = [cuts[len(cuts) if count == size else min(count, len(cuts))][own] for own, cuts in again]
            return Agreement.of(count, [(options[count][leaders], each) for each in theirs])

        count = self._asked or size
        if count > MAX_FAMILIES:
            count = reproduced_count({count: agreement(count) for count in range(1, MAX_FAMILIES + 1)})
        return self._chosen(options[count], agreement(count).overlaps)

    def _heirs(self, kept: Families, leaders: Offsets, size: int) -> Offsets | None:
        """Each strategy in the previous family that had most of its sessions; None if one would be empty."""
        assert self.previous is not None
        before = kept.total(infer(self.previous, self._sample).phi).argmax(axis=1)
        groups = crossed(leaders, before, size).argmax(axis=1)
        return groups if len(set(groups.tolist())) == len(kept.ids) else None

    def _families_first(self, fit: FamilyFit, families: Families) -> Outcome:
        order = np.argsort(-fit.phi.sum(axis=0), kind="stable")
        chains = family_model(fit, order, self._sample.actions)
        found = self.finder.in_everything(self.finder.in_sample(self.previous, chains))
        model, homes = strategy_model(found, self.finder.settings)
        families = _carried_on(families, homes, families.stability[order])
        return Outcome(replace(model, families=families, family_chains=chains), found.bounds, found.converged)


def _carried_on(chosen: Families, of_strategy: Offsets, stability: Floats) -> Families:
    return replace(Families.unnamed(of_strategy, stability), basis=chosen.basis, asked=chosen.asked)
