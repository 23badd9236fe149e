"""The effects that docs/simulator.md gives, measured in the files that `playstyle simulate` writes."""

import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pytest

from playstyle.service.simulator import Scenario, Simulation, json_lines, truth_paths, write
from playstyle.service.simulator.simulation import DAY_MS
from support.service import playstyle

USERS, DAYS, JOIN_DAYS = 4000, 16, 8
WINS = {"expert": 0.7, "explorer": 0.45, "farmer": 0.55, "masher": 0.2, "socialite": 0.45, "trader": 0.6}
SCORES = {"expert": 320, "explorer": 140, "farmer": 240, "masher": 60, "socialite": 180, "trader": 260}
LEAVES = {"expert": 0.02, "explorer": 0.08, "farmer": 0.04, "masher": 0.16, "socialite": 0.03, "trader": 0.04}
LIFTS, FACTORS = {"a": 0, "b": 0.1}, {"a": 1, "b": 0.6}
MARKUPS = {"android": 1, "ios": 1.5, "pc": 1.2}
END_MS = Scenario.start_ms + DAYS * DAY_MS


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("game") / "game.jsonl"
    options = ("--users", USERS, "--days", DAYS, "--join-days", JOIN_DAYS, "--patch-day", 6)
    playstyle("simulate", "--churn", *options, "--out", path)
    return path


@pytest.fixture(scope="module")
def events(log):
    return pyarrow.json.read_json(log)


@pytest.fixture(scope="module")
def players(log):
    return {row["user_id"]: row for row in pyarrow.csv.read_csv(truth_paths(log).players).to_pylist()}


@pytest.fixture(scope="module")
def sessions(log, players):
    rows = pyarrow.csv.read_csv(truth_paths(log).sessions).to_pylist()
    return {(row["user_id"], str(row["session_id"])): row | players[row["user_id"]] for row in rows}


def having(field, events, sessions):
    """The events with that field, each with the truth of its session and its player."""
    rows = events.filter(pc.field(field).is_valid()).to_pylist()
    return [sessions[row["user_id"], row["session_id"]] | row for row in rows]


def grouped(rows, *names):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return groups


def assert_chances(happened, chances):
    chances = np.broadcast_to(chances, len(happened))
    assert abs(sum(happened) - chances.sum()) < 3.5 * np.sqrt((chances * (1 - chances)).sum())


def test_the_parameters_are_the_documented_ones(log):
    truth = json.loads(truth_paths(log).parameters.read_text())
    assert {name: each["markup"] for name, each in truth["platforms"].items()} == MARKUPS
    for name, each in truth["strategies"].items():
        assert each["mean_score"] == SCORES[name]
        assert each["win_chance"] == pytest.approx({arm: WINS[name] + LIFTS[arm] for arm in "ab"})
        assert each["leave_chance"] == pytest.approx({arm: LEAVES[name] * FACTORS[arm] for arm in "ab"})


def test_each_session_opens_with_its_players_dimensions(events, sessions):
    marked = having("dimensions", events, sessions)
    assert [row["timestamp"] for row in marked] == [row["timestamp"] for row in sessions.values()]
    assert all(row["dimensions"] == {"platform": row["platform"], "arm": row["arm"]} for row in marked)


def test_dimensions_can_be_on_every_event():
    options = ("simulate", "--users", 20, "--events", 2000)
    once, always = (
        [json.loads(line) for line in playstyle(*options, *more).stdout.splitlines()]
        for more in ((), ("--repeat-dimensions",))
    )
    own = {event["user_id"]: event["dimensions"] for event in once if "dimensions" in event}
    assert always == [event | {"dimensions": own[event["user_id"]]} for event in once] != once


def test_platforms_and_arms_are_drawn_independently(players):
    for platform, share in ("android", 0.5), ("ios", 0.3), ("pc", 0.2):
        for arm in "ab":
            within = [(row["platform"], row["arm"]) == (platform, arm) for row in players.values()]
            assert_chances(within, share / 2)


@pytest.mark.parametrize(("by", "count"), [(("strategy", "arm"), 12), (("arm",), 2), (("platform",), 3)])
def test_wins_follow_strategy_and_arm_and_scores_strategy_alone(events, sessions, by, count):
    ends = having("measures", events, sessions)
    assert len(ends) == events.filter(pc.field("event") == "session_end").num_rows
    groups = grouped(ends, *by)
    assert len(groups) == count
    for rows in groups.values():
        chances = [WINS[row["strategy"]] + LIFTS[row["arm"]] for row in rows]
        assert_chances([row["measures"]["won"] for row in rows], chances)
        expected = sum(SCORES[row["strategy"]] for row in rows)
        assert abs(sum(row["measures"]["score"] for row in rows) - expected) < 3.5 * np.sqrt(expected)


def test_the_platform_changes_what_is_paid_and_not_who_pays(events, sessions, players):
    offers = having("offered", events, sessions)
    orders = [row for row in offers if row["item"]]
    assert {row["currency"] for row in offers} == {"USD"}
    assert having("amount", events, sessions) == having("order_id", events, sessions) == orders
    assert len({row["order_id"] for row in orders}) == len(orders) > 5000
    for row in orders:
        price = row["prices"][row["offered"].index(row["item"])]
        assert row["amount"] == pytest.approx(price * MARKUPS[row["platform"]], abs=0.0051)
    payers = {row["user_id"] for row in orders}
    for rows in grouped(players.values(), "platform").values():
        assert_chances([row["user_id"] in payers for row in rows], len(payers) / USERS)


def test_players_join_evenly_and_play_only_until_they_leave(events, players):
    spans = events.group_by("user_id").aggregate([("timestamp", "min"), ("timestamp", "max")]).to_pylist()
    assert len(spans) == len(players) == USERS
    for span in spans:
        player = players[span["user_id"]]
        assert player["joined"] == span["timestamp_min"]
        assert span["timestamp_max"] <= (player["left"] or END_MS) <= END_MS
    days = [(row["joined"] - Scenario.start_ms) // DAY_MS for row in players.values()]
    assert set(days) == set(range(JOIN_DAYS))
    for day in range(JOIN_DAYS):
        assert_chances([each == day for each in days], 1 / JOIN_DAYS)


@pytest.mark.parametrize(("by", "count"), [(("favourite", "arm"), 12), (("arm",), 2), (("platform",), 3)])
def test_leaving_follows_favourite_and_arm(sessions, by, count):
    # From each session to the player's next, their leaving or the log's end, the rate is constant.
    spells = []
    for (user_id, number), row in sessions.items():
        following = sessions.get((user_id, str(int(number) + 1)))
        until_ms = following["timestamp"] if following else row["left"] or END_MS
        rate = -np.log(1 - LEAVES[row["favourite"]] * FACTORS[row["arm"]])
        expected = rate * (until_ms - row["timestamp"]) / DAY_MS
        spells.append(row | {"expected": expected, "leaves": bool(row["left"] and not following)})
    groups = grouped(spells, *by)
    assert len(groups) == count
    for rows in groups.values():
        expected = sum(row["expected"] for row in rows)
        assert expected > 15
        assert abs(sum(row["leaves"] for row in rows) - expected) < 3.5 * np.sqrt(expected)


def test_without_churn_nobody_leaves(tmp_path):
    scenario, path = Scenario(users=30), tmp_path / "game.jsonl"
    write(path, scenario, Simulation(scenario).run(days=60))
    assert pyarrow.csv.read_csv(truth_paths(path).players)["left"].to_pylist() == [None] * 30


def test_an_interrupted_log_has_its_players(tmp_path):
    scenario, path = Scenario(users=30), tmp_path / "game.jsonl"

    def interrupted():
        yield from Simulation(scenario).run(events=500)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(path, scenario, interrupted())
    listed = pyarrow.csv.read_csv(truth_paths(path).players)["user_id"]
    assert listed.to_pylist() == pyarrow.json.read_json(path)["user_id"].unique().to_pylist()


def test_the_game_ends_when_all_have_left():
    table = pa.concat_tables(Simulation(Scenario(users=5, churn=True)).run(events=10**9))
    assert len(table["left"].drop_null()) == 5
    assert b"left" not in json_lines(table)


def test_a_new_pace_brings_nobody_early_or_back():
    simulation = Simulation(Scenario(users=300, churn=True, join_days=40))
    before = pa.concat_tables(simulation.run(days=20))
    simulation.set_pace(300, 4)
    playing = set(pa.concat_tables(simulation.run(events=5000))["user_id"].to_pylist())
    gone = set(before.filter(pc.field("left").is_valid())["user_id"].to_pylist())
    assert len(gone) > 20 and playing == set(before["user_id"].to_pylist()) - gone


def test_join_days_need_churn():
    assert "needs --churn" in playstyle("simulate", "--join-days", 3, check=False).stderr
