"""Rows for the archive, without the engine."""

from datetime import UTC, datetime

import pyarrow as pa

from playstyle.online.schema import PURCHASES, REJECTS, SESSIONS


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def session(user_id, number=0, actions=("a", "b"), *, revision=1, recorded_ms=1, deleted=False):
    return {
        "id": f"{user_id}-{number}",
        "revision": revision,
        "user_id": user_id,
        "start": moment(number * 3600),
        "end": moment(number * 3600 + 60),
        "actions": list(actions),
        "open": False,
        "deleted": deleted,
        "recorded_ms": recorded_ms,
    }


def purchase(user_id, number=0, item="hat", offered=("hat", "cape"), *, revision=1, recorded_ms=1, **more):
    return dict.fromkeys(PURCHASES.names) | {
        "id": f"{user_id}-p{number}",
        "revision": revision,
        "user_id": user_id,
        "timestamp": moment(number * 3600),
        "item": item,
        "offered": None if offered is None else list(offered),
        "recorded_ms": recorded_ms,
        **more,
    }


def reject(raw, user_id=None, recorded_ms=1):
    return {"reason": "malformed", "detail": "", "raw": raw, "user_id": user_id, "recorded_ms": recorded_ms}


def append(archive, sessions=(), purchases=(), rejects=()):
    rows = zip((sessions, purchases, rejects), (SESSIONS, PURCHASES, REJECTS), strict=True)
    archive.append(*(pa.Table.from_pylist(list(some), schema=schema) for some, schema in rows))


def read(archive, kind):
    with archive.snapshot(kind) as view:
        return [row for table in view.tables(kind) for row in table.to_pylist()]
