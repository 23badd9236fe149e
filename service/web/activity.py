"""What a running service has seen lately: rates, rejects and live assignments. Its size is bounded."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable

import msgspec
import numpy as np

from ...consumers.decoded import Reject
from ...consumers.transport import Commit
from ...online.answers import UserAnswer
from ...online.counts import Counts
from ...online.engine.step import Step
from .leaders import Leaders

SLOT_SECONDS = 5
SLOTS = 180
ASSIGNMENTS = 20
REJECTS = 20
RAW_LENGTH = 300


class Assignment(msgspec.Struct, frozen=True):
    """A change of a user's, or their current session's, leading strategy."""

    serial: int
    time_ms: int
    user_id: str
    automated: bool
    usually: Leaders
    session_actions: int | None  # This and `now` are None when no session is open.
    now: Leaders | None


class Rate(msgspec.Struct, frozen=True):
    """Events a second, in the slot that begins at this time."""

    time_ms: int
    accepted: float
    rejected: float
    other: float  # Duplicate or filtered.


class Received(msgspec.Struct, frozen=True):
    counts: Counts | None  # Since the service started; for a report, of the files that it is about.
    reasons: dict[str, int]
    rejects: list[Reject]  # The latest, newest first, with `raw` cut short.
    rates: list[Rate] = []
    lately: Counts | None = None  # Over the time of the rates, up to now.


def shortened(reject: Reject) -> Reject:
    return msgspec.structs.replace(reject, raw=reject.raw[:RAW_LENGTH])


class Activity:
    """The engine's thread calls `observe`; any thread reads."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._first_slot = self._slot()
        self._counts = Counts()
        self._slots: dict[int, Counts] = {}
        self._reasons: Counter[str] = Counter()
        self._rejects: deque[Reject] = deque(maxlen=REJECTS)
        self._assignments: deque[Assignment] = deque(maxlen=ASSIGNMENTS)
        self._serial = 0

    def observe(self, commit: Commit) -> None:
        slot = self._slot()
        with self._lock:
            self._counts += commit.counts
            if slot not in self._slots:
                self._slots = {old: counts for old, counts in self._slots.items() if old >= slot - SLOTS}
            self._slots[slot] = self._slots.get(slot, Counts()) + commit.counts
            self._reasons.update(reject.reason for reject in commit.rejects)
            self._rejects.extendleft(map(shortened, commit.rejects[-REJECTS:]))
            if erased := {user_id for step in commit.steps for user_id in step.erased}:
                self._rejects.clear()  # A record that could not be read may name anyone.
                self._drop(erased)
            for answer in _sample(commit):
                self._serial += 1
                self._assignments.appendleft(_assignment(self._serial, int(1000 * self._clock()), answer))

    def observe_replayed(self, step: Step) -> None:
        """For a step that another process committed. Its rejects are known only there."""
        self.observe(Commit(step.counts, (), [step], 0, None))

    def assignments(self, known: Callable[[str], bool] = lambda user_id: True) -> list[Assignment]:
        """Newest first. Users who are not `known` are dropped, since a replica can miss an erasing step."""
        with self._lock:
            users = {change.user_id for change in self._assignments}
        gone = {user_id for user_id in users if not known(user_id)}
        with self._lock:
            self._drop(gone)
            return list(self._assignments)

    def received(self) -> Received:
        now = self._slot()
        with self._lock:
            slots = range(max(self._first_slot, now - SLOTS), now)
            rates = [_rate(slot, self._slots.get(slot, Counts())) for slot in slots]
            lately = sum((counts for slot, counts in self._slots.items() if slot >= slots.start), Counts())
            return Received(self._counts, dict(self._reasons), list(self._rejects), rates, lately)

    def _drop(self, user_ids: set[str]) -> None:
        kept = [change for change in self._assignments if change.user_id not in user_ids]
        self._assignments = deque(kept, ASSIGNMENTS)

    def _slot(self) -> int:
        return int(self._clock() // SLOT_SECONDS)


def _sample(commit: Commit, size: int = 8) -> list[UserAnswer]:
    """A few of a commit's assignments, of users who are playing if there are any: nobody can read more."""
    groups = [group for step in commit.steps if not step.erased for group in step.standings]
    for group in groups:
        if len(playing := np.flatnonzero(group.leaders[:, 1] >= 0)):
            return group.take(playing[:size]).answers()
    # Deltas that only wake dormant users for a new model would flood the list.
    return (
        groups[0].take(np.arange(min(size, len(groups[0])))).answers()
        if groups and commit.counts.accepted
        else []
    )


def _assignment(serial: int, time_ms: int, answer: UserAnswer) -> Assignment:
    session = answer.current_session
    return Assignment(
        serial,
        time_ms,
        answer.user_id,
        answer.automated,
        Leaders.of(answer.families, answer.strategies),
        session and session.actions,
        session and Leaders.of(session.families, session.strategies),
    )


def _rate(slot: int, counts: Counts) -> Rate:
    parts = counts.accepted, counts.rejected, counts.duplicate + counts.filtered
    return Rate(slot * SLOT_SECONDS * 1000, *(part / SLOT_SECONDS for part in parts))
