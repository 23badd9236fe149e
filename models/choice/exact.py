"""The exact posterior of a choice, given a preference graph.

A ranking is drawn best first, each item in proportion to its weight. An item that nothing waits on can leave
that race, so only the order of the winners matters, and the state is the set W of winners not yet ranked:

    f(W) = sum over a in W with no parent in W of  weight(a) * f(W - a) / (weight of W and W's children)

is the probability that the rest of the ranking obeys the graph. A forward pass, in which the offered items
race too, gives the probability of reaching W with none of them ranked; one of them then comes first.
"""

import numpy as np

from ..compiled import kernel
from ..ragged import normalize
from .dag import Dag

MAX_WINNERS = 62  # A set of them is the bits of an int64.


def exact_posterior(dag: Dag, max_states: int) -> np.ndarray | None:
    """The probability of each offered node, or None if that takes more than `max_states` sets of winners."""
    if dag.n_winners > MAX_WINNERS:
        return None
    # The first winner has the highest bit, so that each set is listed after all of its subsets.
    bits = np.zeros(len(dag.weights), np.int64)
    bits[: dag.n_winners] = 1 << np.arange(dag.n_winners)[::-1]
    states = np.zeros(max_states, np.int64)
    totals = np.zeros(max_states)
    above, ceilings = np.zeros(len(bits), np.int64), dag.weights.copy()
    count = _list_states(
        dag.weights, dag.n_winners, dag.children, dag.child_offsets, bits, above, ceilings, states, totals
    )
    if count < 0:
        return None
    out = np.zeros(len(dag.offered))
    _sum_over_states(
        dag.weights,
        bits,
        above,
        ceilings,
        states[:count],
        totals,
        dag.offered,
        dag.offer_offsets,
        np.zeros(dag.n_winners, np.int64),
        np.zeros((2, count)),
        out,
    )
    return normalize(out, dag.offer_offsets)


@kernel
def _list_states(
    weights: np.ndarray,
    n_winners: int,
    children: np.ndarray,
    child_offsets: np.ndarray,
    bits: np.ndarray,
    above: np.ndarray,
    ceilings: np.ndarray,
    states: np.ndarray,
    totals: np.ndarray,
) -> int:
    """List, in rising order, the sets that hold their members' children, and the weight racing in each.

    Also fills `above` with each node's parents, and `ceilings` with the greatest weight at or below it.
    """
    count = 1
    for node in range(n_winners - 1, -1, -1):
        needed = 0
        for edge in range(child_offsets[node], child_offsets[node + 1]):
            child = children[edge]
            needed |= bits[child]
            above[child] |= bits[node]
            ceilings[node] = max(ceilings[node], ceilings[child])
        for index in range(count):
            state = states[index]
            if state & needed == needed:
                if count == len(states):
                    return -1
                total = totals[index] + weights[node]
                for edge in range(child_offsets[node], child_offsets[node + 1]):
                    child = children[edge]
                    if child >= n_winners and above[child] & state == 0:
                        total += weights[child]
                states[count], totals[count] = state | bits[node], total
                count += 1
    return count


@kernel
def _sum_over_states(
    weights: np.ndarray,
    bits: np.ndarray,
    above: np.ndarray,
    ceilings: np.ndarray,
    states: np.ndarray,
    totals: np.ndarray,
    offered: np.ndarray,
    offer_offsets: np.ndarray,
    cursors: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    # Every winner is ranked once, so any constant may stand for its weight above the line. The ceiling keeps
    # products in range however unlikely the graph is. W - a rises with W, so a cursor finds it.
    rest, reach = scratch[0], scratch[1]
    rest[0] = 1.0
    for index in range(1, len(states)):
        state, total = states[index], 0.0
        for node in range(len(cursors)):
            if state & (bits[node] | above[node]) == bits[node]:
                while states[cursors[node]] < state - bits[node]:
                    cursors[node] += 1
                total += ceilings[node] * rest[cursors[node]]
        rest[index] = total / totals[index]

    for offer in range(len(offer_offsets) - 1):
        start, stop = offer_offsets[offer], offer_offsets[offer + 1]
        offered_winners = 0
        for entry in range(start, stop):
            offered_winners |= bits[offered[entry]]
        for index in range(len(states)):
            reach[index] = 0.0
        for node in range(len(cursors)):
            cursors[node] = len(states) - 1
        reach[len(states) - 1] = 1.0
        for index in range(len(states) - 1, -1, -1):
            if reach[index] == 0.0:
                continue
            state, total = states[index], totals[index]
            for entry in range(start, stop):
                if state & (bits[offered[entry]] | above[offered[entry]]) == 0:
                    total += weights[offered[entry]]
            for node in range(len(cursors)):
                if state & (bits[node] | above[node]) == bits[node]:
                    while states[cursors[node]] > state - bits[node]:
                        cursors[node] -= 1
                    if offered_winners & bits[node] == 0:
                        reach[cursors[node]] += reach[index] * (ceilings[node] / total)
            for entry in range(start, stop):
                node = offered[entry]
                if state & above[node] == 0:
                    after = cursors[node] if node < len(cursors) else index
                    out[entry] += reach[index] * (ceilings[node] / total) * rest[after]
