"""Public logs as sessions, with the labels that some of them have."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from playstyle.models.strategies import Sessions
from playstyle.online.engine.settings import SessionSettings


def read_sessions(folder: Path) -> Sessions:
    return Sessions.from_users(own.values() for own in _users(folder).values())


def read_labels(folder: Path, column: str) -> np.ndarray:
    """One for each session of `read_sessions`."""
    table = pyarrow.csv.read_csv(folder / "session_labels.csv.gz")
    labels = dict(zip(table["session_id"].to_pylist(), table[column].to_pylist(), strict=True))
    return np.array([labels[session] for own in _users(folder).values() for session in own])


def _users(folder: Path) -> dict[str, dict[Any, list[str]]]:
    """A log without session ids is cut at the default gap."""
    table = _events(folder)
    seconds = pc.cast(table["timestamp"], pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy() / 1e6
    ids = table["session_id"].to_pylist() if "session_id" in table.column_names else [None] * len(table)
    users: dict[str, dict[Any, list[str]]] = {}
    last, gap = {}, SessionSettings().gap_seconds
    for user, session, time, action in zip(
        table["user_id"].to_pylist(), ids, seconds, table["event"].to_pylist(), strict=True
    ):
        own = users.setdefault(user, {})
        if session is None:
            session, last[user] = len(own) - (time - last.get(user, -np.inf) <= gap), time
        own.setdefault(session, []).append(action)
    return users


def _events(folder: Path) -> pa.Table:
    """In time order. In a log of picks, the action is the item that was picked."""
    if (folder / "events.csv.gz").exists():
        return pyarrow.csv.read_csv(folder / "events.csv.gz")
    if (folder / "events.parquet").exists():
        columns = {"user_pseudo_id": "user_id", "event_timestamp": "timestamp", "event_name": "event"}
        table = pq.read_table(folder / "events.parquet", columns=list(columns))
        return table.rename_columns(columns).sort_by("timestamp")
    table = pyarrow.json.read_json(folder / "events.jsonl.gz")
    return table.drop_columns("event").append_column("event", pc.coalesce(table["item"], table["event"]))
