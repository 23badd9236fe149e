"""The keys and values behind the model store, and how a change to them takes effect.

Embedded, a change is one SQLite transaction. In a cluster the model topic decides the order of
changes: one waits in an outbox until the running service has relayed it and read it back.
"""

import time
from collections.abc import Mapping

import msgspec
from filelock import FileLock, Timeout

from .database import Database

ModelChange = Mapping[str, bytes | None]  # None deletes a key.

VERSION = "version/"
_RELAY_SECONDS = 60

_TABLES = """
CREATE TABLE IF NOT EXISTS model_entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS model_outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, refused INTEGER NOT NULL, change BLOB NOT NULL);
-- `stamp` rises with every change. `source` identifies the topic that is followed, if any.
CREATE TABLE IF NOT EXISTS model_state (
    id INTEGER PRIMARY KEY CHECK (id = 1), stamp INTEGER NOT NULL, source TEXT);
"""


class ModelError(Exception):
    """A change to the models cannot be made. The message is for users."""


class SupersededError(ModelError):
    def __init__(self) -> None:
        super().__init__("Another refit published a model first, so this one's was dropped.")


class UnconfirmedError(ModelError):
    """The change is queued, and takes effect when it reaches Kafka."""


class ModelEntries:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.define(_TABLES)

    def stamp(self) -> int:
        return self._database.connection.execute("SELECT total(stamp) FROM model_state").fetchone()[0]

    def get(self, key: str) -> bytes | None:
        row = self._database.connection.execute(
            "SELECT value FROM model_entries WHERE key = ?", (key,)
        ).fetchone()
        return row and row[0]

    def under(self, prefix: str) -> list[str]:
        """What follows the prefix in the keys that have it, in order."""
        query = "SELECT key FROM model_entries WHERE substr(key, 1, ?) = ? ORDER BY key"
        return [
            key[len(prefix) :] for (key,) in self._database.connection.execute(query, (len(prefix), prefix))
        ]

    def versions(self) -> list[int]:
        return sorted(int(number) for number in self.under(VERSION))

    def submit(self, change: ModelChange) -> None:
        """Make a change, all or nothing. It is in effect here on return."""
        with self._database.write() as connection:
            if self.source() is None:
                if self.superseded(change):
                    raise SupersededError
                self.apply(change)
                return
            ticket = self.queue(change)
        deadline = time.monotonic() + _RELAY_SECONDS
        while row := connection.execute(
            "SELECT refused FROM model_outbox WHERE id = ?", (ticket,)
        ).fetchone():
            if row[0]:
                self.settle(ticket, refused=False)
                raise SupersededError
            if not self._relayed():
                raise UnconfirmedError(
                    "This data folder belongs to a Kafka cluster, and no service runs on it. "
                    "The change is queued, and takes effect when one starts."
                )
            if time.monotonic() > deadline:
                raise UnconfirmedError("Kafka has not confirmed the change. It stays queued until it does.")
            time.sleep(0.05)

    def superseded(self, change: ModelChange) -> bool:
        """Whether the change brings a version whose number has been taken."""
        new = [int(key[len(VERSION) :]) for key, value in change.items() if value and key.startswith(VERSION)]
        return bool(new) and min(new) <= max(self.versions(), default=0)

    def apply(self, change: ModelChange) -> None:
        with self._database.write() as connection:
            for key, value in change.items():
                if value is None:
                    connection.execute("DELETE FROM model_entries WHERE key = ?", (key,))
                else:
                    connection.execute("INSERT OR REPLACE INTO model_entries VALUES (?, ?)", (key, value))
            connection.execute(
                "INSERT INTO model_state VALUES (1, 1, NULL) ON CONFLICT DO UPDATE SET stamp = stamp + 1"
            )

    # The rest is for the relay between this store and the model topic.

    def relay_lock(self) -> FileLock:
        """Held by the relay while it runs."""
        return FileLock(self._database.folder / "model-relay.lock", thread_local=False)

    def expect_source(self) -> None:
        """Queue changes from now on, although no topic may have been reached yet."""
        with self._database.write() as connection:
            self.apply({})
            connection.execute("UPDATE model_state SET source = coalesce(source, '')")

    def source(self) -> str | None:
        return self._database.connection.execute("SELECT max(source) FROM model_state").fetchone()[0]

    def follow(self, source: str, entries: Mapping[str, bytes]) -> None:
        """Hold just what the topic holds. A topic that is new and empty is given this store's models."""
        with self._database.write() as connection:
            own = {key: self.get(key) for key in self.under("")}
            if own and not entries and self.source() != source:
                self.queue(own)
            self.apply(dict.fromkeys(own.keys() - entries.keys()))
            self.apply({key: value for key, value in entries.items() if own.get(key) != value})
            connection.execute("UPDATE model_state SET source = ?", (source,))

    def queue(self, change: ModelChange) -> int:
        with self._database.write() as connection:
            query = "INSERT INTO model_outbox VALUES (NULL, 0, ?) RETURNING id"
            return connection.execute(query, (msgspec.msgpack.encode(change),)).fetchall()[0][0]

    def next_queued(self) -> tuple[int, ModelChange] | None:
        query = "SELECT id, change FROM model_outbox WHERE NOT refused ORDER BY id LIMIT 1"
        row = self._database.connection.execute(query).fetchone()
        return row and (row[0], msgspec.msgpack.decode(row[1], type=dict[str, bytes | None]))

    def settle(self, ticket: int, *, refused: bool) -> None:
        with self._database.write() as connection:
            if refused:
                connection.execute(
                    "UPDATE model_outbox SET refused = 1, change = x'' WHERE id = ?", (ticket,)
                )
            else:
                connection.execute("DELETE FROM model_outbox WHERE id = ?", (ticket,))

    def _relayed(self) -> bool:
        try:
            with self.relay_lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
