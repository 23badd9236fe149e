"""The records of the output topics, and of the ledger of erasures."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...online.answers import Standings
from ...online.engine.step import Step
from ...online.ragged import Ragged
from ...online.user_keys import user_key
from ..decoded import Reject, rejects_table
from .client.batches import Fetched
from .client.writer import Records
from .json_rows import to_json
from .topics import Topics

_SLICE_ROWS = 20_000  # Keeps a column of text well within Arrow's 2 GB.


def step_records(topics: Topics, steps: Sequence[Step]) -> list[Records]:
    if not steps:
        return []
    erased = [(user_id, step.header.recorded_ms) for step in steps for user_id in step.erased]
    ledger = [(user_key(user_id).to_bytes(8), b"%d" % cutoff_ms) for user_id, cutoff_ms in erased]
    return [
        *_by_user(topics.sessions, pa.concat_tables([step.sessions for step in steps])),
        *_by_user(topics.purchases, pa.concat_tables([step.purchases for step in steps])),
        # Tombstones first: a user may play again within the step that erased them.
        Records.of(topics.assignments, [(user_id.encode(), None) for user_id, _ in erased]),
        _assignments(topics.assignments, [group for step in steps for group in step.standings]),
        Records.of(topics.erasures, ledger),
    ]


def _assignments(topic: str, groups: Sequence[Standings]) -> Records:
    """Encoded a group at a time into one buffer, so that few answers exist as objects at once."""
    text, encoder = bytearray(), msgspec.json.Encoder()
    for group in groups:
        text += encoder.encode_lines(group.answers())
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n")) + 1
    users = pa.array([user_id for group in groups for user_id in group.user_ids], pa.string())
    return Records(topic, users, pc.binary_slice(Ragged(data, np.append(0, ends)).to_arrow(), 0, -1))


def reject_records(topics: Topics, rejects: Sequence[Reject], recorded_ms: int) -> list[Records]:
    return _by_user(topics.rejects, rejects_table(rejects, recorded_ms)) if rejects else []


def read_erasures(batch: Fetched) -> list[tuple[int, int]]:
    """Entries of the ledger: a user's key, and the time before which their rows are erased."""
    return [(int.from_bytes(key), int(value)) for key, value in batch.pairs() if key and value]


def _by_user(topic: str, table: pa.Table) -> list[Records]:
    slices = (table.slice(start, _SLICE_ROWS) for start in range(0, table.num_rows, _SLICE_ROWS))
    return [Records(topic, rows["user_id"], to_json(rows)) for rows in slices]
