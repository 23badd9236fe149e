"""A step's strategies: it keeps users' pasts, judges the published sessions and announces what changed.

Whatever leaves the engine comes from exact beliefs. Rough ones only spare reading the pasts of the users of
whom there is nothing to say.
"""

import numpy as np

from ..answers import Standings
from ..beliefs import Beliefs, believe_roughly, refine
from ..lens import Lens
from ..model import Model
from ..past import Past, no_past
from ..ragged import Array, chain, gather
from ..sessions.advance import Advance
from ..sessions.state import NOT_RETAINED, PlayState
from .entries import PAST, Entries
from .step import Step

_ANNOUNCED = (
    *("announced", "announced_session"),
    *("announced_family", "announced_session_family"),
    *("announced_automated", "announced_session_automated"),
)


class Assigner:
    def __init__(self, step: Step, entries: Entries, model: Model, lens: Lens | None) -> None:
        self._step, self._entries, self._model, self._lens = step, entries, model, lens
        self._expired_s = step.header.timing.expired_s

    def assign(self, user_ids: list[str], advance: Advance, active: Array) -> tuple[PlayState, Array | None]:
        """Returns the state, and the published sessions' phi. `active` masks the users who had events."""
        state, lens, heads = advance.state, self._lens, advance.state.head.values
        has_past, moved = heads["past_sessions"] > 0, np.zeros(len(heads), np.bool_)
        moved[advance.dropped.users] = True
        moved[advance.deleted.users] |= has_past[advance.deleted.users]
        exact = moved | (has_past & ~active if self._expired_s else False)
        if lens is None:
            if exact.any():
                self._store(user_ids, heads, self._updated(user_ids, advance, exact), exact, moved)
            return state, None

        exact |= has_past & (heads["past_version"] != lens.version)
        exact[advance.published.users] |= has_past[advance.published.users]
        beliefs, past = believe_roughly(lens, state, ~exact), no_past(len(heads))
        standings = Standings.of(self._model, user_ids, state, beliefs)
        exact |= has_past & _news(heads, _headlines(lens, heads, standings))
        if exact.any():
            past = self._updated(user_ids, advance, exact)
            beliefs = refine(beliefs, lens, state, past, exact)
            standings = Standings.of(self._model, user_ids, state, beliefs)
            moved = self._store(user_ids, heads, past, exact, moved)
            # A dormant user's record is not written again for the sake of its counts alone.
            state = _with_counts(state, lens, beliefs, exact & (active | moved))

        headlines = _headlines(lens, heads, standings)
        if (news := _news(heads, headlines)).any():
            self._step.standings.append(standings.take(np.flatnonzero(news)))
        for name, values in zip(_ANNOUNCED, headlines, strict=True):
            heads[name] = values
        return state, _published_phi(advance, past, beliefs)

    def _updated(self, user_ids: list[str], advance: Advance, users: Array) -> Past:
        """The pasts of the users in a mask, after this step. The others' are left empty."""
        stored = np.flatnonzero(users & (advance.state.head.values["past_sessions"] > 0)).tolist()
        keys = [PAST + user_ids[user].encode() for user in stored]
        records = dict(zip(stored, self._entries.get_many(keys), strict=True))
        past = Past.unpack(list(map(records.get, range(len(user_ids)))))
        return past.since(self._expired_s).without(advance.deleted).with_sessions(advance.dropped)

    def _store(self, user_ids: list[str], heads: Array, past: Past, read: Array, moved: Array) -> Array:
        """Write the pasts that changed, and return a mask of those users."""
        past = past.within_horizon()
        counts = np.diff(past.sessions.offsets)
        moved = moved | (read & (counts != heads["past_sessions"]))
        if len(users := np.flatnonzero(moved)):
            heads["past_sessions"][users], heads["past_version"][users] = counts[users], 0
            for user, record in zip(users.tolist(), past.pack(users), strict=True):
                self._step.changes[PAST + user_ids[user].encode()] = record
        return moved


def _headlines(lens: Lens, heads: Array, standings: Standings) -> list[Array]:
    """What each field of _ANNOUNCED is to hold. A user with no session has no leader."""
    played = heads["sessions"] > 0
    strategies = np.append(lens.numbers, 0)[standings.leaders.T] * played
    families = np.append(lens.family_numbers, 0)[standings.families.leaders.T] * played
    return [*strategies, *families, *standings.automated.T]


def _news(heads: Array, headlines: list[Array]) -> Array:
    return np.any([heads[name] != values for name, values in zip(_ANNOUNCED, headlines, strict=True)], axis=0)


def _with_counts(state: PlayState, lens: Lens, beliefs: Beliefs, users: Array) -> PlayState:
    old, offsets = state.past_counts
    strategies = len(lens.prior)
    state.head.values["past_version"][users] = lens.version
    starts = np.where(users, len(old) + strategies * np.arange(len(users)), offsets[:-1])
    lengths = np.where(users, strategies, np.diff(offsets))
    return state._replace(past_counts=gather(chain(old, beliefs.past_counts.ravel()), starts, lengths))


def _published_phi(advance: Advance, past: Past, beliefs: Beliefs) -> Array:
    published = advance.published
    retained = published.spans["age"] != NOT_RETAINED
    phi = np.empty((len(retained), beliefs.phi.shape[1]))
    phi[retained] = beliefs.phi[advance.published_at[retained]]
    if not retained.all():
        phi[~retained] = beliefs.past_phi[past.find(published.users[~retained], published.spans[~retained])]
    return phi
