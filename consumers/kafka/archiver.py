"""Copies the output topics and the erasure ledger into a refit role's archive, each record once.

Every refit role keeps a whole archive, so a standby can take over at once. One of them leads.
"""

import logging
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from ...storage.archive.archive import Archive
from ...storage.archive.parts import SCHEMAS, RowKind
from .background import RestartingThread
from .client.batches import Fetched
from .client.reader import Reader
from .election import Election
from .json_rows import from_json
from .outputs import read_erasures
from .settings import KafkaSettings
from .topics import Layout, Topics, ensure_topics

log = logging.getLogger(__name__)

Observer = Callable[[pa.Table | None, pa.Table | None], None]

_COMMIT_SECONDS = 0.5
_COMMIT_BYTES = 32 << 20
_TABLES = """
CREATE TABLE IF NOT EXISTS archiver_positions (
    topic_id TEXT, partition INTEGER, position INTEGER NOT NULL, PRIMARY KEY (topic_id, partition));
"""


class ArchiverStatus(NamedTuple):
    ready: bool  # It has caught up since the start.
    problem: str  # Empty while it is healthy.
    lag: int  # Offsets not yet read.
    gaps: int  # Times that Kafka's retention had removed records before they were read.
    leading: bool


class Archiver:
    def __init__(self, settings: KafkaSettings, archive: Archive, observer: Observer | None = None) -> None:
        self._settings = settings
        self._archive = archive
        self._observer = observer
        self._topics = topics = Topics(settings)
        self._kinds: dict[str, RowKind] = {
            topics.sessions: "sessions",
            topics.purchases: "purchases",
            topics.rejects: "rejects",
        }
        archive.database.define(_TABLES)
        self._ready = False
        self._lag = self._gaps = 0
        self._copying, self._election = RestartingThread("archiver", self._copy), Election(settings)

    def start(self) -> None:
        self._copying.start()
        self._election.start()

    def stop(self) -> None:
        self._election.stopping.set()  # So that the two end together.
        self._copying.stop()
        self._election.stop()

    def leading(self) -> bool:
        """Whether this role should refit. Two may briefly think so; the model topic takes one's model."""
        return self._election.elected and self._ready and not self._problem()

    def status(self) -> ArchiverStatus:
        return ArchiverStatus(self._ready, self._problem(), self._lag, self._gaps, self.leading())

    def _problem(self) -> str:
        return "; ".join(filter(None, [self._copying.problem, self._election.problem]))

    def _copy(self) -> Iterator[None]:
        layout = ensure_topics(self._settings)
        self._archive.join(layout.topic_ids[self._topics.erasures])
        positions = self._positions(layout)
        lags: dict[TopicPartition, int] = {}
        caught_up: set[TopicPartition] = set()
        heard = time.monotonic()
        with Reader(self._settings) as reader:
            reader.assign(positions)
            while not self._copying.stopping.is_set():
                try:
                    batches = self._gather(reader)
                except OffsetOutOfRangeError as error:
                    self._skip_gap(layout, list(error.args[0]))
                    return
                self._store(
                    layout, [batch for batch in batches if batch.next_offset != positions[batch.partition]]
                )
                positions |= {batch.partition: batch.next_offset for batch in batches}
                lags |= {batch.partition: max(0, batch.end_offset - batch.next_offset) for batch in batches}
                caught_up |= {batch.partition for batch in batches if batch.at_end}
                self._lag = sum(lags.values())
                self._ready = self._ready or len(caught_up) == len(positions)
                if batches:
                    heard = time.monotonic()
                    yield
                elif time.monotonic() - heard > self._settings.timeout_seconds:
                    raise KafkaError("no broker answers")

    def _gather(self, reader: Reader) -> list[Fetched]:
        batches: list[Fetched] = []
        deadline = time.monotonic() + _COMMIT_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            batches += reader.poll(left)
            if sum(batch.values.nbytes for batch in batches) >= _COMMIT_BYTES:
                break
        return batches

    def _store(self, layout: Layout, batches: list[Fetched]) -> None:
        if not batches:
            return
        tables: dict[RowKind, pa.Table] = {}
        for topic, kind in self._kinds.items():
            if values := [batch.values for batch in batches if batch.partition.topic == topic and len(batch)]:
                tables[kind] = _rows(pa.concat_arrays(values), kind)
        ledger = [batch for batch in batches if batch.partition.topic == self._topics.erasures]
        with self._archive.database.write() as connection:
            self._archive.append(tables.get("sessions"), tables.get("purchases"), tables.get("rejects"))
            self._archive.erase_keys(entry for batch in ledger for entry in read_erasures(batch))
            connection.executemany(
                "INSERT OR REPLACE INTO archiver_positions VALUES (?, ?, ?)",
                [(*_place(layout, batch.partition), batch.next_offset) for batch in batches],
            )
        if self._observer:
            self._observer(tables.get("sessions"), tables.get("purchases"))

    def _positions(self, layout: Layout) -> dict[TopicPartition, int | None]:
        rows = self._archive.database.connection.execute("SELECT * FROM archiver_positions")
        stored = {(topic_id, partition): position for topic_id, partition, position in rows}
        return {
            partition: stored.get(_place(layout, partition))
            for topic in (self._topics.erasures, *self._kinds)
            for partition in layout.partitions[topic]
        }

    def _skip_gap(self, layout: Layout, partitions: list[TopicPartition]) -> None:
        """What retention has removed cannot come back, and stopping would only lose more."""
        self._gaps += 1
        names = ", ".join(f"{topic}/{index}" for topic, index in partitions)
        log.error("Records of %s expired before they were archived. Going on from the oldest left.", names)
        with self._archive.database.write() as connection:
            query = "DELETE FROM archiver_positions WHERE topic_id = ? AND partition = ?"
            connection.executemany(query, [_place(layout, partition) for partition in partitions])


def _place(layout: Layout, partition: TopicPartition) -> tuple[str, int]:
    """By the topic's id, so that a position in a deleted topic is not taken for one in its namesake."""
    return layout.topic_ids[partition.topic], partition.partition


def _rows(values: pa.Array, kind: RowKind) -> pa.Table:
    """Decode records, leaving out any that something other than a worker wrote to the topic."""
    try:
        table = from_json(values, SCHEMAS[kind])
        required = ["recorded_ms"] if kind == "rejects" else ["recorded_ms", "id", "revision", "user_id"]
        if not any(table[name].null_count for name in required):
            return table
    except ValueError:
        pass
    if len(values) == 1:
        log.error("A record in the topic of %s is not one of ours, and was not archived.", kind)
        return SCHEMAS[kind].empty_table()
    half = len(values) // 2
    return pa.concat_tables([_rows(values[:half], kind), _rows(values[half:], kind)])
