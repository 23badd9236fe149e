"""Automated play in the engine's answers and sessions, and in what the models learn from."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from playstyle.batch import shards
from playstyle.batch.evaluation.choices_data import read_choices
from playstyle.batch.promotion import Holdout
from playstyle.batch.refit import refit
from playstyle.models.strategies.model import StrategyModel
from playstyle.models.strategies.settings import StrategySettings
from playstyle.models.strategies.synthetic import Population
from playstyle.online.automated import Paces, shapes_strategies
from playstyle.online.model import Model
from playstyle.online.monitor.quality import Quality
from playstyle.online.schema import PURCHASES, SESSIONS
from playstyle.service.commands.evaluate_strategies import _read_sessions
from playstyle.service.simulator import Scenario, Simulation
from support.archive import purchase, session
from support.engine import Event, Rig
from support.refit import Folder, played

MODEL = Model(1, StrategyModel.uniform(("dig", "gift")))
POPULATION = Population.plant(3, np.random.default_rng(1))


def gifts(day, count):
    return [Event("u", 86_400 * day + 0.2 * n, "gift") for n in range(count)]


def digging(day, count):
    seconds = np.random.default_rng(day).exponential(3, count).cumsum()
    return [Event("u", 86_400 * day + second, "dig") for second in seconds.tolist()]


def test_a_script_is_announced_once_while_it_plays_and_its_session_is_marked(tmp_path):
    rig = Rig(tmp_path, MODEL)
    for event in gifts(0, 60):
        rig.send([event])
    news = [
        (answer.actions, answer.automated, answer.current_session.automated) for answer in rig.assignments
    ]
    assert news == [(1, False, False), (22, True, True)]
    rig.restart()
    rig.close_sessions()
    assert [row["automated"] for row in rig.published.values()] == [True]
    assert rig.answer("u").automated and not rig.answer("nobody").automated


def test_a_user_is_automated_by_their_newest_session_or_by_most_of_their_actions(tmp_path):
    rig, flags = Rig(tmp_path), []
    for events in (
        digging(0, 100),
        gifts(1, 40),
        digging(2, 10),
        gifts(3, 100),
        digging(4, 10),
        digging(5, 30),
    ):
        rig.send(events, closing=True)
        flags.append(rig.answer("u").automated)
    assert flags == [False, True, False, True, True, False]


def test_stragglers_that_fill_a_steady_session_take_its_flag_away(tmp_path):
    rig = Rig(tmp_path, MODEL)
    rig.send([Event("u", 3 * n, "dig") for n in range(40)], closing=True)
    rig.send(digging(0, 30), closing=True)
    assert [answer.automated for answer in rig.assignments] == [True, False]
    assert [(row["revision"], row["automated"]) for row in rig.published.values()] == [(2, False)]


def test_the_engine_and_the_archive_flag_the_same_sessions_and_they_are_the_scripted_ones(tmp_path):
    rows = pa.concat_tables(Simulation(Scenario(users=140, scripted=0.25)).run(days=3)).to_pylist()
    events = [Event(r["user_id"], r["timestamp"] / 1000, r["event"], r["session_id"]) for r in rows]
    events = [event for event in events if event.name != "purchase"]
    rig, rng = Rig(tmp_path), np.random.default_rng(0)
    for batch in np.array_split(rng.permutation(len(events)), 5):
        rig.send([events[i] for i in batch])
    table = pa.Table.from_pylist(rig.rows(), SESSIONS)
    flags = table["automated"].to_numpy()
    assert np.array_equal(flags, Paces.of(table, np.arange(len(table))).automated)
    scripted = np.isin(table["user_id"], [row["user_id"] for row in rows if row["script"]])
    assert flags[scripted].mean() > 0.9 and not flags[~scripted].any()


def timed(table, gap_ms=None):
    """With a person's times, or with one gap between all actions."""
    rng, rows = np.random.default_rng(0), table.to_pylist()
    for row in rows:
        count = len(row["actions"]) - 1
        gaps = np.full(count, gap_ms) if gap_ms else rng.exponential(3000, count)
        row["offsets_ms"] = np.append(0, gaps).cumsum().astype(int).tolist()
    return pa.Table.from_pylist(rows, SESSIONS)


def scripts(users, sessions=5, recorded_ms=1):
    rows = [
        session(f"bot{user}", number, ["gift"] * 100, recorded_ms=recorded_ms)
        for user in range(users)
        for number in range(sessions)
    ]
    return timed(pa.Table.from_pylist(rows, SESSIONS), 200)


@pytest.mark.parametrize("gap_ms", [None, 1000, 5000], ids=["real times", "a second apart", "made up"])
def test_a_refit_keeps_every_person_and_no_script(tmp_path, gap_ms):
    folder, people = Folder(tmp_path), timed(played(POPULATION, 60, 1)[0], gap_ms)
    folder.archive.append(pa.concat_tables([people, scripts(10, sessions=50)]))
    assert refit(folder.job).sessions == len(people)
    assert "gift" not in folder.models.serving().strategies.actions


@pytest.mark.parametrize("gap_ms", [None, 5000], ids=["real times", "made up"])
def test_strategies_are_evaluated_on_every_person_and_no_script(tmp_path, gap_ms):
    folder, people = Folder(tmp_path), timed(played(POPULATION, 60, 1)[0], gap_ms)
    folder.archive.append(pa.concat_tables([people, scripts(10)]))
    with folder.archive.view("sessions") as view:
        sessions = _read_sessions(view, 20_000)
    assert (sessions.n_users, sessions.n_sessions) == (60, len(people))
    assert "gift" not in sessions.actions


def test_choices_are_evaluated_with_strategies_that_no_script_shaped(tmp_path):
    def read(name, sessions, purchases):
        folder = Folder(tmp_path / name)
        folder.archive.append(sessions, purchases)
        with folder.archive.view("sessions", "purchases") as view:
            return read_choices(view, 20_000, StrategySettings(), 0)

    people, bots = timed(played(POPULATION, 20, 1)[0]), scripts(5)
    both = pa.concat_tables([people, bots])
    after = {"timestamp": max(both["end"].to_pylist()) + timedelta(days=1)}
    rows = [
        purchase(user, number, "hat", ["hat", "cape"]) | after
        for user in both["user_id"].unique().to_pylist()
        for number in range(5)
    ]
    purchases = pa.Table.from_pylist(rows, PURCHASES)
    plain, mixed = read("plain", people, purchases), read("mixed", both, purchases)
    assert len(mixed) == len(purchases) and np.count_nonzero(mixed.strategies.any(axis=1)) == 20
    assert np.array_equal(mixed.strategies, plain.strategies)
    assert read("no sessions", None, purchases).strategies is None


def test_a_farm_of_scripts_is_left_out_though_it_outnumbers_the_people():
    people = timed(played(POPULATION, 20, 1)[0])
    kept = shapes_strategies(pa.concat_tables([people, scripts(60)]))
    assert np.flatnonzero(kept).tolist() == list(range(len(people)))


def test_the_short_sessions_of_a_script_go_with_it_and_a_person_who_tried_one_keeps_theirs():
    people = timed(played(POPULATION, 20, 1)[0])
    short = timed(pa.Table.from_pylist([session("bot0", 9, ["gift"] * 10)], SESSIONS), 200)
    own = timed(pa.Table.from_pylist([session("bot1", 9, ["dig"] * 101)], SESSIONS))
    kept = shapes_strategies(pa.concat_tables([people, short, scripts(2, sessions=1), own]))
    assert kept[len(people) :].tolist() == [False, False, False, True]
    alone = pa.concat_tables([timed(short), scripts(1, sessions=1)])
    assert shapes_strategies(alone).tolist() == [True, False]


def test_scripts_are_not_held_out_either_and_sessions_without_times_stay(tmp_path):
    folder, old = Folder(tmp_path), played(POPULATION, 20, 1)[0]
    folder.archive.append(pa.concat_tables([old, timed(played(POPULATION, 20, 2)[0]), scripts(10)]))
    with folder.archive.view("sessions") as view:
        (part,) = view.parts("sessions")
        shard, stored = shards.load_sessions((), Holdout(share=0.5), part), len(part.read())
    assert shard.held_out.n_sessions > 0 and "gift" not in shard.held_out.actions
    assert shard().n_sessions + shard.held_out.n_sessions == stored - 50


def test_scripts_are_left_out_beside_people_who_were_stored_without_times():
    old = played(POPULATION, 60, 1)[0]
    assert shapes_strategies(pa.concat_tables([old, scripts(2)])).sum() == len(old)


def test_a_log_of_nothing_but_scripts_gives_a_model_and_says_why(tmp_path, caplog):
    folder = Folder(tmp_path)
    folder.archive.append(scripts(4))
    assert refit(folder.job).sessions == 20
    assert "gift" in folder.models.serving().strategies.actions
    assert "20 sessions look automated, and are used all the same" in caplog.text


def test_the_live_loss_ignores_scripts_and_not_made_up_times(tmp_path):
    folder = Folder(tmp_path)
    folder.archive.append(played(POPULATION, 60, 1)[0])
    refit(folder.job)
    people = played(POPULATION, 30, 2, recorded_ms=2)[0]

    def loss(*rounds):
        quality = Quality(folder.models)
        for table in rounds:
            quality.observe(table, None)
            quality.score()
        return quality.status().strategy_loss

    assert loss(people) > 0
    assert loss(timed(people), scripts(1, recorded_ms=2)) == loss(people) == loss(timed(people, 5000))
