"""The two samplers of Khandelwal, Ma and Simchi-Levi (2017). Each builds rankings that obey the graph.

They approximate the posterior, and more samples do not remove their bias. Only roots are ever deleted, so
the descendants of a remaining node, and with them its Phi, never change.
"""

from collections.abc import Callable

import numpy as np

from ..compiled import kernel
from ..ragged import normalize
from .dag import Dag, TooLargeError

SAMPLES = 100_000
MAX_WORK = 100_000_000  # Nodes and edges visited by default.
MIN_SAMPLES = 500
MAX_RANKING_WORK = 4_000_000  # For one ranking: items times items and edges.


def conncomp_shares(dag: Dag, samples: int, rng: np.random.Generator) -> np.ndarray:
    return _shares(dag, samples, rng, _rank_by_components)


def trickle_up_shares(dag: Dag, samples: int, rng: np.random.Generator) -> np.ndarray:
    return _shares(dag, samples, rng, _rank_by_trickling)


def affordable_samples(dag: Dag, effort: float = 1.0) -> int:
    work = len(dag.weights) * (len(dag.weights) + len(dag.children))
    if work > MAX_RANKING_WORK:
        raise TooLargeError(
            f"{len(dag.weights):,} items and {len(dag.children):,} edges are too many for this sampler. "
            'Use the method "graph"'
        )
    return max(int(effort * min(SAMPLES, MAX_WORK / work)), MIN_SAMPLES)


def _shares(dag: Dag, samples: int, rng: np.random.Generator, rank: Callable[..., None]) -> np.ndarray:
    """How often each offered node comes first in its offer."""
    count, phi = len(dag.weights), dag.descendant_weights()
    offered = np.zeros(count, np.bool_)
    offered[dag.offered] = True
    # A lone offer is settled as soon as one of its items is ranked.
    needed = 1 if dag.n_offers == 1 else int(offered.sum())
    wins, batch = np.zeros(len(dag.offered)), max(1_000_000 // count, 1)
    for done in range(0, samples, batch):
        ranks = np.full((min(batch, samples - done), count), count)
        rank(dag, phi, offered, needed, rng, ranks)
        _tally(ranks, dag.offered, dag.offer_offsets, wins)
    return normalize(wins, dag.offer_offsets)


@kernel
def _tally(ranks: np.ndarray, offered: np.ndarray, offer_offsets: np.ndarray, wins: np.ndarray) -> None:
    for sample in range(len(ranks)):
        for offer in range(len(offer_offsets) - 1):
            best = offer_offsets[offer]
            for entry in range(best, offer_offsets[offer + 1]):
                if ranks[sample, offered[entry]] < ranks[sample, offered[best]]:
                    best = entry
            wins[best] += 1


@kernel
def _draw(shares: np.ndarray, count: int, uniform: float) -> int:
    """An index below `count`, in proportion to its share."""
    total, last = 0.0, 0
    for index in range(count):
        total += shares[index]
    total *= uniform
    for index in range(count):
        if shares[index] > 0.0:
            total, last = total - shares[index], index
            if total < 0.0:
                break
    return last


@kernel
def _rank_by_components(
    dag: Dag, phi: np.ndarray, offered: np.ndarray, needed: int, rng: np.random.Generator, ranks: np.ndarray
) -> None:
    weights, parents, parent_offsets = dag.weights, dag.parents, dag.parent_offsets
    count, children, child_offsets = len(weights), dag.children, dag.child_offsets
    left, shares = np.zeros(count), np.zeros(count)
    component, seen = np.zeros(count, np.int64), np.zeros(count, np.int64)
    visit = 0
    for sample in range(len(ranks)):
        for node in range(count):
            left[node] = weights[node]
        found = position = 0
        while found < needed:
            # The component of an item drawn by weight is a component drawn by total weight.
            visit += 1
            component[0] = _draw(left, count, rng.random())
            seen[component[0]], size, index = visit, 1, 0
            while index < size:
                node = component[index]
                shares[index] = phi[node]
                for edge in range(parent_offsets[node], parent_offsets[node + 1]):
                    if left[parents[edge]] > 0.0:
                        shares[index] = 0.0
                        if seen[parents[edge]] != visit:
                            seen[parents[edge]], component[size] = visit, parents[edge]
                            size += 1
                for edge in range(child_offsets[node], child_offsets[node + 1]):
                    if seen[children[edge]] != visit:
                        seen[children[edge]], component[size] = visit, children[edge]
                        size += 1
                index += 1
            root = component[_draw(shares, size, rng.random())]
            left[root], ranks[sample, root] = 0.0, position
            position += 1
            found += offered[root]


@kernel
def _rank_by_trickling(
    dag: Dag, phi: np.ndarray, offered: np.ndarray, needed: int, rng: np.random.Generator, ranks: np.ndarray
) -> None:
    weights, parents, parent_offsets = dag.weights, dag.parents, dag.parent_offsets
    count = len(weights)
    left, shares, candidates = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    for sample in range(len(ranks)):
        for node in range(count):
            left[node] = weights[node]
        found = position = 0
        while found < needed:
            node = _draw(left, count, rng.random())
            while True:
                size, total = 0, 0.0
                for edge in range(parent_offsets[node], parent_offsets[node + 1]):
                    if left[parents[edge]] > 0.0:
                        candidates[size] = parents[edge]
                        total += phi[parents[edge]]
                        size += 1
                if size == 0:
                    break
                for index in range(size):
                    shares[index] = total - phi[candidates[index]]
                # The slides' weights are 0/0 for a single parent, which is then the one taken.
                node = candidates[0 if size == 1 else _draw(shares, size, rng.random())]
            left[node], ranks[sample, node] = 0.0, position
            position += 1
            found += offered[node]
