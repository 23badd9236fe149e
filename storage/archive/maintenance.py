"""The archive's housekeeping. Files are written outside any transaction, then listed in a short one."""

import logging
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import pyarrow as pa
from filelock import FileLock, ReadWriteLock, Timeout

from ..database import Database
from . import catalogue, manifest
from .erasure import Erasures
from .location import Location
from .parts import SCHEMAS, File, Part, RowKind, stored_schema
from .settings import ArchiveSettings

log = logging.getLogger(__name__)

READERS_LOCK = "archive-readers.lock"
_FLUSH_ENTRIES = 300  # Each one costs every reader a little, however few its rows.
_FLUSH_AGE_MS = 600_000
_FAN_IN = 8  # This many runs of like size become one, so a row is rewritten log(N) times.
_SMALLEST_TIER_BYTES = 1 << 16
_PURGE_REST = 10  # Erasure rewrites files, so it takes at most a tenth of the time.
_EXPIRY_SLACK = 0.1  # Of the retention: how long an expired row's bytes may wait for their neighbours.
# Rejects have no id, so a copy of one could not be told from the same one read again from Kafka.
_RECOVERED: tuple[RowKind, ...] = ("sessions", "purchases")
_DAY_MS = 86_400_000


def _retention_ms(settings: ArchiveSettings, kind: RowKind) -> float:
    return _DAY_MS * (settings.reject_retention_days if kind == "rejects" else settings.retention_days)


def expiry_ms(settings: ArchiveSettings, kind: RowKind, now: float) -> int:
    """Rows recorded before this have expired."""
    retention_ms = _retention_ms(settings, kind)
    return int(max(0, now * 1000 - retention_ms)) if retention_ms else 0


class Maintenance:
    def __init__(
        self, database: Database, location: Location, part_bytes: int, clock: Callable[[], float]
    ) -> None:
        self._database = database
        self._location = location
        self._part_bytes = part_bytes
        self._clock = clock
        self._lock = FileLock(database.folder / "archive-maintenance.lock")
        self._next_purge = 0.0
        self._location_checked = False
        self._in_manifest: list[File] = []

    def run(self, force: bool) -> None:
        try:
            self._lock.acquire(blocking=force)
        except Timeout:
            return
        try:
            if force or time.monotonic() >= self._next_purge:
                self._purge()
            for kind in SCHEMAS:
                self._flush(kind, force)
                self._expire(kind)
                self._compact(kind)
            self._empty_trash(wait_seconds=10 if force else 0)
        finally:
            self._lock.release()

    def join(self, cluster: str) -> None:
        with self._lock:
            connection = self._database.connection
            known = manifest.member(connection)
            with self._database.write():
                manifest.enrol(connection, cluster)
            empty = not any(catalogue.flushed_rows(connection, kind) for kind in _RECOVERED)
            source = manifest.freshest(self._location, cluster) if empty else None
            if source is None or source.member == known:
                return
            log.warning(
                "Copying the archive in %r/%s. If its refit role is gone for good, delete that folder "
                "afterwards: nothing else will, and erasures no longer reach it.",
                self._location,
                source.member.folder,
            )
            copies = [
                copy
                for kind in _RECOVERED
                for copy in self._live_copy(kind, [file for file in source.files if file.kind == kind], kind)
            ]
            with self._database.write():
                catalogue.replace_files(connection, (), copies)
                for file in copies:
                    catalogue.count_flushed(connection, file.kind, file.rows)

    def _flush(self, kind: RowKind, force: bool) -> None:
        query = "SELECT position, size, newest_ms FROM archive_outbox WHERE kind = ? ORDER BY position"
        entries = self._database.connection.execute(query, (kind,)).fetchall()
        if not entries or not (
            force
            or len(entries) >= _FLUSH_ENTRIES
            or sum(size for _, size, _ in entries) >= self._part_bytes / 4
            or entries[0][2] < self._clock() * 1000 - _FLUSH_AGE_MS
        ):
            return
        taken = 0
        for position, size, _ in entries:
            taken += size
            if taken >= self._part_bytes / 2 or position == entries[-1][0]:
                self._flush_through(kind, position)
                taken = 0

    def _flush_through(self, kind: RowKind, position: int) -> None:
        rows = catalogue.outbox_rows(self._database.connection, kind, position)
        written = self._write(kind, uuid.uuid4().hex, self._whole(kind, (), rows).stored(rows.schema.names))
        with self._database.write() as connection:
            connection.execute(
                "DELETE FROM archive_outbox WHERE kind = ? AND position <= ?", (kind, position)
            )
            catalogue.count_flushed(connection, kind, len(rows))
            catalogue.replace_files(connection, (), written)

    def _purge(self) -> None:
        """Rewrite the files that hold rows of newly erased users."""
        connection = self._database.connection
        entries = connection.execute(
            "SELECT key, cutoff_ms FROM archive_erasures WHERE NOT purged"
        ).fetchall()
        if not entries:
            return
        started = time.monotonic()
        erasures = Erasures.of(entries)
        for kind in SCHEMAS:
            self._flush(kind, force=True)
            for file in catalogue.files(connection, kind):
                if self._holds_erased(file, erasures):
                    self._rewrite([file], file.run)
                    self._empty_trash(wait_seconds=0)
        with self._database.write():
            connection.executemany(
                "UPDATE archive_erasures SET purged = 1 WHERE key = ? AND cutoff_ms = ?", entries
            )
        self._database.scrub()
        self._next_purge = time.monotonic() + _PURGE_REST * (time.monotonic() - started)

    def _holds_erased(self, file: File, erasures: Erasures) -> bool:
        if file.kind == "rejects":
            everyone = Part(self._location, file.kind, (file,), _none(file.kind), Erasures.of([]), 0)
            return bool(erasures.cover_rejects(everyone.read()).any())
        erasures = erasures.between(file.low, file.high)
        if not (erasures.cutoffs_ms > file.oldest_ms).any():
            return False
        columns = pa.schema([("key", pa.int64()), ("recorded_ms", pa.int64())])
        rows = self._location.read(file.name, columns, erasures.keys, erasures.keys)
        return bool(erasures.cover(rows["key"].to_numpy(), rows["recorded_ms"].to_numpy()).any())

    def _expire(self, kind: RowKind) -> None:
        settings = self._location.settings
        since_ms = expiry_ms(settings, kind, self._clock())
        overdue_ms = since_ms - _EXPIRY_SLACK * _retention_ms(settings, kind)
        for file in catalogue.files(self._database.connection, kind):
            if file.newest_ms < since_ms:
                with self._database.write() as connection:
                    catalogue.replace_files(connection, [file], [])
            elif file.oldest_ms < overdue_ms:
                self._rewrite([file], file.run)

    def _compact(self, kind: RowKind) -> None:
        while files := self._crowded_tier(kind):
            self._rewrite(files, uuid.uuid4().hex)

    def _crowded_tier(self, kind: RowKind) -> list[File]:
        runs: dict[str, list[File]] = defaultdict(list)
        for file in catalogue.files(self._database.connection, kind):
            # Files of rejects never overlap, so merging large ones would gain nothing.
            if kind != "rejects" or file.size < self._part_bytes / _FAN_IN:
                runs[file.run].append(file)
        tiers: dict[int, list[list[File]]] = defaultdict(list)
        for run in runs.values():
            size = max(sum(file.size for file in run), _SMALLEST_TIER_BYTES)
            tiers[int(math.log(size / _SMALLEST_TIER_BYTES, _FAN_IN))].append(run)
        crowded = next((tier for _, tier in sorted(tiers.items()) if len(tier) >= _FAN_IN), [])
        return [file for run in crowded for file in run]

    def _rewrite(self, files: Sequence[File], run: str) -> None:
        written = self._live_copy(files[0].kind, files, run)
        with self._database.write() as connection:
            catalogue.replace_files(connection, files, written)

    def _live_copy(self, kind: RowKind, files: Sequence[File], run: str) -> list[File]:
        """Write the files' live rows anew, one part at a time."""
        written: list[File] = []
        for index, part in enumerate(self._whole(kind, files, _none(kind)).split(self._part_bytes)):
            if index:  # A long compaction must not let the outbox grow.
                for waiting in SCHEMAS:
                    self._flush(waiting, force=False)
            written += self._write(kind, run, part.stored(stored_schema(kind).names))
        return written

    def _whole(self, kind: RowKind, files: Sequence[File], pending: pa.Table) -> Part:
        erasures = catalogue.erasures(self._database.connection)
        since_ms = expiry_ms(self._location.settings, kind, self._clock())
        return Part(self._location, kind, tuple(files), pending, erasures, since_ms)

    def _write(self, kind: RowKind, run: str, rows: pa.Table) -> list[File]:
        if not len(rows):
            return []
        self._check_location()
        name = f"{kind}/{uuid.uuid4().hex}.parquet"
        if member := manifest.member(self._database.connection):
            name = f"{member.folder}/{name}"
        # Trash until it is listed, so that a kill leaves no file that nothing knows of.
        with self._database.write() as connection:
            connection.execute("INSERT INTO archive_trash VALUES (?)", (name,))
        self._location.write(name, rows)
        keys, recorded_ms = rows["key"].to_numpy(), rows["recorded_ms"].to_numpy()
        oldest_ms, newest_ms = int(recorded_ms.min()), int(recorded_ms.max())
        return [
            File(name, kind, run, int(keys[0]), int(keys[-1]), len(rows), rows.nbytes, oldest_ms, newest_ms)
        ]

    def _check_location(self) -> None:
        """A command run with the wrong `archive.url` must not scatter the archive over two places."""
        if not self._location_checked:
            query = "SELECT name FROM archive_files ORDER BY rowid DESC LIMIT 1"
            for (name,) in self._database.connection.execute(query).fetchall():
                self._location.require(name)
            self._location_checked = True

    def _update_manifest(self) -> None:
        connection = self._database.connection
        if member := manifest.member(connection):
            files = [file for kind in _RECOVERED for file in catalogue.files(connection, kind)]
            if files != self._in_manifest:
                self._check_location()
                manifest.write(self._location, member, files)
                self._in_manifest = files

    def _empty_trash(self, wait_seconds: float) -> None:
        self._update_manifest()  # First, so that it never lists a deleted file.
        names = self._database.connection.execute("SELECT name FROM archive_trash").fetchall()
        if not names:
            return
        self._check_location()
        lock = ReadWriteLock(self._database.folder / READERS_LOCK, is_singleton=False)
        with closing(lock), suppress(Timeout):
            # A moment with no reader is enough: later ones find none of these files listed.
            with lock.write_lock(timeout=wait_seconds):
                pass
            for (name,) in names:
                self._location.delete(name)
            with self._database.write() as connection:
                connection.executemany("DELETE FROM archive_trash WHERE name = ?", names)


def _none(kind: RowKind) -> pa.Table:
    return stored_schema(kind).empty_table()
