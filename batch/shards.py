"""The map side of a refit: one part of the archive, read once and kept compact between passes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..models.choice import Choices
from ..models.ragged import offsets_of
from ..models.strategies.inference import infer
from ..models.strategies.model import StrategyModel
from ..models.strategies.sessions import Sessions
from ..online.automated import PACE_COLUMNS, shapes_strategies
from ..online.model_inputs import CHOICE_COLUMNS, only_choices, to_choices, to_pooled_sessions
from ..storage.archive.parts import Part
from .promotion import HOLDOUT_COLUMNS, Holdout

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class SessionShard:
    """Calling it gives the training sessions. Automated ones are neither among those nor held out."""

    keys: Integers  # Of the users who have training sessions.
    codes: NDArray[np.integer]  # Usually a byte for each action.
    session_offsets: Integers
    user_offsets: Integers
    actions: tuple[str, ...]
    held_out: Sessions
    all_keys: Integers  # With the users who have only held-out sessions.

    def __call__(self) -> Sessions:
        return Sessions(self.codes.astype(np.int32), self.session_offsets, self.user_offsets, self.actions)


class PurchaseShard(NamedTuple):
    keys: Integers
    choices: Choices
    cut: Integers  # For each user, how many purchases come before the held-out ones.


def load_sessions(known: tuple[str, ...], holdout: Holdout, part: Part) -> SessionShard:
    """`known` are the serving model's actions, which it must find among the held-out sessions."""
    table = part.read(["actions", *PACE_COLUMNS, *HOLDOUT_COLUMNS])
    human, table = shapes_strategies(table), table.drop_columns("offsets_ms")
    table = table if human.all() else table.filter(human)
    sessions, held = to_pooled_sessions(table, known), holdout.covers(table)
    sessions = sessions.recode(sorted(sessions.actions))  # The fit's order, so its passes seldom recode.
    train = _select(sessions, ~held) if held.any() else sessions
    keys = table["key"].to_numpy()[~held][train.user_offsets[:-1]]
    codes = train.codes.astype(np.min_scalar_type(-1 - len(train.actions)))
    test, all_keys = _select(sessions, held), table["key"].to_numpy()[sessions.user_offsets[:-1]]
    return SessionShard(keys, codes, train.session_offsets, train.user_offsets, train.actions, test, all_keys)


def describe(shard: SessionShard) -> tuple[Integers, int, Sessions]:
    """The users' keys, the count of training sessions, and the sessions held out."""
    return shard.all_keys, len(shard.session_offsets) - 1, shard.held_out


def preferences(
    model: StrategyModel, keys: Integers, shard: SessionShard
) -> tuple[Integers, NDArray[np.float64]]:
    """Which of the sorted `keys` are in the shard, as indices, and those users' strategy weights."""
    _, wanted, own = np.intersect1d(keys, shard.keys, return_indices=True)
    return wanted, infer(model, shard().take_users(own)).theta


def load_purchases(holdout: Holdout, part: Part) -> PurchaseShard:
    table = only_choices(part.read([*CHOICE_COLUMNS, *HOLDOUT_COLUMNS]))
    choices = to_choices(table)
    starts, ends = choices.user_offsets[:-1], choices.user_offsets[1:]
    # Only what follows a user's last training purchase is held out.
    past_training = np.maximum.accumulate(np.where(holdout.covers(table), 0, np.arange(1, len(table) + 1)))
    return PurchaseShard(table["key"].to_numpy()[starts], choices, (past_training[ends - 1] - starts).clip(0))


def _select(sessions: Sessions, mask: NDArray[np.bool_]) -> Sessions:
    per_user = np.bincount(sessions.owners[mask])
    return sessions.take_sessions(np.flatnonzero(mask), offsets_of(per_user[per_user > 0]))
