"""The document that the live page polls: this process's state, and what it has seen lately."""

import msgspec

from ...consumers.transport import Status, UnavailableError
from ...online.engine.step import ShardTotals
from ..runtime import Runtime
from .activity import Assignment, Received


class LiveQuality(msgspec.Struct):
    """Recent predictions' mean loss in nats, each scored before it was learnt from."""

    strategy_loss: float | None
    choice_loss: float | None
    drift_alarms: int


class ServiceStatus(msgspec.Struct):
    """This process, now."""

    stamp: float  # Changes whenever a model, a name or a summary does.
    model_version: int
    role: str
    ready: bool
    problem: str | None
    refitting: bool
    lag: int
    totals: ShardTotals
    received: Received
    assignments: list[Assignment]  # A sample of the latest, newest first.
    quality: LiveQuality | None  # Only where refits run.


def service_status(runtime: Runtime) -> ServiceStatus:
    def known(user_id: str) -> bool:
        try:
            return runtime.transport.player(user_id).known
        except UnavailableError:
            return False

    status = runtime.transport.status() if runtime.started.done() else Status(None, False, ShardTotals())
    quality = runtime.quality and runtime.quality.status()
    return ServiceStatus(
        stamp=runtime.models.entries.stamp(),
        model_version=runtime.model.version,
        role=runtime.settings.role,
        ready=not runtime.awaiting(),
        problem=runtime.problem(),
        refitting=runtime.schedule is not None and runtime.schedule.status().running,
        lag=status.lag,
        totals=runtime.transport.totals(),
        received=runtime.activity.received(),
        assignments=runtime.activity.assignments(known),
        quality=quality and LiveQuality(quality.strategy_loss, quality.choice_loss, quality.drift_alarms),
    )
