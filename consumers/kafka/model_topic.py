"""Keeps a role's model store equal to the model topic, and relays the changes made beside it.

All writers share one transactional id. A writer takes the id, which fences every other, then reads
the topic to its end, checks its change, and writes. So two refits cannot both publish version N.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

from kafka import TopicPartition

from ...online.formats import check_format
from ...storage.model_entries import ModelChange
from ...storage.models import ModelStore
from .background import RestartingThread
from .client import clients
from .client.reader import Reader, end_offsets
from .client.writer import Records, Writer
from .settings import KafkaSettings
from .topics import Topics, ensure_topics

FORMAT_VERSION = 1
PIECE_BYTES = 900_000  # An entry is split into records within Kafka's default limit.
_HEADER = struct.Struct(">BI")  # Of each piece: the format, and how many pieces its entry has.

Pieces = dict[bytes, bytes | None]


def to_pieces(key: str, value: bytes | None, replaced: bytes | None) -> Iterator[tuple[bytes, bytes | None]]:
    """The records of an entry, with tombstones for the surplus pieces of the value that it replaces."""
    count, old_count = (0 if data is None else len(data) // PIECE_BYTES + 1 for data in (value, replaced))
    for index in range(max(count, old_count)):
        piece = (value or b"")[index * PIECE_BYTES : (index + 1) * PIECE_BYTES]
        yield (
            f"{key}#{index}".encode(),
            _HEADER.pack(FORMAT_VERSION, count) + piece if index < count else None,
        )


def from_pieces(pieces: Pieces) -> dict[str, bytes | None]:
    """The entries in the records of whole transactions."""
    entries: dict[str, bytes | None] = {}
    for record_key, first in pieces.items():
        key, _, index = record_key.decode().rpartition("#")
        if index != "0":
            continue
        entries[key] = None
        if first is not None:
            found, count = _HEADER.unpack_from(first)
            check_format("The model topic", found, FORMAT_VERSION)
            parts = (pieces[f"{key}#{index}".encode()] or b"" for index in range(count))
            entries[key] = b"".join(part[_HEADER.size :] for part in parts)
    return entries


class _Stopped(Exception):
    pass


class ModelTopic(RestartingThread):
    def __init__(self, settings: KafkaSettings, models: ModelStore) -> None:
        super().__init__("model topic", self._follow)
        self.ready = False  # True once the store has caught up with the topic.
        self._settings = settings
        self._entries = models.entries
        self._partition = TopicPartition(Topics(settings).models, 0)
        self._lock = self._entries.relay_lock()

    def start(self) -> None:
        self._lock.acquire(timeout=5)
        self._entries.expect_source()
        super().start()

    def stop(self) -> None:
        super().stop()
        self._lock.release()

    def _follow(self) -> Iterator[None]:
        topic_id = ensure_topics(self._settings).topic_ids[self._partition.topic]
        with Reader(self._settings) as reader, suppress(_Stopped):
            reader.assign({self._partition: None})
            everything = self._read(reader, self._end())
            self._entries.follow(
                topic_id, {key: value for key, value in everything.items() if value is not None}
            )
            while True:
                queued = self._entries.next_queued()
                self.ready = self.ready or queued is None
                if queued is None:
                    self._catch_up(reader, 0)
                else:
                    self._entries.settle(queued[0], refused=not self._publish(reader, queued[1]))
                yield

    def _publish(self, reader: Reader, change: ModelChange) -> bool:
        with Writer(self._settings, self._partition.topic) as writer:
            self._catch_up(reader, self._end())
            if all(self._entries.get(key) == value for key, value in change.items()):
                return True  # Such as after an attempt whose outcome was unknown.
            if self._entries.superseded(change):
                return False
            pairs = [pair for key in change for pair in to_pieces(key, change[key], self._entries.get(key))]
            ends = writer.write([Records.of(self._partition.topic, pairs, 0)])
        self._catch_up(reader, ends[self._partition])
        return True

    def _catch_up(self, reader: Reader, end: int) -> None:
        if entries := self._read(reader, end):
            self._entries.apply(entries)

    def _read(self, reader: Reader, end: int) -> dict[str, bytes | None]:
        """Read at least to `end`, and stop only between transactions."""
        pieces: Pieces = {}
        done = end == 0
        while not self.stopping.is_set():
            for batch in reader.poll(0.1):
                pieces.update(batch.pairs())
                done = batch.at_end and batch.next_offset >= end
            if done:
                return from_pieces(pieces)
        raise _Stopped

    def _end(self) -> int:
        with clients.admin(self._settings) as admin:
            return end_offsets(admin, [self._partition])[self._partition]
