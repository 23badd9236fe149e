"""Sessions that vary around their strategy, against scipy and enumeration."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import digamma, gammaln

from playstyle.models.strategies import Sessions
from playstyle.models.strategies.counts import Cells, Counts, Repeats, Weighing, occurring_keys
from playstyle.models.strategies.polya import (
    FEW_REPEATS,
    FIRMEST,
    LOOSEST,
    SPREAD,
    START,
    Tally,
    draws,
    firmness_density,
    rising,
    row_terms,
    terms,
)
from playstyle.models.strategies.synthetic import Population

MASSES = np.array([1e-12, 1e-3, 0.4, 1.0, 7.5, 300.0, FIRMEST])
TIMES = [1, 2, 3, FEW_REPEATS - 1, FEW_REPEATS, FEW_REPEATS + 1, FEW_REPEATS + 2, 150, 100_000]


def tabulate(sessions, weighing=None):
    return Counts.of(sessions, Cells(occurring_keys(sessions), len(sessions.actions)), weighing)


def tallied(firmness, seed=0, users=150):
    """Sessions of two planted strategies, tallied by their true labels, and the true chains' logarithms."""
    rng = np.random.default_rng(seed)
    population = Population(rng.dirichlet(np.full(5, 3.0), (2, 5)), np.ones(2))
    sessions, labels = replace(population, firmness=firmness).draw(users, rng)
    data = tabulate(sessions, Weighing(likeness=0.05))
    tally = Tally.of(data, data.by_repeat.T @ (np.eye(2)[labels] * data.weights[:, None]))
    return tally, np.log(population.transitions[:, data.table.contexts, data.table.columns].T), labels


def objective(data, labels, logs, firmness):
    steps = data.matrix.toarray()
    masses, visits = firmness[data.table.rows] * np.exp(logs.T[labels]), data.table.row_sums(steps.T).T
    cells = (gammaln(masses + steps) - gammaln(masses)).sum(axis=1)
    rows = (gammaln(firmness + visits) - gammaln(firmness)).sum(axis=1)
    return data.weights @ (cells - rows) + firmness_density(firmness)


@pytest.mark.parametrize("n", TIMES)
def test_rising_and_draws_are_scipys(n):
    assert [rising(a, float(n)) for a in MASSES] == pytest.approx(
        gammaln(MASSES + n) - gammaln(MASSES), rel=1e-9
    )
    assert [draws(a, float(n)) for a in MASSES] == pytest.approx(
        MASSES * (digamma(MASSES + n) - digamma(MASSES)), rel=1e-7
    )


def test_terms_are_scipys_whether_or_not_one_repeat_follows_from_the_last():
    cells = np.array([0] * 40 + [1, 1, 1, 1, 3])
    times = np.array([*range(1, 41), 41, 42, 44, 900, 901], float)
    masses = MASSES * np.random.default_rng(0).uniform(0.5, 1, (4, len(MASSES)))
    found, a, n = terms(Repeats(cells, times, np.empty(0, np.int32)), masses), masses[cells], times[:, None]
    assert found.rising == pytest.approx(gammaln(a + n) - gammaln(a), rel=1e-9)
    assert found.draws == pytest.approx(a * (digamma(a + n) - digamma(a)), rel=1e-7)


def test_a_step_with_no_mass_is_finite_and_drawn_once():
    found = terms(Repeats(np.zeros(3, np.int64), np.array([1.0, 2, 50]), np.empty(0)), np.zeros((1, 1)))
    assert np.isfinite(found.rising).all() and (found.rising < -50).all()
    assert found.draws == pytest.approx(1)


def test_repeats_are_the_distinct_pairs_of_a_cell_and_a_count():
    data = tallied(3.0, users=10)[0].data
    repeats, entries = data.repeats, list(zip(data.cells.tolist(), data.values.tolist(), strict=True))
    pairs = list(zip(repeats.cells.tolist(), repeats.times.tolist(), strict=True))
    assert pairs == sorted(set(entries))
    assert [pairs[index] for index in repeats.of_entry] == entries


@pytest.mark.parametrize("firmness", [(0.5, 3.0, 40.0), (FIRMEST,) * 3])
def test_every_sequence_has_its_urns_probability_and_they_sum_to_one(firmness):
    c, chain = np.array(firmness), np.random.default_rng(0).dirichlet(np.ones(3), 3)
    sessions = Sessions.from_users([["a", *rest]] for rest in product("abc", repeat=5))
    data, urns = tabulate(sessions), []
    for codes in sessions.codes.reshape(-1, 6):
        balls, chance = c[:, None] * chain, 1.0
        for source, target in pairwise(codes):
            chance *= balls[source, target] / balls[source].sum()
            balls[source, target] += 1
        urns.append(chance)
    scores = data.by_repeat @ terms(data.repeats, (c[:, None] * chain).reshape(-1, 1)).rising[:, 0]
    shared = np.array([row_terms(data.take(np.array([j])), c).sum() for j in range(data.n_sessions)])
    assert np.exp(scores - shared) == pytest.approx(urns, rel=1e-7)
    assert np.exp(scores - shared).sum() == pytest.approx(1)
    assert row_terms(data, c).sum() == pytest.approx(shared.sum())


def test_the_draws_make_a_tangent_that_is_never_above_the_likelihood():
    tally, logs, labels = tallied(5.0, users=20)
    firmness, rng = np.linspace(2, 9, 5), np.random.default_rng(0)
    counts, echoes = tally.draws(logs, firmness)
    rest = echoes - row_terms(tally.data, firmness).sum() + firmness_density(firmness)
    assert (counts * logs).sum() + rest == pytest.approx(objective(tally.data, labels, logs, firmness))
    for scale in 0.001, -0.001, 0.1, 2.0:
        other = logs + scale * rng.normal(size=logs.shape)
        gap = objective(tally.data, labels, other, firmness) - (counts * other).sum() - rest
        assert 0 < gap < scale**2 * counts.sum()


def test_the_prior_on_firmness_pulls_rows_together_and_prefers_no_level():
    assert firmness_density(np.exp([1.0, 2.0, 6.0])) == pytest.approx(-(4 + 1 + 9) / (2 * SPREAD**2))
    assert firmness_density(np.full(4, 900.0)) == pytest.approx(0)


@pytest.mark.parametrize("users", [2, 60])
@pytest.mark.parametrize("truth", [LOOSEST / 4, 10.0, None])
@pytest.mark.parametrize("start", [LOOSEST, START, FIRMEST, np.geomspace(LOOSEST, FIRMEST, 5)])
def test_no_round_lowers_the_firmness_objective_or_leaves_the_limits(start, truth, users):
    tally, logs, labels = tallied(truth, users=users)
    firmness = start * np.ones(5)
    values = [objective(tally.data, labels, logs, firmness)]
    for _ in range(12):
        firmness = tally.learn_firmness(logs, firmness, rounds=1)
        values.append(objective(tally.data, labels, logs, firmness))
        assert firmness.min() >= LOOSEST * (1 - 1e-9) and firmness.max() <= FIRMEST * (1 + 1e-9)
    assert np.diff(values).min() > -1e-6


@pytest.mark.parametrize("start", [LOOSEST, START, FIRMEST])
@pytest.mark.parametrize("truth", [3 * LOOSEST, 12 * LOOSEST])
def test_a_planted_firmness_is_recovered_at_a_maximum(truth, start):
    tally, logs, labels = tallied(truth, users=400)
    firmness = tally.learn_firmness(logs, np.full(5, start), rounds=50)
    assert firmness == pytest.approx(truth, rel=0.2)
    for nudge in np.exp(0.1 * np.vstack([np.eye(5), -np.eye(5)])):
        assert objective(tally.data, labels, logs, firmness * nudge) < objective(
            tally.data, labels, logs, firmness
        )


def test_sessions_that_do_not_vary_get_rows_too_firm_to_matter():
    tally, logs, _ = tallied(None)
    firmness = tally.learn_firmness(logs, np.full(5, START), rounds=50)
    assert tally.draws(logs, firmness)[0].sum() > 0.98 * tally.steps(2).sum()
