"""Checking a fit on held-out users: each user in turn is scored by chains without that user's own counts.

The bound measures how well the strategies describe the users that they were fitted to. Real players have
habits of their own, so a newcomer strays further from a strategy than its members do.
"""

from typing import NamedTuple

import numpy as np

from ..compiled import kernel
from .counts import busy_user_steps
from .inference import forecast_sessions
from .local import Codes, Floats, Offsets
from .polya import rising, terms
from .state import FitState

WORTHWHILE = 5.0  # Nats that a larger blend must gain.
BLENDS = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4)
# A strategy is one user's own if all others give it less than this fraction of that user's steps.
PERSONAL = 0.1
# In a population below CROWD, one ordinary user is evidence of a kind of player. One with HEAVY times the
# steps of the 90th percentile never is.
CROWD = 500
HEAVY = 2.5


class Verdict(NamedTuple):
    blend: float  # How much of the prior's mean row to mix into each strategy's, for the best forecasts.
    shared: Offsets  # The strategies that are more than one user's own, commonest first.


def check_on_newcomers(state: FitState) -> Verdict:
    """Choose the blend, and leave out what only one user does.

    A bot gets a chain of its own during the fit, which keeps it out of the others, and is dropped here.
    """
    sample, summary, prior = state.corpus.sample, state.summary, state.guess.prior
    blend, best, scores = 0.0, -np.inf, np.empty(0)
    for candidate in (0.0, *BLENDS):
        trial = held_out_scores(state, candidate)
        value = sample.weights @ forecast_sessions(trial, sample.user_offsets, prior, 1.0).log_probability
        if value <= best + WORTHWHILE:
            break
        blend, best, scores = candidate, value, trial

    order = np.argsort(-summary.sessions, kind="stable")
    choice, own = (scores + np.log(prior)).argmax(axis=1), state.leaders
    steps = sample.weights * sample.matrix.sum(axis=1)
    visitors = np.bincount(choice, steps * (choice != own), state.size)
    others = np.maximum(summary.steps - summary.top_user_steps, visitors)
    personal = others < PERSONAL * summary.top_user_steps
    if state.corpus.users_by_sessions[1].sum() < CROWD:
        personal &= summary.top_user_steps > HEAVY * busy_user_steps(np.bincount(sample.owners, steps))
    homes = state.chains.homes
    personal &= np.isin(homes, homes[~personal])  # A home keeps a strategy, whoever follows it.
    return Verdict(blend, order[~personal[order]])


def held_out_scores(state: FitState, blend: float) -> Floats:
    """[sample's sessions, K]: scores under mean chains that leave out the session's user."""
    sample, rows, counts = state.corpus.sample, state.rows, state.summary.counts
    floor, firmness = blend * rows.mass / rows.total[rows.cells.rows], state.firmness[rows.cells.rows]
    chances = (1 - blend) * np.exp(rows.log_means(counts)) + floor[:, None]
    scores = np.ascontiguousarray(
        sample.by_repeat @ terms(sample.repeats, firmness[:, None] * chances).rising
    )
    _leave_out(
        sample.offsets,
        sample.cells,
        sample.values,
        state.draws.values,
        sample.user_offsets,
        state.phi * sample.weights[:, None],
        rows.cells.rows,
        np.ascontiguousarray(counts.T),
        np.ascontiguousarray(rows.cells.row_sums(counts).T),
        (1 - blend) * rows.mass,
        rows.total,
        floor,
        firmness,
        1 - blend,
        scores,
    )
    return np.where(sample.homes[:, None] == state.chains.homes, scores, -np.inf)


@kernel
def _leave_out(
    offsets: Offsets,
    cells: Codes,
    values: Floats,
    draws: Floats,
    users: Offsets,
    shares: Floats,
    rows: Offsets,
    counts: Floats,
    visits: Floats,
    mass: Floats,
    total: Floats,
    floor: Floats,
    firmness: Floats,
    kept: float,
    scores: Floats,
) -> None:
    """Score again, for each user, the strategies that the user gave counts to."""
    own, own_rows = np.zeros(mass.shape[0]), np.zeros(total.shape[0])
    for u in range(users.shape[0] - 1):
        first, end = users[u], users[u + 1]
        for k in range(shares.shape[1]):
            given = 0.0
            for j in range(first, end):
                given += shares[j, k]
            if given < 0.01:
                continue
            for j in range(first, end):
                if shares[j, k] > 0.0:
                    for n in range(offsets[j], offsets[j + 1]):
                        own[cells[n]] += shares[j, k] * draws[n]
                        own_rows[rows[cells[n]]] += shares[j, k] * draws[n]
            for j in range(first, end):
                score = 0.0
                for n in range(offsets[j], offsets[j + 1]):
                    cell, row = cells[n], rows[cells[n]]
                    seen, visited = counts[k, cell] - own[cell], visits[k, row] - own_rows[row]
                    top = mass[cell] + (kept * seen if seen > 0.0 else 0.0)
                    bottom = total[row] + (visited if visited > 0.0 else 0.0)
                    score += rising(firmness[cell] * (top / bottom + floor[cell]), values[n])
                scores[j, k] = score
            for n in range(offsets[first], offsets[end]):
                own[cells[n]] = 0.0
                own_rows[rows[cells[n]]] = 0.0
