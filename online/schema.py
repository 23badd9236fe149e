"""The events that the engine takes, and the rows that it publishes and the archive keeps."""

import enum

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")


class EventKind(enum.IntEnum):
    ACTION = 0
    SESSION_START = 1
    SESSION_END = 2
    OFFER = 3
    PURCHASE = 4
    ERASE = 5  # Made by `forget` alone: no telemetry decodes to it.


# Rows are in arrival order, which breaks ties of time and sequence.
EVENTS = pa.schema(
    [
        pa.field("user_id", pa.string(), nullable=False),
        pa.field("time_us", pa.int64(), nullable=False),
        pa.field("kind", pa.int8(), nullable=False),
        pa.field("action", pa.string()),  # The name of an ACTION; ignored for other kinds.
        pa.field("session_id", pa.string()),
        pa.field("event_id", pa.string()),
        pa.field("sequence", pa.int64()),
        pa.field("basket", pa.binary()),  # An online.shop.Basket in MessagePack, for OFFER and PURCHASE.
    ]
)


# `recorded_ms` is the wall time of the commit. Retention and erasure go by it, never by event time.
SESSIONS = pa.schema(
    [
        ("id", pa.string()),
        ("revision", pa.int32()),
        ("user_id", pa.string()),
        ("session_id", pa.string()),
        ("start", TIME),
        ("end", TIME),
        ("actions", pa.list_(pa.string())),
        ("open", pa.bool_()),
        ("deleted", pa.bool_()),
        ("strategy", pa.string()),
        ("probability", pa.float64()),
        ("recorded_ms", pa.int64()),
    ]
)

PURCHASES = pa.schema(
    [
        ("id", pa.string()),
        ("revision", pa.int32()),  # Rises when the purchase's offer arrives after it.
        ("user_id", pa.string()),
        ("timestamp", TIME),
        ("item", pa.string()),
        ("offered", pa.list_(pa.string())),
        ("category", pa.string()),
        ("prices", pa.list_(pa.float64())),
        ("features", pa.map_(pa.string(), pa.list_(pa.float64()))),
        ("recorded_ms", pa.int64()),
    ]
)

REJECTS = pa.schema(
    [
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("raw", pa.string()),
        ("user_id", pa.string()),
        ("source", pa.string()),
        ("recorded_ms", pa.int64()),
    ]
)


def erasure(user_id: str) -> pa.Table:
    """The event that makes the engine forget a user."""
    return pa.Table.from_pylist([{"user_id": user_id, "time_us": 0, "kind": EventKind.ERASE}], schema=EVENTS)
