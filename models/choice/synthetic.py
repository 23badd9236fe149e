"""Shoppers whose tastes are known, for tests and benchmarks."""

from dataclasses import replace

import numpy as np

from ..ragged import offsets_of, owners
from .choices import Choices


def _distinct(rng: np.random.Generator, rows: int, n_items: int, size: int) -> np.ndarray:
    """Uniform subsets of the items, one a row."""
    subsets = np.empty((rows, size), np.int32)
    for column, top in enumerate(range(n_items - size, n_items)):  # Floyd's algorithm.
        drawn = rng.integers(top + 1, size=rows, dtype=np.int32)
        subsets[:, column] = np.where((subsets[:, :column] == drawn[:, None]).any(axis=1), top, drawn)
    return subsets


def shop(
    utilities: np.ndarray, counts: np.ndarray, offer_size: int, noise: float, rng: np.random.Generator
) -> Choices:
    """User u makes `counts[u]` purchases from random offers, by `utilities[u]` plus fresh Gumbel `noise`."""
    user_offsets, n_items = offsets_of(counts), utilities.shape[1]
    users = owners(user_offsets)
    offered, chosen = _distinct(rng, len(users), n_items, offer_size), np.empty(len(users), np.int32)
    for start in range(0, len(users), 1 << 18):
        rows = slice(start, start + (1 << 18))
        values = utilities[users[rows, None], offered[rows]] + noise * rng.gumbel(size=offered[rows].shape)
        chosen[rows] = np.take_along_axis(offered[rows], values.argmax(axis=1)[:, None], 1)[:, 0]
    items = tuple(f"item{code}" for code in range(n_items))
    return Choices(items, offered.ravel(), np.arange(len(users) + 1) * offer_size, chosen, user_offsets)


def ranking_shoppers(
    weights: np.ndarray, counts: np.ndarray, offer_size: int, rng: np.random.Generator
) -> Choices:
    """The slides' process: each user draws one ranking from MNL, and always takes the best item offered."""
    return shop(weights + rng.gumbel(size=(len(counts), len(weights))), counts, offer_size, 0.0, rng)


def logit_shoppers(
    weights: np.ndarray, counts: np.ndarray, offer_size: int, rng: np.random.Generator
) -> Choices:
    """Users who are all alike, and draw a new ranking at each purchase."""
    return shop(np.broadcast_to(weights, (len(counts), len(weights))), counts, offer_size, 1.0, rng)


def slides_process(seed: int, users: int = 1500, items: int = 100, most: int = 10) -> Choices:
    """Standard normal weights, offers of 4, and from 1 to `most` purchases for each user."""
    rng = np.random.default_rng(seed)
    return ranking_shoppers(rng.normal(size=items), rng.integers(1, most + 1, users), 4, rng)


def strategy_shoppers(
    seed: int, influence: float, users: int = 1500, items: int = 40, most: int = 10
) -> Choices:
    """Users who mix five strategies. Each shifts each item's weight, with standard deviation `influence`.

    Users also have tastes of their own, and their strategy weights are known only roughly.
    """
    rng = np.random.default_rng(seed)
    strategies = rng.dirichlet(np.full(5, 0.3), users)
    utilities = rng.normal(size=items) + influence * strategies @ rng.normal(size=(5, items))
    utilities += 0.5 * rng.normal(size=utilities.shape)
    choices = shop(utilities, rng.integers(1, most + 1, users), 4, 1.0, rng)
    seen = (rng.multinomial(10, strategies) + 0.3) / 11.5
    return replace(choices, strategy_ids=tuple(f"s{k + 1}" for k in range(5)), strategies=seen)
