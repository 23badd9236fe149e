"""Whether a chain's sessions spend their time in different ways.

Its likelihood cannot tell: those who only dig and sell, and those who only fish and cook, fit one chain.
So give each action a value, and take the correlation between the values of two actions of one session. It
is 1 for styles with no action in common. The values are chosen on half of the users, to make it as high as
can be, and judged on the other half.
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from ..compiled import kernel
from .counts import Cells, Counts
from .local import Codes, Floats, Offsets
from .sessions import Sessions

SEPARATE = 0.6  # Such a correlation means separate styles, whatever the chain says.
EXCESS = 1.5  # Otherwise it must be this many times that of sessions drawn from the chain.
FEWEST_SESSIONS = 6
RARE = 0.001  # Added to each action's share, so that a few odd sessions make no style.
LONG = 30  # Actions, beyond which a session counts no more.


def hide_styles(
    sessions: Sessions, data: Counts, leaders: Offsets, chances: Floats, firmness: Floats, confidence: float
) -> bool:
    """Whether any of the chains `chances[C, K]` does, by `confidence` standard errors.

    `data` are the sessions' steps.
    """
    drawn = Sessions(
        _redrawn(sessions, data.table, leaders, chances, firmness),
        sessions.session_offsets,
        sessions.user_offsets,
        sessions.actions,
    )
    real, expected = (Counts.of_actions(each).matrix for each in (sessions, drawn))
    # Sessions of one action are taken two by two, mostly of one user. By chance, any two would pair up.
    single = np.flatnonzero(real.sum(axis=1) == 1)
    first, second = single[:-1:2], single[1::2]
    shuffled = np.random.default_rng(0).permutation(second)
    expected = csr_array(vstack([expected, real[first] + real[shuffled]]))
    real = csr_array(vstack([real, real[first] + real[second]]))
    origin, lengths = np.append(np.arange(data.n_sessions), first), real.sum(axis=1)
    weights, users = data.weights[origin] * np.clip(lengths - 1, 0, LONG), data.owners[origin]
    for chain in range(chances.shape[1]):
        own = np.flatnonzero((leaders[origin] == chain) & (lengths > 1))
        if len(own) < FEWEST_SESSIONS:
            continue
        if _differ(real[own], expected[own], weights[own], users[own], confidence):
            return True
    return False


def _differ(real: csr_array, expected: csr_array, weights: Floats, users: Offsets, confidence: float) -> bool:
    users = np.unique(users, return_inverse=True)[1]
    if users.max() < FEWEST_SESSIONS:  # Too few to halve, so sessions stand for them.
        users = np.arange(len(users))
    first = (np.random.default_rng(0).permutation(users.max() + 1) % 2 == 0)[users]
    products = np.empty((2, len(users)))
    for half in first, ~first:
        values = _telling_values(real, weights * half)
        products[:, ~half] = [_pair_products(counts, weights, values)[~half] for counts in (real, expected)]
    found, explained = products @ weights / weights.sum()
    strays = np.bincount(users, weights * (products[0] - products[1] - (found - explained)))
    error = np.linalg.norm(strays) / weights.sum()
    return found > SEPARATE or found > max(EXCESS * abs(explained), explained + confidence * error)


def _telling_values(counts: csr_array, weights: Floats) -> Floats:
    """[S]: the leading axis of a correspondence analysis of the pairs of actions within sessions."""
    lengths = counts.sum(axis=1)
    per_pair = weights / (weights.sum() * lengths * (lengths - 1))
    pairs = (counts.T @ (counts * per_pair[:, None])).toarray() - np.diag(counts.T @ per_pair)
    shares = pairs.sum(axis=1)
    scale = 1 / np.sqrt(shares + RARE)
    return scale * np.linalg.eigh((pairs - np.outer(shares, shares)) * np.outer(scale, scale))[1][:, -1]


def _pair_products(counts: csr_array, weights: Floats, values: Floats) -> Floats:
    """[sessions]: the mean product of the standardised values of two of the session's actions."""
    lengths = counts.sum(axis=1)
    shares = counts.T @ (weights / lengths) / weights.sum()
    values = values - shares @ values
    values = values / np.sqrt((shares + RARE) @ values**2 + 1e-12)
    return ((counts @ values) ** 2 - counts @ values**2) / (lengths * (lengths - 1))


def _redrawn(sessions: Sessions, cells: Cells, leaders: Offsets, chances: Floats, firmness: Floats) -> Codes:
    """Each session as its chain might have gone on from the same first action."""
    bounds = np.searchsorted(cells.contexts, np.arange(cells.width + 1))
    masses = np.ascontiguousarray((chances * firmness[cells.rows, None]).T)
    codes, uniforms = sessions.codes.copy(), np.random.default_rng(0).random(len(sessions.codes))
    _walk_on(sessions.session_offsets, leaders, masses, bounds, cells.columns, uniforms, codes)
    return codes


@kernel
def _walk_on(
    offsets: Offsets,
    leaders: Offsets,
    masses: Floats,
    bounds: Offsets,
    columns: Offsets,
    uniforms: Floats,
    codes: Codes,
) -> None:
    seen, path = np.zeros(len(columns)), np.zeros(len(codes), np.int64)
    for j in range(len(leaders)):
        mass = masses[leaders[j]]
        for n in range(offsets[j] + 1, offsets[j + 1]):
            source = codes[n - 1]
            if source < 0 or codes[n] < 0 or bounds[source] == bounds[source + 1]:
                continue  # The chain has nothing to say, so the real action stays.
            left = 0.0
            for cell in range(bounds[source], bounds[source + 1]):
                left += mass[cell] + seen[cell]
            left, cell = left * uniforms[n], bounds[source]
            while cell < bounds[source + 1] - 1 and left > mass[cell] + seen[cell]:
                left -= mass[cell] + seen[cell]
                cell += 1
            codes[n], path[n] = columns[cell], cell
            seen[cell] += 1.0
        for n in range(offsets[j], offsets[j + 1]):
            seen[path[n]] = 0.0
