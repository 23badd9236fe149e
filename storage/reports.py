"""What is recorded about each refit."""

from typing import Literal

import msgspec

from ..models.strategies.families import Change

Trigger = Literal["first", "growth", "period", "drift", "manual"]


class Verdict(msgspec.Struct, frozen=True):
    """The judgement on one candidate. Losses are in nats for each held-out transition or purchase."""

    promoted: bool
    users: int = 0  # Held out. With none, there was no test.
    observations: int = 0
    candidate_loss: float | None = None
    serving_loss: float | None = None  # None for a first model, whose losses are a second fit's.
    baseline_loss: float | None = None  # Of one global chain, or of picking uniformly from the offer.
    p_value: float | None = None  # One-sided: small when the candidate is worse.


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """One refit. It makes a version if either of its candidates is promoted."""

    outcome: Literal["promoted", "rejected", "failed"]
    trigger: Trigger
    started_ms: int
    seconds: float
    version: int | None = None
    seed: int = 0
    users: int = 0
    sessions: int = 0
    purchases: int = 0
    strategy_count: int = 0
    changes: tuple[Change, ...] = ()
    family_count: int = 0
    family_changes: tuple[Change, ...] = ()
    families_asked: int | None = None  # The count that the version's families were made to have.
    asked_by_hand: bool = False  # Whether that came from a command, and so holds for automatic refits.
    strategies: Verdict | None = None  # None if there was nothing to fit.
    choices: Verdict | None = None
    trained_through_ms: int = 0  # No row recorded later has been seen.
    appended: tuple[int, int] = (0, 0)  # The archive's running totals of sessions and purchases.
    error: str | None = None

    @staticmethod
    def failure(trigger: Trigger, started: float, seconds: float, error: str) -> "Report":
        started_ms = int(started * 1000)
        return Report(outcome="failed", trigger=trigger, started_ms=started_ms, seconds=seconds, error=error)
