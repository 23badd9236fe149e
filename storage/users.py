"""The user store: each shard's entries as of its last checkpoint, and the deltas since."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from ..online.engine.delta import Delta
from ..online.engine.entries import PLAY, Entry
from ..online.engine.settings import SessionSettings
from ..online.engine.shard import Shard
from ..online.model import Model
from ..online.sessions.state import due_ms
from .database import Database

_AFTER_PLAY = b"q"
_LOOKUPS = 500  # Keys in one query.


class UserStore:
    """Checkpointed entries and the deltas since, in SQLite. Writes join the caller's transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        database.define(
            """
            CREATE TABLE IF NOT EXISTS state (
                shard INTEGER NOT NULL, key BLOB NOT NULL, due_ms INTEGER NOT NULL, value BLOB NOT NULL,
                UNIQUE (shard, key)
            );
            CREATE INDEX IF NOT EXISTS state_due ON state (shard, due_ms) WHERE due_ms > 0;
            CREATE TABLE IF NOT EXISTS deltas (
                shard INTEGER NOT NULL, sequence INTEGER NOT NULL, delta BLOB NOT NULL,
                UNIQUE (shard, sequence)
            );
            """
        )

    def get(self, shard: int, key: bytes) -> bytes | None:
        query = "SELECT value FROM state WHERE shard = ? AND key = ?"
        row = self.database.connection.execute(query, (shard, key)).fetchone()
        return row and row[0]

    def get_many(self, shard: int, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), _LOOKUPS):
            some = keys[start : start + _LOOKUPS]
            query = f"SELECT key, value FROM state WHERE shard = ? AND key IN ({','.join('?' * len(some))})"
            found.update(self.database.connection.execute(query, (shard, *some)))
        return found

    def write(self, shard: int, entries: Iterable[Entry]) -> None:
        latest = dict(entries)
        with self.database.write() as connection:
            connection.executemany(
                "INSERT INTO state VALUES (?, ?, ?, ?)"
                " ON CONFLICT (shard, key) DO UPDATE SET due_ms = excluded.due_ms, value = excluded.value",
                [
                    (shard, key, due_ms(value) if key[:1] == PLAY else 0, value)
                    for key in sorted(latest)
                    if (value := latest[key]) is not None
                ],
            )
            connection.executemany(
                "DELETE FROM state WHERE shard = ? AND key = ?",
                [(shard, key) for key, value in latest.items() if value is None],
            )

    def clear(self, shard: int) -> None:
        with self.database.write() as connection:
            connection.execute("DELETE FROM state WHERE shard = ?", (shard,))
            self.drop_deltas(shard)

    def add_delta(self, shard: int, sequence: int, delta: bytes) -> None:
        with self.database.write() as connection:
            connection.execute("INSERT OR REPLACE INTO deltas VALUES (?, ?, ?)", (shard, sequence, delta))

    def deltas(self, shard: int, after: int) -> Iterator[bytes]:
        query = "SELECT delta FROM deltas WHERE shard = ? AND sequence > ? ORDER BY sequence"
        return (delta for (delta,) in self.database.connection.execute(query, (shard, after)))

    def drop_deltas(self, shard: int) -> None:
        with self.database.write() as connection:
            connection.execute("DELETE FROM deltas WHERE shard = ?", (shard,))

    def shards(self) -> list[int]:
        """The shards that have anything here."""
        rows = self.database.connection.execute("SELECT shard FROM state UNION SELECT shard FROM deltas")
        return [shard for (shard,) in rows]

    def users_after(self, shard: int, key: bytes, limit: int) -> list[bytes]:
        query = "SELECT key FROM state WHERE shard = ? AND key > ? AND key < ? ORDER BY key LIMIT ?"
        return [key for (key,) in self.database.connection.execute(query, (shard, key, _AFTER_PLAY, limit))]

    def users_due(self, shard: int, clock_ms: int, but: Mapping[bytes, object], limit: int) -> list[bytes]:
        query = "SELECT key FROM state INDEXED BY state_due WHERE shard = ? AND due_ms > 0 AND due_ms <= ?"
        rows = self.database.connection.execute(query, (shard, clock_ms))
        try:
            return list(islice((key for (key,) in rows if key not in but), limit))
        finally:
            rows.close()


def stored_shard(
    store: UserStore,
    index: int,
    settings: SessionSettings,
    models: Callable[[int], Model | None],
    now: Callable[[], float] = time.time,
) -> Shard:
    """A shard as last committed. Beside a running engine, make and use it inside one database snapshot."""
    shard = Shard(store, index, settings, now=now)
    for delta in store.deltas(index, shard.sequence):
        shard.replay(Delta.decode(delta), models)
    return shard
