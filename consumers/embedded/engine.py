"""The engine on a data folder, with no broker: a commit is one SQLite transaction."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

import pyarrow as pa
from filelock import FileLock, Timeout

from ...online.engine.entries import Entry
from ...online.engine.settings import SessionSettings
from ...online.schema import erasure
from ...storage.archive import catalogue
from ...storage.archive.archive import Archive
from ...storage.database import Database
from ...storage.models import ModelStore
from ...storage.users import UserStore, stored_shard
from ..decoded import Decoded, rejects_table
from ..transport import Commit

_TABLES = """
CREATE TABLE IF NOT EXISTS file_marks (key TEXT PRIMARY KEY, mark BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS erasure_requests (id INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT NOT NULL);
-- Requests that found no such user, until the one who asked has heard.
CREATE TABLE IF NOT EXISTS erasure_misses (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS transport (name TEXT NOT NULL);
"""
_UNWRITTEN_BYTES = 64 << 20


class FolderError(Exception):
    """This engine cannot have the data folder. The message is for users."""


class FolderInUseError(FolderError):
    pass


def claim_folder(database: Database, transport: str, wait_seconds: float = 2.0) -> FileLock:
    """Become the one engine of a folder, until the lock is released or the process ends.

    A folder belongs to the transport, "embedded" or "kafka", that first claimed it.
    """
    database.define(_TABLES)
    with database.write() as connection:
        connection.execute(
            "INSERT INTO transport SELECT ? WHERE NOT EXISTS (SELECT * FROM transport)", (transport,)
        )
        (owner,) = connection.execute("SELECT name FROM transport").fetchone()
    if owner != transport:
        use = (
            "is a Kafka cluster's: pass --kafka" if owner == "kafka" else "holds embedded data: drop --kafka"
        )
        raise FolderError(f"The data folder {database.folder} {use}, or choose another folder with --data.")
    lock = FileLock(database.folder / "engine.lock", thread_local=False)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise FolderInUseError(
            f"Another Playstyle engine is using the data folder {database.folder}."
            " Stop it, send it the events with `playstyle send`, or choose another folder with --data."
        ) from None
    return lock


@dataclass
class _Unwritten:
    """What goes into the next transaction, besides the users."""

    rows: list[catalogue.PackedRows] = field(default_factory=list)
    marks: dict[str, bytes] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rows or self.marks)


class EmbeddedEngine:
    """Commits on the caller's thread. Use it as a context manager, or call `close`.

    `bulk` is for input that can be read again from its marks. Commits then reach the disk only with a
    checkpoint, which spares writing each delta and wiping it again.
    """

    def __init__(
        self,
        archive: Archive,
        models: ModelStore,
        settings: SessionSettings,
        wait_seconds: float = 2.0,
        bulk: bool = False,
    ) -> None:
        self._database, self._archive, self._models = archive.database, archive, models
        self._settings, self._bulk = settings, bulk
        self._lock = claim_folder(self._database, "embedded", wait_seconds)
        self._store = UserStore(self._database)
        self._load()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def marks(self) -> dict[str, bytes]:
        """How far each file has been read, as committed with its events."""
        return dict(self._database.connection.execute("SELECT key, mark FROM file_marks"))

    def commit(
        self, decoded: Decoded, marks: Mapping[str, bytes] | None = None, closing: bool = False
    ) -> Commit:
        """Take in some input, and any timers and erasures that are due. If it raises, nothing was taken.

        The step's `duplicate` mask begins with the input's events.
        """
        began = time.monotonic()
        if self._failed:
            self._load()
        self._failed = True
        shard, model, unwritten = self.shard, self._models.serving(), self._unwritten
        requests = self._database.connection.execute("SELECT id, user_id FROM erasure_requests").fetchall()
        events = pa.concat_tables([decoded.events, *[erasure(user_id) for _, user_id in requests]])
        strangers = {user_id for _, user_id in requests if not self._knows(user_id, decoded)}
        delta = shard.plan(events.combine_chunks(), model, closing)
        step = delta and shard.run(delta, model)
        recorded_ms = step.header.recorded_ms if step else int(1000 * time.time())
        unwritten.marks |= marks or {}
        if step:
            unwritten.rows += Archive.pack(step.sessions, step.purchases)
        if decoded.rejects:
            # Dated just before the step, so that an erasure in it covers them.
            unwritten.rows += Archive.pack(rejects=rejects_table(decoded.rejects, recorded_ms - 1))
        # An erasure is written as a checkpoint, since the deltas before it hold the user's events.
        checkpoint = bool(step and (shard.checkpoint_due or step.erased))
        checkpoint |= sum(len(entry.data) for entry in unwritten.rows) > _UNWRITTEN_BYTES
        if checkpoint or (not self._bulk and (step or unwritten)):
            with self._writing() as connection:
                if checkpoint:
                    self._write_checkpoint([*shard.checkpoint(), *(step.changes.items() if step else ())])
                elif delta:
                    self._store.add_delta(0, delta.header.sequence, delta.encode())
                self._archive.erase(step.erased if step else (), recorded_ms)
                for request, user_id in requests:
                    connection.execute("DELETE FROM erasure_requests WHERE id = ?", (request,))
                    if user_id in strangers:
                        connection.execute("INSERT INTO erasure_misses VALUES (?)", (request,))
        counts = decoded.counts
        if step:
            shard.apply(step)
            counts += step.counts
        if checkpoint:
            shard.checkpointed()
        self._failed = False
        return Commit(counts, decoded.rejects, [step] if step else [], time.monotonic() - began, None)

    def probe(self) -> None:
        """Raise unless the disk has room for a commit: an idle engine writes nothing that would show it."""
        with self._database.write() as connection:
            connection.execute("INSERT OR REPLACE INTO file_marks VALUES ('', randomblob(1 << 20))")
        with self._database.write() as connection:
            connection.execute("DELETE FROM file_marks WHERE key = ''")

    def close_sessions(self) -> None:
        """Publish every open session, as at the end of a file. Later events may still continue them."""
        while self.commit(Decoded(), closing=True).steps:
            pass

    def close(self) -> None:
        try:
            if not self._failed and (self._unwritten or self.shard.sequence > self.shard.checkpoint_sequence):
                with self._writing():
                    self._write_checkpoint(self.shard.checkpoint())
        finally:
            self._lock.release()

    def _knows(self, user_id: str, arriving: Decoded) -> bool:
        return self.shard.player(user_id).known or arriving.events["user_id"].index(user_id).as_py() >= 0

    def _load(self) -> None:
        self.shard = stored_shard(self._store, 0, self._settings, self._models.get)
        self._unwritten, self._failed = _Unwritten(), False

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that takes with it all that is unwritten."""
        with self._database.write() as connection:
            yield connection
            self._archive.add(self._unwritten.rows)
            connection.executemany(
                "INSERT OR REPLACE INTO file_marks VALUES (?, ?)", self._unwritten.marks.items()
            )
        self._unwritten = _Unwritten()

    def _write_checkpoint(self, entries: list[Entry]) -> None:
        self._store.write(0, entries)
        self._store.drop_deltas(0)


def forget(archive: Archive, models: ModelStore, settings: SessionSettings, user_id: str) -> bool:
    """Erase a user, by way of the folder's engine if one is running. Returns whether they were known."""
    database = archive.database
    with suppress(FolderInUseError):
        claim_folder(database, "embedded", 0).release()
    with database.write() as connection:
        request = connection.execute("INSERT INTO erasure_requests VALUES (NULL, ?)", (user_id,)).lastrowid
    query = "SELECT 1 FROM erasure_requests WHERE id = ?"
    while database.connection.execute(query, (request,)).fetchall():
        with (
            suppress(FolderInUseError),
            EmbeddedEngine(archive, models, settings, wait_seconds=0.2) as engine,
        ):
            engine.commit(Decoded())
    with database.write() as connection:
        missed = connection.execute("DELETE FROM erasure_misses WHERE id = ?", (request,)).rowcount
    archive.maintain(force=True)
    database.scrub()
    return not missed
