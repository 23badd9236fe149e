"""The engine on a data folder, with no broker: a commit is one SQLite transaction."""

import time
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import Self

import pyarrow as pa
from filelock import FileLock, Timeout

from ..storage.archive import Archive
from ..storage.database import Database
from ..storage.models import ModelStore
from ..storage.users import Entry, UserStore
from .events import Counts, Decoded, erasure, rejects_table
from .settings import SessionSettings
from .shard import Shard, stored_shard
from .transport import Commit

_TABLES = """
CREATE TABLE IF NOT EXISTS file_marks (key TEXT PRIMARY KEY, mark BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS erasure_requests (id INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS transport (name TEXT NOT NULL);
"""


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


class FolderEngine:
    """Commits on the caller's thread. Use it as a context manager, or call `close`."""

    def __init__(
        self,
        archive: Archive,
        models: ModelStore,
        settings: SessionSettings,
        wait_seconds: float = 2.0,
    ) -> None:
        self._database, self._archive, self._models, self._settings = (
            archive.database,
            archive,
            models,
            settings,
        )
        self._lock = claim_folder(self._database, "embedded", wait_seconds)
        self._store = UserStore(self._database)
        self.shard = self._load()
        self._failed = False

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
            self.shard = self._load()
        self._failed = True
        shard, model = self.shard, self._models.serving()
        requests = self._database.connection.execute("SELECT id, user_id FROM erasure_requests").fetchall()
        events = pa.concat_tables([decoded.events, *[erasure(user_id) for _, user_id in requests]])
        delta = shard.plan(events.combine_chunks(), model, closing)
        step = delta and shard.run(delta, model)
        # An erasure is written as a checkpoint, since the deltas before it hold the user's events.
        checkpoint = shard.checkpoint_due or bool(step and step.erased)
        if step or decoded.rejects or marks:
            with self._database.write() as connection:
                recorded_ms = step.header.recorded_ms if step else int(1000 * time.time())
                if delta and step:
                    if checkpoint:
                        self._write_checkpoint([*shard.checkpoint(), *step.changes.items()])
                    else:
                        self._store.add_delta(0, delta.header.sequence, delta.encode())
                    self._archive.erase(step.erased, recorded_ms)
                    self._archive.append(step.sessions, step.purchases)
                if decoded.rejects:
                    # Dated just before the step, so that an erasure in it covers them.
                    self._archive.append(rejects=rejects_table(decoded.rejects, recorded_ms - 1))
                connection.executemany(
                    "INSERT OR REPLACE INTO file_marks VALUES (?, ?)", (marks or {}).items()
                )
                connection.executemany(
                    "DELETE FROM erasure_requests WHERE id = ?", [row[:1] for row in requests]
                )
        counts = Counts(filtered=decoded.filtered, rejected=len(decoded.rejects))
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
            if not self._failed and self.shard.sequence > self.shard.checkpoint_sequence:
                self._write_checkpoint(self.shard.checkpoint())
        finally:
            self._lock.release()

    def _load(self) -> Shard:
        return stored_shard(self._store, 0, self._settings, self._models.get)

    def _write_checkpoint(self, entries: list[Entry]) -> None:
        with self._database.write():
            self._store.write(0, entries)
            self._store.drop_deltas(0)


def forget(archive: Archive, models: ModelStore, settings: SessionSettings, user_id: str) -> None:
    """Erase a user from a data folder, by way of its engine if one is running. Returns once that is done."""
    database = archive.database
    with suppress(FolderInUseError):
        claim_folder(database, "embedded", 0).release()
    with database.write() as connection:
        request = connection.execute("INSERT INTO erasure_requests VALUES (NULL, ?)", (user_id,)).lastrowid
    query = "SELECT 1 FROM erasure_requests WHERE id = ?"
    while database.connection.execute(query, (request,)).fetchall():
        with suppress(FolderInUseError), FolderEngine(archive, models, settings, wait_seconds=0.2) as engine:
            engine.commit(Decoded())
    archive.maintain(force=True)
    database.scrub()
