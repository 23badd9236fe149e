"""Platforms, the arms of an A/B test, and what they do to wins, payments and leaving."""

from dataclasses import dataclass

import numpy as np

from .game import STRATEGIES


@dataclass(frozen=True)
class Platform:
    name: str
    share: float  # Of players.
    markup: float  # What a buyer pays, as a multiple of the price shown. A platform changes nothing else.


@dataclass(frozen=True)
class Arm:
    name: str
    share: float
    win_lift: float  # Added to the chance of winning a session.
    leave_factor: float  # Multiplies the daily chance of leaving.


PLATFORMS = (Platform("android", 0.5, 1.0), Platform("ios", 0.3, 1.5), Platform("pc", 0.2, 1.2))
ARMS = (Arm("a", 0.5, 0.0, 1.0), Arm("b", 0.5, 0.1, 0.6))
CURRENCY = "USD"

MARKUPS = np.array([platform.markup for platform in PLATFORMS])
# [K, A]: for a session of each strategy, and for a player whose favourite it is, in each arm.
WIN_CHANCES = np.array([[k.win_chance + arm.win_lift for arm in ARMS] for k in STRATEGIES])
LEAVE_CHANCES = np.array([[k.leave_chance * arm.leave_factor for arm in ARMS] for k in STRATEGIES])

_MEAN_SCORES = np.array([strategy.mean_score for strategy in STRATEGIES])


@dataclass(frozen=True)
class Results:
    won: np.ndarray
    score: np.ndarray


def assign(
    groups: tuple[Platform, ...] | tuple[Arm, ...], users: int, rng: np.random.Generator
) -> np.ndarray:
    """The index of each user's group."""
    return rng.choice(len(groups), users, p=[group.share for group in groups]).astype(np.int8)


def results(strategy: np.ndarray, arm: np.ndarray, rng: np.random.Generator) -> Results:
    """How each of some sessions ends."""
    return Results(rng.random(len(arm)) < WIN_CHANCES[strategy, arm], rng.poisson(_MEAN_SCORES[strategy]))


def days_to_leave(favourite: np.ndarray, arm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How long each player would stay. The wait has no memory, so it may be drawn again at any time."""
    return rng.exponential(-1 / np.log1p(-LEAVE_CHANCES[favourite, arm]))
