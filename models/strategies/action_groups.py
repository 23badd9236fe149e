"""Groups of actions that sessions never leave, such as a game's races or modes.

A chain is conditional on a session's first action, so one chain can hold a Zerg build and a Terran build at
no cost to the bound. Nobody would call that one strategy. Each strategy is therefore kept to one group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .counts import Cells
from .local import Floats, Offsets

LEAK = 0.05  # Steps across a group's border, for each session that starts in it.
# A smaller group belongs to no strategy in particular.
MIN_SESSIONS = 3
MIN_SHARE = 0.005
STAY = 0.01  # In a foreign group, a strategy takes the usual next step with this probability, or goes home.


@dataclass(frozen=True, eq=False)
class ActionGroups:
    of_action: Offsets  # [S]: from 0, or -1 for none.
    cells: Cells

    @classmethod
    def find(cls, cells: Cells, counts: Floats, starts: Offsets, limit: int) -> Self | None:
        """From pooled `counts[C]` and the sessions that start at each action. None if there is one."""
        steps = cells.square(counts[:, None])[0]
        links, sessions, group = steps + steps.T, starts.astype(float), np.arange(cells.width)
        np.fill_diagonal(links, 0.0)
        # The leakiest group joins its closest neighbour, until all are tight.
        while (leaks := links.sum(axis=1) / (sessions + 1e-9)).max() > LEAK:
            joiner = leaks.argmax()
            host = links[joiner].argmax()
            links[host] += links[joiner]
            links[:, host] += links[:, joiner]
            links[joiner] = links[:, joiner] = links[host, host] = 0.0
            sessions[host] += sessions[joiner]
            sessions[joiner] = 0.0
            group[group == joiner] = host
        sizes = np.bincount(group, steps.sum(axis=1), cells.width)
        large = (sessions >= MIN_SESSIONS) & (sizes >= MIN_SHARE * sizes.sum())
        kept = np.argsort(-sizes * large, kind="stable")[: min(large.sum(), limit)]
        numbers = np.full(cells.width, -1)
        numbers[kept] = np.arange(len(kept))
        return cls(numbers[group], cells) if len(kept) > 1 else None

    @property
    def members(self) -> NDArray[np.bool_]:
        """[C, groups]: whether a cell's row is in the group."""
        return self.of_action[self.cells.contexts, None] == np.arange(self.of_action.max() + 1)

    def homes(self, counts: Floats) -> Offsets:
        """[K]: the group in which each strategy takes most of its steps."""
        return (counts.T @ self.members).argmax(axis=1)

    def penalties(self, counts: Floats) -> Floats:
        """[C, K]: what to add to a step's score."""
        return np.log(STAY) * self._foreign(counts)[self.cells.contexts]

    def confine(self, eta: Floats, counts: Floats) -> Floats:
        """`eta[K, S, S]` with the penalties built in: from a foreign action, a strategy heads for its own."""
        arrivals = self.cells.square(counts).sum(axis=1) + 1e-12
        homeward = (arrivals / arrivals.sum(axis=1, keepdims=True))[:, None, :] * eta.sum(
            axis=2, keepdims=True
        )
        return np.where(self._foreign(counts).T[:, :, None], STAY * eta + (1 - STAY) * homeward, eta)

    def _foreign(self, counts: Floats) -> NDArray[np.bool_]:
        """[S, K]"""
        groups = self.of_action[:, None]
        return (groups >= 0) & (groups != self.homes(counts))
