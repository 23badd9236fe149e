"""Reading shards of whole users for a fit: the vocabulary, a sample, and passes over everything.

What is handed to `map` is a module's function with plain arguments, so that it can go to another machine.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..ragged import offsets_of
from .counts import Cells, Counts, Weighing, busy_user_steps, occurring_keys, steps_per_user
from .inference import in_vocabulary, likeliest
from .local import Offsets
from .model import StrategyModel
from .sessions import Sessions
from .settings import StrategySettings
from .state import Corpus, histogram
from .sweep import Chains, Summary, sweep
from .vocabulary import choose_vocabulary, users_of_actions

Loader = Callable[[], Sessions]
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

SAMPLE_STEPS_PER_SESSION = 100  # Long sessions make the sample smaller, which bounds its memory.
BLOCK_ACTIONS = 2_000_000  # A pass works on this much of a shard at a time.
BLOCK_SESSIONS = 100_000


class Survey(NamedTuple):
    users_of_action: Counter[str]
    steps: Offsets  # [users]
    sessions: Offsets  # [users]


class _Drawn(NamedTuple):
    users: Sessions
    cross_section: Sessions
    keys: Offsets


@dataclass(frozen=True, eq=False)
class Reading:
    sample: Sessions  # Whole users.
    # For the families: about as many sessions, from all users. The drawing applies their cap.
    cross_section: Sessions
    cells: Cells
    weighing: Weighing  # With the cap alone.
    pooled_actions: int  # How many distinct actions became "other".
    steps: Offsets  # [all users]
    sessions: Offsets  # [all users]
    shards: Sequence[Loader]  # Empty if the sample is everything.
    map: Map

    @property
    def cross_section_weighing(self) -> Weighing:
        return Weighing() if self.shards else self.weighing

    def everything(self, sample: Counts, weighing: Weighing, families: StrategyModel | None) -> Corpus:
        """For passes over all the shards. Each session's home is its most probable of the `families`."""

        def summarise_all(chains: Chains) -> Summary:
            summarise = partial(_summarise, self.sample.actions, self.cells, weighing, families, chains)
            return reduce(add, (part for part in self.map(summarise, self.shards) if part is not None))

        return Corpus(sample, histogram(self.sessions, weighing.of(self.steps, self.sessions)), summarise_all)


def counted(sessions: Sessions, cells: Cells, weighing: Weighing, families: StrategyModel | None) -> Counts:
    data = Counts.of(sessions, cells, weighing)
    if families is None:
        return data
    return replace(data, homes=likeliest(families, sessions))


def read_shards(
    shards: Sequence[Loader],
    settings: StrategySettings,
    map: Map,
    actions: tuple[str, ...] | None = None,
) -> Reading:
    """Two passes: one to size the data and choose the vocabulary, one to draw the sample."""
    surveys: list[Survey] = list(map(_survey, shards))
    users_of_action: Counter[str] = Counter()
    for survey in surveys:
        users_of_action.update(survey.users_of_action)
    if not users_of_action:
        raise ValueError("there are no sessions to fit strategies to")
    actions = actions or choose_vocabulary(users_of_action, settings.max_actions)
    steps = np.concatenate([survey.steps for survey in surveys])
    sessions = np.concatenate([survey.sessions for survey in surveys])
    weighing = Weighing(settings.user_cap * busy_user_steps(steps))

    size = max(sessions.sum(), steps.sum() / SAMPLE_STEPS_PER_SESSION)
    fraction = min(1.0, settings.sample_sessions / size)
    drawn: list[_Drawn] = list(map(partial(_draw, actions, fraction, weighing), shards))
    sample = cross_section = Sessions.concatenate([part.users for part in drawn])
    if fraction < 1:
        cross_section = Sessions.concatenate([part.cross_section for part in drawn])
    cells = Cells(np.unique(np.concatenate([part.keys for part in drawn])), len(actions))

    pooled, streamed = len(users_of_action.keys() - set(actions)), shards if fraction < 1 else ()
    return Reading(sample, cross_section, cells, weighing, pooled, steps, sessions, streamed, map)


def _survey(load: Loader) -> Survey:
    sessions = load()
    return Survey(users_of_actions(sessions), steps_per_user(sessions), sessions.sessions_per_user)


def _draw(actions: tuple[str, ...], fraction: float, weighing: Weighing, load: Loader) -> _Drawn:
    sessions = in_vocabulary(load(), actions)
    keys = occurring_keys(sessions)
    if fraction == 1:
        return _Drawn(sessions, sessions, keys)
    rng = np.random.default_rng(len(sessions.codes))
    chosen = rng.permutation(np.flatnonzero(sessions.sessions_per_user))
    users = sessions.take_users(np.sort(chosen[: int(np.ceil(fraction * len(chosen)))]))
    # At even steps, so that each user gives as near their share as can be.
    chances = fraction * weighing.of(steps_per_user(sessions), sessions.sessions_per_user)[sessions.owners]
    taken = np.flatnonzero(np.diff(np.ceil(chances.cumsum()), prepend=0))
    per_user = np.unique(sessions.owners[taken], return_counts=True)[1]
    return _Drawn(users, sessions.take_sessions(taken, offsets_of(per_user)), keys)


def _summarise(
    actions: tuple[str, ...],
    cells: Cells,
    weighing: Weighing,
    families: StrategyModel | None,
    chains: Chains,
    load: Loader,
) -> Summary | None:
    blocks = load().blocks(BLOCK_ACTIONS, BLOCK_SESSIONS)
    parts = [
        sweep(counted(in_vocabulary(block, actions), cells, weighing, families), chains)[0]
        for block in blocks
    ]
    return reduce(add, parts) if parts else None
