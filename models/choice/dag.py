"""The part of a preference graph that bears on some offers, laid out for the kernels."""

from typing import NamedTuple

import numpy as np

from ..compiled import kernel
from ..ragged import offsets_of

# Items further apart than this on the log scale are ranked with certainty, to the last bit of a float.
CERTAIN_GAP = 40.0


class CycleError(ValueError):
    """The edges contradict each other, so no ranking agrees with them."""


class TooLargeError(ValueError):
    """The method that was asked for would take too long on this graph."""


class Dag(NamedTuple):
    """Parents are numbered before their children, and winners (nodes with a child) before all others."""

    weights: np.ndarray  # float[n], the exponentials of the MNL weights
    n_winners: int
    children: np.ndarray  # int64, by parent
    child_offsets: np.ndarray
    parents: np.ndarray  # int64, by child
    parent_offsets: np.ndarray
    offered: np.ndarray  # int64, the nodes of each offer
    offer_offsets: np.ndarray

    @property
    def n_offers(self) -> int:
        return len(self.offer_offsets) - 1

    @classmethod
    def build(
        cls,
        log_weights: np.ndarray,
        better: np.ndarray,
        worse: np.ndarray,
        offered: np.ndarray,
        offer_offsets: np.ndarray,
    ) -> "Dag":
        """From distinct edges. Components that touch no offer are left out: they change no answer."""
        count = len(log_weights)
        component, depth = np.arange(count), np.zeros(count, np.int64)
        if not _label(np.array(better, np.int64), np.array(worse, np.int64), component, depth):
            raise CycleError
        touched, winner = np.zeros((2, count), np.bool_)
        touched[component[offered]] = winner[better] = True
        relevant = touched[component]
        nodes = np.flatnonzero(relevant)
        nodes = nodes[np.lexsort((depth[nodes], ~winner[nodes]))]
        number = np.zeros(count, np.int64)
        number[nodes] = np.arange(len(nodes))
        kept = relevant[better]
        parents, children = number[better[kept]], number[worse[kept]]
        return cls(
            _exponentiate(log_weights[nodes]),
            int(winner[nodes].sum()),
            children[np.lexsort((children, parents))],
            offsets_of(np.bincount(parents, minlength=len(nodes))),
            parents[np.lexsort((parents, children))],
            offsets_of(np.bincount(children, minlength=len(nodes))),
            number[offered],
            np.array(offer_offsets, np.int64),
        )

    def descendant_weights(self) -> np.ndarray:
        """The slides' Phi: each node's weight plus those of its descendants, each counted once."""
        below = np.eye(self.n_winners, len(self.weights), dtype=np.bool_)
        for node in reversed(range(self.n_winners)):
            children = self.children[self.child_offsets[node] : self.child_offsets[node + 1]]
            below[node] |= below[children[children < self.n_winners]].any(axis=0)
            below[node, children] = True
        return np.concatenate([[self.weights[row].sum() for row in below], self.weights[self.n_winners :]])


def _exponentiate(log_weights: np.ndarray) -> np.ndarray:
    """Gaps that already mean certainty are narrowed, so that no weight underflows."""
    if np.ptp(log_weights) > CERTAIN_GAP:
        levels, level = np.unique(log_weights, return_inverse=True)
        log_weights = np.append(0.0, np.cumsum(np.minimum(np.diff(levels), CERTAIN_GAP)))[level]
    return np.exp(np.maximum(log_weights - log_weights.max(), -600.0))


@kernel
def _label(better: np.ndarray, worse: np.ndarray, component: np.ndarray, depth: np.ndarray) -> bool:
    """Find each node's component and longest path from a root. False if there is a cycle."""
    for _ in range(len(depth) + 1):
        changed = False
        for edge in range(len(better)):
            parent, child = better[edge], worse[edge]
            if depth[child] <= depth[parent] or component[child] != component[parent]:
                depth[child] = max(depth[child], depth[parent] + 1)
                component[child] = component[parent] = min(component[child], component[parent])
                changed = True
        if not changed:
            return True
    return False
