"""The archive's tables in SQLite: the outbox, the list of Parquet files and the erasure ledger."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...online.schema import conformed
from ...online.user_keys import user_keys
from .erasure import Erasures
from .parts import SCHEMAS, File, RowKind, stored_schema

TABLES = """
CREATE TABLE IF NOT EXISTS archive_outbox (
    position INTEGER PRIMARY KEY, kind TEXT NOT NULL, rows INTEGER NOT NULL, size INTEGER NOT NULL,
    newest_ms INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS archive_files (
    name TEXT PRIMARY KEY, kind TEXT NOT NULL, run TEXT NOT NULL, low INTEGER NOT NULL,
    high INTEGER NOT NULL, rows INTEGER NOT NULL, size INTEGER NOT NULL, oldest_ms INTEGER NOT NULL,
    newest_ms INTEGER NOT NULL);
-- Files that are replaced or half written, to be deleted when nobody reads.
CREATE TABLE IF NOT EXISTS archive_trash (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS archive_flushed (kind TEXT PRIMARY KEY, rows INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS archive_erasures (
    key INTEGER PRIMARY KEY, cutoff_ms INTEGER NOT NULL, purged INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS archive_unpurged ON archive_erasures (key) WHERE NOT purged;
CREATE INDEX IF NOT EXISTS archive_cutoffs ON archive_erasures (cutoff_ms);
"""

_ENTRY_BYTES = 8 << 20


class PackedRows(NamedTuple):
    """Some rows in the outbox. `data` is a compressed Arrow stream."""

    kind: RowKind
    rows: int
    size: int
    newest_ms: int
    data: pa.Buffer | bytes


def pack_rows(kind: RowKind, table: pa.Table) -> list[PackedRows]:
    schema = SCHEMAS[kind]
    table = conformed(table, schema)
    step = max(1, len(table) * _ENTRY_BYTES // table.nbytes)
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    entries = []
    for start in range(0, len(table), step):
        rows = table.slice(start, step)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema, options=options) as writer:
            writer.write_table(rows)
        newest_ms = int(rows["recorded_ms"].to_numpy().max())
        entries.append(PackedRows(kind, len(rows), rows.nbytes, newest_ms, sink.getvalue()))
    return entries


def outbox_rows(connection: sqlite3.Connection, kind: RowKind, through: int = 1 << 62) -> pa.Table:
    """The outbox up to a position, with keys."""
    query = "SELECT data FROM archive_outbox WHERE kind = ? AND position <= ? ORDER BY position"
    options = pa.ipc.IpcReadOptions(use_threads=False)
    tables = [
        conformed(pa.ipc.open_stream(data, options=options).read_all(), SCHEMAS[kind])
        for (data,) in connection.execute(query, (kind, through))
    ]
    if not tables:
        return stored_schema(kind).empty_table()
    rows = pa.concat_tables(tables)
    if kind == "rejects":
        return rows.add_column(0, "key", pa.array(flushed_rows(connection, kind) + np.arange(len(rows))))
    return rows.add_column(0, "key", pa.array(user_keys(rows["user_id"])))


def flushed_rows(connection: sqlite3.Connection, kind: RowKind) -> int:
    """How many rows have ever left the outbox."""
    return connection.execute(
        "SELECT coalesce(sum(rows), 0) FROM archive_flushed WHERE kind = ?", (kind,)
    ).fetchone()[0]


def count_flushed(connection: sqlite3.Connection, kind: RowKind, rows: int) -> None:
    query = "INSERT INTO archive_flushed VALUES (?, ?) ON CONFLICT DO UPDATE SET rows = rows + excluded.rows"
    connection.execute(query, (kind, rows))


def files(connection: sqlite3.Connection, kind: RowKind) -> tuple[File, ...]:
    rows = connection.execute("SELECT * FROM archive_files WHERE kind = ? ORDER BY rowid", (kind,))
    return tuple(File(*row) for row in rows)


def replace_files(connection: sqlite3.Connection, old: Iterable[File], new: Sequence[File]) -> None:
    for file in old:
        connection.execute("DELETE FROM archive_files WHERE name = ?", (file.name,))
        connection.execute("INSERT INTO archive_trash VALUES (?)", (file.name,))
    connection.executemany("INSERT INTO archive_files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", new)
    connection.executemany("DELETE FROM archive_trash WHERE name = ?", [(file.name,) for file in new])


def erasures(connection: sqlite3.Connection) -> Erasures:
    return Erasures.of(connection.execute("SELECT key, cutoff_ms FROM archive_erasures"))
