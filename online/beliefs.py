"""The user-local variables of the strategy model, against a fixed global model.

Beliefs are derived from a user's retained sessions whenever they are needed, and never stored, so a new
model applies at once. Older sessions survive as a count for each stable strategy id.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..models.compiled import kernel
from ..models.ragged import offsets_of
from ..models.strategies.local import local_step, score_session
from ..models.strategies.model import StrategyModel
from .ragged import Array, Ragged, Records
from .sessions.advance import Listing
from .sessions.state import (
    FOLDED,
    MAX_OPEN_SESSIONS,
    MAX_SESSION_EVENTS,
    NOT_RETAINED,
    RETAINED_SESSIONS,
    PlayState,
)

_MOST_RETAINED = RETAINED_SESSIONS + MAX_OPEN_SESSIONS
_FORGOTTEN = 1e-3  # A folded count below this is dropped.


class Beliefs(NamedTuple):
    theta: Array  # [users, K]: each user's preference; the population's shares for one with no session.
    phi: Array  # [spans, K]: each retained session's strategy; rows of other spans are undefined.


class Lens:
    """A strategy model, set up for the action codes of one shard."""

    def __init__(
        self, model: StrategyModel, vocabulary: Sequence[str], earlier: "Lens | None" = None
    ) -> None:
        """`earlier` saves work if it has the same model, and a vocabulary that this one extends."""
        self.model = model
        known = earlier.codes if earlier and earlier.model is model else np.empty(0, np.int32)
        self.codes = np.concatenate([known, model.encode(vocabulary[len(known) :])])
        names, seen = set(model.actions), earlier.unknown if earlier and len(known) else np.empty(0, np.bool_)
        fresh = np.array([name not in names for name in vocabulary[len(known) : len(self.codes)]], np.bool_)
        self.unknown = np.concatenate([seen, fresh])
        self.numbers = np.array([_number(name) for name in model.ids], np.int32)
        ids = [*model.ids, *model.merged]
        self._index = np.full(max(map(_number, ids)) + 1, -1, np.int64)
        for name in ids:
            if (index := model.resolve(name)) is not None:
                self._index[_number(name)] = index

    def believe(self, state: PlayState) -> Beliefs:
        """Run the local step for every user."""
        model = self.model
        return Beliefs(
            *_believe(
                *state.spans,
                state.codes.values,
                *state.folded,
                self._index,
                self.codes,
                model.log_transitions,
                model.prior,
                model.shares,
                model.decay,
            )
        )

    def fold(self, state: PlayState, dropped: Listing) -> tuple[PlayState, Array]:
        """Count in the sessions that are no longer retained. Also returns their `phi`."""
        model, users = self.model, len(state.head.values)
        phi = np.empty((len(dropped.users), len(model.ids)))
        if not len(phi):
            return state, phi
        offsets = offsets_of(np.bincount(dropped.users, minlength=users))
        out = np.empty(len(state.folded.values) + min(users, len(phi)) * len(model.ids), FOLDED)
        out_offsets = np.zeros(users + 1, np.int64)
        _fold(
            dropped.spans,
            offsets,
            *dropped.codes,
            *state.folded,
            self._index,
            self.numbers,
            self.codes,
            model.log_transitions,
            model.prior,
            model.decay,
            phi,
            out,
            out_offsets,
        )
        folded = Ragged(out[: out_offsets[-1]], out_offsets)
        return state._replace(folded=folded.where(folded.values["weight"] >= _FORGOTTEN)), phi


def _number(strategy_id: str) -> int:
    return int(strategy_id.removeprefix("s"))


@kernel
def _score(
    codes: Array, start: int, count: int, to_model: Array, log_t: Array, room: Array, out: Array
) -> None:
    for i in range(count):
        room[i] = to_model[codes[start + i]]
    score_session(room[:count], log_t, out)


@kernel
def _personal_prior(folded: Records, index: Array, prior: Array, weight: float, out: Array) -> None:
    """The model's prior plus a user's folded counts, followed through merges."""
    for k in range(len(prior)):
        out[k] = prior[k]
    for i in range(len(folded)):
        if folded[i].strategy < len(index) and index[folded[i].strategy] >= 0:
            out[index[folded[i].strategy]] += weight * folded[i].weight


@kernel
def _believe(
    spans: Records,
    span_offsets: Array,
    codes: Array,
    folded: Records,
    folded_offsets: Array,
    index: Array,
    to_model: Array,
    log_t: Array,
    prior: Array,
    shares: Array,
    decay: float,
) -> tuple[Array, Array]:
    users, strategies = len(span_offsets) - 1, len(prior)
    theta, phi = np.empty((users, strategies)), np.empty((len(spans), strategies))
    scores, local_phi = np.empty((_MOST_RETAINED, strategies)), np.empty((_MOST_RETAINED, strategies))
    weights, personal, a = np.empty(_MOST_RETAINED), np.empty(strategies), np.empty(strategies)
    room = np.empty(MAX_SESSION_EVENTS, np.int32)
    at = 0
    for user in range(users):
        begin, end = span_offsets[user], span_offsets[user + 1]
        count = 0
        for s in range(begin, end):
            count += spans[s].age != NOT_RETAINED
        if count == 0:
            for k in range(strategies):
                theta[user, k] = shares[k]
            continue
        for s in range(begin, end):
            if spans[s].age != NOT_RETAINED:
                _score(codes, at, spans[s].actions, to_model, log_t, room, scores[count - 1 - spans[s].age])
                at += spans[s].actions
        weight = 1.0
        for j in range(count - 1, -1, -1):
            weights[j] = weight
            weight *= decay
        _personal_prior(
            folded[folded_offsets[user] : folded_offsets[user + 1]], index, prior, weight, personal
        )
        local_step(scores[:count], weights[:count], personal, local_phi[:count], a)
        total = 0.0
        for k in range(strategies):
            total += a[k]
        for k in range(strategies):
            theta[user, k] = a[k] / total
        for s in range(begin, end):
            if spans[s].age != NOT_RETAINED:
                for k in range(strategies):
                    phi[s, k] = local_phi[count - 1 - spans[s].age, k]
    return theta, phi


@kernel
def _fold(
    spans: Records,
    offsets: Array,
    codes: Array,
    code_offsets: Array,
    folded: Records,
    folded_offsets: Array,
    index: Array,
    numbers: Array,
    to_model: Array,
    log_t: Array,
    prior: Array,
    decay: float,
    phi: Array,
    out: Records,
    out_offsets: Array,
) -> None:
    strategies = len(prior)
    scores, weights = np.empty((1, strategies)), np.empty(1)
    personal, a = np.empty(strategies), np.empty(strategies)
    room = np.empty(MAX_SESSION_EVENTS, np.int32)
    weights[0] = 1.0
    at = 0
    for user in range(len(offsets) - 1):
        # Counts stay under the ids they were made with, so that they mean the same after a rollback.
        base = at
        for i in range(folded_offsets[user], folded_offsets[user + 1]):
            out[at] = folded[i]
            at += 1
        for s in range(offsets[user], offsets[user + 1]):
            _score(codes, code_offsets[s], spans[s].actions, to_model, log_t, room, scores[0])
            _personal_prior(out[base:at], index, prior, decay, personal)
            local_step(scores, weights, personal, phi[s : s + 1], a)
            if spans[s].folded:
                continue
            for i in range(base, at):
                out[i].weight *= decay
            for k in range(strategies):
                i = base
                while i < at and out[i].strategy != numbers[k]:
                    i += 1
                if i == at:
                    out[i].strategy, out[i].weight = numbers[k], 0.0
                    at += 1
                out[i].weight += phi[s, k]
        out_offsets[user + 1] = at
