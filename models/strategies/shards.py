"""Reading shards of whole users for a fit: the vocabulary, a sample, and passes over everything.

What is handed to `map` is a module's function with plain arguments, so that it can go to another machine.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .action_groups import ActionGroups
from .counts import Cells, Counts, busy_user_steps, occurring_keys, steps_per_user
from .inference import in_vocabulary
from .local import Offsets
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


class Reading(NamedTuple):
    corpus: Corpus
    cells: Cells
    sample: Sessions
    pooled_actions: int  # How many distinct actions became "other".


def read_shards(
    shards: Sequence[Loader],
    settings: StrategySettings,
    seed: int,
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
    step_cap = settings.user_cap * busy_user_steps(steps)

    size = max(sessions.sum(), steps.sum() / SAMPLE_STEPS_PER_SESSION)
    fraction = min(1.0, settings.sample_sessions / size)
    drawn = list(map(partial(_draw, actions, fraction, seed), shards))
    sample = Sessions.concatenate([part for part, _ in drawn])
    cells = Cells(np.unique(np.concatenate([keys for _, keys in drawn])), len(actions))

    def summarise_all(chains: Chains) -> Summary:
        parts = map(partial(_summarise, actions, cells, step_cap, chains), shards)
        return reduce(add, (part for part in parts if part is not None))

    sizes = histogram(sessions, np.minimum(1.0, step_cap / np.maximum(steps, 1)))
    data = Counts.of(sample, cells, step_cap)
    firsts = sample.codes[sample.session_offsets[:-1][sample.lengths > 1]]
    starts = np.bincount(firsts[firsts >= 0], minlength=len(actions))
    groups = ActionGroups.find(cells, data.pooled, starts, settings.max_strategies) if len(cells) else None
    corpus = Corpus(data, sizes, groups, summarise_all if fraction < 1 else None)
    return Reading(corpus, cells, sample, len(users_of_action.keys() - set(actions)))


def _survey(load: Loader) -> Survey:
    sessions = load()
    return Survey(users_of_actions(sessions), steps_per_user(sessions), sessions.sessions_per_user)


def _draw(actions: tuple[str, ...], fraction: float, seed: int, load: Loader) -> tuple[Sessions, Offsets]:
    sessions = in_vocabulary(load(), actions)
    keys = occurring_keys(sessions)
    if fraction < 1:
        rng = np.random.default_rng([seed, len(sessions.codes)])
        chosen = rng.permutation(np.flatnonzero(sessions.sessions_per_user))
        sessions = sessions.take_users(np.sort(chosen[: int(np.ceil(fraction * len(chosen)))]))
    return sessions, keys


def _summarise(
    actions: tuple[str, ...], cells: Cells, step_cap: float, chains: Chains, load: Loader
) -> Summary | None:
    blocks = load().blocks(BLOCK_ACTIONS, BLOCK_SESSIONS)
    parts = [sweep(Counts.of(in_vocabulary(block, actions), cells, step_cap), chains)[0] for block in blocks]
    return reduce(add, parts) if parts else None
