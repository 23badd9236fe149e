"""Strategies in words: what sets each apart, and what put a user in one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .inference import in_vocabulary, infer
from .local import Floats
from .model import StrategyModel
from .sessions import Sessions

RAREST = 0.01  # A step that the others never take counts as this many times as likely among them.
FAINT = 0.03  # A step with less than this share of the strongest one's weight sets nothing apart.


@dataclass(frozen=True)
class Transition:
    source: str
    target: str
    probability: float  # Of the target after the source, in this strategy.
    elsewhere: float  # The same among everyone else; 0 if they never take that step.
    weight: float  # Nats of evidence for the strategy: per step, or for a user, in all.
    count: int = 0  # For a user: how often they took it.


def distinctive_transitions(model: StrategyModel, strategy: int, limit: int = 5) -> list[Transition]:
    """The transitions that best tell a strategy from the others; for a lone strategy, its commonest."""
    elsewhere, taken = _elsewhere(model, strategy)
    weights = model.seen_flows[strategy]
    if len(model.ids) > 1:
        own = model.transitions[strategy]
        weights = weights * np.log(own / np.where(taken, elsewhere, np.minimum(elsewhere, RAREST * own)))
        weights[weights < FAINT * weights.max()] = 0.0
    return _strongest(model, strategy, elsewhere * taken, weights, np.zeros_like(weights), limit)


def explain_user(
    model: StrategyModel, sessions: Iterable[Sequence[str]], strategy: int | None = None, limit: int = 5
) -> list[Transition]:
    """The user's transitions that speak most for a strategy, by default the user's leading one.

    `sessions` are lists of action names, oldest first. A session counts as far as it follows the strategy,
    and for less with age. The list is empty if the model has one strategy: nothing then sets a user apart.
    """
    coded = in_vocabulary(Sessions.from_users([sessions]), model.actions)
    phi, theta = infer(model, coded)
    strategy = int(theta[0].argmax()) if strategy is None else strategy
    session = np.repeat(np.arange(coded.n_sessions), coded.lengths)
    source, target = coded.codes[:-1], coded.codes[1:]
    is_step = (session[:-1] == session[1:]) & (source >= 0) & (target >= 0)
    session_weights = phi[:, strategy] * model.decay ** np.arange(coded.n_sessions)[::-1]
    counts, weighted = np.zeros_like(model.eta[0]), np.zeros_like(model.eta[0])
    np.add.at(counts, (source[is_step], target[is_step]), 1)
    np.add.at(weighted, (source[is_step], target[is_step]), session_weights[session[1:][is_step]])
    elsewhere, taken = _elsewhere(model, strategy)
    weights = weighted * np.log(model.transitions[strategy] / elsewhere)
    return _strongest(model, strategy, elsewhere * taken, weights, counts, limit)


def _elsewhere(model: StrategyModel, strategy: int) -> tuple[Floats, NDArray[np.bool_]]:
    """[S, S] twice: the one chain of all the other strategies' players, and the steps that they took."""
    if len(model.ids) == 1:
        return model.transitions[0], model.seen_flows[0] > 0
    shares = model.shares + 1e-12
    shares[strategy] = 0.0
    flows = np.tensordot(shares, model.flows, axes=1)
    return flows / flows.sum(axis=1, keepdims=True), np.tensordot(shares, model.seen_flows, axes=1) > 0


def _strongest(
    model: StrategyModel, strategy: int, elsewhere: Floats, weights: Floats, counts: Floats, limit: int
) -> list[Transition]:
    positive = np.flatnonzero(weights > 1e-9)
    best = positive[np.argsort(-weights.flat[positive], kind="stable")[:limit]]
    return [
        Transition(
            model.actions[source],
            model.actions[target],
            float(model.transitions[strategy, source, target]),
            float(elsewhere[source, target]),
            float(weights[source, target]),
            int(counts[source, target]),
        )
        for source, target in zip(*np.unravel_index(best, weights.shape), strict=True)
    ]
