"""How alike one user's sessions are, beyond following the same strategy.

A user with habits of their own gives the same evidence again in each session. Counted in full, it would earn
them a strategy. So J sessions with correlation `likeness` count as J / (1 + likeness * (J - 1)).
"""

import numpy as np
from scipy.sparse import csr_array

from .counts import Counts
from .local import Floats, Offsets

SLIGHT = 0.02  # A correlation below this is noise.
RARE = 0.01  # A step is weighed as if it were at least this likely, so that one rare step cannot decide.


def likeness(draws: Counts, strategies: Offsets, chances: Floats) -> float:
    """The correlation between the residuals of a user's sessions in one strategy.

    `draws` has each session's draws from its strategy, and `chances[C, K]` the strategies' chains.
    """
    table, entries = draws.table, np.repeat(strategies, np.diff(draws.offsets))
    pairs, groups = np.unique(draws.owners * chances.shape[1] + strategies, return_inverse=True)
    sizes = np.bincount(groups)
    if sizes.max(initial=0) < 2:
        return 0.0
    # The residual of cell c is draws[c] - visits[row] * T[c], and its square is weighed by 1 / (T[c] + RARE).
    scale = 1 / (chances + RARE)
    spread = table.row_sums(chances**2 * scale)

    def by_row(values: Floats) -> csr_array:
        shape = draws.n_sessions, len(table.starts)
        return csr_array((values, table.rows[draws.cells], draws.offsets), shape=shape)

    own_scale, own_chance = scale[draws.cells, entries], chances[draws.cells, entries]
    scaled = csr_array((draws.values * np.sqrt(own_scale), draws.cells, draws.offsets), draws.matrix.shape)
    visits, along = by_row(draws.values), by_row(draws.values * own_scale * own_chance)

    def squares(units: Offsets, strategy_of_unit: Offsets) -> Floats:
        adding = csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
        cells, rows, cross = adding @ scaled, adding @ visits, adding @ along
        expected = ((rows * rows) @ spread)[np.arange(len(strategy_of_unit)), strategy_of_unit]
        return (cells * cells).sum(axis=1) - 2 * (rows * cross).sum(axis=1) + expected

    apart = np.bincount(groups, squares(np.arange(draws.n_sessions), strategies))
    together = squares(groups, pairs % chances.shape[1])
    several = (sizes > 1) & (apart > 1e-6)
    each = (together - apart)[several] / (apart * (sizes - 1))[several]
    # Every user counts much alike, so that one with thousands of sessions does not set it for all.
    found = float(np.average(each, weights=1 - 1 / sizes[several])) if several.any() else 0.0
    return min(found, 1.0) if found >= SLIGHT else 0.0
