"""Which actions keep their own names, when there are too many."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ..compiled import kernel
from .local import Codes, Offsets
from .model import OTHER
from .sessions import Sessions


def choose_vocabulary(users_of_action: Counter[str], limit: int) -> tuple[str, ...]:
    """Every action if they fit. Otherwise those that most users took, and "other" for the rest."""
    if len(users_of_action) <= limit:
        return tuple(sorted(users_of_action))
    ranked = [entry for entry in users_of_action.most_common(limit + 1) if entry[0] != OTHER]
    cut = ranked[limit - 1][1]
    # Actions that tie at the cut all go, so that a flood of one-off names takes no places. Only if
    # nothing stands out from the flood are places given by name.
    kept = [action for action, users in ranked if users > cut]
    kept = kept or sorted(a for a, users in users_of_action.items() if users == cut and a != OTHER)
    return (*sorted(kept[: limit - 1]), OTHER)


def users_of_actions(sessions: Sessions) -> Counter[str]:
    """How many users took each action. A bot's repeats add nothing to it."""
    users = _users(sessions.codes, sessions.session_offsets[sessions.user_offsets], len(sessions.actions))
    return Counter({sessions.actions[code]: int(users[code]) for code in np.flatnonzero(users)})


def shortlist(codes: Codes, user_bounds: Offsets, size: int, limit: int) -> NDArray[np.bool_]:
    """[size]: the actions that most users took, and then that were taken most often; `limit` at most.

    User u took `codes[user_bounds[u]:user_bounds[u + 1]]`. `limit` is below `size`. Actions that tie at the
    cut all go, as in `choose_vocabulary`.
    """
    times = np.bincount(codes[codes >= 0], minlength=size)
    rank = _users(codes, user_bounds, size) * (len(codes) + 1) + times
    return rank > np.partition(rank, -limit - 1)[-limit - 1]


def _users(codes: Codes, user_bounds: Offsets, size: int) -> Offsets:
    users = np.zeros(size, np.int64)
    _count_users(codes, user_bounds, np.full(size, -1), users)
    return users


@kernel
def _count_users(codes: Codes, users: Offsets, last_user: Offsets, out: Offsets) -> None:
    for u in range(users.shape[0] - 1):
        for n in range(users[u], users[u + 1]):
            if codes[n] >= 0 and last_user[codes[n]] != u:
                last_user[codes[n]] = u
                out[codes[n]] += 1
