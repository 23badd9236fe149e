"""Families as groups of like strategies."""

import numpy as np
from scipy.special import entr

from .local import Floats, Offsets
from .model import StrategyModel


def groupings(model: StrategyModel) -> dict[int, Offsets]:
    """For each count up to K, every strategy's group. Groups are numbered by their first strategy.

    The pair that is joined next is the one whose steps, taken together, lose least information.
    """
    shares = model.shares + 1e-9
    flows = model.flows.reshape(len(shares), -1) * shares[:, None]
    groups, alive = np.arange(len(shares)), np.ones(len(shares), bool)
    losses = np.array([_losses(flows, k, alive) for k in groups])
    found = {len(groups): groups.copy()}
    for count in range(len(groups) - 1, 0, -1):
        kept, gone = sorted(divmod(int(losses.argmin()), len(groups)))
        flows[kept] += flows[gone]
        groups[groups == gone], alive[gone] = kept, False
        losses[gone] = losses[:, gone] = np.inf
        losses[kept] = losses[:, kept] = _losses(flows, kept, alive)
        found[count] = np.unique(groups, return_inverse=True)[1]
    return found


def _losses(flows: Floats, strategy: int, alive: np.ndarray) -> Floats:
    losses = np.full(len(flows), np.inf)
    others = flows[alive]
    losses[alive] = _entropy(others + flows[strategy]) - _entropy(others) - _entropy(flows[strategy])
    losses[strategy] = np.inf
    return losses


def _entropy(flows: Floats) -> Floats:
    return entr(flows).sum(axis=-1) - entr(flows.sum(axis=-1))
