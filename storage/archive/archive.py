"""The archive of sessions, purchases and rejects.

Rows join an outbox in the caller's SQLite transaction, and `maintain` moves them to Parquet files.
The list of those files is in SQLite too, so a kill loses nothing and a reader sees one state.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pyarrow as pa
from filelock import ReadWriteLock

from ...online.user_keys import KEY_SPACE, user_key
from ..database import Database
from . import catalogue, manifest
from .location import Location
from .maintenance import READERS_LOCK, Maintenance, expiry_ms
from .parts import SCHEMAS, Part, RowKind
from .settings import ArchiveSettings


@dataclass(frozen=True)
class ArchiveTotals:
    """Counts of rows, in which each revision counts."""

    appended: dict[RowKind, int]  # Ever: these never fall.
    stored: dict[RowKind, int]  # Now, before pending erasure and expiry.
    files: int
    outbox_bytes: int
    pending_erasures: int  # Users whom no reader sees, but whose bytes are still in files.
    last_erasure_ms: int


class View:
    """The archive at one moment."""

    def __init__(self, wholes: dict[RowKind, Part], part_bytes: int) -> None:
        self._wholes = wholes
        self._part_bytes = part_bytes

    def parts(self, kind: RowKind, *, fraction: float = 1.0) -> list[Part]:
        """Parts of whole users. A `fraction` takes that share of users, the same ones every time."""
        whole = self._wholes[kind]
        if fraction < 1:
            whole = whole.between(0, int(KEY_SPACE * fraction))
        return whole.split(self._part_bytes)

    def tables(self, kind: RowKind, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Each part's rows, as `Part.read` gives them. No table is empty."""
        return (table for part in self.parts(kind) if len(table := part.read(columns)))

    def between(self, kind: RowKind, low: int, high: int) -> Part:
        """The users with keys in a range: the purchases that go with a part of the sessions."""
        return self._wholes[kind].between(low, high)

    def user(self, kind: RowKind, user_id: str) -> pa.Table:
        """One user's sessions or purchases, oldest first."""
        key = user_key(user_id)
        return self.between(kind, key, key).read()

    def rows(self, kind: RowKind) -> int:
        """An upper bound on the rows that reading gives."""
        whole = self._wholes[kind]
        return len(whole.pending) + sum(file.rows for file in whole.files)

    def newest_ms(self, kind: RowKind) -> int:
        """When the newest row was recorded; 0 if there is none."""
        whole = self._wholes[kind]
        pending = int(whole.pending["recorded_ms"].to_numpy().max(initial=0))
        return max([pending, *(file.newest_ms for file in whole.files)])


class Archive:
    def __init__(
        self,
        database: Database,
        settings: ArchiveSettings | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.database = database
        self.settings = settings or ArchiveSettings()
        self._clock = clock
        self._location = Location.of(database.folder, self.settings)
        self._part_bytes = int(self.settings.part_megabytes * (1 << 20))
        database.define(catalogue.TABLES + manifest.TABLES)
        self._maintenance = Maintenance(database, self._location, self._part_bytes, clock)

    def append(
        self,
        sessions: pa.Table | None = None,
        purchases: pa.Table | None = None,
        rejects: pa.Table | None = None,
    ) -> None:
        """Add rows with the columns of `online.schema`, in the caller's transaction if there is one."""
        self.add(self.pack(sessions, purchases, rejects))

    @staticmethod
    def pack(
        sessions: pa.Table | None = None, purchases: pa.Table | None = None, rejects: pa.Table | None = None
    ) -> list[catalogue.PackedRows]:
        """The first half of `append`: the rows compressed, for a caller that holds them a while."""
        return [
            entry
            for kind, table in zip(SCHEMAS, (sessions, purchases, rejects), strict=True)
            if table is not None and len(table)
            for entry in catalogue.pack_rows(kind, table)
        ]

    def add(self, entries: Sequence[catalogue.PackedRows]) -> None:
        if entries:
            with self.database.write() as connection:
                connection.executemany("INSERT INTO archive_outbox VALUES (NULL, ?, ?, ?, ?, ?)", entries)

    def erase(self, user_ids: Iterable[str], cutoff_ms: int) -> None:
        """Hide these users' rows with `recorded_ms < cutoff_ms` at once; `maintain` destroys them."""
        self.erase_keys((user_key(user_id), cutoff_ms) for user_id in user_ids)

    def erase_keys(self, entries: Iterable[tuple[int, int]]) -> None:
        """As `erase`, given pairs of `erasure.user_key` and cut-off."""
        if entries := list(entries):
            with self.database.write() as connection:
                connection.executemany(
                    "INSERT INTO archive_erasures VALUES (?, ?, 0) ON CONFLICT DO UPDATE"
                    " SET cutoff_ms = excluded.cutoff_ms, purged = 0 WHERE excluded.cutoff_ms > cutoff_ms",
                    entries,
                )

    def maintain(self, *, force: bool = False) -> None:
        """Do what is due: outbox to Parquet, physical erasure, expiry and compaction.

        Cheap when nothing is due. Call it outside any transaction, from any thread or process. While
        another caller is at work it returns at once; `force` waits for that one, then empties the
        outbox and carries out every erasure.
        """
        self._maintenance.run(force)

    def join(self, cluster: str) -> None:
        """Share `archive.url` with the cluster's other refit roles. An empty archive copies the freshest."""
        if self.settings.url:
            self._maintenance.join(cluster)

    @contextmanager
    def view(self, *kinds: RowKind) -> Iterator[View]:
        """The archive now, for long work: it keeps its files from deletion, and no transaction open."""
        with self._reading():
            yield self._view(kinds)

    @contextmanager
    def snapshot(self, *kinds: RowKind) -> Iterator[View]:
        """As `view`, inside a `Database.snapshot`, so that other stores' reads see the same moment."""
        with self._reading(), self.database.snapshot():
            yield self._view(kinds)

    def totals(self) -> ArchiveTotals:
        with self.database.snapshot() as connection:
            appended: dict[RowKind, int] = {}
            stored: dict[RowKind, int] = {}
            files = outbox_bytes = 0
            for kind in SCHEMAS:
                query = "SELECT count(*), total(rows), total(size) FROM {} WHERE kind = ?"
                _, waiting, size = connection.execute(query.format("archive_outbox"), (kind,)).fetchone()
                count, filed, _ = connection.execute(query.format("archive_files"), (kind,)).fetchone()
                appended[kind] = int(waiting) + catalogue.flushed_rows(connection, kind)
                stored[kind] = int(waiting + filed)
                files += count
                outbox_bytes += int(size)
            (erasures,) = connection.execute(
                "SELECT count(*) FROM archive_erasures WHERE NOT purged"
            ).fetchone()
            (erased_ms,) = connection.execute("SELECT max(cutoff_ms) FROM archive_erasures").fetchone()
        return ArchiveTotals(appended, stored, files, outbox_bytes, erasures, erased_ms or 0)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        lock = ReadWriteLock(self.database.folder / READERS_LOCK, is_singleton=False)
        with closing(lock), lock.read_lock():
            yield

    def _view(self, kinds: Sequence[RowKind]) -> View:
        with self.database.snapshot() as connection:
            erasures = catalogue.erasures(connection)
            wholes: dict[RowKind, Part] = {
                kind: Part(
                    self._location,
                    kind,
                    catalogue.files(connection, kind),
                    catalogue.outbox_rows(connection, kind),
                    erasures,
                    expiry_ms(self.settings, kind, self._clock()),
                )
                for kind in kinds or SCHEMAS
            }
        return View(wholes, self._part_bytes)
