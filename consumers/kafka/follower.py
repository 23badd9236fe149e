"""Keeps replicas of shards up to date from the state topic, for restores and for API replicas alike."""

import logging
import threading
import time
from collections.abc import Callable, Collection

from kafka.errors import OffsetOutOfRangeError

from ...online.engine.settings import SessionSettings
from ...online.engine.step import Step
from ...online.model import Model
from ...storage.models import ModelStore
from ...storage.users import UserStore
from .client.reader import Reader
from .replica import TABLE, Replica, drop_shard
from .settings import KafkaSettings
from .topics import Layout, Topics

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.25  # Then the caller gets its thread back, to commit and to poll its group.


class Follower:
    """For one thread. Its replicas outlive a connection, and go on answering while Kafka is away."""

    def __init__(
        self,
        settings: KafkaSettings,
        sessions: SessionSettings,
        store: UserStore,
        models: ModelStore,
        watcher: Callable[[Step], None],
        exported: bool,
    ) -> None:
        self._watcher, self._exported = watcher, exported
        store.database.define(TABLE)
        self._settings, self._sessions, self._store, self._models = settings, sessions, store, models
        self._topic = Topics(settings).state
        self.replicas: dict[int, Replica] = {}  # Replaced, never changed, so that any thread may read it.
        self._followed: dict[int, Replica] = {}
        self._layout: Layout | None = None
        self._reader: Reader | None = None
        self._model = Model()
        self._awaited_model: tuple[int, float] | None = None

    def connect(self, layout: Layout, arrived: threading.Event) -> None:
        """Whatever ended the last connection, only the stored checkpoints are trusted after it."""
        if self._layout and self._layout.topic_ids[self._topic] != layout.topic_ids[self._topic]:
            log.warning("%s was deleted and made again. The users that it held are gone.", self._topic)
            self.replicas = {}
        self._layout, self._followed = layout, {}
        for replica in self.replicas.values():
            replica.rewind()
        self._reader = Reader(self._settings, arrived, fetch_max_wait_ms=400)

    def stored_shards(self) -> list[int]:
        return self._store.shards()

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def keep(self, shards: Collection[int]) -> None:
        """Hold these shards and no others. A copy left on disk would never learn of an erasure."""
        assert self._layout
        partitions = self._layout.partitions[self._topic]
        self.replicas = {
            index: self.replicas.get(index)
            or Replica(self._store, partitions[index], self._layout, self._sessions, self._exported)
            for index in shards
        }
        for index in set(self._store.shards()).difference(shards):
            drop_shard(self._store, index)

    def follow(self, shards: Collection[int]) -> None:
        """Read these shards' partitions; the others are left to their owner, which is the caller."""
        assert self._reader
        self._followed = {index: self.replicas[index] for index in shards}
        self._reader.assign({replica.partition: replica.position for replica in self._followed.values()})

    @property
    def remaining(self) -> int:
        """Records that are yet to be read or replayed."""
        followed = self._followed.values()
        return sum(max((each.end or 0) - each.position, 0) + each.waiting_deltas for each in followed)

    def advance(self) -> bool:
        """Take in what has arrived, without waiting. True if there is more to do at once."""
        if not self._followed:
            return False
        assert self._reader
        try:
            for batch in self._reader.poll(0):
                self._followed[batch.partition.partition].read(batch)
        except OffsetOutOfRangeError as error:
            self._start_over(error)
        deadline = time.monotonic() + _SLICE_SECONDS
        # The most behind goes first, or a slice might never reach it.
        for replica in sorted(self._followed.values(), key=lambda each: -each.waiting_deltas):
            for step in replica.replay(self._model_of, deadline):
                self._watcher(step)
        return time.monotonic() >= deadline

    def _start_over(self, error: OffsetOutOfRangeError) -> None:
        """The log does not hold a replica's position: compaction moved its start, or its end was lost."""
        assert self._reader
        for partition in error.args[0]:
            replica = self._followed[partition.partition]
            start = self._reader.consumer.beginning_offsets([partition])[partition]
            if replica.position > start:
                log.warning("%s has lost records that were read here. Restoring it afresh.", partition)
                drop_shard(self._store, replica.index)
                replica.rewind()
            replica.position = start
        self.follow(self._followed)

    def _model_of(self, version: int) -> Model | None:
        """None while that version may yet arrive. A stand-in changes no count, and no session."""
        if self._model.version != version:
            if (model := self._models.get(version)) is not None:
                self._model = model
            elif version > max(self._models.versions(), default=0) and self._still_awaited(version):
                return None
            else:
                return self._models.serving()
        return self._model

    def _still_awaited(self, version: int) -> bool:
        if self._awaited_model is None or self._awaited_model[0] < version:
            self._awaited_model = version, time.monotonic() + self._settings.timeout_seconds
        return time.monotonic() < self._awaited_model[1]
