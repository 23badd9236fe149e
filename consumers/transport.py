"""What the service sees of a running engine, on either transport."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from ..online.counts import Counts
from ..online.engine.step import ShardTotals, Step
from ..online.player import Player
from .decoded import Decoded, Reject


class UnavailableError(Exception):
    """The request cannot be served now, and nothing of it was acknowledged. Try again later."""


@dataclass(frozen=True)
class Commit:
    """What one durable commit did. Observers run on the engine's thread, so they must be quick."""

    counts: Counts
    rejects: Sequence[Reject]
    steps: Sequence[Step]  # One for each shard that changed.
    seconds: float  # Spent computing and committing.
    freshness_seconds: float | None  # From the arrival of its oldest event; None if it had no events.


Observer = Callable[[Commit], None]


@dataclass(frozen=True)
class Status:
    problem: str | None  # Why the engine cannot commit; None when it is healthy.
    ready: bool
    totals: ShardTotals  # Over the shards that this process runs.
    lag: int = 0  # Input that waits: Kafka records, or queued events when embedded.
    restore_remaining: int = 0  # Records of the state topic that are still to be read.


class Transport(Protocol):
    def start(self) -> None:
        """Begin work in the background."""
        ...

    def stop(self) -> None:
        """Commit what is in hand and end."""
        ...

    def submit(self, decoded: Decoded) -> Future[Counts]:
        """Resolves once the input is durable. Raises, or fails with, UnavailableError."""
        ...

    def forget(self, user_id: str) -> Future[Counts]:
        """Resolves once the erasure is durable."""
        ...

    def player(self, user_id: str) -> Player:
        """Committed state, from any thread. Raises UnavailableError while the user's shard is restored."""
        ...

    def status(self) -> Status: ...

    def totals(self) -> ShardTotals:
        """Over all the shards that this process holds, whoever runs them."""
        ...
