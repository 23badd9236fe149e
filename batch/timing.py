"""When a refit is due. The caller gives the time, and what it knows of the archive and the history."""

from collections.abc import Sequence
from itertools import takewhile

from ..storage.archive.archive import ArchiveTotals
from ..storage.reports import Report, Trigger
from .settings import RefitSettings

REST_SECONDS = 5  # The least time between refits...
REST_FACTOR = 3  # ...or this many times the last one's length.
STEADY_GROWTH = 0.02  # Data that has grown by less waits the whole period.
RETRY_SECONDS = 15  # After a failure; it doubles with each one.
# When drift is flagged, few sessions show the change yet. More refits follow, after this many new rows.
DRIFT_FOLLOW_UPS = (0, 500, 2_000, 8_000)


class Timing:
    def __init__(self, settings: RefitSettings) -> None:
        self._settings = settings
        self._drift_rows: list[int] = []

    def drifted(self, totals: ArchiveTotals) -> None:
        if self._settings.on_drift:
            self._drift_rows = [_rows(totals) + more for more in DRIFT_FOLLOW_UPS]

    def started(self, totals: ArchiveTotals) -> None:
        self._drift_rows = [rows for rows in self._drift_rows if rows > _rows(totals)]

    def due(self, now: float, totals: ArchiveTotals, history: Sequence[Report]) -> Trigger | None:
        """`history` is newest first."""
        settings = self._settings
        appended = totals.appended["sessions"], totals.appended["purchases"]
        if not totals.stored["sessions"] and not totals.stored["purchases"]:
            return None
        failures = len(list(takewhile(lambda report: report.outcome == "failed", history)))
        idle = now - history[0].started_ms / 1000 - history[0].seconds if history else 0.0
        if failures and idle < min(RETRY_SECONDS * 2 ** (failures - 1), settings.period_seconds):
            return None
        if failures == len(history):
            return "first" if max(appended) >= settings.first_rows else None

        last = history[failures]
        if idle >= min(max(REST_SECONDS, REST_FACTOR * last.seconds), settings.period_seconds):
            if self._drift_rows and _rows(totals) >= self._drift_rows[0]:
                return "drift"
            pairs = zip(appended, last.appended, strict=True)
            growth = max((new - old) / max(old, settings.first_rows) for new, old in pairs)
            if growth > STEADY_GROWTH and idle >= settings.period_seconds * (STEADY_GROWTH / growth) ** 2:
                return "growth"
        changed = failures or appended != last.appended or totals.last_erasure_ms > last.started_ms
        return "period" if changed and idle >= settings.period_seconds else None


def _rows(totals: ArchiveTotals) -> int:
    return totals.appended["sessions"] + totals.appended["purchases"]
