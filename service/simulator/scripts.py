"""Players that are programs: each repeats a routine at its own pace, and follows no strategy."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .game import ACTIONS

HUMAN = -1  # In place of an index of SCRIPTS.
FEWEST_ACTIONS, MOST_ACTIONS = 60, 600  # In a session.

Jitter = Literal["fixed", "uniform", "normal"]


@dataclass(frozen=True)
class Script:
    gap_ms: int  # Between two actions, on average.
    jitter: Jitter
    width: float  # As a part of the gap: how far a uniform one reaches, or a normal one's standard deviation.

    @property
    def name(self) -> str:
        return f"{self.gap_ms}ms_{self.jitter}" + (f"_{self.width:.0%}" if self.width else "")


_JITTERS: tuple[tuple[Jitter, float], ...] = (
    ("fixed", 0),
    ("uniform", 0.1),
    ("uniform", 0.25),
    ("uniform", 0.5),
    ("normal", 0.05),
    ("normal", 0.15),
    ("normal", 0.3),
)
SCRIPTS = tuple(Script(gap_ms, *jitter) for gap_ms in (50, 200, 1000, 3000, 15_000) for jitter in _JITTERS)
MEAN_ACTIONS_A_MS = float(np.mean([1 / script.gap_ms for script in SCRIPTS]))

_GAPS_MS = np.array([script.gap_ms for script in SCRIPTS])
_WIDTHS = np.array([script.width for script in SCRIPTS])
_NORMAL = np.array([script.jitter == "normal" for script in SCRIPTS])
_ROUTINES = np.array(
    [
        [ACTIONS.index(action) for action in routine]
        for routine in (["send_gift"] * 3, ["pick_seed", "plant_seed", "pick_fruit"])
    ],
    np.int8,
)


def assign(share: float, users: int, rng: np.random.Generator) -> np.ndarray:
    """Each user's script. The scripts take turns, so that all are about as common."""
    scripts, count = np.full(users, HUMAN, np.int8), round(share * users)
    scripts[rng.choice(users, count, replace=False)] = np.resize(rng.permutation(len(SCRIPTS)), count)
    return scripts


def session_lengths(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(FEWEST_ACTIONS, MOST_ACTIONS, count, endpoint=True)


def actions(users: np.ndarray, done: np.ndarray) -> np.ndarray:
    """The next action of each of these users, after `done` events. Half send gifts, and half farm."""
    return _ROUTINES[users % len(_ROUTINES), done % _ROUTINES.shape[1]]


def pauses(scripts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Milliseconds to the next action of each, and at least one."""
    noise = np.where(_NORMAL[scripts], rng.standard_normal(len(scripts)), rng.uniform(-1, 1, len(scripts)))
    return np.rint(_GAPS_MS[scripts] * (1 + _WIDTHS[scripts] * noise)).astype(np.int64).clip(1)
