"""What Playstyle says about a user, over HTTP, in exports and on the assignments topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import msgspec
import numpy as np

from ..models.compiled import inner, kernel
from .attributes import read_dimensions
from .beliefs import Beliefs
from .model import Model
from .ragged import Array, Ragged, Records, gather
from .schema import TimeText
from .sessions.state import EARLIEST, LATEST, PlayState

_dimensions = lru_cache(1024)(read_dimensions)  # Many users have the same.


class CurrentSession(msgspec.Struct, gc=False):
    """The open session that was played last."""

    actions: int
    strategy: str | None
    strategies: dict[str, float]


class UserAnswer(msgspec.Struct, gc=False):
    """A user's counts, open sessions included, and how much of their play follows each strategy."""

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


@dataclass
class Standings:
    """Answers for several users, as columns. K is 0 before the first model."""

    model: Model
    user_ids: Sequence[str]
    dimensions: Ragged
    figures: (
        Array  # [users, 6]: actions, sessions, purchases, the current session's actions; first and last seen.
    )
    weights: Array  # [users, 2, K]: the user's theta, and the current session's phi.
    leaders: Array  # [users, 2]: the index of the largest of each; -1 for none.

    @staticmethod
    def of(model: Model, user_ids: Sequence[str], state: PlayState, beliefs: Beliefs | None) -> "Standings":
        theta, phi = beliefs[:2] if beliefs else (np.empty((len(user_ids), 0)), np.empty((0, 0)))
        return Standings(
            model, user_ids, state.dimensions, *_stand(state.head.values, *state.spans, theta, phi)
        )

    def __len__(self) -> int:
        return len(self.user_ids)

    def take(self, users: Array) -> "Standings":
        user_ids, (cells, offsets) = list(map(self.user_ids.__getitem__, users.tolist())), self.dimensions
        dimensions = gather(cells, offsets[users], np.diff(offsets)[users])
        return Standings(
            self.model, user_ids, dimensions, self.figures[users], self.weights[users], self.leaders[users]
        )

    def answers(self, known: bool = True) -> list[UserAnswer]:
        ids = self.model.strategies.ids if self.model.strategies else ()
        leader, version, cells = (*ids, None), self.model.version, self.dimensions.values.tobytes()
        columns = zip(
            self.user_ids,
            self.figures[:, :4].tolist(),
            self.weights.tolist(),
            self.leaders.tolist(),
            strict=True,
        )
        seen = iter(_time_texts(self.figures[:, 4:].ravel()))
        packed = (cells[begin:end] for begin, end in pairwise(self.dimensions.offsets.tolist()))
        return [
            UserAnswer(
                user_id,
                known,
                version,
                actions,
                sessions,
                purchases,
                leader[overall],
                dict(zip(ids, theta, strict=True)),
                CurrentSession(playing, leader[now], dict(zip(ids, phi, strict=True))) if playing else None,
                next(seen),
                next(seen),
                dict(_dimensions(next(packed))),
            )
            for user_id, (actions, sessions, purchases, playing), (theta, phi), (
                overall,
                now,
            ) in columns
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
def _stand(
    heads: Records, spans: Records, offsets: Array, theta: Array, phi: Array
) -> tuple[Array, Array, Array]:
    users, strategies = theta.shape
    figures, leaders = np.empty((users, 6), np.int64), np.empty((users, 2), np.int64)
    weights = np.empty((users, 2, strategies))
    for user in range(users):
        head, current = heads[user], current_span(spans, offsets[user], offsets[user + 1])
        figures[user, 0], figures[user, 1], figures[user, 2] = head.actions, head.sessions, head.purchases
        figures[user, 3] = spans[current].actions if current >= 0 else 0
        figures[user, 4], figures[user, 5] = head.first_seen_us, head.last_seen_us
        for k in range(strategies):
            weights[user, 0, k] = theta[user, k]
            weights[user, 1, k] = phi[current, k] if current >= 0 else 0.0
        for row in range(2):
            leader, best = -1, 0.0
            for k in range(strategies):
                if weights[user, row, k] > best:
                    leader, best = k, weights[user, row, k]
            leaders[user, row] = leader
    return figures, weights, leaders
