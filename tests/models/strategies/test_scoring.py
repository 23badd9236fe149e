"""Scores and forecasts, against urns that are drawn from one step at a time."""

import io
import json
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from playstyle.models.strategies import Sessions, StrategyMixture, StrategyModel, infer
from playstyle.models.strategies.families import Families
from playstyle.models.strategies.inference import log_likelihoods, next_actions, session_scores
from playstyle.models.strategies.scoring import LEAST_CHANCE, TABULATED
from playstyle.models.strategies.synthetic import Population

ACTIONS = tuple("abcd")
SESSIONS = [
    "",
    "a",
    "abab",
    "ab?ab??dd?",  # The model does not know "?".
    "dcdcddd",
    "a" * TABULATED + "b" * (TABULATED + 1),
    "".join(np.random.default_rng(0).choice([*ACTIONS, "?"], 3000)),
]


def chains(strategies=5, seed=0, mix_weight=0.0):
    rng, ids = np.random.default_rng(seed), tuple(f"s{k}" for k in range(strategies))
    prior = rng.gamma(2, 0.2, strategies)
    return StrategyModel(
        ids,
        ids,
        ACTIONS,
        rng.gamma(1, 5, (strategies, 4, 4)) + 0.1,
        prior,
        prior / prior.sum(),
        variation=rng.uniform(0.02, 0.5, 4),
        mix=6 * rng.dirichlet(np.full(4, 2.0), strategies) if mix_weight else None,
        mix_weight=mix_weight,
    )


def gated():
    families = Families.unnamed(np.array([1, 0, 1, 2, 0]), np.ones(3))
    return replace(chains(mix_weight=0.3), families=families, family_chains=chains(3, 1, mix_weight=1.0))


def alone(sessions):
    return Sessions.from_users([list(session)] for session in sessions)


def urn_steps(model, session):
    """[K]: the log-probability of the steps."""
    balls, total = model.transitions / model.variation[:, None], 0 * model.prior
    for source, target in pairwise(model.encode(session)):
        if source >= 0 and target >= 0:
            total += np.log(balls[:, source, target] / balls[:, source].sum(axis=1))
            balls[:, source, target] += 1
    return total


def urn_score(model, session):
    """[K]: with the weighted log-probability of the actions, taken in any order."""
    balls, total = model.mix.copy(), urn_steps(model, session)
    for action in model.encode(session):
        if action >= 0:
            total += model.mix_weight * np.log(balls[:, action] / balls.sum(axis=1))
            balls[:, action] += 1
    return total


def relative(scores):
    return np.array(scores) - np.max(scores, axis=1, keepdims=True)


def users_probability(model, history):
    """Of all the steps of one user, summed over every labelling of the sessions."""
    likelihoods, total = np.exp([urn_steps(model, session) for session in history]), 0.0
    for labels in product(range(len(model.ids)), repeat=len(history)):
        balls, chance = model.prior.copy(), 1.0
        for likelihood, label in zip(likelihoods, labels, strict=True):
            chance *= balls[label] / balls.sum() * likelihood[label]
            balls[label] += 1
        total += chance
    return total


def test_a_likelihood_is_that_of_an_urn_for_each_row_and_ignores_mix_and_families():
    model = gated()
    expected = np.array([urn_steps(model, session) for session in SESSIONS])
    assert log_likelihoods(model, alone(SESSIONS)) == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_a_score_adds_the_weighted_urn_of_the_mix():
    model = chains(mix_weight=0.3)
    assert relative(session_scores(model, alone(SESSIONS))) == pytest.approx(
        relative([urn_score(model, session) for session in SESSIONS]), abs=1e-8
    )


def test_a_familys_chain_decides_the_family_and_its_strategies_share_that_out():
    model, expected = gated(), np.empty((len(SESSIONS), 5))
    for j, session in enumerate(SESSIONS):
        own = urn_score(model, session)
        for family, score in enumerate(urn_score(model.family_chains, session)):
            members = model.families.members(family)
            together = logsumexp(own[members], b=model.prior[members] / model.prior[members].sum())
            expected[j, members] = score + own[members] - together
    assert relative(session_scores(model, alone(SESSIONS))) == pytest.approx(relative(expected), abs=1e-8)

    by_family = np.array([urn_score(model.family_chains, session) for session in SESSIONS])
    assert model.families.total(infer(model, alone(SESSIONS)).phi) == pytest.approx(
        softmax(by_family + np.log(model.families.total(model.prior)), axis=1)
    )


@pytest.mark.parametrize("variation", [None, np.full(4, 1e-14)], ids=["none", "slight"])
def test_very_firm_rows_make_a_plain_chain(variation):
    model, expected = replace(chains(), variation=variation), np.zeros((len(SESSIONS), 5))
    for j, session in enumerate(SESSIONS):
        for source, target in pairwise(model.encode(session)):
            if source >= 0 and target >= 0:
                expected[j] += np.log(model.transitions[:, source, target])
    assert log_likelihoods(model, alone(SESSIONS)) == pytest.approx(expected)
    assert session_scores(model, alone(SESSIONS)) == pytest.approx(expected)


def test_long_runs_of_impossible_steps_or_of_echoes_stay_exact():
    eta = np.ones((2, 4, 4))
    eta[0, 0, 0] = 1e-200
    model, steps = replace(chains(2), eta=eta, variation=None), 50_000
    sessions = alone(["a" * (steps + 1)])
    assert log_likelihoods(model, sessions)[0] == pytest.approx(steps * np.log([LEAST_CHANCE, 0.25]))
    loose = replace(chains(2), variation=np.ones(4))
    assert log_likelihoods(loose, sessions)[0] == pytest.approx(urn_steps(loose, "a" * (steps + 1)))


@pytest.mark.parametrize(
    "history", [["a"], ["abacaba"], ["ab?ab?ca"], ["dd"], ["dcdcddd", "abaa"], ["abab", "c"]], ids="-".join
)
def test_a_forecast_is_the_posterior_predictive(history):
    model, (*earlier, last) = gated(), history
    expected = [users_probability(model, [*earlier, last + action]) for action in ACTIONS]
    # Another user's sessions come first, and must leave no trace.
    found = next_actions(model, Sessions.from_users([[list("adadaa")], map(list, history)]))
    assert found[-1] == pytest.approx(np.array(expected) / users_probability(model, history), rel=1e-9)


def test_a_forecast_does_not_look_at_later_sessions():
    model, history = gated(), [list(session) for session in SESSIONS]
    whole, start = (next_actions(model, Sessions.from_users([part])) for part in (history, history[:3]))
    assert whole[:3] == pytest.approx(start)
    assert whole.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("session", ["", "?", "abab?"])
def test_with_no_known_last_action_the_forecast_is_the_mix(session):
    model = gated()
    phi = softmax(urn_steps(model, session) + np.log(model.prior))
    expected = phi @ (model.mix / model.mix.sum(axis=1, keepdims=True))
    assert next_actions(model, alone(["dc", session]))[1] == pytest.approx(expected)


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    population = Population(rng.dirichlet(np.full(4, 2.0), (2, 4)), np.ones(2), firmness=8.0)
    return StrategyMixture().fit(population.draw(60, rng)[0])


def test_an_estimators_forecast_follows_the_session_so_far(mixture):
    actions = mixture.model_.actions
    found = mixture.predict_next([["a0"], *(["a0", action] * 15 + ["a0"] for action in actions)])
    assert found.sum(axis=1) == pytest.approx(1)
    assert (found[1:].diagonal() > found[0] + 0.1).all()
    assert found[1:].argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_an_estimators_forecasts_keep_the_callers_order(mixture):
    first, other, second = ["a0", "a1"] * 9, ["a2", "a2", "a3"], ["a1", "a3"]
    found = mixture.predict_next([first, other, second], users=["u", "v", "u"])
    expected = next_actions(mixture.model_, Sessions.from_users([[first, second], [other]]))
    assert found == pytest.approx(expected[[0, 2, 1]])


def test_fitted_mixes_have_one_total_so_that_a_score_may_leave_it_out(mixture):
    totals = mixture.model_.mix.sum(axis=1)
    assert len(totals) > 1
    assert totals == pytest.approx(totals[0])


def test_a_stored_model_gives_the_same_answers():
    model, file, sessions = gated(), io.BytesIO(), Sessions.from_users([map(list, SESSIONS)])
    header, arrays = model.to_arrays()
    np.savez(file, **arrays)
    file.seek(0)
    with np.load(file) as stored:
        copy = StrategyModel.from_arrays(json.loads(json.dumps(header)), stored)
    for answer in session_scores, log_likelihoods, next_actions:
        assert np.array_equal(answer(copy, sessions), answer(model, sessions))
    assert np.array_equal(infer(copy, sessions).theta, infer(model, sessions).theta)
