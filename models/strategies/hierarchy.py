"""The default fit: which strategies and families there are, and which of the two are found first.

Where resampled users reproduce the strategies, families are groups of them. Real players more often shade
into each other. Then the families are fitted first, and the strategies within each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .basis import basis_of, still_holds
from .families import MAX_FAMILIES, Families
from .family_fit import SMALLEST, FamilyFit, find_families
from .finding import Finder, Found
from .grouping import groupings, model_groupings
from .inference import infer, session_scores
from .local import Offsets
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
        was_distinct = previous is not None and chains is None
        found = self.finder.in_sample(previous if was_distinct else None)
        if asked == 1 or self.finder.settings.max_strategies == 1:
            return self._one_family(found)

        if found.state.size >= (asked or 1) and not found.hides_styles():
            if found.state.size == 1:
                return self._one_family(found)
            again = self._reproductions(found, STAY_DISTINCT if was_distinct else DISTINCT)
            if again is not None and (outcome := self._strategies_first(found, again, kept)):
                return outcome
            if not asked and self.finder.only_habits(found):
                return Hierarchy(self.finder.limited_to(1), previous).fit()

        most = min(MAX_FAMILIES, self.finder.settings.max_strategies)
        fit, agreement = find_families(self._pooled(), self.finder.reading.cross_section, most, asked)
        if fit.smallest == 0:
            raise too_many(fit.size)
        if fit.size == 1:
            return self._one_family(found)
        families = Families.unnamed(np.arange(fit.size), agreement.overlaps, self._basis())
        return self._families_first(fit, families)

    @property
    def _asked(self) -> int | None:
        return self.finder.settings.families

    @property
    def _sample(self) -> Sessions:
        return self.finder.reading.sample

    def _kept_families(self) -> Families | None:
        """The previous ones, unless there is reason to choose again."""
        families = self.previous and self.previous.families
        if not families or len(families.ids) > self.finder.settings.max_strategies:
            return None
        if self._asked:
            return replace(families, basis=None) if len(families.ids) == self._asked else None
        return families if still_holds(families.basis, basis_of(self.finder.reading)) else None

    def _basis(self) -> dict[str, float] | None:
        return None if self._asked else basis_of(self.finder.reading)

    def _pooled(self) -> FamilyFit:
        reading = self.finder.reading
        return FamilyFit.pooled(reading.cross_section, reading.cells, reading.cross_section_weighing)

    def _refreshed(self, kept: Families, chains: StrategyModel) -> Outcome | None:
        """A step of EM from the previous families. Running on would slide them along a ridge for no gain."""
        phi = softmax(
            session_scores(chains, self.finder.reading.cross_section) + np.log(chains.shares), axis=1
        )
        fit = self._pooled().fitted_to(phi)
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

    def _one_family(self, found: Found) -> Outcome:
        found = self.finder.in_everything(found)
        model, _ = strategy_model(found, self.finder.settings)
        families = Families.unnamed(np.zeros(len(model.ids), np.int64), np.full(1, np.nan), self._basis())
        return Outcome(replace(model, families=families), found.bounds, found.converged)

    def _strategies_first(
        self, found: Found, again: list[_Resample], kept: Families | None
    ) -> Outcome | None:
        """None if there are fewer strategies than families were asked for."""
        found = self.finder.in_everything(found)
        model, _ = strategy_model(found, self.finder.settings)
        size, basis = len(model.ids), self._basis()
        if size < (self._asked or 1):
            return None
        leaders, options = infer(model, self._sample).phi.argmax(axis=1), model_groupings(model)

        def agreement(groups: Offsets) -> Agreement:
            """With each resample's strategies in as many groups, or ungrouped if ours are."""
            count, pairs = int(groups.max()) + 1, []
            for own, cuts in again:
                theirs = cuts[len(cuts) if count == size else min(count, len(cuts))]
                pairs.append((groups[leaders], theirs[own]))
            return Agreement.of(count, pairs)

        if kept and (heirs := self._heirs(kept, leaders, size)) is not None:
            groups, basis = heirs, kept.basis
        elif self._asked or size <= MAX_FAMILIES:
            groups = options[self._asked or size]
        else:
            groups = options[reproduced_count({n: agreement(options[n]) for n in range(1, MAX_FAMILIES + 1)})]
        families = Families.unnamed(groups, agreement(groups).overlaps, basis)
        return Outcome(replace(model, families=families), found.bounds, found.converged)

    def _heirs(self, kept: Families, leaders: Offsets, size: int) -> Offsets | None:
        """Each strategy in the previous family that had most of its sessions.

        None if one would be empty, or if each strategy was a family of its own.
        """
        assert self.previous is not None
        if len(kept.ids) == len(self.previous.ids):
            return None
        before = kept.total(infer(self.previous, self._sample).phi).argmax(axis=1)
        groups = crossed(leaders, before, size).argmax(axis=1)
        return groups if len(set(groups.tolist())) == len(kept.ids) else None

    def _families_first(self, fit: FamilyFit, families: Families) -> Outcome:
        order = np.argsort(-fit.shares, kind="stable")
        chains = family_model(fit, order, self._sample.actions)
        found = self.finder.in_everything(self.finder.in_sample(self.previous, chains))
        model, homes = strategy_model(found, self.finder.settings)
        families = Families.unnamed(homes, families.stability[order], families.basis)
        return Outcome(replace(model, families=families, family_chains=chains), found.bounds, found.converged)
