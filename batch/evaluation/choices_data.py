"""An archive's purchases, with strategy weights that know nothing of what came after the split."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...models.choice.choices import Choices
from ...models.strategies.fit import fit_strategies
from ...models.strategies.inference import infer
from ...models.strategies.sessions import Sessions
from ...models.strategies.settings import StrategySettings
from ...online.automated import PACE_COLUMNS, shapes_strategies
from ...online.model_inputs import CHOICE_COLUMNS, only_choices, to_choices, to_pooled_sessions
from ...storage.archive.archive import View


def read_choices(view: View, limit: int, settings: StrategySettings, seed: int) -> Choices:
    """About `limit` purchases at most, of whole users."""
    parts, earlier, players, first_user = [], [], [], 0
    for part in view.parts("purchases", fraction=limit / max(view.rows("purchases"), 1)):
        table = only_choices(part.read([*CHOICE_COLUMNS, "key", "timestamp"]))
        if not len(table):
            continue
        choices = to_choices(table)
        keys = table["key"].to_numpy()[choices.user_offsets[:-1]]
        for sessions in view.between("sessions", part.low, part.high).split(64 << 20):
            kept, users = _before_split(
                sessions.read(["key", "actions", "end", *PACE_COLUMNS]), keys, table, choices
            )
            earlier.append(kept)
            players.append(first_user + users)
        parts.append(choices)
        first_user += choices.n_users
    choices = Choices.join(parts)
    if not any(sessions.n_sessions for sessions in earlier):
        return choices
    sessions = Sessions.concatenate(earlier)
    model = fit_strategies([lambda: sessions], settings=settings, seed=seed).model
    weights = np.zeros((choices.n_users, len(model.ids)))
    weights[np.concatenate(players)] = infer(model, sessions).theta
    return replace(choices, strategy_ids=model.ids, strategies=weights)


def _before_split(
    sessions: pa.Table, keys: np.ndarray, purchases: pa.Table, choices: Choices
) -> tuple[Sessions, np.ndarray]:
    """Buyers' sessions that ended before their first held-out purchase, less scripts', and whose they are."""
    first = np.minimum(choices.user_offsets[:-1] + choices.split(), choices.user_offsets[1:] - 1)
    deadlines = purchases["timestamp"].to_numpy()[first]
    users = np.minimum(np.searchsorted(keys, sessions["key"].to_numpy()), len(keys) - 1)
    kept = (keys[users] == sessions["key"].to_numpy()) & (sessions["end"].to_numpy() < deadlines[users])
    kept &= shapes_strategies(sessions)  # Judged among all users: buyers alone are no fair sample.
    earlier = to_pooled_sessions(sessions.filter(pa.array(kept)))
    return earlier, users[kept][earlier.user_offsets[:-1]]
