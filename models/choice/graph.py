"""Choice probabilities given a preference graph, by each of the methods that use one."""

import graphlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ..ragged import normalize, softmax
from .dag import CycleError, Dag, TooLargeError
from .exact import MAX_WINNERS, exact_posterior
from .race import race_posterior
from .samplers import affordable_samples, conncomp_shares, trickle_up_shares

Item = TypeVar("Item", bound=Hashable)

GRAPH_METHODS = ("graph", "exact", "conncomp", "trickle_up", "tree")
CHEAP_STATES = 1 << 14  # An exact sum of this size takes about as long as sampling.
MAX_STATES = 1 << 22


def dag_probabilities(dag: Dag, method: str, samples: int | None = None, seed: int = 0) -> np.ndarray:
    """The probability of each offered node. `samples` counts rankings, or sweeps for `graph`."""
    if method == "tree":
        return normalize(dag.descendant_weights()[dag.offered], dag.offer_offsets)
    if method in ("conncomp", "trickle_up"):
        shares = conncomp_shares if method == "conncomp" else trickle_up_shares
        return shares(dag, samples or affordable_samples(dag), np.random.default_rng(seed))
    affordable = MAX_STATES if method == "exact" else CHEAP_STATES
    posterior = exact_posterior(dag, max(affordable // dag.n_offers, CHEAP_STATES // 16))
    if posterior is not None:
        return posterior
    if method == "exact":
        raise TooLargeError(
            f"the exact posterior is too costly: {dag.n_winners} chosen items are linked to the offer, and "
            f"the limit is between {MAX_STATES.bit_length() - 1} and {MAX_WINNERS}, depending on how well "
            'they are ordered. Use the method "graph"'
        )
    return race_posterior(dag, samples, np.random.default_rng(seed))


def graph_probabilities(
    weights: Mapping[Item, float],
    edges: Iterable[tuple[Item, Item]],
    offered: Sequence[Item],
    method: str = "graph",
    *,
    samples: int | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The probability that each offered item is chosen, in the order of `offered`.

    The user holds one ranking of all items, drawn from MNL with `weights` (on the log scale), in which each
    edge's first item beats its second (Khandelwal, Ma and Simchi-Levi 2017).

    - `graph`: the posterior. Exact where that takes a few milliseconds, and Gibbs sampling past that, which
      converges to it as `samples` grows.
    - `exact`: the posterior, or `ValueError` if that is too costly. Its cost is exponential in the number of
      items that have an outgoing edge and are linked to the offer.
    - `conncomp`, `trickle_up`, `tree`: the slides' approximations. `mnl` ignores the graph, `naive` all.

    The same question gets the same answer, whatever the order of its arguments' elements.

    >>> graph_probabilities({"A": 0.0, "B": 0.0, "C": 0.0}, [("A", "C")], ["A", "B"]).round(3).tolist()
    [0.667, 0.333]
    """
    if method not in (methods := (*GRAPH_METHODS, "mnl", "naive")):
        raise ValueError(f"unknown method {method!r}: use one of {', '.join(methods)}")
    if samples is not None and samples < 1:
        raise ValueError(f"samples must be 1 or more, not {samples}")
    check_offer(offered)
    pairs = {(better, worse) for better, worse in edges}
    names = sorted({*offered, *(item for pair in pairs for item in pair)}, key=repr)
    if missing := [name for name in names if name not in weights]:
        raise ValueError(f"{missing[0]!r} has no weight")
    log_weights = np.array([weights[name] for name in names], np.float64)
    if not np.isfinite(log_weights).all():
        raise ValueError(f"the weight of {names[np.argmin(np.isfinite(log_weights))]!r} is not finite")
    codes = {name: code for code, name in enumerate(names)}
    nodes, offsets = np.array([codes[item] for item in offered]), np.array([0, len(offered)])
    if method in ("mnl", "naive"):
        return softmax(log_weights[nodes] * (method == "mnl"), offsets)
    better, worse = np.array([codes[item] for pair in pairs for item in pair], np.int64).reshape(-1, 2).T
    try:
        dag = Dag.build(log_weights, better, worse, nodes, offsets)
    except CycleError:
        raise CycleError(
            f"the edges hold a cycle, {_cycle(pairs)}. preference_edges() settles contradictions"
        ) from None
    return dag_probabilities(dag, method, samples, seed)


def check_offer(offered: Sequence[Hashable]) -> None:
    if isinstance(offered, str) or len(offered) == 0:
        raise ValueError("offered must be a list of at least one item")
    seen = set()
    for item in offered:
        if item in seen:
            raise ValueError(f"{item!r} is offered twice")
        seen.add(item)


def _cycle(pairs: Iterable[tuple[Hashable, Hashable]]) -> str:
    sorter = graphlib.TopologicalSorter()
    for better, worse in pairs:
        sorter.add(worse, better)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return " > ".join(map(repr, error.args[1]))
    raise AssertionError("no cycle")
