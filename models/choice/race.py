"""The posterior of a choice by Gibbs sampling, for graphs that are too large for the exact sum.

Give each item an exponential finishing time at the rate of its weight, and the order of finishing is an MNL
ranking. The graph says that each parent finishes before its children, so given all other times, an item's
time is an exponential cut to the window between its last parent and its first child.
"""

import math

import numpy as np

from ..compiled import kernel
from ..ragged import normalize, owners
from .dag import Dag

SWEEPS = 500
MAX_WORK = 6_000_000  # Nodes and edges visited by default, which bounds the time for the largest graphs.
LOCAL_PASSES = 6


def race_posterior(dag: Dag, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
    """The probability of each offered node. The error falls as one over the square root of `sweeps`."""
    count = len(dag.weights)
    offered = np.zeros(count, np.bool_)
    offered[dag.offered] = True
    # The answer depends most on the offered items and their neighbours, so those are redrawn more often.
    parents, near = owners(dag.child_offsets), offered.copy()
    near[dag.children[offered[parents]]] = near[parents[offered[dag.children]]] = True
    passes = LOCAL_PASSES if dag.n_offers == 1 else 1
    schedule = np.concatenate([np.arange(count), *[np.flatnonzero(near)] * passes])
    ends = count + np.arange(passes + 1) * int(near.sum())
    if sweeps is None:
        degrees = np.diff(dag.child_offsets) + np.diff(dag.parent_offsets)
        work = int((degrees[schedule] + 4).sum()) + 4 * len(dag.offered) * len(ends)
        sweeps = min(SWEEPS, max(MAX_WORK // work, 100))
    out = np.zeros(len(dag.offered))
    _run(
        dag.weights,
        dag.children,
        dag.child_offsets,
        dag.parents,
        dag.parent_offsets,
        dag.offered,
        dag.offer_offsets,
        schedule,
        ends,
        sweeps,
        rng,
        np.arange(dag.n_winners),
        np.arange(count, dtype=np.float64),
        np.zeros((3, count)),
        out,
    )
    return normalize(out, dag.offer_offsets)


@kernel
def _run(
    weights: np.ndarray,
    children: np.ndarray,
    child_offsets: np.ndarray,
    parents: np.ndarray,
    parent_offsets: np.ndarray,
    offered: np.ndarray,
    offer_offsets: np.ndarray,
    schedule: np.ndarray,
    ends: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
    order: np.ndarray,
    times: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    n_winners, rates = len(order), scratch[0]
    burn_in = 4 * (5 + sweeps // 100)
    for sweep in range(-burn_in, sweeps):
        if sweep % 4 == 0:
            _redraw_gaps(weights, parents, parent_offsets, rng, order, times, rates)
        begin = 0
        for end in ends:
            for step in range(begin, end):
                node = schedule[step]
                low, high = 0.0, math.inf
                for edge in range(parent_offsets[node], parent_offsets[node + 1]):
                    low = max(low, times[parents[edge]])
                wait = rng.standard_exponential()
                if node < n_winners:
                    for edge in range(child_offsets[node], child_offsets[node + 1]):
                        high = min(high, times[children[edge]])
                    # An exponential, wrapped around a window, is the exponential cut to that window.
                    room = (high - low) * weights[node]
                    turns = wait / room if room > 1e-6 else math.exp(-wait)
                    times[node] = low + (turns - np.floor(turns)) * (high - low)
                else:
                    times[node] = low + wait / weights[node]
            begin = end
            if sweep < 0:
                continue
            for offer in range(len(offer_offsets) - 1):
                first = second = math.inf
                for entry in range(offer_offsets[offer], offer_offsets[offer + 1]):
                    second = min(second, max(first, times[offered[entry]]))
                    first = min(first, times[offered[entry]])
                for entry in range(offer_offsets[offer], offer_offsets[offer + 1]):
                    node = offered[entry]
                    low, high, rival = 0.0, math.inf, second if times[node] == first else first
                    for edge in range(parent_offsets[node], parent_offsets[node + 1]):
                        low = max(low, times[parents[edge]])
                    for edge in range(child_offsets[node], child_offsets[node + 1]):
                        high = min(high, times[children[edge]])
                    if rival >= high:
                        out[entry] += 1.0
                    elif rival > low:
                        rate = weights[node]
                        out[entry] += math.expm1(rate * (low - rival)) / math.expm1(rate * (low - high))


@kernel
def _redraw_gaps(
    weights: np.ndarray,
    parents: np.ndarray,
    parent_offsets: np.ndarray,
    rng: np.random.Generator,
    order: np.ndarray,
    times: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Redraw all times at once, keeping the winners' order. One at a time, a long chain would barely move."""
    stride = len(order)
    while stride > 1:  # Shell sort, which compiles much faster than numba's own.
        stride = max(stride // 3, 1)
        for index in range(stride, len(order)):
            node, place = order[index], index
            while place >= stride and times[order[place - stride]] > times[node]:
                order[place] = order[place - stride]
                place -= stride
            order[place] = node
    for node in range(len(weights)):
        rates[node] = weights[node]
        if node >= len(order) and parent_offsets[node + 1] > parent_offsets[node]:
            last = parents[parent_offsets[node]]
            for edge in range(parent_offsets[node], parent_offsets[node + 1]):
                if times[parents[edge]] > times[last]:
                    last = parents[edge]
            rates[last] += weights[node]
    for index in range(len(order) - 2, -1, -1):
        rates[order[index]] += rates[order[index + 1]]
    clock = 0.0
    for node in order:
        clock += rng.standard_exponential() / rates[node]
        times[node] = clock
    for node in range(len(order), len(weights)):
        low = 0.0
        for edge in range(parent_offsets[node], parent_offsets[node + 1]):
            low = max(low, times[parents[edge]])
        times[node] = low + rng.standard_exponential() / weights[node]
