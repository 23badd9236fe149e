"""The purchase histories against which live purchases are scored."""

import numpy as np
import pyarrow as pa

from ...models.choice import Choices
from ..model_inputs import CHOICE_COLUMNS, to_choices
from ..schema import PURCHASES
from ..user_keys import KEY_SPACE, user_keys

ROUND_BUYERS = 300  # Of a round's purchases, this many are scored; the others only join histories.
SAMPLE_ROWS = 50_000  # The purchases remembered as history for later ones.
SAMPLE_HISTORY = 50


class BuyerSample:
    """Recent purchases of the users with the lowest hashes: as many as fit, and always the same ones."""

    def __init__(self) -> None:
        self._limit = KEY_SPACE - 1
        self._keys = np.empty(0, np.int64)
        self._rows = PURCHASES.empty_table().select(CHOICE_COLUMNS)

    def add(self, purchases: pa.Table) -> tuple[Choices, np.ndarray]:
        """Some of the buyers' histories, each ending in their first new purchase, and where that is."""
        new_keys = user_keys(purchases["user_id"])
        members = np.flatnonzero(new_keys <= self._limit)
        keys = np.concatenate([self._keys, new_keys[members]])
        rows = pa.concat_tables([self._rows, purchases.select(CHOICE_COLUMNS).take(members)])
        order = np.argsort(keys, kind="stable")
        keys = keys[order]

        buyers = np.unique(new_keys[members])[:ROUND_BUYERS]
        cut = self._keys.searchsorted(buyers, "right") - self._keys.searchsorted(buyers)
        starts = keys.searchsorted(buyers)
        scored = [order[start : start + known + 1] for start, known in zip(starts, cut, strict=True)]
        histories = to_choices(rows.take(np.concatenate([order[:0], *scored])))

        kept = np.flatnonzero(keys.searchsorted(keys, "right") - np.arange(len(keys)) <= SAMPLE_HISTORY)
        if len(kept) > SAMPLE_ROWS:
            self._limit = int(keys[kept[SAMPLE_ROWS]]) - 1
            kept = kept[keys[kept] <= self._limit]
        self._keys, self._rows = keys[kept], rows.take(order[kept])
        return histories, cut
