"""Who has a data folder: one engine at a time, and always of the same transport."""

from pathlib import Path

from filelock import FileLock, Timeout

from .database import Database

_TABLE = "CREATE TABLE IF NOT EXISTS transport (name TEXT NOT NULL);"


class FolderError(Exception):
    """This engine cannot have the data folder. The message is for users."""


class FolderInUseError(FolderError):
    pass


def claim_folder(database: Database, transport: str, wait_seconds: float = 2.0) -> FileLock:
    """Become the one engine of a folder, until the lock is released or the process ends.

    A folder belongs to the transport, "embedded" or "kafka", that first claimed it.
    """
    database.define(_TABLE)
    with database.write() as connection:
        connection.execute(
            "INSERT INTO transport SELECT ? WHERE NOT EXISTS (SELECT * FROM transport)", (transport,)
        )
    if (owner := transport_of(database)) != transport:
        use = (
            "is a Kafka cluster's: pass --kafka" if owner == "kafka" else "holds embedded data: drop --kafka"
        )
        raise FolderError(f"The data folder {database.folder} {use}, or choose another folder with --data.")
    return lock_folder(database.folder, wait_seconds)


def transport_of(database: Database) -> str | None:
    """None until an engine has claimed the folder."""
    database.define(_TABLE)
    return database.connection.execute("SELECT max(name) FROM transport").fetchone()[0]


def lock_folder(folder: Path, wait_seconds: float) -> FileLock:
    lock = FileLock(folder / "engine.lock", thread_local=False)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise FolderInUseError(
            f"Another Playstyle engine is using the data folder {folder}."
            " Stop it, send it the events with `playstyle send`, or choose another folder with --data."
        ) from None
    return lock
