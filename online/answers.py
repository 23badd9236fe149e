"""What Playstyle says about a user, over HTTP, in exports and on the assignments topic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from ..models.compiled import inner, kernel
from .attributes import read_dimensions
from .beliefs import Beliefs
from .model import Model
from .ragged import Array, Ragged, Records, gather
from .schema import TimeText
from .sessions.state import EARLIEST, LATEST, NOT_RETAINED, PlayState

_dimensions = lru_cache(1024)(read_dimensions)  # Many users have the same.


class CurrentSession(msgspec.Struct, gc=False):
    """The open session that was played last."""

    actions: int
    strategy: str | None
    strategies: dict[str, float]
    family: str | None
    families: dict[str, float]
    automated: bool


class UserAnswer(msgspec.Struct, gc=False):
    """A user's counts, open sessions included, and how their play divides by strategy and by family."""

    user_id: str
    known: bool
    model_version: int
    actions: int
    sessions: int
    purchases: int
    strategy: str | None
    strategies: dict[str, float]
    current_session: CurrentSession | None
    first_seen: TimeText | None
    last_seen: TimeText | None
    dimensions: dict[str, str]
    family: str | None
    families: dict[str, float]
    automated: bool


class Mixes(NamedTuple):
    """Of N strategies or families. Each user has two rows: their own, and their current session's."""

    ids: Sequence[str]
    weights: Array  # [users, 2, N]
    leaders: Array  # [users, 2]: the index of the largest weight; -1 for none.

    def named(self, row: int) -> Iterator[tuple[str | None, dict[str, float]]]:
        """For each user, the leader's id and the weight of every id."""
        ids, leaders = self.ids, self.leaders[:, row].tolist()
        weights = [dict(zip(ids, own, strict=True)) for own in self.weights[:, row].tolist()]
        return zip(map((*ids, None).__getitem__, leaders), weights, strict=True)


@dataclass
class Standings:
    """Answers for several users, as columns. K is 0 before the first model."""

    model: Model
    user_ids: Sequence[str]
    dimensions: Ragged
    # [users, 8]: actions, sessions, purchases, the current session's actions; first and last seen; whether
    # the user, and the current session, is automated.
    figures: Array
    weights: Array  # [users, 2, K]: the user's theta, and the current session's phi.
    leaders: Array  # [users, 2]: the index of the largest of each; -1 for none.

    @staticmethod
    def of(model: Model, user_ids: Sequence[str], state: PlayState, beliefs: Beliefs | None) -> "Standings":
        theta, phi = beliefs[:2] if beliefs else (np.empty((len(user_ids), 0)), np.empty((0, 0)))
        figures, weights = _stand(state.head.values, *state.spans, theta, phi)
        return Standings(model, user_ids, state.dimensions, figures, weights, _largest(weights))

    def __len__(self) -> int:
        return len(self.user_ids)

    @property
    def automated(self) -> Array:
        return self.figures[:, -2:] > 0

    @property
    def strategies(self) -> Mixes:
        return Mixes(self.model.strategies.ids if self.model.strategies else (), self.weights, self.leaders)

    @cached_property
    def families(self) -> Mixes:
        families = self.model.strategies and self.model.strategies.families
        if not families:
            return Mixes((), np.empty((len(self), 2, 0)), np.full((len(self), 2), -1))
        # One product of matrices is several times faster than one for each user.
        weights = families.total(self.weights.reshape(-1, self.weights.shape[2]))
        weights = weights.reshape(len(self), 2, len(families.ids))
        return Mixes(families.ids, weights, _largest(weights))

    def take(self, users: Array) -> "Standings":
        user_ids, (cells, offsets) = list(map(self.user_ids.__getitem__, users.tolist())), self.dimensions
        dimensions = gather(cells, offsets[users], np.diff(offsets)[users])
        return Standings(
            self.model, user_ids, dimensions, self.figures[users], self.weights[users], self.leaders[users]
        )

    def answers(self, known: bool = True) -> list[UserAnswer]:
        cells, seen = self.dimensions.values.tobytes(), iter(_time_texts(self.figures[:, 4:6].ravel()))
        packed = (cells[begin:end] for begin, end in pairwise(self.dimensions.offsets.tolist()))
        columns = zip(
            self.user_ids,
            self.figures[:, :3].tolist(),
            self.strategies.named(0),
            self._current_sessions(),
            self.families.named(0),
            self.automated[:, 0].tolist(),
            strict=True,
        )
        return [
            UserAnswer(
                user_id,
                known,
                self.model.version,
                actions,
                sessions,
                purchases,
                strategies[0],
                strategies[1],
                current,
                next(seen),
                next(seen),
                dict(_dimensions(next(packed))),
                families[0],
                families[1],
                automated,
            )
            for user_id, (actions, sessions, purchases), strategies, current, families, automated in columns
        ]

    def _current_sessions(self) -> list[CurrentSession | None]:
        columns = zip(
            self.figures[:, 3].tolist(),
            self.strategies.named(1),
            self.families.named(1),
            self.automated[:, 1].tolist(),
            strict=True,
        )
        return [
            CurrentSession(actions, *strategies, *families, automated) if actions else None
            for actions, strategies, families, automated in columns
        ]


def _time_texts(times_us: Array) -> list[str | None]:
    """As exports write times."""
    texts = np.datetime_as_string(times_us.view("M8[us]"), timezone="UTC").tolist()
    return [
        text if EARLIEST < time < LATEST else None
        for text, time in zip(texts, times_us.tolist(), strict=True)
    ]


@inner
def current_span(spans: Records, begin: int, end: int) -> int:
    """The open session that was played last, or -1. One dated ahead must show that play goes on there."""
    believed = ahead = -1
    for s in range(begin, end):
        if not (spans[s].open and spans[s].actions):
            continue
        if spans[s].ahead and (ahead < 0 or spans[s].last_us >= spans[ahead].last_us):
            ahead = s
        if not spans[s].ahead and (believed < 0 or spans[s].last_us >= spans[believed].last_us):
            believed = s
    if believed < 0 or ahead < 0:
        return max(believed, ahead)
    return (
        ahead
        if spans[ahead].actions > 1 and spans[ahead].touched_ms > spans[believed].touched_ms
        else believed
    )


@kernel
def _stand(heads: Records, spans: Records, offsets: Array, theta: Array, phi: Array) -> tuple[Array, Array]:
    users, strategies = theta.shape
    figures, weights = np.empty((users, 8), np.int64), np.empty((users, 2, strategies))
    for user in range(users):
        head, current = heads[user], current_span(spans, offsets[user], offsets[user + 1])
        figures[user, 0], figures[user, 1], figures[user, 2] = head.actions, head.sessions, head.purchases
        figures[user, 3] = spans[current].actions if current >= 0 else 0
        figures[user, 4], figures[user, 5] = head.first_seen_us, head.last_seen_us
        scripted_now = current >= 0 and spans[current].automated
        figures[user, 6] = scripted_now or _plays_by_script(spans, offsets[user], offsets[user + 1])
        figures[user, 7] = scripted_now
        for k in range(strategies):
            weights[user, 0, k] = theta[user, k]
            weights[user, 1, k] = phi[current, k] if current >= 0 else 0.0
    return figures, weights


@inner
def _plays_by_script(spans: Records, begin: int, end: int) -> bool:
    """Whether the newest session is automated, or those that hold most of the retained actions are."""
    balance = 0
    for s in range(begin, end):
        if spans[s].age == 0 and spans[s].automated:
            return True
        if spans[s].age != NOT_RETAINED:
            balance += spans[s].actions if spans[s].automated else -spans[s].actions
    return balance > 0


@kernel
def _largest(weights: Array) -> Array:
    leaders = np.empty(weights.shape[:2], np.int64)
    for user in range(len(weights)):
        for row in range(2):
            leader, best = -1, 0.0
            for k in range(weights.shape[2]):
                if weights[user, row, k] > best:
                    leader, best = k, weights[user, row, k]
            leaders[user, row] = leader
    return leaders
