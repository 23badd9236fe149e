import numpy as np
import pytest

from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.local import MAX_ACTIONS, MAX_SESSIONS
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
        assert [session.actions for session in retained] == so_far
        np.testing.assert_allclose([session.phi for session in retained], phi, atol=1e-12)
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


def test_unknown_actions_are_counted_and_invent_no_step(tmp_path):
    rig = Rig(tmp_path, Model(1, strategies()))
    assert rig.send(play("u", [["b", "ride_kart", "c"]])).unknown_actions == 1
    assert list(rig.answer("u").strategies.values()) == pytest.approx(rig.model.strategies.shares)


def assert_equals_batch(rig, answers=()):
    """In the user's answer, in the list of all users, and in these announcements."""
    so_far = [row["actions"] for row in sorted(rig.rows(), key=lambda row: row["start"])]
    phi, theta = infer(rig.model.strategies, Sessions.from_users([so_far]))
    ((listed,),) = rig.shard.answers(rig.model)
    for answer in (rig.answer("u"), listed, *answers):
        np.testing.assert_allclose(list(answer.strategies.values()), theta[0], atol=1e-12)
    return phi


def test_sessions_from_before_the_first_model_all_count(tmp_path):
    rig = Rig(tmp_path)
    rig.send(play("u", ["c" * 20] * 150 + ["b" * 20] * 20), closing=True)
    rig.model = Model(1, strategies())
    assert rig.answer("u").strategies["s3"] == pytest.approx(150 / 170, abs=0.01)
    rig.wait(1)
    assert [answer.strategy for answer in rig.assignments] == ["s3"]
    assert_equals_batch(rig, rig.assignments)


@pytest.mark.parametrize("seed", range(12))
def test_a_long_past_equals_batch_inference_whenever_models_and_events_come(tmp_path, seed):
    rng = np.random.default_rng(seed)
    decay = rng.choice([1.0, 0.97, 0.5])
    models = [
        strategies(decay=decay),
        strategies(("s2", "s4"), merged={"s3": "s4"}),
        strategies(("s6", "s7")),
    ]
    # Short sessions, of which a user's other ones decide much. They merge where a bridge comes.
    events = [
        Event("u", 2000 * j + n, action)
        for j in range(90)
        for n, action in enumerate(rng.choice(["a", "b", "c", "new"], rng.integers(1, 6)).tolist())
    ]
    if seed % 2:
        events = [events[i] for i in rng.permutation(len(events))]
    events += [Event("u", 2000 * j + 1000, "a") for j in rng.permutation(89)[:25].tolist()]
    rig, first_model_at = Rig(tmp_path, lateness_seconds=10**6), rng.integers(len(events) - 20)
    for start in range(0, len(events), 7):
        if start >= first_model_at and (not rig.model.version or rng.random() < 0.1):
            version = int(rng.integers(len(models)))
            rig.model = Model(version + 1, models[version])
        announced = len(rig.assignments)
        step = rig.send(events[start : start + 7])
        if rig.model.version:
            phi = assert_equals_batch(rig, rig.assignments[announced:])
            ids = [row["id"] for row in sorted(rig.rows(), key=lambda row: row["start"])]
            for row in step.sessions.to_pylist():
                assert row["deleted"] or row["probability"] == pytest.approx(phi[ids.index(row["id"])].max())
        if rng.random() < 0.2:
            [rig.restart, rig.checkpoint, rig.close_sessions][rng.integers(3)]()


@pytest.mark.parametrize(("sessions", "length"), [(MAX_SESSIONS + 300, 3), (30, MAX_ACTIONS // 22)])
def test_the_past_is_bounded_by_the_horizon_of_batch_inference(tmp_path, sessions, length):
    rig = Rig(tmp_path)
    rig.send(play("u", ["c" * length] * (sessions // 2) + ["b" * length] * (sessions // 2)))
    rig.model = Model(1, strategies())
    assert_equals_batch(rig)
    rig.send(play("u", ["a" * length] * 2, day=sessions))
    assert_equals_batch(rig)
    assert len(rig.shard.player("u").past_record) < min(MAX_SESSIONS * (24 + length), MAX_ACTIONS) + 1000


def test_an_event_that_changes_no_leader_leaves_the_past_unread(tmp_path, monkeypatch):
    rig = Rig(tmp_path, Model(1, strategies()))
    rig.send(play("u", ["c" * 20] * 100 + ["b" * 20] * RETAINED_SESSIONS))
    rig.checkpoint()
    read, get_many = [], rig.store.get_many
    monkeypatch.setattr(rig.store, "get_many", lambda shard, keys: read.extend(keys) or get_many(shard, keys))
    step = rig.send([Event("u", 86400 * (99 + RETAINED_SESSIONS) + 20, "b")])
    assert (read, step.assignment_count, rig.answer("u").strategy) == ([b"pu"], 0, "s3")
