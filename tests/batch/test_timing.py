import pytest

from playstyle.batch.settings import RefitSettings
from playstyle.batch.timing import Timing
from playstyle.storage.archive.archive import ArchiveTotals
from playstyle.storage.reports import Report


def totals(sessions, purchases=0, erased_ms=0):
    counts = {"sessions": sessions, "purchases": purchases, "rejects": 0}
    return ArchiveTotals(counts, counts, 0, 0, 0, erased_ms)


def done(sessions, at=0.0, seconds=1.0):
    return Report(
        outcome="promoted",
        trigger="first",
        started_ms=int(at * 1000),
        seconds=seconds,
        appended=(sessions, 0),
    )


@pytest.mark.parametrize(
    ("now", "archive", "history", "expected"),
    [
        (0, totals(19), [], None),
        (0, totals(20), [], "first"),
        (0, totals(0, 20), [], "first"),
        (5, totals(2000), [done(1000)], None),
        (6, totals(2000), [done(1000)], "growth"),
        (6, totals(1000, 50), [done(1000)], "growth"),
        (300, totals(2000), [done(1000, seconds=100)], None),
        (100, totals(1100), [done(1000)], None),
        (150, totals(1100), [done(1000)], "growth"),
        (3600, totals(1001), [done(1000)], None),
        (3601, totals(1001), [done(1000)], "period"),
        (10**6, totals(1000), [done(1000)], None),
        (3601, totals(1000, erased_ms=5), [done(1000)], "period"),
        (14, totals(100), [Report.failure("first", 0, 0, "")], None),
        (15, totals(100), [Report.failure("first", 0, 0, "")], "first"),
        (59, totals(2000), [*[Report.failure("growth", 0, 0, "")] * 3, done(1000)], None),
        (60, totals(2000), [*[Report.failure("growth", 0, 0, "")] * 3, done(1000)], "growth"),
    ],
)
def test_what_is_due(now, archive, history, expected):
    assert Timing(RefitSettings()).due(now, archive, history) == expected


def test_a_steady_stream_settles_to_the_period():
    timing, history = Timing(RefitSettings()), []
    for now in range(1, 4 * 86_400, 10):
        if timing.due(now, totals(100 * now), history):
            history = [done(100 * now, now), *history[:1]]
    assert 3600 <= (history[0].started_ms - history[1].started_ms) / 1000 <= 3620


@pytest.mark.parametrize(("on_drift", "expected"), [(True, [0, 500, 2000, 8000]), (False, [])])
def test_drift_calls_a_refit_now_and_more_as_evidence_gathers(on_drift, expected):
    timing, history, refits = Timing(RefitSettings(on_drift=on_drift)), [done(10**7, -100)], []
    timing.drifted(totals(10**7))
    for now in range(0, 1000, 10):
        archive = totals(10**7 + 10 * now)
        if timing.due(now, archive, history) == "drift":
            timing.started(archive)
            history = [done(10**7 + 10 * now, now)]
            refits.append(10 * now)
    assert refits == expected
