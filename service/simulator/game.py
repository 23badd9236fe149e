"""The rules of the simulated game: what players can do, and the strategies that they follow.

The game is modelled on Hungry Yoshi, as Virtanen et al. (2015) describe it: players look at creatures,
grow and pick the fruit that those ask for, and feed them.
"""

from dataclasses import dataclass

import numpy as np

ACTIONS = (
    "view_yoshi",
    "feed_good",
    "feed_bad",
    "pick_seed",
    "view_plantation",
    "plant_seed",
    "pick_fruit",
    "view_basket",
    "view_map",
    "view_scores",
    "send_gift",
    "trade_fruit",  # Exists from the patch on.
)

# Where an action leads when a player has no plan. Every strategy strays into these now and then.
_WANDERING = {
    "view_yoshi": {"view_plantation": 3, "feed_good": 2, "feed_bad": 1, "pick_seed": 1, "view_map": 2},
    "feed_good": {"view_yoshi": 4, "feed_good": 2, "view_plantation": 2, "view_scores": 1},
    "feed_bad": {"view_yoshi": 4, "feed_good": 2, "view_basket": 2},
    "pick_seed": {"view_plantation": 4, "view_yoshi": 2, "view_basket": 1},
    "view_plantation": {"pick_fruit": 4, "view_yoshi": 3, "plant_seed": 1, "view_map": 2},
    "plant_seed": {"pick_fruit": 3, "view_plantation": 2, "view_yoshi": 2},
    "pick_fruit": {"view_yoshi": 4, "pick_fruit": 2, "view_basket": 2},
    "view_basket": {"view_yoshi": 4, "view_plantation": 3, "send_gift": 1},
    "view_map": {"view_yoshi": 4, "view_plantation": 4, "view_scores": 1},
    "view_scores": {"view_yoshi": 3, "view_map": 3, "send_gift": 1},
    "send_gift": {"view_yoshi": 3, "view_map": 2, "view_scores": 1},
    "trade_fruit": {"view_basket": 2, "view_yoshi": 1},
}
_STRAYING = 0.25


@dataclass(frozen=True)
class Strategy:
    name: str
    popularity: float  # Relative, as a new player's favourite.
    mean_actions: float  # In a session.
    eagerness: float  # Relative: how often its players come back.
    spending: float  # Added to the utility of everything in the shop.
    win_chance: float  # Of a session, before the player's arm has its effect.
    mean_score: float  # Of a session.
    leave_chance: float  # Each day, of a player whose favourite it is, before their arm has its effect.
    habits: dict[str, dict[str, int]]  # For an action, the odds of the next.

    @property
    def transitions(self) -> np.ndarray:
        """[S, S]: the probability of the column's action after the row's."""
        return (1 - _STRAYING) * _matrix(_WANDERING | self.habits) + _STRAYING * _matrix(_WANDERING)


def _matrix(odds: dict[str, dict[str, int]]) -> np.ndarray:
    counts = np.array([[odds[source].get(target, 0) for target in ACTIONS] for source in ACTIONS], float)
    return counts / counts.sum(axis=1, keepdims=True)


STRATEGIES = (
    Strategy(
        "expert",
        popularity=0.22,
        mean_actions=56,
        eagerness=1.6,
        spending=0.2,
        win_chance=0.7,
        mean_score=320,
        leave_chance=0.02,
        habits={
            "view_yoshi": {"feed_good": 7, "pick_seed": 3},
            "feed_good": {"feed_good": 6, "view_yoshi": 2, "view_plantation": 2},
            "pick_seed": {"view_plantation": 8, "view_yoshi": 2},
            "view_plantation": {"pick_fruit": 7, "plant_seed": 3},
            "plant_seed": {"pick_fruit": 1},
            "pick_fruit": {"pick_fruit": 7, "view_yoshi": 3},
        },
    ),
    Strategy(
        "explorer",
        popularity=0.33,
        mean_actions=32,
        eagerness=0.6,
        spending=-0.5,
        win_chance=0.45,
        mean_score=140,
        leave_chance=0.08,
        habits={
            "view_yoshi": {"view_plantation": 6, "view_map": 2, "feed_bad": 2},
            "feed_bad": {"feed_good": 6, "view_yoshi": 4},
            "view_plantation": {"view_yoshi": 5, "view_plantation": 4, "pick_fruit": 1},
            "pick_fruit": {"view_yoshi": 1},
        },
    ),
    Strategy(
        "farmer",
        popularity=0.2,
        mean_actions=48,
        eagerness=1.2,
        spending=-0.1,
        win_chance=0.55,
        mean_score=240,
        leave_chance=0.04,
        habits={
            "view_yoshi": {"pick_seed": 1},
            "pick_seed": {"pick_seed": 5, "view_plantation": 5},
            "view_plantation": {"plant_seed": 1},
            "plant_seed": {"plant_seed": 6, "pick_fruit": 2, "view_plantation": 2},
            "pick_fruit": {"view_basket": 6, "view_yoshi": 4},
        },
    ),
    Strategy(
        "masher",
        popularity=0.14,
        mean_actions=24,
        eagerness=0.5,
        spending=-0.9,
        win_chance=0.2,
        mean_score=60,
        leave_chance=0.16,
        habits={
            "view_yoshi": {"feed_bad": 8, "feed_good": 2},
            "feed_bad": {"feed_bad": 7, "view_basket": 2, "feed_good": 1},
            "feed_good": {"feed_bad": 6, "view_plantation": 4},
            "view_plantation": {"pick_fruit": 1},
        },
    ),
    Strategy(
        "socialite",
        popularity=0.11,
        mean_actions=30,
        eagerness=1.1,
        spending=0.7,
        win_chance=0.45,
        mean_score=180,
        leave_chance=0.03,
        habits={
            "view_yoshi": {"feed_good": 5, "view_map": 5},
            "feed_good": {"view_scores": 1},
            "view_map": {"view_scores": 7, "view_yoshi": 3},
            "view_scores": {"send_gift": 7, "view_map": 3},
            "send_gift": {"send_gift": 5, "view_scores": 3, "view_yoshi": 2},
            "view_basket": {"send_gift": 1},
        },
    ),
    Strategy(
        "trader",
        popularity=0,  # Nobody trades before the patch.
        mean_actions=44,
        eagerness=1,
        spending=0.4,
        win_chance=0.6,
        mean_score=260,
        leave_chance=0.04,
        habits={
            "view_yoshi": {"view_basket": 1},
            "view_basket": {"trade_fruit": 6, "view_map": 4},
            "trade_fruit": {"trade_fruit": 4, "view_map": 4, "view_basket": 2},
            "view_map": {"view_map": 4, "view_plantation": 4, "view_basket": 2},
            "view_plantation": {"pick_fruit": 7, "view_basket": 3},
            "pick_fruit": {"view_basket": 6, "view_map": 4},
        },
    ),
)
TRADER = len(STRATEGIES) - 1

# How likely the players of each strategy are to take up trading once it exists.
ADOPTION = np.array([0.3, 0.15, 0.7, 0.1, 0.35, 0])
