from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import digamma, gammaln, softmax

from playstyle.models.strategies import Sessions, StrategyMixture, StrategyModel, infer
from playstyle.models.strategies.inference import held_out_log_likelihood
from playstyle.models.strategies.local import MAX_ACTIONS, MAX_SESSIONS, local_step, session_weights
from playstyle.models.strategies.scoring import chain_scorer, score_session, scratch_for


def step(scores, weights, prior):
    phi, a = np.full_like(scores, np.nan), np.full_like(prior, np.nan)
    local_step(scores, weights, prior, phi, a)
    return phi, a


def exact_posterior(scores, prior):
    sessions, strategies = scores.shape
    marginals = np.zeros_like(scores)
    for labels in product(range(strategies), repeat=sessions):
        counts = np.bincount(labels, minlength=strategies)
        marginals[range(sessions), labels] += np.exp(
            scores[range(sessions), labels].sum() + gammaln(prior + counts).sum()
        )
    return marginals / marginals.sum(axis=1, keepdims=True)


def chains(actions, seed=0):
    eta = np.random.default_rng(seed).gamma(1, 5, (2, len(actions), len(actions))) + 0.1
    return StrategyModel(("s1", "s2"), ("a", "b"), actions, eta, np.array([0.7, 0.3]), np.array([0.7, 0.3]))


def test_a_score_is_the_sum_over_steps_and_an_unknown_action_joins_nothing():
    logs, out = np.random.default_rng(0).normal(size=(3, 3, 4)), np.full(4, np.nan)
    scorer = chain_scorer(np.exp(logs).transpose(2, 0, 1), None)
    score_session(np.array([0, 1, -1, 2, 2], np.int32), scorer, scratch_for(scorer), out)
    assert out == pytest.approx(logs[0, 1] + logs[2, 2])


@pytest.mark.parametrize("seed", range(5))
def test_the_local_step_reaches_its_fixed_point(seed):
    rng = np.random.default_rng(seed)
    scores, weights, prior = (
        rng.normal(-500, 3, (12, 4)),
        0.8 ** np.arange(12.0)[::-1].copy(),
        rng.gamma(1, 0.3, 4),
    )
    phi, a = step(scores, weights, prior)
    assert a == pytest.approx(prior + weights @ phi)
    assert phi == pytest.approx(softmax(scores + np.log(a - weights[:, None] * phi), axis=1), abs=1e-5)


def test_it_is_exact_for_one_session_and_closer_than_the_papers_update_for_more():
    rng, errors = np.random.default_rng(0), []
    for sessions in [1] * 5 + [4] * 40:
        scores, prior = rng.normal(0, 2, (sessions, 3)), rng.dirichlet(np.full(3, 3.0))
        exact, paper = exact_posterior(scores, prior), softmax(scores, axis=1)
        for _ in range(100):
            paper = softmax(scores + digamma(prior + paper.sum(axis=0)), axis=1)
        errors.append(
            [np.abs(phi - exact).max() for phi in (step(scores, np.ones(sessions), prior)[0], paper)]
        )
    assert np.max(errors[:5], axis=0)[0] < 1e-12
    ours, theirs = np.mean(errors[5:], axis=0)
    assert ours < theirs / 2


def test_a_first_action_says_nothing_and_overwhelming_evidence_stays_finite():
    prior = np.array([0.6, 0.4, 1e-12])
    assert step(np.zeros((1, 3)), np.ones(1), prior)[0][0] == pytest.approx(prior)
    assert step(np.array([[-1e6, -1e6, -1.0]] * 2), np.ones(2), prior)[0][:, 2] == pytest.approx(1)


@pytest.mark.parametrize(
    ("lengths", "counted"),
    [
        ([], 0),
        ([1] * MAX_SESSIONS, MAX_SESSIONS),
        ([1] * (MAX_SESSIONS + 2), MAX_SESSIONS),
        ([1, MAX_ACTIONS - 5, 5], 2),
        ([1, MAX_ACTIONS - 4, 5], 1),
        ([1, MAX_ACTIONS + 1], 1),
    ],
)
def test_weights_decay_as_far_as_the_horizon(lengths, counted):
    weights = np.full(len(lengths), np.nan)
    session_weights(np.array(lengths, np.int64), 0.999, weights)
    expected = [0.999**age if age < counted else 0 for age in range(len(lengths))]
    assert weights[::-1] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "recent",
    [[["a", "b"], ["b", "b"]] * (MAX_SESSIONS // 2), [["a", "b"] * (MAX_ACTIONS // 2 - 1), ["b", "b"]]],
    ids=["sessions", "actions"],
)
def test_sessions_beyond_the_horizon_change_nothing_and_are_still_judged(recent):
    model, old = replace(chains(("a", "b")), decay=1.0), [["a", "a", "a"]] * 900
    whole, kept = (infer(model, Sessions.from_users([history])) for history in (old + recent, recent))
    assert np.array_equal(whole.theta, kept.theta)
    assert np.array_equal(whole.phi[900:], kept.phi)
    assert whole.phi[0] == pytest.approx(softmax(np.log(model.transitions[:, 0, 0] ** 2 * kept.theta[0])))


def test_an_estimator_predicts_from_the_same_horizon():
    farmer, feeder = ["plant", "pick"] * 10, ["pick", "feed", "feed"] * 7
    mixture = StrategyMixture(decay=1.0).fit([farmer] * 30 + [feeder] * 20)
    history = [farmer] * MAX_SESSIONS + [feeder] * MAX_SESSIONS
    assert mixture.preferences(history, users=["u"] * len(history))["u"]["s2"] > 0.99


def test_an_unseen_action_invents_no_step():
    model = chains(("feed", "view"))
    around, direct = (
        infer(model, Sessions.from_users([[s]])).phi[0]
        for s in (["view", "ride_kart", "feed"], ["view", "feed"])
    )
    assert around == pytest.approx([0.7, 0.3])
    assert direct != pytest.approx([0.7, 0.3], abs=0.01)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("known", [("a", "b", "c"), ("a", "other")])
def test_held_out_probabilities_sum_to_one_over_all_that_a_user_might_do(known, varies):
    model = replace(chains(known), variation=np.linspace(0.1, 0.8, len(known)) if varies else None)
    rests = list(product("abc", repeat=3))
    users = Sessions.from_users([["a", x, y], ["b", z]] for x, y, z in rests)
    result = held_out_log_likelihood(model, users)
    assert np.exp(result.log_likelihood).sum() == pytest.approx(1)
    assert result.transitions.tolist() == [3] * len(rests)


def test_a_model_gains_nothing_by_not_knowing_an_action():
    users = Sessions.from_users([[["a", "z", "b"]]])
    assert held_out_log_likelihood(chains(("a", "b")), users).log_likelihood[0] == pytest.approx(
        -2 * np.log(3)
    )
