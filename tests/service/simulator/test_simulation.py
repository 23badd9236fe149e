import csv
import gzip
import hashlib
import json
from collections import Counter, defaultdict
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pytest

from playstyle.consumers.decode.decoder import Decoder
from playstyle.service.simulator import Scenario, Simulation, json_lines, shop, truth_paths, write
from playstyle.service.simulator.game import ACTIONS, STRATEGIES
from playstyle.service.simulator.scripts import SCRIPTS
from playstyle.service.simulator.simulation import DAY_MS


def play(events=None, days=None, **scenario):
    return pa.concat_tables(Simulation(Scenario(**scenario)).run(events=events, days=days))


def sessions_of(rows):
    sessions = defaultdict(list)
    for row in rows:
        sessions[row["user_id"], row["session_id"]].append(row)
    return list(sessions.values())


@pytest.fixture(scope="module")
def rows():
    return play(days=6, users=600, patch_day=3).to_pylist()


def test_the_seed_decides_the_events():
    assert play(3000, seed=1).equals(play(3000, seed=1))
    assert not play(3000, seed=1).equals(play(3000, seed=2))


def test_a_seed_gives_the_play_and_choices_that_it_always_has():
    """The digest is of the first release's output, which lacked these fields."""
    added = ("dimensions", "measures", "amount", "currency", "order_id")
    lines = json_lines(play(days=3, patch_day=1, seed=3), event_ids=True).splitlines()
    events = [{k: v for k, v in json.loads(line).items() if k not in added} for line in lines]
    assert hashlib.sha256(json.dumps(events).encode()).hexdigest()[:16] == "2db48bec2ad749d2"


@pytest.mark.parametrize(("events", "users", "active"), [(1, 1, None), (777, 3, 3), (300_001, 5000, 1000)])
def test_it_makes_just_the_events_asked_for_in_time_order(events, users, active):
    table = play(events, users=users, active=active)
    assert len(table) == events
    assert (np.diff(table["timestamp"].to_numpy()) >= 0).all()


def test_a_session_is_actions_then_perhaps_an_offer_then_its_end(rows):
    ended = [session for session in sessions_of(rows) if session[-1]["event"] == "session_end"]
    assert len(ended) > 3000
    for session in ended:
        events = [row["event"] for row in session]
        assert set(events[:-2]) <= set(ACTIONS) and events[-2] in (*ACTIONS, "purchase")
        assert [row["opens"] for row in session] == [True] + [False] * (len(session) - 1)
        assert len({row["strategy"] for row in session}) == 1
        assert all(a["timestamp"] < b["timestamp"] for a, b in pairwise(session))


def test_steps_follow_the_true_transitions(rows):
    counts = defaultdict(lambda: np.zeros((len(ACTIONS), len(ACTIONS))))
    for session in sessions_of(rows):
        for step in pairwise(ACTIONS.index(row["event"]) for row in session if row["event"] in ACTIONS):
            counts[session[0]["strategy"]][step] += 1
    for strategy in STRATEGIES:
        expected = counts[strategy.name].sum(axis=1, keepdims=True) * strategy.transitions
        assert expected.sum() > 3000
        assert (np.abs(counts[strategy.name] - expected) <= 4.5 * np.sqrt(expected)).all()


def test_the_patch_brings_a_strategy_and_an_action(rows):
    patch_ms = Scenario.start_ms + 3 * DAY_MS
    new = [row["timestamp"] for row in rows if row["strategy"] == "trader" or row["event"] == "trade_fruit"]
    assert min(new) >= patch_ms
    assert 0.15 < len(new) / sum(row["timestamp"] >= patch_ms for row in rows) < 0.5


@pytest.mark.parametrize("rate", [0, 0.2])
def test_players_switch_at_the_given_rate(rate):
    table = play(days=8, users=300, switch_rate=rate)
    favourites = defaultdict(list)
    for row in table.filter(table["opens"]).to_pylist():
        favourites[row["user_id"]].append(row["favourite"])
    changes = [a != b for own in favourites.values() for a, b in pairwise(own)]
    assert np.mean(changes) == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize(("users", "active"), [(4000, 200), (300, 300)])
def test_about_so_many_users_play_at_a_time(users, active):
    table = play(days=0.02, users=users, active=active)
    steady = table["timestamp"].to_numpy() > Scenario.start_ms + 0.01 * DAY_MS
    assert steady.sum() / (0.01 * 86_400) * Scenario.action_seconds == pytest.approx(active, rel=0.1)


def test_taste_follows_strategy_and_price(rows):
    offers = [row for row in rows if row["event"] == "purchase"]
    assert 0.15 < np.mean([row["item"] is None for row in offers]) < 0.6
    skins, shown, taken = {skin.name: skin for skin in shop.SKINS}, Counter(), Counter()
    for row in offers:
        assert row["item"] in (None, *row["offered"])
        for item, price in zip(row["offered"], row["prices"], strict=True):
            assert skins[item].category == row["category"]
            for kind in ("fan", skins[item].fans == row["favourite"]), ("sale", price < skins[item].price):
                shown[kind] += 1
                taken[kind] += item == row["item"]
    rate = {kind: taken[kind] / shown[kind] for kind in shown}
    assert rate["fan", True] > 2 * rate["fan", False]
    assert rate["sale", True] > 1.15 * rate["sale", False]


def test_live_play_keeps_up_with_the_clock_and_never_passes_it():
    now = [Scenario.start_ms / 1000]

    def sleep(seconds):
        now[0] += seconds

    simulation = Simulation(Scenario(users=500, active=400))
    times = []
    for table in islice(simulation.live(0.5, lambda: now[0], sleep), 40):
        times += table["timestamp"].to_pylist()
        assert max(times, default=0) < now[0] * 1000
    assert now[0] == pytest.approx(Scenario.start_ms / 1000 + 20, abs=0.1)
    assert len(times) == pytest.approx(400 * 20 / 4, rel=0.2)


def test_the_service_accepts_every_event_and_is_told_no_truth():
    body = json_lines(play(5000), event_ids=True)
    decoded = Decoder().decode_body(body)
    assert (len(decoded.events), list(decoded.rejects)) == (5000, [])
    assert decoded.events.group_by(["user_id", "event_id"]).aggregate([]).num_rows == 5000
    assert b"strategy" not in body and b"favourite" not in body


def test_the_truth_is_written_beside_the_events(tmp_path):
    scenario, path = Scenario(users=40), tmp_path / "game.jsonl.gz"
    assert write(path, scenario, Simulation(scenario).run(events=4000)) == 4000
    events = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    parameters, sessions, _ = truth_paths(path)
    truth = list(csv.DictReader(sessions.read_text().splitlines()))
    firsts = [session[0] for session in sessions_of(events)]
    assert [(row["user_id"], row["session_id"], int(row["timestamp"])) for row in truth] == [
        (row["user_id"], row["session_id"], row["timestamp"]) for row in firsts
    ]
    assert {row["strategy"] for row in truth} <= json.loads(parameters.read_text())["strategies"].keys()


@pytest.mark.parametrize(
    "bad",
    [
        {"users": 0},
        {"active": 1001},
        {"strategies": 6},
        {"switch_rate": 2},
        {"patch_day": float("nan")},
        {"join_days": 0},
    ],
)
def test_an_impossible_scenario_names_its_fault(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Scenario(**bad)


def test_scripts_keep_their_pace_and_are_named_in_the_truth(tmp_path):
    scenario, path = Scenario(users=140, scripted=0.5), tmp_path / "game.jsonl"
    tables = list(Simulation(scenario).run(days=6))
    write(path, scenario, tables)
    gaps, actions = defaultdict(list), set()
    for session in sessions_of(pa.concat_tables(tables).to_pylist()):
        assert (session[0]["strategy"] == "script") == (session[0]["script"] is not None)
        gaps[session[0]["script"]] += np.diff([row["timestamp"] for row in session]).tolist()
        actions |= {row["event"] for row in session if row["script"]}
    assert actions & set(ACTIONS) == {"send_gift", "pick_seed", "plant_seed", "pick_fruit"}
    for script in SCRIPTS:
        spread = script.width / (3**0.5 if script.jitter == "uniform" else 1)
        assert np.mean(gaps[script.name]) == pytest.approx(script.gap_ms, rel=0.05)
        assert np.std(gaps[script.name]) / script.gap_ms == pytest.approx(spread, rel=0.15)
    truth = {
        row["user_id"]: row["script"]
        for row in csv.DictReader(truth_paths(path).players.read_text().splitlines())
    }
    assert truth == {row["user_id"]: row["script"] or "" for table in tables for row in table.to_pylist()}
