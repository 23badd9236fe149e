import dataclasses

import numpy as np
import pytest

from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.model import StrategyModel
from playstyle.models.strategies.sessions import Sessions
from playstyle.online.model import Model
from playstyle.online.sessions.state import RETAINED_SESSIONS
from support.engine import Event, Rig


def strategies(ids=("s1", "s2", "s3"), **changes):
    """Strategy n mostly repeats the nth action."""
    count = len(ids)
    eta = np.ones((count, 3, 3))
    for k, name in enumerate(ids):
        eta[k, :, (int(name[1:]) - 1) % 3] = 6
    shares = np.arange(count, 0, -1) / np.arange(count + 1).sum()
    return StrategyModel(ids, ids, ("a", "b", "c"), eta, shares * 1.5, shares, **changes)


def play(user, sessions, day=0):
    return [
        Event(user, 86400 * (day + j) + n, action)
        for j, names in enumerate(sessions)
        for n, action in enumerate(names)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_online_beliefs_equal_the_batch_local_step_at_every_commit(tmp_path, seed):
    rng = np.random.default_rng(seed)
    model = strategies(decay=rng.choice([1.0, 0.8]))
    rig = Rig(tmp_path, Model(1, model))
    sessions = [
        rng.choice(["a", "b", "c", "new"], rng.integers(1, 9)).tolist() for _ in range(RETAINED_SESSIONS)
    ]
    events = play("u", sessions)
    if seed % 2:
        events = [events[i] for i in rng.permutation(len(events))]
    for start in range(0, len(events), 11):
        rig.send(events[start : start + 11])
        so_far = [session[4] for session in rig.sessions()]
        phi, theta = infer(model, Sessions.from_users([so_far]))
        answer, retained = rig.answer("u"), rig.shard.player("u").sessions(rig.model)
        assert retained["actions"].to_pylist() == so_far
        np.testing.assert_allclose(retained["strategies"].to_pylist(), phi, atol=1e-12)
        np.testing.assert_allclose(list(answer.strategies.values()), theta[0], atol=1e-12)
        np.testing.assert_allclose(list(answer.current_session.strategies.values()), phi[-1], atol=1e-12)


def test_before_a_model_and_for_a_stranger_the_answers_are_plain(tmp_path):
    rig = Rig(tmp_path)
    rig.send(play("u", ["ab"]))
    answer = rig.answer("u")
    assert (answer.actions, answer.strategy, answer.strategies, answer.current_session.strategy) == (
        2,
        None,
        {},
        None,
    )
    rig.model = Model(1, strategies())
    stranger = rig.answer("nobody")
    assert (stranger.known, stranger.actions, stranger.current_session) == (False, 0, None)
    assert list(stranger.strategies.values()) == rig.model.strategies.shares.tolist()


def test_assignments_are_announced_only_when_a_leader_changes(tmp_path):
    rig = Rig(tmp_path, Model(1, strategies()))
    for event in play("u", ["aaabbbbbbbbb"]):
        rig.send([event])
    rig.wait(1800)
    said = [(a.strategy, a.current_session and a.current_session.strategy) for a in rig.assignments]
    assert said == [("s1", "s1"), ("s2", "s2"), ("s2", None)]
    (session,) = rig.published.values()
    assert session["strategy"] == "s2"
    assert session["probability"] > 0.99


def test_a_new_model_reaches_dormant_users_once(tmp_path):
    rig = Rig(tmp_path)
    rig.send([event for n in range(1500) for event in play(f"u{n}", ["ccc"])], closing=True)
    rig.checkpoint()
    rig.send(play("fresh", ["ccc"]), closing=True)
    rig.model = Model(1, strategies())
    while rig.wait(1):
        pass
    assert len({answer.user_id for answer in rig.assignments}) == len(rig.assignments) == 1501
    assert {answer.strategy for answer in rig.assignments} == {"s3"}
    rig.restart()
    assert rig.wait(1) is None


def test_old_sessions_are_folded_and_follow_merges_and_rollbacks(tmp_path):
    first = Model(1, strategies())
    rig = Rig(tmp_path, first)
    rig.send(play("u", ["c" * 20] * 40))
    rig.send(play("u", ["b" * 20] * RETAINED_SESSIONS, day=40))
    assert [row["strategy"] for row in sorted(rig.rows(), key=lambda r: r["start"])] == ["s3"] * 40 + [
        "s2"
    ] * 32
    expected = (first.strategies.prior + np.array([0, 32, 40])) / 73.5
    assert list(rig.answer("u").strategies.values()) == pytest.approx(expected, abs=1e-6)

    rig.model = Model(2, strategies(("s2", "s4"), merged={"s3": "s4"}))
    assert rig.answer("u").strategies["s4"] == pytest.approx(40.5 / 73.5, abs=1e-6)
    rig.model = Model(3, strategies(("s2", "s4")))
    assert rig.answer("u").strategies["s4"] == pytest.approx(0.5 / 33.5, abs=1e-6)
    rig.model = first
    assert list(rig.answer("u").strategies.values()) == pytest.approx(expected, abs=1e-6)


def test_folding_keeps_the_weights_that_decay_gives(tmp_path):
    model = dataclasses.replace(strategies(), decay=0.97)
    rig, sessions = Rig(tmp_path, Model(1, model)), ["c" * 20] * 30 + ["b" * 20] * 20
    for day, session in enumerate(sessions):
        rig.send(play("u", [session], day))
    _, theta = infer(model, Sessions.from_users([[list(session) for session in sessions]]))
    assert list(rig.answer("u").strategies.values()) == pytest.approx(theta[0], abs=1e-6)


def test_unknown_actions_are_counted_and_invent_no_step(tmp_path):
    rig = Rig(tmp_path, Model(1, strategies()))
    assert rig.send(play("u", [["b", "ride_kart", "c"]])).unknown_actions == 1
    assert list(rig.answer("u").strategies.values()) == pytest.approx(rig.model.strategies.shares)
