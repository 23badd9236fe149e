"""Running the search for strategies: on the sample, among some of its users, or over all the shards."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from .counts import Counts, Weighing, steps_per_user
from .habits import likeness
from .inference import likeliest
from .local import Floats
from .mixes import hide_styles
from .model import StrategyModel
from .rows import first_order_prior
from .search import Search
from .sessions import Sessions
from .settings import StrategySettings
from .shards import Reading, counted
from .stability import crossed
from .state import Corpus, FitState, Guess

PASSES_IN_MEMORY = 400
PASSES_OVER_SHARDS = 6
WEIGHINGS = 4  # Searches at most, each with the likeness that the last one found.
SAME_LIKENESS = 0.15
SURE = 4.0  # Standard errors, to find styles that the search did not;
LIKELY = 2.0  # and to keep those that it did.


@dataclass(frozen=True, eq=False)
class Found:
    sessions: Sessions  # The sample.
    weighing: Weighing
    families: StrategyModel | None  # Whose sessions were kept apart.
    state: FitState
    bounds: list[float]
    converged: bool
    start: Guess | None = None  # Where passes over all the shards begin, if not from this state.

    def hides_styles(self, confidence: float = SURE) -> bool:
        state, data = self.state, self.state.corpus.sample
        return hide_styles(self.sessions, data, state.leaders, _chances(state), state.firmness, confidence)


@dataclass(frozen=True)
class Finder:
    reading: Reading
    settings: StrategySettings
    rng: np.random.Generator

    def in_sample(self, previous: StrategyModel | None, families: StrategyModel | None = None) -> Found:
        """Starting from the `previous` strategies, and within each of the `families`."""
        sample = self.reading.sample
        data = counted(sample, self.reading.cells, self.reading.weighing, families)
        warm = previous and _warm_start(previous, sample, data, self.settings.max_strategies)
        # A strategy too rare for the sample would be lost to a search of it.
        return self._search(sample, data, families, warm, moves=not (warm and self.reading.shards))

    def among(self, users: NDArray[np.bool_]) -> Found | None:
        """From scratch, in a part of the sample. None if that has no step."""
        return self._from_scratch(self.reading.sample.take_users(users))

    def only_habits(self, found: Found) -> bool:
        """Whether users differ, but are not of different kinds: one session from each shows one strategy."""
        if not found.weighing.likeness:
            return False
        sample = self.reading.sample
        by_length = np.lexsort((sample.lengths, sample.owners))
        longest = by_length[sample.user_offsets[1:][sample.sessions_per_user > 0] - 1]
        each = self._from_scratch(sample.take_sessions(longest, np.arange(len(longest) + 1)))
        return each is not None and each.state.size == 1 and not each.hides_styles(LIKELY)

    def limited_to(self, strategies: int) -> "Finder":
        return replace(self, settings=msgspec.structs.replace(self.settings, max_strategies=strategies))

    def in_everything(self, found: Found) -> Found:
        if not self.reading.shards:
            return found
        corpus = self.reading.everything(found.state.corpus.sample, found.weighing, found.families)
        search = Search(corpus, found.state.rows, found.start or found.state.guess, passes=PASSES_OVER_SHARDS)
        converged = search.run(self.settings.max_strategies, self.rng)
        return replace(found, state=search.state, bounds=search.bounds, converged=converged)

    def _from_scratch(self, sessions: Sessions) -> Found | None:
        data = Counts.of(sessions, self.reading.cells, self.reading.weighing)
        return self._search(sessions, data, None, None, moves=True) if len(data.cells) else None

    def _search(
        self,
        sessions: Sessions,
        data: Counts,
        families: StrategyModel | None,
        warm: Guess | None,
        *,
        moves: bool,
    ) -> Found:
        rows = first_order_prior(data.table, self.settings.learn_prior)
        search = Search(Corpus.whole(data), rows, warm or Guess.pooled(data), passes=3)
        search.ascend(2)
        weighing, converged = self.reading.weighing, True
        for round_ in range(WEIGHINGS):
            state = search.state
            found = likeness(state.draws, state.leaders, _chances(state))
            if round_ and abs(found - weighing.likeness) <= SAME_LIKENESS * weighing.likeness:
                break
            weighing = weighing._replace(likeness=found)
            corpus = Corpus.whole(
                replace(data, user_weights=weighing.of(steps_per_user(sessions), sessions.sessions_per_user))
            )
            search = Search(corpus, state.rows, state.guess, passes=PASSES_IN_MEMORY)
            converged = search.run(self.settings.max_strategies, self.rng) if moves else True
        start = None if moves or warm is None else warm._replace(firmness=search.state.firmness)
        return Found(sessions, weighing, families, search.state, search.bounds, converged, start)


def _chances(state: FitState) -> Floats:
    return np.exp(state.rows.log_means(state.summary.counts))


def _warm_start(previous: StrategyModel, sample: Sessions, data: Counts, limit: int) -> Guess | None:
    """The previous strategies as counts over the new data's cells; None if they say nothing about them.

    A home that none of them has gets one, and there are at most `limit` in all.
    """
    cells, cold = data.table, Guess.pooled(data)
    known = {action: code for code, action in enumerate(previous.actions)}
    codes = np.array([known.get(action, -1) for action in sample.actions])
    source, target = codes[cells.contexts], codes[cells.columns]
    draws = previous.transitions[:, source, target] * previous.row_counts[:, source]
    draws *= (source >= 0) & (target >= 0)
    if not draws.any() or previous.variation is None:
        return None
    leaders = likeliest(previous, sample)
    homes = crossed(leaders, data.homes, len(previous.ids)).argmax(axis=1)
    rows = source[cells.starts]
    firmness = np.where(rows >= 0, 1 / previous.variation[rows], cold.firmness)
    warm = Guess(np.ascontiguousarray(draws.T), previous.prior, homes, firmness)
    warm = warm.take(np.argsort(-previous.shares, kind="stable"))
    missing = cold.take(np.flatnonzero(~np.isin(cold.homes, homes)))
    warm = warm.plus(missing.counts, missing.prior * previous.prior.sum(), missing.homes)
    later = np.ones(len(warm.prior), bool)
    later[np.unique(warm.homes, return_index=True)[1]] = False
    return warm.take(np.argsort(later, kind="stable")[:limit])
