"""Decoded events, as the engine takes them: a table of columns, and what was turned away."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa

from ..online.counts import Counts
from ..online.schema import EVENTS, REJECTS


class Reject(msgspec.Struct, frozen=True):
    """A record that was turned away."""

    reason: str  # One of a small fixed set, so it can label a metric.
    detail: str  # The cause in words, with the field and value.
    raw: str
    user_id: str | None = None
    source: str | None = None  # A file and line, or a topic, partition and offset.


@dataclass(frozen=True)
class Decoded:
    """Some input after decoding: each received event is a row, a reject, or counted as filtered."""

    events: pa.Table = field(default_factory=EVENTS.empty_table)
    rejects: Sequence[Reject] = ()
    filtered: int = 0
    # Events that were kept without some part, counted by the cause in words. The causes are a small set.
    trimmed: Counter[str] = field(default_factory=Counter)
    further_items: int = 0  # An order has a row for each item. These are the rows after its first.

    @property
    def counts(self) -> Counts:
        """What decoding alone settles. The engine says which events are accepted."""
        return Counts(filtered=self.filtered, rejected=len(self.rejects), trimmed=self.trimmed.total())

    @staticmethod
    def join(parts: Sequence["Decoded"]) -> "Decoded":
        if not parts:
            return Decoded()
        return Decoded(
            pa.concat_tables([part.events for part in parts]),
            [reject for part in parts for reject in part.rejects],
            sum(part.filtered for part in parts),
            sum((part.trimmed for part in parts if part.trimmed), Counter()),
            sum(part.further_items for part in parts),
        )


def rejects_table(rejects: Sequence[Reject], recorded_ms: int) -> pa.Table:
    columns: list[Any] = [
        *zip(*map(msgspec.structs.astuple, rejects), strict=True),
        [recorded_ms] * len(rejects),
    ]
    return pa.table(columns, schema=REJECTS) if rejects else REJECTS.empty_table()
