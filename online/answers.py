"""What Playstyle says about a user, over HTTP, in exports and on the assignments topic."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from ..models.compiled import kernel
from .beliefs import Beliefs
from .model import Model
from .ragged import Array, Records
from .sessions.state import PlayState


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


@dataclass
class Standings:
    """Answers for several users, as columns. K is 0 before the first model."""

    model: Model
    user_ids: Sequence[str]
    counts: Array  # [users, 4]: actions, sessions, purchases, and the current session's actions.
    weights: Array  # [users, 2, K]: the user's theta, and the current session's phi.
    leaders: Array  # [users, 2]: the index of the largest of each; -1 for none.

    @staticmethod
    def of(model: Model, user_ids: Sequence[str], state: PlayState, beliefs: Beliefs | None) -> "Standings":
        theta, phi = beliefs or (np.empty((len(user_ids), 0)), np.empty((0, 0)))
        return Standings(model, user_ids, *_stand(state.head.values, *state.spans, theta, phi))

    def __len__(self) -> int:
        return len(self.user_ids)

    def take(self, users: Array) -> "Standings":
        user_ids = [self.user_ids[int(user)] for user in users.tolist()]
        return Standings(self.model, user_ids, self.counts[users], self.weights[users], self.leaders[users])

    def answers(self, known: bool = True) -> list[UserAnswer]:
        ids = self.model.strategies.ids if self.model.strategies else ()
        leader, version = (*ids, None), self.model.version
        columns = zip(
            self.user_ids, self.counts.tolist(), self.weights.tolist(), self.leaders.tolist(), strict=True
        )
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
            )
            for user_id, (actions, sessions, purchases, playing), (theta, phi), (overall, now) in columns
        ]


@kernel
def _stand(
    heads: Records, spans: Records, offsets: Array, theta: Array, phi: Array
) -> tuple[Array, Array, Array]:
    users, strategies = theta.shape
    counts, leaders = np.empty((users, 4), np.int64), np.empty((users, 2), np.int64)
    weights = np.empty((users, 2, strategies))
    for user in range(users):
        head, current = heads[user], -1
        for s in range(offsets[user], offsets[user + 1]):
            if (
                spans[s].open
                and spans[s].actions
                and (current < 0 or spans[s].last_us >= spans[current].last_us)
            ):
                current = s
        counts[user, 0], counts[user, 1], counts[user, 2] = head.actions, head.sessions, head.purchases
        counts[user, 3] = spans[current].actions if current >= 0 else 0
        for k in range(strategies):
            weights[user, 0, k] = theta[user, k]
            weights[user, 1, k] = phi[current, k] if current >= 0 else 0.0
        for row in range(2):
            leader, best = -1, 0.0
            for k in range(strategies):
                if weights[user, row, k] > best:
                    leader, best = k, weights[user, row, k]
            leaders[user, row] = leader
    return counts, weights, leaders
