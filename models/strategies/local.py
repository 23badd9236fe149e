"""What one user's sessions say about that user, given a fixed model.

The live engine and batch inference both call these kernels, so they cannot disagree.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..compiled import kernel

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Offsets = NDArray[np.int64]

TOLERANCE = 1e-7
MAX_ROUNDS = 200
# A likelihood ratio below exp(NEGLIGIBLE) counts as zero, which spares most calls of exp.
NEGLIGIBLE = -60.0
# The horizon: how much of a user's history counts, and so how much of it the live engine must keep.
MAX_SESSIONS = 4096
MAX_ACTIONS = 200_000


@kernel
def session_weights(lengths: Offsets, decay: float, out: Floats) -> None:
    """Set `out[J]` to the weights of one user's sessions, given oldest first with their action counts.

    A weight is `decay ** age`, where the newest session has age 0. It is 0 beyond the horizon: from age
    MAX_SESSIONS on, and where a session and the newer ones hold more than MAX_ACTIONS actions. The newest
    always counts.
    """
    sessions, actions = lengths.shape[0], 0
    for age in range(sessions):
        j = sessions - 1 - age
        actions += lengths[j]
        counts = age == 0 or (age < MAX_SESSIONS and actions <= MAX_ACTIONS)
        out[j] = decay ** float(age) if counts else 0.0


@kernel
def likelihood_ratios(scores: Floats, out: Floats) -> None:
    """Set `out[J, K]` to exp(scores), with each row scaled so that its largest entry is 1."""
    sessions, strategies = scores.shape
    for j in range(sessions):
        best = scores[j, 0]
        for k in range(1, strategies):
            if scores[j, k] > best:
                best = scores[j, k]
        for k in range(strategies):
            gap = scores[j, k] - best
            out[j, k] = math.exp(gap) if gap > NEGLIGIBLE else 0.0


@kernel
def local_step(scores: Floats, weights: Floats, prior: Floats, phi: Floats, a: Floats) -> None:
    """Infer one user's strategies: overwrite `phi[J, K]` for the sessions and `a[K]` for the user.

    On return `a = prior + weights @ phi`, and the user's preference is `theta = a / a.sum()`. The paper's
    `b` is the same for every strategy, `a.sum() / prior.sum()`, and cancels from both.

    Each session is judged by the user's *other* sessions: `phi[j]` is proportional to
    `exp(scores[j]) * (a - weights[j] * phi[j])`. The paper's factor, `exp(digamma(a))`, lets a session
    vouch for itself, which makes a newcomer's first action look like near-certain evidence. This form
    is the exact posterior for one session, and stays close to it for more.

    The oldest sessions, as far as they have weight 0, are judged by the finished `a`. They take no part in
    the rounds, so leaving them out changes no bit of the rest.
    """
    first = 0
    while first < weights.shape[0] and weights[first] == 0.0:
        first += 1
    settle(scores[first:], weights[first:], prior, phi[first:], a, TOLERANCE)
    likelihood_ratios(scores[:first], phi[:first])
    for j in range(first):
        total = 0.0
        for k in range(a.shape[0]):
            phi[j, k] *= a[k]
            total += phi[j, k]
        for k in range(a.shape[0]):
            phi[j, k] /= total


@kernel
def settle(scores: Floats, weights: Floats, prior: Floats, phi: Floats, a: Floats, tolerance: float) -> None:
    """`local_step`, until a round moves the average session by less than `tolerance`."""
    sessions, strategies = scores.shape
    likelihood = np.empty((sessions, strategies))
    likelihood_ratios(scores, likelihood)
    fresh = np.empty(strategies)
    for k in range(strategies):
        a[k] = prior[k]
    for j in range(sessions):
        for k in range(strategies):
            phi[j, k] = 0.0
    for _ in range(MAX_ROUNDS):
        moved = 0.0
        for j in range(sessions):
            weight, total = weights[j], 0.0
            for k in range(strategies):
                others = a[k] - weight * phi[j, k]
                a[k] = others if others > prior[k] else prior[k]  # Rounding must not eat a tiny prior.
                fresh[k] = likelihood[j, k] * a[k]
                total += fresh[k]
            scale = 1.0 / total
            for k in range(strategies):
                value = fresh[k] * scale
                moved += abs(value - phi[j, k])
                phi[j, k] = value
                a[k] += weight * value
        if moved < tolerance * sessions or sessions <= 1:
            break
