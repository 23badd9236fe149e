"""A shard's entries: the keys and values that hold its state.

A key is a letter for its kind and then a name. The same keys and values go to Kafka's state topic.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from operator import is_
from typing import Any, Protocol

from ..sessions.state import due_ms

PLAY, PAST, SHOP = USER_KINDS = b"p", b"h", b"s"  # The name is the user's id.
TRAIL, NAMES, META = b"t", b"n", b"m"
_ENTRY_BYTES = 150  # What Python spends on an entry besides its value.

Entry = tuple[bytes, bytes | None]  # A value of None deletes.


class Store(Protocol):
    """Shards' entries as of their last checkpoints. The engine only reads it."""

    def get(self, shard: int, key: bytes) -> bytes | None: ...

    def get_many(self, shard: int, keys: Sequence[bytes]) -> dict[bytes, bytes]: ...

    def users_after(self, shard: int, key: bytes, limit: int) -> list[bytes]:
        """The next PLAY keys, in order."""
        ...

    def users_due(self, shard: int, clock_ms: int, but: Mapping[bytes, object], limit: int) -> list[bytes]:
        """The PLAY keys of users whose timer has run out, apart from some."""
        ...


class EmptyStore:
    def get(self, shard: int, key: bytes) -> bytes | None:
        return None

    def get_many(self, shard: int, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {}

    def users_after(self, shard: int, key: bytes, limit: int) -> list[bytes]:
        return []

    def users_due(self, shard: int, clock_ms: int, but: Mapping[bytes, object], limit: int) -> list[bytes]:
        return []


class Entries:
    """One shard's entries as they stand: changes in memory, over the store.

    One thread changes them, and any may read.
    """

    def __init__(self, store: Store, shard: int) -> None:
        self._store, self._shard = store, shard
        self.changed: dict[bytes, bytes | None] = {}
        self._most_bytes, self._full = 0, False
        self._earliest_due_ms = 0  # No changed user is due before this.

    def get(self, key: bytes) -> bytes | None:
        changed = self.changed
        return changed[key] if key in changed else self._store.get(self._shard, key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        changed = self.changed
        found: list[Any] = list(
            map(changed.get, keys, keys)
        )  # A key stands for itself where it is unchanged.
        unchanged = list(compress(keys, map(is_, found, keys)))
        if not unchanged:
            return found
        stored = self._store.get_many(self._shard, unchanged)
        return [stored.get(key) if value is key else value for key, value in zip(keys, found, strict=True)]

    def update(self, changes: Mapping[bytes, bytes | None], earliest_due_ms: int) -> None:
        self.changed.update(changes)
        self._most_bytes += _size(changes)
        self._earliest_due_ms = min(self._earliest_due_ms, earliest_due_ms)

    def nearly_fill(self, room_bytes: int) -> bool:
        """Whether the changes do. They are measured only when that is in doubt."""
        if self._most_bytes >= room_bytes:
            self._most_bytes = _size(self.changed)
            self._full = self._most_bytes >= 0.9 * room_bytes
        return self._full

    def checkpointed(self) -> None:
        """The store now holds every change."""
        self.changed, self._most_bytes, self._full = {}, 0, False

    def users_due(self, clock_ms: int, limit: int) -> list[bytes]:
        """The keys of users with an open session that has timed out."""
        due: list[bytes] = []
        if self._earliest_due_ms <= clock_ms:
            times = {key: time for key, value in self._changed_users() if (time := due_ms(value))}
            self._earliest_due_ms = min(times.values(), default=2**63)
            due = [key for key, time in times.items() if time <= clock_ms][:limit]
        return due + self._store.users_due(self._shard, clock_ms, self.changed, limit - len(due))

    def users(self) -> Iterator[bytes]:
        """Every user's key, in order. Changes may go on meanwhile; an erased user may be listed."""
        last = None
        for key in heapq.merge(sorted(key for key, _ in self._changed_users()), self._stored_users()):
            if key != last:
                yield key
            last = key

    def _changed_users(self) -> Iterator[tuple[bytes, bytes]]:
        return ((key, value) for key, value in self.changed.items() if value and key[:1] == PLAY)

    def _stored_users(self) -> Iterator[bytes]:
        after = PLAY
        while keys := self._store.users_after(self._shard, after, 10_000):
            yield from keys
            after = keys[-1]


def _size(entries: Mapping[bytes, bytes | None]) -> int:
    return sum(map(len, filter(None, entries.values()))) + _ENTRY_BYTES * len(entries)
