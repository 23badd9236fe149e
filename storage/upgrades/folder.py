"""Opens a data folder of any released format. An upgrade is one transaction, so a kill undoes it whole."""

import logging
from functools import partial
from pathlib import Path

from filelock import FileLock

from ..archive.archive import Archive
from ..archive.settings import ArchiveSettings
from ..database import FORMAT_VERSION, Database
from ..lock import FolderInUseError, lock_folder, transport_of
from ..models import ModelStore
from ..users import UserStore
from .deltas import upgrade_delta
from .entries import upgrade_entries
from .mending import mend_shard

log = logging.getLogger(__name__)

_ENTRIES_AT_ONCE = 2048


def open_folder(folder: Path, archive: ArchiveSettings) -> Database:
    database = Database(folder)
    if database.format < FORMAT_VERSION:
        with FileLock(folder / "upgrade.lock"):
            if database.format < FORMAT_VERSION:
                _upgrade(database, Archive(database, archive))
    return database


def _upgrade(database: Database, archive: Archive) -> None:
    try:
        lock = lock_folder(database.folder, wait_seconds=2)
    except FolderInUseError:
        raise FolderInUseError(
            f"An earlier release of Playstyle is using the data folder {database.folder}."
            " Stop it, so that this one can upgrade the folder."
        ) from None
    log.info("Upgrading the data folder %s. Earlier releases will no longer open it.", database.folder)
    store, models, transport = UserStore(database), ModelStore(database), transport_of(database)
    try:
        with database.write() as connection:
            _upgrade_store(store)
            if transport == "embedded":  # A cluster's folder only mirrors the state topic.
                mend_shard(store, archive, models)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    finally:
        lock.release()
    database.scrub()


def _upgrade_store(store: UserStore) -> None:
    connection = store.database.connection
    query = "SELECT key, value FROM state WHERE shard = ? AND key > ? ORDER BY key LIMIT ?"
    for shard in store.shards():
        after = b""
        while entries := connection.execute(query, (shard, after, _ENTRIES_AT_ONCE)).fetchall():
            store.write(shard, upgrade_entries(entries, partial(store.get, shard)))
            after = entries[-1][0]
    connection.create_function("upgrade_delta", 1, upgrade_delta)
    connection.execute("UPDATE deltas SET delta = upgrade_delta(delta)")
