"""The preference graphs behind many users' later offers, and what a graph method makes of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..ragged import offsets_of, select_lists, softmax
from .choices import MAX_HISTORY
from .dag import Dag
from .graph import dag_probabilities
from .offers import DECLINE, POOLED, Offers
from .preferences import Edges, consistent_edges
from .samplers import affordable_samples

SAMPLER_EFFORT = 0.04  # Of a library call's, since a whole data set is scored this way too.

# One user's utilities at usual features, from items, a category and the user's strategy weights.
Standing = Callable[[np.ndarray, int, np.ndarray], np.ndarray]


class Layout(NamedTuple):
    dag: Dag
    entries: np.ndarray  # The option behind each of its offered nodes.
    plain: np.ndarray  # What their probabilities would be with no edges.


@dataclass(frozen=True, eq=False)
class UserGraph:
    """One user's graph in one category, and the offers that it is asked about."""

    offers: Offers
    standing: Standing
    user: int
    category: int
    edges: Edges
    rows: np.ndarray

    @cached_property
    def layout(self) -> Layout | None:
        """What every method starts from. None if the offers hold no item."""
        offers, edges = self.offers, self.edges
        entries, offsets = select_lists(offers.offsets, self.rows)
        is_item = offers.items[entries] != DECLINE
        sizes = np.add.reduceat(is_item, offsets[:-1], dtype=np.int64)
        entries, offsets = entries[is_item], offsets_of(sizes[sizes > 0])
        if not len(entries):
            return None
        ends = np.concatenate([edges.better, edges.worse, offers.items[entries]])
        items, nodes = np.unique(ends, return_inverse=True)
        count = len(edges.better)
        better, worse, offered = nodes[:count], nodes[count : 2 * count], nodes[2 * count :]
        weights = self.standing(items, self.category, offers.strategies[self.user])
        dag = Dag.build(weights, better, worse, offered, offsets)
        return Layout(dag, entries, softmax(weights[offered], offsets))


def user_graphs(offers: Offers, cut: np.ndarray, standing: Standing) -> Iterator[UserGraph]:
    """From each user's first `cut` offers, a graph for each category of the later ones, if it has an edge."""
    better = offers.spread(offers.items[offers.picked])
    compared = offers.spread((offers.chosen >= 0) & ~offers.assumed) & (better != offers.items)
    compared &= (better != DECLINE) & (offers.items != DECLINE)
    category = offers.spread(offers.category)
    for user in np.flatnonzero((cut > 0) & (cut < np.diff(offers.user_offsets))).tolist():
        first, end = offers.user_offsets[user : user + 2]
        frozen = first + cut[user]
        start, stop = offers.offsets[max(first, frozen - MAX_HISTORY)], offers.offsets[frozen]
        history, asked = start + np.flatnonzero(compared[start:stop]), offers.category[frozen:end]
        for code in set(asked.tolist()):
            within = (category[history] == code) | (category[history] == POOLED) | (code == POOLED)
            if len(entries := history[within]):
                edges = consistent_edges(better[entries], offers.items[entries])
                yield UserGraph(offers, standing, user, code, edges, frozen + np.flatnonzero(asked == code))


def probabilities_from_graphs(
    method: str, graphs: Iterable[UserGraph], utilities: np.ndarray, offer_offsets: np.ndarray
) -> np.ndarray:
    """A graph ranks items at their usual features; today's prices and declining then act as in MNL."""
    scores, possible = utilities.copy(), np.ones(len(utilities), np.bool_)
    for graph in graphs:
        if graph.layout is None:
            continue
        dag, entries, plain = graph.layout
        samples = affordable_samples(dag, SAMPLER_EFFORT) if method in ("conncomp", "trickle_up") else None
        shares = dag_probabilities(dag, method, samples)
        possible[entries] = shares > 0
        scores[entries] += np.log(np.where(shares > 0, shares, 1.0) / plain)
    return np.where(possible, softmax(np.where(possible, scores, -np.inf), offer_offsets), 0.0)
