"""Sessions and purchases as the tables that are published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from .model import Model
from .ragged import Array
from .schema import PURCHASES, SESSIONS
from .sessions.advance import Listing
from .shop import Visit
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class Tables:
    """Makes rows for a group of users, who are named by their index in it."""

    user_ids: Sequence[str]
    heads: Array
    vocabulary: Vocabulary
    model: Model
    recorded_ms: int

    def sessions(self, listing: Listing, phi: Array | None, deleted: bool = False) -> pa.RecordBatch:
        """An open or deleted session carries the revision after its last published one."""
        spans, count = listing.spans, len(listing.users)
        is_open = spans["open"] & (not deleted)
        strategy = probability = [None] * count
        if phi is not None and self.model.strategies:
            strategy, probability = (
                pa.array(self.model.strategies.ids).take(phi.argmax(axis=1)),
                phi.max(axis=1),
            )
        tags, serials = self.heads["tag"][listing.users].tolist(), spans["serial"].tolist()
        labels = listing.labels.to_arrow().cast(pa.string())
        has_label = pa.array(np.arange(count), mask=spans["label_bytes"] == 0)
        actions = pa.ListArray.from_arrays(
            pa.array(listing.codes.offsets, pa.int32()), self.vocabulary.decode(listing.codes.values)
        )
        columns: list[Any] = [
            [f"{tag:016x}-{serial}" for tag, serial in zip(tags, serials, strict=True)],
            spans["revision"] + (is_open | deleted),
            [self.user_ids[user] for user in listing.users.tolist()],
            labels.take(has_label),
            spans["first_us"].copy(),
            spans["last_us"].copy(),
            actions,
            is_open,
            np.full(count, deleted),
            strategy,
            probability,
            np.full(count, self.recorded_ms),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=SESSIONS)

    def purchases(self, users: Sequence[int], purchases: Sequence[Visit]) -> pa.RecordBatch:
        tags = self.heads["tag"][users].tolist()
        columns: list[Any] = [
            [f"{tag:016x}-p{purchase.serial}" for tag, purchase in zip(tags, purchases, strict=True)],
            [purchase.revision for purchase in purchases],
            [self.user_ids[user] for user in users],
            [purchase.time_us for purchase in purchases],
            [purchase.item for purchase in purchases],
            [purchase.offered for purchase in purchases],
            [purchase.category for purchase in purchases],
            [purchase.prices for purchase in purchases],
            [purchase.features for purchase in purchases],
            np.full(len(purchases), self.recorded_ms),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=PURCHASES)
