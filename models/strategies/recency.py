"""How fast a user's old sessions stop mattering."""

import numpy as np

from ..compiled import kernel
from .counts import Counts
from .local import Floats, Offsets, likelihood_ratios

RATES = (1.0, 0.98, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.5, 0.4, 0.3)
CONFIDENCE = 3.0  # Standard errors by which the best of the rates must beat remembering everything.
# At this rate three sessions in a new strategy change a user's assignment, and two strays do not. A harsher
# one is taken only if this has less than ENOUGH of the best rate's gain.
STEADY = 0.75
ENOUGH = 0.8
STRAY = 0.2  # The forecast's allowance for a session outside the user's leading strategy.


def learn_decay(data: Counts, scores: Floats, prior: Floats) -> float:
    """The decay under which users' leading strategies best predict their next sessions.

    `scores` is [sessions, K]. The leading strategy is judged, since that is what a game acts on. The answer
    is 1 unless the data show that players change.
    """
    likelihood = np.empty_like(scores)
    likelihood_ratios(scores, likelihood)
    anywhere = likelihood @ (prior / prior.sum())

    def forecast(decay: float) -> Floats:
        led = np.empty(data.n_sessions)
        _under_leader(likelihood, data.user_offsets, prior, decay, led)
        logs = np.log((1 - STRAY) * led + STRAY * anywhere)
        return np.bincount(data.owners, data.weights * logs).astype(float)

    per_user = np.array([forecast(decay) for decay in RATES])
    gains = per_user.sum(axis=1) - per_user[0].sum()
    if gains.max() <= CONFIDENCE * np.linalg.norm(per_user[gains.argmax()] - per_user[0]) + 1e-6:
        return 1.0
    candidates = np.array(RATES) <= max(RATES[gains.argmax()], STEADY)
    return RATES[np.flatnonzero(candidates & (gains >= ENOUGH * gains.max()))[0]]


@kernel
def _under_leader(likelihood: Floats, users: Offsets, prior: Floats, decay: float, out: Floats) -> None:
    """Set `out[j]` to session j's likelihood under the strategy that led for its user just before it."""
    strategies = prior.shape[0]
    a = np.empty(strategies)
    for u in range(users.shape[0] - 1):
        for k in range(strategies):
            a[k] = prior[k]
        for j in range(users[u], users[u + 1]):
            leader, total = 0, 0.0
            for k in range(strategies):
                if a[k] > a[leader]:
                    leader = k
            out[j] = likelihood[j, leader]
            for k in range(strategies):
                a[k] = prior[k] + decay * (a[k] - prior[k])
                total += a[k] * likelihood[j, k]
            for k in range(strategies):
                a[k] += a[k] * likelihood[j, k] / total
