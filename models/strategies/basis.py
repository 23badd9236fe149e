"""When a refit chooses its families again. Until then it keeps them, so that dashboards stay readable."""

from collections.abc import Mapping

import numpy as np

from .counts import Counts
from .shards import Reading

GROWTH = 2.0  # Times as many sessions.
SHIFT = 0.1  # Of the time played, gone to other actions.


def basis_of(reading: Reading) -> dict[str, float]:
    """The sessions' worth of time spent on each action, in all the data."""
    mix = Counts.of_actions(reading.cross_section, reading.cross_section_weighing)
    time = mix.matrix.T @ (mix.weights / np.maximum(reading.cross_section.lengths, 1))
    sessions = reading.weighing.of(reading.steps, reading.sessions) @ reading.sessions
    return dict(zip(reading.sample.actions, (sessions * time / time.sum()).tolist(), strict=True))


def still_holds(then: Mapping[str, float] | None, now: Mapping[str, float]) -> bool:
    if not then:
        return False
    before, after = sum(then.values()), sum(now.values())
    in_common = sum(min(time / before, now.get(action, 0.0) / after) for action, time in then.items())
    return after < GROWTH * before and in_common > 1 - SHIFT
