"""What the engine keeps of old sessions is reached by time, by retention and by erasure."""

import random
import struct

import pytest

from playstyle.online.sessions.state import RETAINED_SESSIONS
from support.engine import Event, Rig, plain_sessions

START, DAY = 1_700_000_000, 86400


def sessions(user, days, offset=0):
    return [
        Event(user, START + DAY * day + offset + n, "a", dimensions={"day": f"{user}-{day}."})
        for day in days
        for n in range(40)
    ]


def test_files_days_apart_still_join_and_then_the_trail_expires(tmp_path):
    rig, events = Rig(tmp_path), sessions("u", range(3))
    rig.send(events, closing=True)
    rig.days_passed = 29
    assert rig.send(rest := sessions("u", [1], offset=40), closing=True).counts.late == 0
    assert rig.sessions() == plain_sessions(events + rest)
    for rig.days_passed, left in ((29.5, [0, 1, 2]), (32, [1, 2]), (62, [2])):
        rig.close_sessions()
        assert [day for day in range(3) if b"u-%d." % day in rig.stored()] == left
    assert rig.send(sessions("u", [1], offset=80)).counts.late == 40


def test_retention_reaches_the_trail_the_newest_session_and_the_past(tmp_path):
    rig = Rig(tmp_path, retention_days=7)
    rig.send(sessions("u", range(RETAINED_SESSIONS + 5)), closing=True)
    rig.send([Event("u", START + DAY * 50 + n, "a", measures={"newest": n}) for n in range(2)], closing=True)
    traces = [struct.pack("<q", (START + 7) * 10**6), b"newest"]
    for rig.days_passed, kept in ((6.9, True), (7.8, False)):
        rig.restart()
        rig.close_sessions()
        assert [trace in rig.stored() for trace in traces] == [kept, kept]
        assert (rig.shard.player("u").past_record is not None) == kept
    assert rig.answer("u").sessions == RETAINED_SESSIONS + 6


@pytest.mark.parametrize("seed", range(5))
def test_erasure_leaves_nothing_of_sessions_however_often_they_were_reopened(tmp_path, seed):
    rig, events = Rig(tmp_path), sessions("gone", range(40), offset=100) + sessions("kept", range(40))
    random.Random(seed).shuffle(events)
    for start in range(0, len(events), 400):
        rig.send(events[start : start + 400], closing=start % 800 == 0)
    moments = [struct.pack("<q", e.seconds * 10**6) for e in events if e.user == "gone"]
    before = rig.stored()
    assert sum(moment in before for moment in moments) > len(moments) - 80  # Two sessions may be held.
    rig.send([Event("gone", 0, "erase")])
    after = rig.stored()
    assert b"gone" not in after and not any(moment in after for moment in moments)
    kept = [e for e in events if e.user == "kept"] + (rest := sessions("kept", range(40), offset=40))
    rig.send(rest)
    assert rig.sessions() == plain_sessions(kept)
