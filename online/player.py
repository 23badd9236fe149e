"""One user's committed state, for reading."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .answers import Standings, UserAnswer
from .model import Model
from .sessions.advance import retained_listing
from .sessions.state import NEW_RECORD, NOT_RETAINED, unpack
from .shop import Visit, read_shop
from .tables import Tables
from .vocabulary import Vocabulary


@dataclass
class Player:
    user_id: str
    record: bytes | None  # None for a user who has never been seen.
    shop_record: Callable[[], bytes | None]
    vocabulary: Vocabulary

    @property
    def known(self) -> bool:
        return self.record is not None

    @property
    def purchases(self) -> list[Visit]:
        """The retained purchases, oldest first."""
        return read_shop(self.shop_record()).purchases

    def answer(self, model: Model) -> UserAnswer:
        state, lens = unpack([self.record or NEW_RECORD]), self.vocabulary.lens(model)
        return Standings.of(model, [self.user_id], state, lens and lens.believe(state)).answers(self.known)[0]

    def sessions(self, model: Model) -> pa.Table:
        """The retained sessions, oldest first, as SESSIONS with their phi in a column `strategies`."""
        state, lens = unpack([self.record or NEW_RECORD]), self.vocabulary.lens(model)
        ages = state.spans.values["age"]
        which = np.argsort(-ages)[: np.count_nonzero(ages != NOT_RETAINED)]
        phi = lens.believe(state).phi[which] if lens else None
        tables = Tables([self.user_id], state.head.values, self.vocabulary, model, 0)
        table = pa.Table.from_batches([tables.sessions(retained_listing(state, which), phi)])
        rows = [None] * len(which) if phi is None else phi.tolist()
        return table.append_column("strategies", pa.array(rows, pa.list_(pa.float64())))
