import numpy as np

from playstyle.consumers.decoded import Reject
from playstyle.consumers.transport import Commit
from playstyle.models.strategies.model import StrategyModel
from playstyle.online.answers import Standings
from playstyle.online.counts import Counts
from playstyle.online.engine.delta import Delta, Header
from playstyle.online.engine.step import Step
from playstyle.online.model import Model
from playstyle.online.ragged import Ragged
from playstyle.online.schema import EVENTS
from playstyle.service.web.activity import ASSIGNMENTS, RAW_LENGTH, REJECTS, SLOT_SECONDS, SLOTS, Activity

MODEL = Model(1, StrategyModel(("s1",), ("one",), ("a",), np.ones((1, 1, 1)), np.ones(1), np.ones(1)))


def commit(playing=(), erased=(), rejects=(), accepted=10):
    count = len(playing)
    arrays = np.ones((count, 6), int), np.ones((count, 2, 1)), np.zeros((count, 2), int)
    dimensions = Ragged(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64))
    standings = [Standings(MODEL, playing, dimensions, *arrays)] if playing else []
    delta = Delta(Header(1, 0, 0, 1, 1, 1, 0, 0), EVENTS.empty_table())
    step = Step(0, delta, np.zeros(0, bool), erased=list(erased), standings=standings)
    return Commit(Counts(accepted=accepted, rejected=len(rejects)), rejects, [step], 0, 0)


def test_rates_cover_whole_slots_and_show_silence_as_zero():
    now = [1000.0]
    activity = Activity(lambda: now[0])
    activity.observe(commit(accepted=30))
    activity.observe(commit(accepted=20))
    assert activity.received().rates == []
    now[0] += 2 * SLOT_SECONDS
    assert [rate.accepted for rate in activity.received().rates] == [50 / SLOT_SECONDS, 0]


def test_it_stays_bounded_and_keeps_the_totals():
    now = [1000.0]
    activity = Activity(lambda: now[0])
    for number in range(3 * SLOTS):
        activity.observe(commit([f"u{number}"], rejects=[Reject("bad_json", "", "x" * 9000)]))
        now[0] += SLOT_SECONDS
    received = activity.received()
    assert (len(received.rates), len(received.rejects), len(activity.assignments())) == (
        SLOTS,
        REJECTS,
        ASSIGNMENTS,
    )
    assert (received.counts.accepted, received.reasons) == (30 * SLOTS, {"bad_json": 3 * SLOTS})
    assert len(received.rejects[0].raw) == RAW_LENGTH
    assert activity.assignments()[0].user_id == f"u{3 * SLOTS - 1}"


def test_a_fault_is_recent_at_once_and_for_as_long_as_the_rates_go_back():
    now = [1000.0]
    activity = Activity(lambda: now[0])
    activity.observe(Commit(Counts(accepted=5, trimmed=2), (), [], 0, 0))
    for slots, trimmed in (0, 2), (SLOTS, 2), (1, 0):
        now[0] += slots * SLOT_SECONDS
        assert (activity.received().lately.trimmed, activity.received().counts.trimmed) == (trimmed, 2)


def test_an_erased_user_leaves_the_lists():
    activity = Activity()
    activity.observe(commit(["ann", "bob", "cy"], rejects=[Reject("bad_json", "", '{"user_id": "ann')]))
    activity.observe(commit(erased=["ann"]))
    assert activity.received().rejects == []
    assert [change.user_id for change in activity.assignments()] == ["cy", "bob"]
    activity.assignments(known=lambda user_id: user_id != "bob")
    assert [change.user_id for change in activity.assignments()] == ["cy"]
