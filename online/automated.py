"""Which rows of a table of sessions may shape strategies: those that no script played."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..models.compiled import kernel
from ..models.ragged import owners
from .model_inputs import user_offsets
from .pace import flag_sessions
from .ragged import Array

log = logging.getLogger(__name__)

PACE_COLUMNS = ["user_id", "offsets_ms"]
_NEARLY_ALL = 0.8
_QUICK_MS = 1000


class Paces(NamedTuple):
    """One of each for each session."""

    users: Array  # Any numbers that tell them apart.
    actions: Array  # 0 for a session stored without its times.
    automated: Array
    even: Array  # Every gap is the same, however few there are.
    gap_ms: Array  # The mean; 0 with fewer than two gaps. Endless for a session stored without its times.

    @staticmethod
    def of(table: pa.Table, users: Array) -> "Paces":
        lists: Any = table["offsets_ms"].combine_chunks()
        # Writable, as in the engine, or numba would compile the kernels again.
        offsets_ms = np.require(lists.values.to_numpy(), requirements="W")
        bounds = lists.offsets.to_numpy().astype(np.int64)
        return Paces(users, np.diff(bounds), flag_sessions(offsets_ms, bounds), *_gaps(offsets_ms, bounds))

    def after(self, earlier: "Paces", most: int) -> "Paces":
        """Both, cut to the last `most` sessions."""
        return Paces(*[np.concatenate(pair)[-most:] for pair in zip(earlier, self, strict=True)])

    def left_out(self) -> NDArray[np.bool_]:
        """Scripts' sessions, and all those of users who mostly play by script, if others are left.

        The few sessions of a script that are too short to flag would be enough to make a strategy.
        """
        if not self.automated.any():
            return self.automated
        _, players = np.unique(self.users, return_inverse=True)
        scripted = self._scripted(players)
        balance = np.bincount(players, np.where(scripted, self.actions, -self.actions))
        wider = scripted | ((balance > 0)[players] & (self.actions > 0))
        return scripted if wider.all() else wider

    def _scripted(self, players: Array) -> Array:
        """The automated sessions, unless nearly every user's look so.

        Then the log's times were made up or come from a timer, and only a far quicker pace shows a script.
        The median user stays, so something is always left to fit.
        """
        paced = self.gap_ms > 0
        timed = _votes(players, paced & np.isfinite(self.gap_ms))
        if np.average(self.automated | self.even, weights=timed) < _NEARLY_ALL:
            return self.automated
        usual_ms = np.quantile(self.gap_ms, 0.5, weights=_votes(players, paced), method="inverted_cdf")
        return self.automated & (self.gap_ms < min(usual_ms / 2, _QUICK_MS))


def _votes(players: Array, mask: Array) -> Array:
    """A weight of 1 for each player, shared among their sessions in a mask: scripts play far more."""
    return mask / np.bincount(players, mask).clip(1)[players]


def shapes_strategies(table: pa.Table) -> NDArray[np.bool_]:
    """A mask of the sessions to learn from and to test on.

    Needs PACE_COLUMNS, and a fair sample of users, in the archive's order.
    """
    paces = Paces.of(table, owners(user_offsets(table)))
    kept = ~paces.left_out()
    if spared := np.count_nonzero(paces.automated & kept):
        log.warning(
            "%s sessions look automated, and are used all the same: nearly every user keeps as steady a "
            "pace, so the log's times seem to be made up or to come from a timer.",
            f"{spared:,}",
        )
    return kept


@kernel
def _gaps(offsets_ms: Array, bounds: Array) -> tuple[Array, Array]:
    even, means = np.empty(len(bounds) - 1, np.bool_), np.empty(len(bounds) - 1)
    for s in range(len(even)):
        first, last = bounds[s], bounds[s + 1] - 1
        at = first + 1
        while at < last and offsets_ms[at + 1] - offsets_ms[at] == offsets_ms[at] - offsets_ms[at - 1]:
            at += 1
        even[s] = at == last
        if last - first > 1:
            means[s] = (offsets_ms[last] - offsets_ms[first]) / (last - first)
        else:
            means[s] = np.inf if last < first else 0.0
    return even, means
