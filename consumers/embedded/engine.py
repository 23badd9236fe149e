"""The engine on a data folder, with no broker: a commit is one SQLite transaction."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Self

import pyarrow as pa

from ...online.engine.settings import SessionSettings
from ...online.engine.step import Step
from ...online.schema import erasure
from ...storage.archive import catalogue
from ...storage.archive.archive import Archive
from ...storage.lock import claim_folder
from ...storage.models import ModelStore
from ...storage.users import UserStore, stored_shard
from ..commit import commit
from ..decoded import Decoded, Reject, rejects_table
from ..transport import Commit

TABLES = """
CREATE TABLE IF NOT EXISTS file_marks (key TEXT PRIMARY KEY, mark BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS erasure_requests (id INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT NOT NULL);
-- Requests that found no such user, until the one who asked has heard.
CREATE TABLE IF NOT EXISTS erasure_misses (id INTEGER PRIMARY KEY);
"""
_UNWRITTEN_BYTES = 64 << 20


@dataclass
class _Unwritten:
    """What goes into the next transaction, besides the users."""

    rows: list[catalogue.PackedRows] = field(default_factory=list)
    marks: dict[str, bytes] = field(default_factory=dict)
    requests: dict[int, bool] = field(default_factory=dict)  # Erasures done, and whether each found its user.

    def __bool__(self) -> bool:
        return bool(self.rows or self.marks)


class EmbeddedEngine:
    """Commits on the caller's thread. Use it as a context manager, or call `close`."""

    def __init__(
        self, archive: Archive, models: ModelStore, settings: SessionSettings, wait_seconds: float = 2.0
    ) -> None:
        self._database, self._archive, self._models = archive.database, archive, models
        self._settings = settings
        self._lock = claim_folder(self._database, "embedded", wait_seconds)
        self._database.define(TABLES)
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
        if self._failed:
            self._load()
        self._failed = True
        self._unwritten.marks |= marks or {}
        requests = self._database.connection.execute("SELECT id, user_id FROM erasure_requests").fetchall()
        self._unwritten.requests = {request: self._knows(user_id, decoded) for request, user_id in requests}
        events = pa.concat_tables([decoded.events, *[erasure(user_id) for _, user_id in requests]])
        work, store = [(self.shard, events.combine_chunks())], partial(self._store_steps, decoded.rejects)
        done = commit(work, decoded, self._models.serving(), store, closing)
        if self._stored_sequence > self.shard.checkpoint_sequence:
            self.shard.checkpointed()
        self._failed = False
        return done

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
                self._write_checkpoint(None)
        finally:
            self._lock.release()

    def _knows(self, user_id: str, arriving: Decoded) -> bool:
        return self.shard.player(user_id).known or arriving.events["user_id"].index(user_id).as_py() >= 0

    def _load(self) -> None:
        self.shard = stored_shard(self._store, 0, self._settings, self._models.get)
        self._stored_sequence = self.shard.checkpoint_sequence  # Of the checkpoint on disk.
        self._unwritten, self._failed = _Unwritten(), False

    def _store_steps(self, rejects: Sequence[Reject], steps: Sequence[Step]) -> None:
        step, unwritten = steps[0] if steps else None, self._unwritten
        recorded_ms = step.header.recorded_ms if step else int(1000 * time.time())
        if step:
            unwritten.rows += Archive.pack(step.sessions, step.purchases)
        if rejects:  # Dated just before the step, so that an erasure in it covers them.
            unwritten.rows += Archive.pack(rejects=rejects_table(rejects, recorded_ms - 1))
        # An erasure is written as a checkpoint, since the deltas before it hold the user's events.
        due = step and (self.shard.checkpoint_due or step.erased)
        if due or sum(len(rows.data) for rows in unwritten.rows) > _UNWRITTEN_BYTES:
            self._write_checkpoint(step)
        else:
            self._write_delta(step)

    def _write_delta(self, step: Step | None) -> None:
        if step or self._unwritten:
            with self._writing():
                if step:
                    self._store.add_delta(0, step.header.sequence, step.delta.encode())

    def _write_checkpoint(self, step: Step | None) -> None:
        """Of the shard as it will stand after the step."""
        with self._writing():
            self._store.write(0, [*self.shard.checkpoint(), *(step.changes.items() if step else ())])
            self._store.drop_deltas(0)
            if step:
                self._archive.erase(step.erased, step.header.recorded_ms)
        self._stored_sequence = step.header.sequence if step else self.shard.sequence

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A transaction that takes with it all that is unwritten."""
        with self._database.write() as connection:
            yield
            self._archive.add(self._unwritten.rows)
            connection.executemany(
                "INSERT OR REPLACE INTO file_marks VALUES (?, ?)", self._unwritten.marks.items()
            )
            for request, known in self._unwritten.requests.items():
                connection.execute("DELETE FROM erasure_requests WHERE id = ?", (request,))
                if not known:
                    connection.execute("INSERT INTO erasure_misses VALUES (?)", (request,))
        self._unwritten = _Unwritten()


class BulkEngine(EmbeddedEngine):
    """For input that can be read again from its marks. Commits reach the disk only with a checkpoint."""

    def _write_delta(self, step: Step | None) -> None:
        """This spares writing each delta and wiping it again."""
