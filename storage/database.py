"""The data folder's SQLite database: connections, transactions and the format version."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..online.formats import check_format

FORMAT_VERSION = 2
FILE_NAME = "playstyle.db"


class Database:
    """One connection for each thread. Each store creates its own tables with `define`.

    A folder that an earlier release may have written is first opened by `upgrades.folder.open_folder`.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder = folder
        self._local = threading.local()
        found = self.format
        check_format(f"The data folder {folder}", found, FORMAT_VERSION)
        if found == 0:
            # A user's record takes a few kB, and a checkpoint costs mostly by the page.
            self.connection.executescript(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                f"PRAGMA user_version = {FORMAT_VERSION};"
            )

    @property
    def format(self) -> int:
        return self.connection.execute("PRAGMA user_version").fetchone()[0]

    @property
    def connection(self) -> sqlite3.Connection:
        try:
            return self._local.connection
        except AttributeError:
            connection = sqlite3.connect(self.folder / FILE_NAME, timeout=60, isolation_level=None)
            # secure_delete overwrites freed space, so that an erased user leaves no bytes behind.
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA cache_size = -16384;"
                "PRAGMA journal_size_limit = 67108864;"
            )
            self._local.connection = connection
            return connection

    def define(self, tables: str) -> None:
        """Run `CREATE ... IF NOT EXISTS` statements."""
        self.connection.executescript(tables)

    def relax(self) -> None:
        """Let this thread's commits return before the disk has them. A power cut may undo the last, whole."""
        self.connection.execute("PRAGMA synchronous = NORMAL")

    def scrub(self) -> None:
        """Empty the write-ahead log, which may hold deleted rows. Readers at work can put this off."""
        self.connection.executescript(
            "PRAGMA busy_timeout = 2000; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 60000;"
        )

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A write transaction. One begun inside another joins it."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """All reads of this thread inside see one committed state."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        connection = self.connection
        if connection.in_transaction:
            yield connection
            return
        connection.execute(begin)
        with connection:
            yield connection
