"""The user-local variables of the strategy model, against a fixed global model.

Beliefs are derived from a user's sessions whenever they are needed, by the local step of batch inference, so
a new model applies at once. They are exact given the user's `Past`. Without it, the `past_counts` of the last
exact run stand in, which is close enough to tell whether a leading strategy has changed.
"""

from typing import NamedTuple

import numpy as np

from ..models.compiled import inner, kernel
from ..models.strategies.local import local_step, session_weights
from ..models.strategies.scoring import Scratch, scratch_for
from .lens import Lens, score_codes
from .past import Past, no_past, read_codes
from .ragged import Array, Ragged, Records
from .sessions.state import MAX_OPEN_SESSIONS, MAX_SESSION_EVENTS, NOT_RETAINED, RETAINED_SESSIONS, PlayState

_MOST_RETAINED = RETAINED_SESSIONS + MAX_OPEN_SESSIONS


class Beliefs(NamedTuple):
    theta: Array  # [users, K]: each user's preference; the population's shares for one with no session.
    phi: Array  # [spans, K]: each retained session's strategy; the other spans' rows mean nothing.
    past_phi: Array  # [past sessions, K]
    past_counts: Array  # [users, K]: the past sessions' phi, summed with the newest of them at full weight.


class _Sessions(NamedTuple):
    """Scratch space for one user's sessions, oldest first."""

    scores: Array
    lengths: Array
    rows: Array  # Where each one's phi goes: an index of a span, or ~(an index of a past session).
    codes: Array
    serials: Array
    scratch: Scratch


def believe(lens: Lens, state: PlayState, past: Past) -> Beliefs:
    """Exactly, for every user."""
    beliefs = _room(lens, state, past)
    _believe(lens, state, past, np.ones(len(state.head.values), np.bool_), True, beliefs)
    return beliefs


def believe_roughly(lens: Lens, state: PlayState, users: Array) -> Beliefs:
    """For the users in a mask. It is exact for those who have no past."""
    past = no_past(len(users))
    beliefs = _room(lens, state, past)
    _believe(lens, state, past, users, False, beliefs)
    return beliefs


def refine(beliefs: Beliefs, lens: Lens, state: PlayState, past: Past, users: Array) -> Beliefs:
    """Make the beliefs of the users in a mask exact, in place."""
    beliefs = beliefs._replace(past_phi=np.empty((len(past.sessions.values), len(lens.prior))))
    _believe(lens, state, past, users, True, beliefs)
    return beliefs


def _room(lens: Lens, state: PlayState, past: Past) -> Beliefs:
    users = len(state.head.values)
    rows = users, len(state.spans.values), len(past.sessions.values), users
    return Beliefs(*[np.zeros((count, len(lens.prior))) for count in rows])


@kernel
def _believe(lens: Lens, state: PlayState, past: Past, users: Array, exact: bool, out: Beliefs) -> None:
    strategies, most = len(lens.prior), 0
    for user in range(len(users)):
        most = max(most, past.sessions.offsets[user + 1] - past.sessions.offsets[user])
    most += _MOST_RETAINED
    own = _Sessions(
        np.empty((most, strategies)),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(MAX_SESSION_EVENTS, np.int32),
        np.empty(_MOST_RETAINED, np.int64),
        scratch_for(lens.scorer),
    )
    weights, phi, prior, a = (
        np.empty(most),
        np.empty((most, strategies)),
        np.empty(strategies),
        np.empty(strategies),
    )
    for user in range(len(users)):
        if not users[user]:
            continue
        count = _score_retained(lens, state, user, own)
        if exact:
            count = _score_past(lens, state, past, user, own, count)
        session_weights(own.lengths[:count], lens.decay, weights[:count])
        _personal_prior(lens, state, user, exact, count, prior)
        local_step(own.scores[:count], weights[:count], prior, phi[:count], a)

        total = a.sum()
        for k in range(strategies):
            out.theta[user, k] = a[k] / total if count else lens.shares[k]
            out.past_counts[user, k] = 0.0
        for j in range(count):
            row = own.rows[j]
            for k in range(strategies):
                if row >= 0:
                    out.phi[row, k] = phi[j, k]
                else:
                    out.past_phi[~row, k] = phi[j, k]
                    out.past_counts[user, k] = (
                        lens.decay * out.past_counts[user, k] + (weights[j] > 0) * phi[j, k]
                    )


@inner
def _score_retained(lens: Lens, state: PlayState, user: int, own: _Sessions) -> int:
    """Returns how many there are."""
    spans: Records = state.spans.values
    begin, end, at, count = (
        state.spans.offsets[user],
        state.spans.offsets[user + 1],
        state.codes.offsets[user],
        0,
    )
    for s in range(begin, end):
        count += spans[s].age != NOT_RETAINED
    for s in range(begin, end):
        if spans[s].age != NOT_RETAINED:
            j, actions = count - 1 - spans[s].age, spans[s].actions
            score_codes(lens, state.codes.values[at : at + actions], own.codes, own.scratch, own.scores[j])
            own.lengths[j], own.rows[j] = actions, s
            at += actions
    return count


@inner
def _score_past(lens: Lens, state: PlayState, past: Past, user: int, own: _Sessions, retained: int) -> int:
    """Merge the past sessions with the retained ones, by time and from the end. Returns the new count."""
    spans: Records = state.spans.values
    sessions: Records = past.sessions.values
    begin, end = past.sessions.offsets[user], past.sessions.offsets[user + 1]
    if begin == end:
        return retained
    # A session that was reopened is retained again, and its old form is still in the past.
    serials = own.serials[:retained]
    for j in range(retained):
        serials[j] = spans[own.rows[j]].serial
    count = retained
    for p in range(begin, end):
        count += not _among(serials, sessions[p].serial)
    j, at = count - 1, past.codes.offsets[user + 1]
    for p in range(end - 1, begin - 1, -1):
        session = sessions[p]
        at -= session.bytes
        if _among(serials, session.serial):
            continue
        while retained and spans[own.rows[retained - 1]].first_us >= session.first_us:
            retained -= 1
            own.lengths[j], own.rows[j] = own.lengths[retained], own.rows[retained]
            for k in range(len(lens.prior)):
                own.scores[j, k] = own.scores[retained, k]
            j -= 1
        codes = own.codes[: session.actions]
        read_codes(past.codes.values, at, codes)
        score_codes(lens, codes, own.codes, own.scratch, own.scores[j])
        own.lengths[j], own.rows[j] = session.actions, ~p
        j -= 1
    return count


@inner
def _among(values: Array, value: int) -> bool:
    found = False
    for i in range(len(values)):
        found |= values[i] == value
    return found


@inner
def _personal_prior(lens: Lens, state: PlayState, user: int, exact: bool, count: int, out: Array) -> None:
    """The model's prior, plus the counts of sessions that come before the `count` in hand."""
    weight = lens.decay**count
    cached: Ragged = state.past_counts
    has_counts = not exact and cached.offsets[user + 1] - cached.offsets[user] == len(out)
    for k in range(len(out)):
        out[k] = lens.prior[k] + (weight * cached.values[cached.offsets[user] + k] if has_counts else 0.0)
    if not exact:
        heads: Records = state.head.values
        weight *= lens.decay ** heads[user].past_sessions
    early: Records = state.early_counts.values
    for i in range(state.early_counts.offsets[user], state.early_counts.offsets[user + 1]):
        if early[i].strategy < len(lens.heirs) and lens.heirs[early[i].strategy] >= 0:
            out[lens.heirs[early[i].strategy]] += weight * early[i].weight
