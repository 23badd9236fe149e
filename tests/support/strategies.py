"""Planted strategies, and fits to them."""

import numpy as np

from playstyle.models.strategies import StrategySettings, fit_strategies, infer
from playstyle.models.strategies.synthetic import Population


def planted(strategies, seed=0, users=300, actions=11, **drawing):
    """The population, its sessions and their true strategies."""
    rng = np.random.default_rng([strategies, seed])
    population = Population.plant(strategies, rng, actions=actions)
    return population, *population.draw(users, rng, **drawing)


def fit(*shards, after=None, seed=0, map=map, **settings):
    """`after` is the fit before."""
    return fit_strategies(
        [lambda shard=shard: shard for shard in shards],
        settings=StrategySettings(**settings),
        previous=after and after.model,
        next_id=after.next_id if after else 1,
        next_family_id=after.next_family_id if after else 1,
        seed=seed,
        map=map,
    )


def leading(model, sessions):
    return infer(model, sessions).phi.argmax(axis=1)


def leading_ids(model, sessions):
    return np.array(model.ids)[leading(model, sessions)]


def followers(population, strategy, users, sessions_each, seed=0):
    """Sessions of users who all keep to one strategy."""
    labels, per_user = np.full(users * sessions_each, strategy), np.full(users, sessions_each)
    return population.play(labels, per_user, np.random.default_rng(seed))
