from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from playstyle.models.strategies.counts import Cells, Counts, occurring_keys
from playstyle.models.strategies.habits import RARE, SLIGHT, likeness
from playstyle.models.strategies.polya import terms
from playstyle.models.strategies.synthetic import Population


def played(firmness, varies, users=300, seed=0, **drawing):
    """The arguments of `likeness`, by the true chains and labels."""
    rng = np.random.default_rng(seed)
    population = replace(Population.plant(2, rng, actions=6), firmness=firmness, varies=varies)
    sessions, labels = population.draw(users, rng, **drawing)
    cells = Cells(occurring_keys(sessions), 6)
    data, chances = Counts.of(sessions, cells), population.transitions[:, cells.contexts, cells.columns].T
    if firmness:
        draws = terms(data.repeats, firmness * chances).draws
        data = replace(data, values=draws[data.repeats.of_entry, np.repeat(labels, np.diff(data.offsets))])
    return data, labels, chances


def plain_likeness(draws, labels, chances):
    rows, residuals = draws.table.rows, []
    for counts, label in zip(draws.matrix.toarray(), labels, strict=True):
        visits = np.array([counts[rows == row].sum() for row in rows])
        residuals.append((counts - visits * chances[:, label]) / np.sqrt(chances[:, label] + RARE))
    correlations, weights = [], []
    for user, strategy in product(set(draws.owners), set(labels)):
        own = np.array(residuals)[(draws.owners == user) & (labels == strategy)]
        if len(own) > 1:
            between = np.mean([first @ second for first, second in permutations(own, 2)])
            correlations.append(between / np.mean([each @ each for each in own]))
            weights.append(1 - 1 / len(own))
    return np.average(correlations, weights=weights)


@pytest.mark.parametrize("seed", range(3))
def test_likeness_is_the_mean_correlation_of_residuals_within_a_user_and_strategy(seed):
    arguments = played(6.0, "user", users=25, seed=seed, median_length=20)
    expected = plain_likeness(*arguments)
    assert expected > SLIGHT
    assert likeness(*arguments) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("firmness", [None, 4.0])
def test_independent_sessions_have_no_likeness_however_much_they_vary(firmness):
    assert likeness(*played(firmness, "session")) == 0


def test_likeness_rises_as_users_own_rows_stray_further():
    slight, clear, strong = (likeness(*played(firmness, "user")) for firmness in (60.0, 15.0, 3.0))
    assert 0 < slight < clear < strong < 1
    assert strong > 0.5


def test_users_with_one_session_each_have_none():
    assert likeness(*played(3.0, "user", mean_sessions=1)) == 0


def test_a_user_who_repeats_one_session_has_a_likeness_of_one():
    data, labels, chances = played(None, "session", users=1)
    copies = replace(data.take(np.zeros(4, np.int64)), user_offsets=np.array([0, 4]), user_weights=np.ones(1))
    assert likeness(copies, np.full(4, labels[0]), chances) == pytest.approx(1)
