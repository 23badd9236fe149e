"""One shard's partition of the state topic: what its owner writes there, and how anyone follows it.

Each commit adds a delta, in parts if it is large. A checkpoint is one transaction of the shard's changed
entries, tombstones for the deltas that they cover, and last a marker. Compaction may remove any record that a
later checkpoint replaced, so the log is known to be whole only at its end. A replica therefore keeps deltas
aside until it is there, and discards them if a marker comes first.
"""

import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
from kafka import TopicPartition

from ...online.engine.delta import Delta
from ...online.engine.entries import PLAY, Entry
from ...online.engine.settings import SessionSettings
from ...online.engine.shard import Shard
from ...online.engine.step import Step
from ...online.formats import check_format
from ...online.model import Model
from ...online.player import Player
from ...storage.upgrades.deltas import upgrade_delta
from ...storage.upgrades.entries import upgrade_entries
from ...storage.users import UserStore
from ..transport import UnavailableError
from .client.batches import Fetched
from .client.writer import Records
from .topics import DAY_MS, TOMBSTONE_MS, Layout

FORMAT = 2
# Entries' keys begin with a small letter.
_DELTA, _MARKER = b"D", b"M"
_DELTA_KEY = struct.Struct(">cQII")  # _DELTA, the sequence number, the part, and how many there are.
_MARKER_VALUE = struct.Struct(">BQ")  # The format and the sequence number.
_PART_BYTES = 900_000
_WRITE_BYTES = 4 << 20

TABLE = """
CREATE TABLE IF NOT EXISTS state_positions (
    shard INTEGER PRIMARY KEY, topic_id TEXT NOT NULL, position INTEGER NOT NULL, marker_ms INTEGER NOT NULL
);
"""


class BrokenLogError(Exception):
    """The state topic lacks records that it must have."""


class Replica:
    """One thread changes it, and any may call `player`."""

    def __init__(
        self,
        store: UserStore,
        partition: TopicPartition,
        layout: Layout,
        settings: SessionSettings,
        exported: bool,
    ) -> None:
        """`exported` says whether `export` may read the store, which then gets the deltas too."""
        self._exported = exported
        self.partition, self.index = partition, partition.partition
        self._store, self._settings, self._shard_count = store, settings, layout.shards
        self._topic_id = layout.topic_ids[partition.topic]
        self._served: Shard | None = None  # None until it has been up to date once.
        self._swapping = threading.Lock()
        self.rewind()

    def rewind(self) -> None:
        """Go back to the stored checkpoint. Readers keep the state they had until this has caught up."""
        query = "SELECT position FROM state_positions WHERE shard = ? AND topic_id = ? AND marker_ms > ?"
        oldest_ms = 1000 * time.time() - TOMBSTONE_MS + DAY_MS
        rows = self._store.database.connection.execute(
            query, (self.index, self._topic_id, oldest_ms)
        ).fetchall()
        if not rows:  # The disk is new, or another cluster's, or so old that it may have missed an erasure.
            self._served = None
            drop_shard(self._store, self.index)
        self._store.drop_deltas(self.index)
        self._sent = b""
        self.position: int = rows[0][0] if rows else 0  # Of the next record to read.
        self.end: int | None = None  # Of the log, when last fetched.
        self.shard = self._stored_shard()
        self._parts: list[bytes] = []
        self._deltas: deque[tuple[int, bytes]] = deque()
        self._delta_keys: list[bytes] = []  # Since the last marker.
        self._entries: list[Entry] = []
        self._entry_bytes = 0
        self._in_checkpoint = False

    @property
    def serving(self) -> bool:
        return self._served is not None

    def player(self, user_id: str) -> Player:
        with self._swapping:
            if self._served is None:
                raise UnavailableError("This user's state is being restored.")
            return self._served.player(user_id)

    # Following

    def read(self, batch: Fetched) -> None:
        for row, (key, value) in enumerate(batch.pairs()):
            if key == _MARKER:
                self._reach_marker(value, int(batch.offsets[row]) + 1, int(batch.timestamps_ms[row]))
            elif not key.startswith(_DELTA):
                self._in_checkpoint = True
                self._entries.append((key, value))
                self._entry_bytes += len(value or key)
            elif value is not None:
                self._add_part(key, value)
        # A checkpoint is held back, so that readers see all of it or none, unless it is too large.
        held_bytes = (2 * self._settings.cache_megabytes << 20) // self._shard_count if self.serving else 0
        if self._entry_bytes > max(held_bytes, _WRITE_BYTES):
            self._served = None
            self._store.write(self.index, self._take_entries())
        self.position, self.end = batch.next_offset, batch.end_offset

    @property
    def at_end(self) -> bool:
        return self.end is not None and self.position >= self.end and not (self._in_checkpoint or self._parts)

    def caught_up(self, end: int) -> bool:
        """Whether the shard has everything before offset `end`."""
        return self.at_end and self.position >= end and not self._deltas and self._served is self.shard

    @property
    def waiting_deltas(self) -> int:
        return len(self._deltas)

    def replay(self, models: Callable[[int], Model | None], deadline: float) -> Iterator[Step]:
        """At the log's end, replay deltas until `deadline`, or until one's model is yet to come.

        Yields the steps that are news, which those of a restore are not.
        """
        while self.at_end and self._deltas and time.monotonic() < deadline:
            sequence, encoded = self._deltas[0]
            if sequence != self.shard.sequence + 1:
                raise BrokenLogError(f"{self._name} goes from delta {self.shard.sequence} to {sequence}.")
            delta = Delta.decode(encoded)
            if (model := models(delta.header.model_version)) is None:
                break
            step = self.shard.run(delta, model)
            self._keep_delta(step, encoded)
            self.shard.apply(step)
            self._deltas.popleft()
            if self._served is self.shard:
                yield step
        if self.at_end and not self._deltas:
            self._served = self.shard

    def _add_part(self, key: bytes, value: bytes) -> None:
        self._delta_keys.append(key)
        _, sequence, part, parts = _DELTA_KEY.unpack(key)
        if part == 0:
            self._parts = []
        self._parts.append(value)
        if part == parts - 1:
            if len(self._parts) == parts:  # If not, compaction took the rest, and a marker follows.
                self._deltas.append((sequence, upgrade_delta(b"".join(self._parts))))
            self._parts = []

    def _reach_marker(self, value: bytes, position: int, marker_ms: int) -> None:
        found, sequence = _MARKER_VALUE.unpack_from(value)
        check_format(self._name, found, FORMAT)
        if self.shard.sequence + len(self._deltas) != sequence:
            self._served = None  # Compaction has been here, and may have taken entries too.
        entries = self._take_entries()
        with ExitStack() as after_commit:
            with self._store.database.write():
                self._save(entries, position, marker_ms)
                self.shard = self._stored_shard()
                # The old shard must not meet entries that are newer than its own vocabulary.
                after_commit.enter_context(self._swapping)
            self._served = self._served and self.shard
        self._scrub(entries)
        self._deltas.clear()
        self._parts, self._delta_keys, self._in_checkpoint = [], [], False

    def _take_entries(self) -> list[Entry]:
        entries, self._entries, self._entry_bytes = self._entries, [], 0
        return upgrade_entries(entries, partial(self._store.get, self.index))

    # Owning. Each change is committed to Kafka first, so the store can only lag.

    def delta_records(self, delta: Delta) -> Records:
        encoded = self._sent = delta.encode()
        parts = [encoded[start : start + _PART_BYTES] for start in range(0, len(encoded), _PART_BYTES)]
        keys = [_DELTA_KEY.pack(_DELTA, delta.header.sequence, i, len(parts)) for i in range(len(parts))]
        self._delta_keys += keys
        return Records(self.partition.topic, pa.array(keys), pa.array(parts), self.index, compress=False)

    def committed(self, step: Step, position: int) -> None:
        self._keep_delta(step, self._sent)
        self.position, self._sent = position, b""

    def checkpoint_records(self) -> Records:
        tombstones = [(key, None) for key in self._delta_keys]
        marker = _MARKER, _MARKER_VALUE.pack(FORMAT, self.shard.sequence)
        return Records.of(self.partition.topic, [*self.shard.checkpoint(), *tombstones, marker], self.index)

    def checkpointed(self, position: int) -> None:
        entries = self.shard.checkpoint()
        self._save(entries, position, int(1000 * time.time()))
        self.shard.checkpointed()
        self.position, self._delta_keys = position, []
        self._scrub(entries)

    def _keep_delta(self, step: Step, encoded: bytes) -> None:
        if self._exported:
            self._store.add_delta(self.index, step.header.sequence, encoded)

    def _save(self, entries: list[Entry], position: int, marker_ms: int) -> None:
        with self._store.database.write() as connection:
            self._store.write(self.index, entries)
            self._store.drop_deltas(self.index)
            row = self.index, self._topic_id, position, marker_ms
            connection.execute("INSERT OR REPLACE INTO state_positions VALUES (?, ?, ?, ?)", row)

    def _scrub(self, entries: list[Entry]) -> None:
        if any(value is None and key.startswith(PLAY) for key, value in entries):
            self._store.database.scrub()

    def _stored_shard(self) -> Shard:
        return Shard(self._store, self.index, self._settings, self._shard_count)

    @property
    def _name(self) -> str:
        return f"Partition {self.index} of {self.partition.topic}"


def drop_shard(store: UserStore, index: int) -> None:
    with store.database.write() as connection:
        changes = connection.total_changes
        store.clear(index)
        connection.execute("DELETE FROM state_positions WHERE shard = ?", (index,))
    if connection.total_changes > changes:
        store.database.scrub()
