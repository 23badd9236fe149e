from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playstyle.models.strategies import Sessions, infer
from playstyle.models.strategies.explain import distinctive_transitions
from playstyle.models.strategies.fit import fit_strategies
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population
from support.strategies import fit, followers, leading, leading_ids, planted


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strategies", [1, 5, 12, 23])
def test_the_planted_strategies_come_back(strategies, seed):
    population, sessions, labels = planted(strategies, seed, users=745)
    result = fit(sessions, seed=seed)
    assert result.converged
    assert abs(len(result.model.ids) - (np.bincount(labels) >= 15).sum()) <= (strategies > 5)
    found, best = (
        adjusted_rand(labels, leading(model, sessions)) for model in (result.model, population.model)
    )
    assert found > best - 0.02
    assert result.model.decay == 1


@pytest.mark.parametrize("strategies", [1, 4])
@pytest.mark.parametrize(
    "shape",
    [{"actions": 100}, {"median_length": 15}, {"users": 2000, "mean_sessions": 1}, {"users": 40}],
    ids=str,
)
def test_and_in_data_of_other_shapes(strategies, shape):
    assert len(fit(planted(strategies, **shape)[1]).model.ids) == strategies


def test_transitions_shares_and_concentration_are_the_true_ones():
    population, sessions, labels = planted(3, users=1000)
    model = fit(sessions).model
    codes = model.encode(population.actions)
    assert np.abs(model.transitions[:, codes[:, None], codes] - population.transitions).mean() < 0.005
    assert model.shares == pytest.approx(np.bincount(labels) / len(labels), abs=0.01)
    assert model.prior.sum() == pytest.approx(1, abs=0.2)


def test_streamed_shards_find_a_strategy_too_rare_for_the_sample():
    population = planted(5)[0]
    common, rng = Population(population.transitions[:4], population.prior[:4]), np.random.default_rng(0)
    rare = followers(population, 4, users=15, sessions_each=5)
    shards = [*(common.draw(600, rng)[0] for _ in range(4)), rare.recode(rare.actions[::-1])]
    with ThreadPoolExecutor(2) as pool:
        model = fit(*shards, sample_sessions=1000, map=pool.map).model
    assert len(model.ids) == 5
    assert np.mean(leading_ids(model, rare) == "s5") > 0.9
    assert np.array_equal(model.eta, fit(*shards, sample_sessions=1000).model.eta)


def test_how_the_users_are_sharded_changes_nothing_and_the_input_is_untouched():
    sessions = planted(3)[1]
    before = sessions.codes.copy()
    cut = fit(sessions.take_users(range(100)), Sessions.from_users([]), sessions.take_users(range(100, 300)))
    assert np.array_equal(cut.model.eta, fit(sessions).model.eta)
    assert np.array_equal(sessions.codes, before)


@pytest.mark.parametrize("sessions_each", [1, 5])
def test_strategies_with_no_action_in_common_stay_apart(sessions_each):
    rng, kinds = np.random.default_rng(0), [["plant", "water"], ["attack", "block", "heal"], ["buy", "sell"]]
    users = [[rng.choice(kinds[user % 3], 20).tolist() for _ in range(sessions_each)] for user in range(90)]
    users.append([["plant", "water", "attack", "block"]])
    model = fit(Sessions.from_users(users)).model
    phi = infer(model, Sessions.from_users([[kind] for kind in kinds])).phi
    assert sorted(phi.argmax(axis=1)) == [0, 1, 2] == list(range(len(model.ids)))
    assert phi.max(axis=1).min() > 0.95


def test_the_limit_on_strategies_holds():
    assert len(fit(planted(8)[1], max_strategies=3).model.ids) == 3


def test_a_degenerate_mixture_has_one_strategy():
    sessions = Sessions.from_users([[["view", "feed"]]] * 50 + [[["view"]]])
    model = fit(sessions).model
    assert (model.ids, model.names) == (("s1",), ("Mostly view and feed",))
    assert np.isfinite(np.log(model.transitions)).all()
    assert infer(model, sessions).phi.tolist() == [[1.0]] * 51


def test_no_sessions_is_an_error():
    for shards in [], [Sessions.from_users([])], [Sessions.from_users([[[]]])]:
        with pytest.raises(ValueError, match="no sessions"):
            fit(*shards)


LOGS = st.lists(
    st.lists(
        st.lists(st.sampled_from(["a", "b", "c", "d", "other"]), min_size=1, max_size=12),
        min_size=1,
        max_size=4,
    ),
    min_size=1,
    max_size=8,
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=120, derandomize=True, deadline=None)
@given(LOGS, LOGS, st.sampled_from([{}, {"max_actions": 2}, {"max_strategies": 1}, {"learn_prior": False}]))
def test_any_small_logs_give_a_sound_model_cold_and_warm(first, second, options):
    result = None
    for users in first, second:
        sessions = Sessions.from_users(users)
        result = fit(sessions, after=result, **options)
        model = result.model
        assert np.isfinite(np.log(model.transitions)).all()
        assert model.shares.sum() == pytest.approx(1)
        assert infer(model, sessions).theta.sum(axis=1) == pytest.approx(1)
        assert len(set(model.names)) == len(model.ids)


def test_a_flood_of_action_names_is_pooled():
    users = planted(3)[1].to_users()
    names = iter(f"kill:orc:{n}" for n in range(100_000))
    flood = [[[next(names) for _ in range(50)]] for _ in range(2000)]
    result = fit(Sessions.from_users(users + flood))
    assert result.model.actions == (*sorted(f"a{n}" for n in range(11)), "other")
    assert result.pooled_actions == 100_000
    assert result.model.encode(["kill:orc:7", "never seen"]).tolist() == [11, 11]


@pytest.mark.parametrize("users", [60, 700])
@pytest.mark.parametrize("kind", ["loop", "random", "own action"])
def test_a_bot_cannot_sway_the_fit(kind, users):
    population, sessions, _ = planted(3, users=users)
    moves = {
        "loop": ["a0", "a1"] * 5000,
        "random": np.random.default_rng(0).choice(population.actions, 10_000),
        "own action": ["afk"] * 10_000,
    }
    bot = Sessions.from_users([[moves[kind]] * 18])  # An action a second for two days, cut at the length cap.
    clean = fit(sessions)
    swayed = fit(sessions, bot, after=clean).model
    codes = swayed.encode(clean.model.actions)
    assert swayed.ids == clean.model.ids
    assert np.abs(swayed.flows[:, codes[:, None], codes] - clean.model.flows).sum(axis=(1, 2)).max() < 0.05
    assert len(fit(sessions, bot).model.ids) == 3


def test_a_heavy_user_counts_for_no_more_than_the_cap():
    people, bot = [[list("abababab" + "aa")] for _ in range(100)], [[["a"] * 10_000] * 18]
    model = fit(Sessions.from_users(people + bot), max_strategies=1).model
    assert model.visits.sum() == pytest.approx(100 * 9 + 10 * 9)


def test_the_next_refit_learns_an_unseen_action():
    users = [[["view", "feed", "view", "feed"]]] * 20
    first = fit(Sessions.from_users(users))
    second = fit(Sessions.from_users([*users, [["view", "ride_kart", "feed"]]]), after=first).model
    assert first.model.encode(["ride_kart"]).tolist() == [-1]
    assert (second.ids, second.actions) == (("s1",), ("feed", "ride_kart", "view"))
    assert second.transitions[0, 1].argmax() == 0


def test_no_step_is_named_that_was_never_taken():
    model = fit_strategies([lambda: Sessions.from_users([[["a", "b", "c"]]])]).model
    assert {(step.source, step.target) for step in distinctive_transitions(model, 0)} == {
        ("a", "b"),
        ("b", "c"),
    }
