"""Families as groups of like strategies."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from .local import Floats, Offsets
from .model import StrategyModel


def model_groupings(model: StrategyModel) -> dict[int, Offsets]:
    steps = model.seen_flows * model.row_counts.sum(axis=1)[:, None, None]
    return groupings(steps.reshape(len(model.ids), -1))


def groupings(steps: Floats) -> dict[int, Offsets]:
    """From `steps[K, cells]`: for each count up to K, every strategy's group.

    The pair that is joined next is the one whose steps, taken together, lose least information.
    """
    steps = steps[:, steps.any(axis=0)]
    groups, alive = np.arange(len(steps)), np.ones(len(steps), bool)
    losses = np.array([_losses(steps, k, alive) for k in range(len(steps))])
    found = {len(groups): groups.copy()}
    for count in range(len(groups) - 1, 0, -1):
        kept, gone = sorted(divmod(int(losses.argmin()), len(groups)))
        steps[kept] += steps[gone]
        groups[groups == gone], alive[gone] = kept, False
        losses[gone] = losses[:, gone] = np.inf
        losses[kept] = losses[:, kept] = _losses(steps, kept, alive)
        found[count] = np.unique(groups, return_inverse=True)[1]
    return found


def _losses(steps: Floats, strategy: int, alive: NDArray[np.bool_]) -> Floats:
    """[K]: what joining each of the others would lose. Only the cells that the strategy has can lose any."""
    cells, sizes = np.flatnonzero(steps[strategy]), steps.sum(axis=1)
    own, others = steps[strategy, cells], steps[:, cells]
    losses = _mixing(sizes, sizes[strategy]) - _mixing(others, own).sum(axis=1)
    return np.where(alive & (np.arange(len(steps)) != strategy), losses, np.inf)


def _mixing(first: Floats, second: Floats) -> Floats:
    return entr(first) + entr(second) - entr(first + second)
