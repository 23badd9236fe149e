from collections import Counter
from statistics import median

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from playstyle.batch.insights import summary
from playstyle.batch.insights.erasure import drop_erased
from playstyle.batch.insights.records import Example, decode
from playstyle.batch.insights.summary import summarize
from playstyle.batch.insights.timeline import DAY_MS, MAX_PERIODS, MAX_SERIES, timeline
from playstyle.models.strategies.model import StrategyModel
from playstyle.online.formats import FormatError
from playstyle.online.model import Model
from playstyle.online.schema import PURCHASES, SESSIONS
from playstyle.online.user_keys import user_key
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from support.families import grouped

START_MS = 20_000 * DAY_MS
ETA = np.array([[[99.0, 1], [1, 99]], [[1, 99], [99, 1]]])
MODEL = Model(3, StrategyModel(("s1", "s4"), ("stay", "swap"), ("a", "b"), ETA, np.ones(2), np.full(2, 0.5)))


@pytest.fixture(scope="module")
def players():
    """Each user's sessions and purchases, with the strategy that each belongs to. Some lack either."""
    rng, users = np.random.default_rng(0), []
    for number in range(60):
        user, sessions, purchases = f"someone-{number}", [], []
        for start in sorted(rng.choice(20 * 24, rng.integers(0, 9), replace=False) * 3_600_000 + START_MS):
            strategy, length = rng.choice(["s1", "s4"]), int(rng.integers(4, 40))
            actions = list("aa" * length if strategy == "s1" else "ab" * length)
            times = {"start": int(start) * 1000, "end": int(start + 9000 * length) * 1000}
            sessions.append({"user_id": user, "actions": actions, "strategy": str(strategy), **times})
        for time in sorted(rng.integers(0, 20 * DAY_MS, rng.integers(0, 5)) + START_MS):
            earlier = [session for session in sessions if session["start"] <= time * 1000] or sessions[:1]
            offered = rng.permutation(["hat", "cape", "bib"])[:2].tolist()
            purchase = {
                "user_id": user,
                "timestamp": int(time) * 1000,
                "item": [*offered, None][rng.integers(3)],
            }
            during = earlier[-1]["strategy"] if earlier else None
            purchases.append(
                purchase | {"offered": offered if rng.random() < 0.8 else None, "during": during}
            )
        users.append((sessions, purchases))
    return users


def parts(players, size):
    for first in range(0, len(players), size):
        yield tuple(
            pa.Table.from_pylist([row for user in players[first : first + size] for row in user[n]], schema)
            for n, schema in enumerate((SESSIONS, PURCHASES))
        )


@pytest.mark.parametrize("size", [1, 7, 60])
@pytest.mark.parametrize("strategy", ["s1", "s4"])
def test_a_profile_equals_a_plain_count_however_the_users_are_parted(players, size, strategy):
    profile = decode(summarize(parts(players, size), MODEL)).strategies[strategy]
    own = [session for sessions, _ in players for session in sessions if session["strategy"] == strategy]
    assert (profile.sessions, profile.users) == (len(own), len({session["user_id"] for session in own}))
    assert profile.median_actions == median(len(session["actions"]) for session in own)
    assert profile.median_seconds == median((session["end"] - session["start"]) / 1e6 for session in own)

    everyone = [session for sessions, _ in players for session in sessions]
    day = DAY_MS * 1000

    def decided(days):
        return [session for session in own if session["end"] + days * day <= max(s["end"] for s in everyone)]

    def back(one, days):
        return any(
            s["user_id"] == one["user_id"] and 0 < s["start"] - one["end"] <= days * day for s in everyone
        )

    assert profile.return_day == pytest.approx(np.mean([back(one, 1) for one in decided(1)]))
    still_away = np.mean([not back(one, 7) for one in decided(7) if not back(one, 1)])
    assert 1 - profile.return_week == pytest.approx((1 - profile.return_day) * still_away)

    answers = [
        purchase for _, purchases in players for purchase in purchases if purchase["during"] == strategy
    ]
    bought = Counter(purchase["item"] for purchase in answers)
    assert (profile.shop.purchases, profile.shop.declines) == (len(answers) - bought[None], bought[None])
    overall = Counter(
        purchase["item"] for _, purchases in players for purchase in purchases if purchase["item"]
    )
    assert len(profile.shop.items) == 3
    for item in profile.shop.items:
        holding = [purchase for purchase in answers if item.name in (purchase["offered"] or ())]
        taken = sum(purchase["item"] == item.name for purchase in holding)
        assert (item.purchases, item.offers, item.taken) == (bought[item.name], len(holding), taken)
        assert item.lift == pytest.approx(
            item.purchases / profile.shop.purchases / (overall[item.name] / overall.total())
        )


def test_examples_follow_their_strategy_and_nothing_names_a_user(players):
    stored = summarize(parts(players, 60), MODEL)
    assert b"someone" not in stored
    stays, swaps = (decode(stored).strategies[strategy].examples for strategy in ("s1", "s4"))
    assert len(stays) == len(swaps) == 3
    assert all(example.runs == (("a", example.actions),) for example in stays)
    assert all(example.runs[:2] == (("a", 1), ("b", 1)) for example in swaps)


def test_an_erasure_takes_that_users_examples_and_no_others(players, tmp_path):
    database = Database(tmp_path)
    archive, models = Archive(database), ModelStore(database)
    models.put_insights(summarize(parts(players, 60), MODEL))
    before = decode(models.insights())
    key = before.example_owners["s1"][1]
    (number,) = (n for n in range(60) if user_key(f"someone-{n}") == key)
    first, own, last = before.strategies["s1"].examples
    assert own in [Example.of(session["actions"]) for session in players[number][0]]

    archive.erase([f"someone-{number}", "a stranger"], 1)
    drop_erased(archive, models)
    assert decode(models.insights()).strategies["s1"].examples == (first, last)
    assert str(key).encode() not in models.insights()
    stamp = models.entries.stamp()
    drop_erased(archive, models)
    assert models.entries.stamp() == stamp


def test_a_family_has_the_figures_of_its_strategies_sessions(players):
    def summed(of_strategy):
        return decode(summarize(parts(players, 7), Model(3, grouped(MODEL.strategies, of_strategy))))

    apart, together = summed([1, 0]), summed([0, 0])
    assert apart.families == {"f1": apart.strategies["s4"], "f2": apart.strategies["s1"]}
    assert apart.family_timeline.sessions == [counts[::-1] for counts in apart.timeline.sessions]
    whole = together.families["f1"]
    assert msgspec.structs.replace(whole, examples=(), shop=together.overall.shop) == together.overall
    assert whole.shop.purchases == sum(profile.shop.purchases for profile in together.strategies.values())
    assert together.family_timeline.sessions == [[sum(counts)] for counts in together.timeline.sessions]


def test_an_erasure_reaches_the_examples_of_families(players, tmp_path):
    database = Database(tmp_path)
    archive, models = Archive(database), ModelStore(database)
    models.put_insights(summarize(parts(players, 60), Model(3, grouped(MODEL.strategies, [0, 0]))))
    before = decode(models.insights())
    key = before.example_owners["f1"][0]
    archive.erase([name for n in range(60) if user_key(name := f"someone-{n}") == key], 1)
    drop_erased(archive, models)
    assert decode(models.insights()).families["f1"].examples == before.families["f1"].examples[1:]
    assert str(key).encode() not in models.insights()


def test_automated_sessions_are_counted_and_in_no_profile_or_timeline(players):
    def timed(session, gaps_ms):
        return session | {"offsets_ms": np.cumsum(gaps_ms).astype(int).tolist()}

    rng, model = np.random.default_rng(3), Model(3, grouped(MODEL.strategies, [0, 0]))
    people = [
        ([timed(one, rng.exponential(4000, len(one["actions"]))) for one in sessions], purchases)
        for sessions, purchases in players
    ]
    times = {"start": START_MS * 1000 + 10**11, "end": START_MS * 1000 + 10**11 + 10**7}
    script = timed({"user_id": "script", "actions": list("a" * 44), **times}, [200] * 44)
    bought = {"user_id": "script", "timestamp": times["end"], "item": "hat"}
    plain = decode(summarize(parts(people, 61), model))
    mixed = decode(summarize(parts([([script], [bought]), *people], 61), model))
    assert (plain.automated, mixed.automated) == (0, 1)
    assert mixed.overall.shop.purchases == plain.overall.shop.purchases + 1
    assert (mixed.timeline, mixed.family_timeline) == (plain.timeline, plain.family_timeline)
    assert mixed.example_owners == plain.example_owners
    for before, after in (
        (plain.strategies["s1"], mixed.strategies["s1"]),
        (plain.families["f1"], mixed.families["f1"]),
    ):
        assert (after.sessions, after.shop.purchases) == (before.sessions, before.shop.purchases)


def test_reading_stops_at_the_cap(players, monkeypatch):
    assert not decode(summarize(parts(players, 5), MODEL)).sampled
    monkeypatch.setattr(summary, "MAX_ROWS", 50)
    source = parts(players, 5)
    insights = decode(summarize(source, MODEL))
    assert insights.sampled and insights.users <= 15
    assert len(list(source)) >= 8


def test_without_strategies_or_data_there_is_still_a_summary(players):
    assert decode(summarize([], MODEL)).timeline is None
    insights = decode(summarize(parts([([], purchases) for _, purchases in players], 20), Model()))
    assert (insights.strategies, insights.overall.sessions) == ({}, 0)
    assert insights.overall.shop.purchases + insights.overall.shop.declines == sum(len(p) for _, p in players)


def test_a_later_format_is_refused():
    with pytest.raises(FormatError):
        decode(b'{"format": 2}')


def test_moves_equal_a_plain_count_and_the_patch_is_the_sharpest_split():
    rng = np.random.default_rng(1)
    user, day = rng.integers(0, 150, 900), rng.integers(0, 20, 900)
    strategy = np.where((day >= 13) & (user % 2 == 0), 2, rng.integers(0, 2, 900))
    found = timeline(user, START_MS + day * DAY_MS + 5, strategy, ["s1", "s2", "s3"])
    assert (found.start_ms, found.period_ms, found.sharpest_split) == (START_MS, DAY_MS, 13)
    assert found.sessions == [np.bincount(strategy[day == d], minlength=3).tolist() for d in range(20)]

    def main(one, first, end):
        own = Counter(strategy[(user == one) & (day >= first) & (day < end)].tolist())
        return max(own, key=lambda k: (own[k], k), default=-1)

    assert len(found.moves) == 3 * 19
    for moves in found.moves[::5]:
        split, reach = moves.split, moves.reach
        expected = Counter((main(u, split - reach, split), main(u, split, split + reach)) for u in range(150))
        del expected[-1, -1]
        assert {(before, after): users for before, after, users in moves.flows} == expected


@pytest.mark.parametrize("span_ms", [1, 3_600_000, 44 * DAY_MS, 9000 * DAY_MS, -19_000 * DAY_MS])
def test_the_timeline_is_bounded_and_loses_no_session(span_ms):
    rng = np.random.default_rng(2)
    times = START_MS + (rng.random(3000) * span_ms).astype(np.int64)
    found = timeline(
        rng.integers(0, 99, 3000), times, rng.integers(0, 50, 3000), [f"s{n}" for n in range(50)]
    )
    assert len(found.sessions) <= MAX_PERIODS
    assert len(found.series) == MAX_SERIES and found.series[-1] is None
    assert np.sum(found.sessions) == 3000


def test_a_clock_that_was_never_set_does_not_flatten_the_timeline():
    times = np.append(START_MS + np.arange(1000) * DAY_MS // 50, 0)
    found = timeline(np.zeros(1001, int), times, np.zeros(1001, int), ["s1"])
    assert (found.period_ms, len(found.sessions)) == (DAY_MS, 20)
