"""The engine for one shard of users, which knows nothing of Kafka, HTTP or files.

A transport commits in this order:

1. `plan` a delta from the events in hand, and `run` it. Nothing has changed yet.
2. Commit the delta, the step's outputs and the input's position, all or nothing.
3. `apply` the step.
4. When `checkpoint_due`, commit the `checkpoint` in place of the deltas so far, write it to the user
   store, and call `checkpointed`.

After a commit that failed, or whose outcome is unknown, drop the shard. A new one starts from the store's
checkpoint and `replay`s the deltas that were committed since.
"""

import time
from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
import numpy as np
import pyarrow as pa

from ..answers import Standings, UserAnswer
from ..formats import check_format
from ..model import Model
from ..player import Player
from ..sessions.advance import open_sessions
from ..sessions.state import PlayState, unpack
from ..tables import Tables
from ..vocabulary import Vocabulary
from .delta import Delta, Header
from .entries import META, NAMES, PLAY, SHOP, Entries, Entry, Store
from .settings import SessionSettings
from .step import GROUP_USERS, ShardTotals, Step, Stepper
from .trail import TrailBounds, TrailEdit

FORMAT = 1
_NAMES_PAGE = 512
_WAKE_LIMIT = 20_000  # Timers that fire in one delta.
_TIMER_MS = 500  # How often timers are looked at, and dormant users swept.
_SWEEP_USERS = 1000  # Each time, over all shards.
_TICK_MS = 60_000  # With nothing else to commit, how often the clock is, while anything waits on it.
# A restore replays at most this many events over all shards, and this many deltas of each.
_REPLAY_EVENTS, _REPLAY_DELTAS = 3_000_000, 300


class _Meta(msgspec.Struct, frozen=True):
    format: int = FORMAT
    sequence: int = 0
    clock_ms: int = 0
    recorded_ms: int = 0
    names: int = 0
    swept_version: int = 0
    trail: TrailBounds = TrailBounds()
    totals: ShardTotals = msgspec.field(default_factory=ShardTotals)


class Shard:
    def __init__(
        self,
        store: Store,
        index: int,
        settings: SessionSettings,
        shard_count: int = 1,
        now: Callable[[], float] = time.time,
    ) -> None:
        """Start from the store's checkpoint. `shard_count` shards share the memory and restore budgets."""
        self.index, self._settings, self._shard_count, self._now = index, settings, shard_count, now
        self._entries = Entries(store, index)
        stored = self._entries.get(META)
        self._meta = _read_meta(stored) if stored else _Meta()
        check_format("The stored state", self._meta.format, FORMAT)
        pages = self._entries.get_many(
            [_names_key(start) for start in range(0, self._meta.names, _NAMES_PAGE)]
        )
        self._vocabulary = Vocabulary(name for page in pages if page for name in msgspec.msgpack.decode(page))
        self._clock_ms = float(self._meta.clock_ms)
        self._timers_ms = self._meta.clock_ms
        self._sweep: tuple[int, Iterator[bytes]] | None = None
        self.checkpointed()

    @property
    def sequence(self) -> int:
        """That of the last delta applied."""
        return self._meta.sequence

    @property
    def totals(self) -> ShardTotals:
        return self._meta.totals

    def pass_time(self, seconds: float) -> None:
        """Count time towards timers and the lateness window. Leave out any during which input lagged."""
        self._clock_ms += 1000 * max(seconds, 0.0)

    def plan(self, events: pa.Table, model: Model, closing: bool = False) -> Delta | None:
        """The next delta; None if there is nothing to do. Call it when idle too, so that timers fire.

        With `closing`, it closes open sessions, a bounded number at a time: repeat until none is left.
        """
        meta, clock_ms = self._meta, int(self._clock_ms)
        wake: list[bytes] = []
        swept = False
        if closing:
            wake = self._entries.users_due(2**62, _WAKE_LIMIT)
        elif clock_ms - self._timers_ms >= _TIMER_MS:
            wake = self._entries.users_due(clock_ms, _WAKE_LIMIT)
            if len(wake) < _WAKE_LIMIT:
                self._timers_ms = clock_ms
                swept = self._sweep_some(model, wake)
        waiting = meta.trail.floor < meta.trail.end or meta.totals.open_sessions
        ticking = waiting and clock_ms - meta.clock_ms >= _TICK_MS
        if not (events.num_rows or wake or swept or ticking):
            return None
        header = Header(
            meta.sequence + 1,
            clock_ms,
            max(int(1000 * self._now()), meta.recorded_ms + 1),
            model.version,
            round(1000 * self._settings.gap_seconds),
            round(1000 * self._settings.lateness_seconds),
            wake,
            closing,
            swept,
        )
        return Delta(header, events)

    def run(self, delta: Delta, model: Model) -> Step:
        header, meta = delta.header, self._meta
        if header.sequence != meta.sequence + 1:
            raise ValueError(
                f"shard {self.index} is at delta {meta.sequence}, and cannot run {header.sequence}"
            )
        step = Step(header, np.zeros(delta.events.num_rows, np.bool_))
        trail = TrailEdit(self._entries, step.changes, meta.trail)
        trail.expire(header.clock_ms, header.lateness_ms)
        Stepper(step, delta, self._entries, trail, self._vocabulary, model).run()
        names = self._vocabulary.names
        if len(names) > meta.names:
            for start in range(meta.names - meta.names % _NAMES_PAGE, len(names), _NAMES_PAGE):
                step.changes[_names_key(start)] = msgspec.msgpack.encode(names[start : start + _NAMES_PAGE])
        step.changes[META] = msgspec.msgpack.encode(
            _Meta(
                FORMAT,
                header.sequence,
                header.clock_ms,
                header.recorded_ms,
                len(names),
                header.model_version if header.swept else meta.swept_version,
                trail.bounds,
                meta.totals + step.growth,
            )
        )
        return step

    def apply(self, step: Step) -> None:
        self._entries.update(step.changes, step.earliest_due_ms)
        self._meta = _read_meta(step.changes[META] or b"")
        self._clock_ms = max(self._clock_ms, self._meta.clock_ms)
        self._events_since += len(step.duplicate) + len(step.header.wake)
        self._erasing |= bool(step.erased)

    def replay(self, delta: Delta, models: Callable[[int], Model | None]) -> Step:
        """Run and apply a committed delta, under the model version that it names if that is at hand."""
        step = self.run(delta, models(delta.header.model_version) or Model())
        self.apply(step)
        return step

    @property
    def checkpoint_due(self) -> bool:
        deltas = self.sequence - self.checkpoint_sequence
        return deltas > 0 and (
            self._erasing  # The deltas still hold the user's events.
            or deltas >= _REPLAY_DELTAS
            or self._events_since * self._shard_count >= _REPLAY_EVENTS
            or self._entries.changed_bytes * self._shard_count >= self._settings.cache_megabytes << 20
            or self._now() - self._checkpoint_time >= self._settings.checkpoint_seconds
        )

    def checkpoint(self) -> list[Entry]:
        """The entries that changed since the last checkpoint. Each is under 4 MB, and nearly all a few kB."""
        return list(self._entries.changed.items())

    def checkpointed(self) -> None:
        """The store now holds this shard as it stands."""
        self._entries.checkpointed()
        self.checkpoint_sequence, self._checkpoint_time = self.sequence, self._now()
        self._events_since, self._erasing = 0, False

    def player(self, user_id: str) -> Player:
        """Safe from any thread."""
        name, entries = user_id.encode(errors="replace"), self._entries
        return Player(user_id, entries.get(PLAY + name), lambda: entries.get(SHOP + name), self._vocabulary)

    def answers(self, model: Model) -> Iterator[list[UserAnswer]]:
        """Every user's answer, some thousands at a time."""
        lens = self._vocabulary.lens(model)
        for user_ids, state in self._groups(self._entries.users()):
            yield Standings.of(model, user_ids, state, lens and lens.believe(state)).answers()

    def open_sessions(self, model: Model) -> Iterator[pa.Table]:
        """Every open session. One replaces any published session with its id."""
        lens = self._vocabulary.lens(model)
        for user_ids, state in self._groups(iter(sorted(self._entries.users_due(2**62, 2**62)))):
            listing, which = open_sessions(state)
            tables = Tables(user_ids, state.head.values, self._vocabulary, model, self._meta.recorded_ms)
            yield pa.Table.from_batches(
                [tables.sessions(listing, lens.believe(state).phi[which] if lens else None)]
            )

    def _groups(self, keys: Iterator[bytes]) -> Iterator[tuple[list[str], PlayState]]:
        while some := list(islice(keys, GROUP_USERS)):
            pairs = zip(some, self._entries.get_many(some), strict=True)
            if found := {key[1:].decode(): record for key, record in pairs if record}:
                yield list(found), unpack(list(found.values()))

    def _sweep_some(self, model: Model, wake: list[bytes]) -> bool:
        """Wake a few more users after a change of model, so that dormant ones' assignments follow it too."""
        if self._sweep is None and model.version == self._meta.swept_version:
            return False
        if self._sweep is None or self._sweep[0] != model.version:
            self._sweep = (model.version, self._entries.users())
        limit = max(_SWEEP_USERS // self._shard_count, 250)
        some = list(islice(self._sweep[1], limit))
        wake += some
        if len(some) < limit:
            self._sweep = None
        return self._sweep is None


_read_meta = msgspec.msgpack.Decoder(_Meta).decode


def _names_key(start: int) -> bytes:
    return b"%s%d" % (NAMES, start // _NAMES_PAGE)
