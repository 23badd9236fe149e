"""Strategies whose next action depends on the last few, with back-off where counts are thin.

These are for analysis. The live service stays first-order.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, gammaln

from .counts import Cells, Counts, Weighing, busy_user_steps, step_keys, steps_per_user
from .inference import Beliefs, beliefs_from_scores, in_vocabulary, infer
from .local import Floats, Offsets
from .model import StrategyModel
from .polya import FIRMEST, terms
from .rows import RowPrior
from .search import Search
from .sessions import Sessions
from .settings import StrategySettings
from .state import Corpus, Guess

MAX_ORDER = 4  # So that a context and an action fit one 64-bit key.
TUNING_CELLS = 20_000
SEARCH_PASSES = 40
FAMILIAR = 0.8
FIRMNESSES = np.geomspace(FIRMEST, 0.5, 18)
# A context visited n times is trusted `most * n / (n + half)`, and the rest goes to a shorter one. Each order
# has, on a log or logit scale: `half` and `most` for the pooled chain; the same for a strategy's own; and how
# much of a strategy's rest goes to the pooled chain of the same order instead.
FIRST_WEIGHTS = (2.0, 3.0, 3.0, 2.0, 0.0)


class Table(NamedTuple):
    """The counts of one order."""

    cells: Cells
    counts: Floats  # [C, K]

    def shortened(self, order: int) -> "Table":
        keys, index = np.unique(_shorten(self.cells.keys, self.cells.width, order), return_inverse=True)
        summing = csr_array((np.ones(len(index)), (index, np.arange(len(index)))))
        return Table(Cells(keys, self.cells.width), summing @ self.counts)

    def look_up(self, keys: Offsets) -> tuple[Floats, Floats]:
        """[keys, K] twice: the counts of these cells, and of their contexts."""
        cells = self.cells
        rows = _find(cells.contexts[cells.starts], cells.row_sums(self.counts), keys // cells.width)
        return _find(cells.keys, self.counts, keys), rows


@dataclass(frozen=True, eq=False)
class HigherOrderModel:
    actions: tuple[str, ...]
    tables: tuple[Table, ...]  # Orders 0, 1, ...
    weights: Floats  # [orders, 5]: see FIRST_WEIGHTS.
    prior: Floats  # [K]
    decay: float
    firmness: float = FIRMEST  # Of every row: see `polya`.

    @property
    def order(self) -> int:
        return len(self.tables) - 1

    def scores(self, sessions: Sessions) -> Floats:
        """[sessions, K]: log-likelihoods, given each session's first action."""
        cells, data = _count(in_vocabulary(sessions, self.actions), self.order)
        return _log_likelihoods(data, self.chances(cells), self.firmness)

    def chances(self, cells: Cells) -> Floats:
        """[cells, K]"""
        return _interpolate(_levels(self.tables, cells.keys), self.weights, cells.width)[0]

    def infer(self, sessions: Sessions) -> Beliefs:
        return beliefs_from_scores(self.scores(sessions), sessions, self.prior, self.decay)


def fit_higher_order(
    sessions: Sessions, first_order: StrategyModel, order: int, settings: StrategySettings, seed: int = 0
) -> HigherOrderModel:
    """Lengthen the contexts of a first-order fit, and search on from its strategies.

    With a single strategy and `settings.max_strategies` of 1, this is the global chain of that order.
    """
    if not 1 <= order <= MAX_ORDER:
        raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {order}")
    rng, sessions = np.random.default_rng(seed), in_vocabulary(sessions, first_order.actions)
    cells, data = _count(sessions, order, settings.user_cap * busy_user_steps(steps_per_user(sessions)))
    if len(cells) == 0:
        raise ValueError("no session has two actions, so there are no transitions to fit")
    phi, prior = infer(first_order, sessions).phi, first_order.prior

    def tabulate(phi: Floats, chosen: np.ndarray | bool = True) -> Table:
        return Table(cells, data.matrix.T @ (phi * (data.weights * chosen)[:, None]))

    if settings.max_strategies > 1:
        # In the search, each row's prior backs off to the pooled chain of the order below.
        counts = tabulate(phi).counts
        levels = _levels(_orders(Table(cells, data.pooled[:, None]), order)[:-1], cells.keys)
        base = _interpolate(levels, np.tile(FIRST_WEIGHTS, (order, 1)), cells.width)[1][:, 0]
        search = Search(
            Corpus.whole(data),
            RowPrior.learnable(cells, base),
            Guess.pooled(data)._replace(counts=counts, prior=prior, homes=np.zeros(len(prior), np.int64)),
            passes=SEARCH_PASSES,
        )
        search.run(settings.max_strategies, rng)
        # Chains on different contexts merge at no cost, and long contexts often differ. If a first-order
        # strategy has ended up among contexts that it never visits, the first-order strategies stand.
        heirs = cells.row_sums(search.state.summary.counts)[:, (phi.T @ search.state.phi).argmax(axis=1)]
        if ((heirs * (cells.row_sums(counts) > 0.5)).sum(axis=0) >= FAMILIAR * heirs.sum(axis=0)).all():
            phi, prior = search.state.phi, search.state.guess.prior

    held_out = (data.owners if sessions.n_users >= 10 else np.arange(data.n_sessions)) % 5 == 4
    known = _orders(tabulate(phi, ~held_out), order)
    trial = HigherOrderModel(
        sessions.actions, known, _tune(known, tabulate(phi, held_out), rng), prior, first_order.decay
    )
    chances, judged = trial.chances(cells), phi * (data.weights * held_out)[:, None]
    firmness = max(FIRMNESSES, key=lambda each: float((judged * _log_likelihoods(data, chances, each)).sum()))
    return replace(trial, tables=_orders(tabulate(phi), order), firmness=float(firmness))


def _log_likelihoods(data: Counts, chances: Floats, firmness: float) -> Floats:
    if not len(data.cells):
        return np.zeros((data.n_sessions, chances.shape[1]))
    visits = data.by_row
    visits.data = gammaln(firmness + visits.data) - gammaln(firmness)
    return data.by_repeat @ terms(data.repeats, firmness * chances).rising - visits.sum(axis=1)[:, None]


class _Level(NamedTuple):
    """What one order knows of some cells: counts of the cell and of its context, own and pooled."""

    seen: Floats
    visits: Floats
    pooled_seen: Floats
    pooled_visits: Floats


def _levels(tables: tuple[Table, ...], keys: Offsets) -> list[_Level]:
    found = (table.look_up(_shorten(keys, table.cells.width, order)) for order, table in enumerate(tables))
    return [
        _Level(seen, visits, seen.sum(axis=1, keepdims=True), visits.sum(axis=1, keepdims=True))
        for seen, visits in found
    ]


def _interpolate(levels: list[_Level], weights: Floats, actions: int) -> tuple[Floats, Floats]:
    """The strategies' probabilities and the pooled chain's, built up from a uniform guess order by order."""
    own = pooled = np.full(1, 1 / actions)
    for level, (pooled_half, pooled_most, half, most, to_pooled) in zip(levels, weights, strict=True):
        trust = expit(pooled_most) / (level.pooled_visits + np.exp(pooled_half))
        pooled = trust * level.pooled_seen + (1 - trust * level.pooled_visits) * pooled
        fallback = expit(to_pooled) * pooled + expit(-to_pooled) * own
        trust = expit(most) / (level.visits + np.exp(half))
        own = trust * level.seen + (1 - trust * level.visits) * fallback
    return own, pooled


def _tune(tables: tuple[Table, ...], held_out: Table, rng: np.random.Generator) -> Floats:
    """The interpolation weights under which the tables best predict the held-out counts."""
    start, width = np.tile(FIRST_WEIGHTS, (len(tables), 1)), held_out.cells.width
    if held_out.counts.sum() < 1:
        return start
    draws = rng.multinomial(TUNING_CELLS, held_out.counts.ravel() / held_out.counts.sum())
    cell, strategy = np.divmod(np.flatnonzero(draws), held_out.counts.shape[1])
    own = np.arange(len(cell)), strategy
    levels = [
        _Level(level.seen[own], level.visits[own], level.pooled_seen[:, 0], level.pooled_visits[:, 0])
        for level in _levels(tables, held_out.cells.keys[cell])
    ]
    counts = draws[draws > 0] * (held_out.counts.sum() / TUNING_CELLS)

    def loss(flat: Floats) -> float:
        probabilities = _interpolate(levels, flat.reshape(start.shape), width)[0]
        stray = 0.1 * np.sum((flat - start.ravel()) ** 2)  # Matters only when little is held out.
        return float(stray - counts @ np.log(probabilities)) / counts.sum()

    box = [(-8.0, 12.0)] * start.size
    return minimize(loss, start.ravel(), method="L-BFGS-B", bounds=box, options={"maxiter": 40}).x.reshape(
        start.shape
    )


def _count(sessions: Sessions, order: int, step_cap: float = np.inf) -> tuple[Cells, Counts]:
    """A context is `order` digits in base S + 1, the latest action lowest. S stands for "nothing known"."""
    width, codes = len(sessions.actions), sessions.codes.astype(np.int64)
    position = np.arange(len(codes)) - np.repeat(sessions.session_offsets[:-1], sessions.lengths)
    contexts = np.zeros(len(codes), np.int64)
    for back in range(order, 0, -1):
        earlier = np.roll(codes, back)
        contexts = contexts * (width + 1) + np.where((position >= back) & (earlier >= 0), earlier, width)
    is_step, step_cells = step_keys(sessions) >= 0, np.full(len(codes), -1, np.int32)
    keys, step_cells[is_step] = np.unique((contexts * width + codes)[is_step], return_inverse=True)
    return Cells(keys, width), Counts.tally(sessions, step_cells, Cells(keys, width), Weighing(step_cap))


def _orders(table: Table, order: int) -> tuple[Table, ...]:
    return (*(table.shortened(shorter) for shorter in range(order)), table)


def _shorten(keys: Offsets, width: int, order: int) -> Offsets:
    return keys // width % (width + 1) ** order * width + keys % width


def _find(known: Offsets, values: Floats, wanted: Offsets) -> Floats:
    index = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return values[index] * (known[index] == wanted)[:, None]
