"""One pass over a bounded sample of the archive's users, under one model."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.strategies.inference import infer
from ...models.strategies.model import StrategyModel
from ...online.model import Model
from ...online.model_inputs import only_choices, to_pooled_sessions
from ...online.user_keys import user_key
from .records import Example, Insights, Profile, Shop
from .sales import EVERYONE, Sales
from .timeline import DAY_MS, timeline

# Reading stops after the part that passes either. Parts are ranges of users' hashes: a fair sample.
MAX_ROWS = 200_000
MAX_ACTIONS = 20_000_000

EXAMPLES = 3


class _Played(NamedTuple):
    """What is kept of each session. A user's sessions are together, in time order."""

    user: np.ndarray
    start_ms: np.ndarray
    end_ms: np.ndarray
    actions: np.ndarray
    strategy: np.ndarray


def summarize(
    parts: Iterable[tuple[pa.Table, pa.Table]], model: Model, clock: Callable[[], float] = time.time
) -> bytes:
    """`records.Insights` as JSON, from pairs of the sessions and purchases of the same whole users.

    The tables are as `Part.read` gives them: by user, then by time.
    """
    ids = model.strategies.ids if model.strategies else ()
    kept = [_Played(*(np.zeros(0, np.int64) for _ in _Played._fields))]
    sales, examples = Sales(), [list[Example]() for _ in ids]
    owners = {id_: list[int]() for id_ in ids}
    users = rows = actions = 0
    extremes: list[int] = []
    sampled = False
    for sessions, purchases in parts:
        if sampled := rows >= MAX_ROWS or actions >= MAX_ACTIONS:
            break
        names = pc.unique(
            pa.chunked_array([*sessions["user_id"].chunks, *purchases["user_id"].chunks], pa.string())
        )
        played, certainty = _read_sessions(sessions, names, model.strategies)
        bought_ms = _milliseconds(purchases["timestamp"])
        sold = only_choices(purchases)
        sales.add(sold, _strategy_at(played, _numbers(sold, names), _milliseconds(sold["timestamp"])))
        for strategy, found in enumerate(examples):
            chosen = _typical(played, certainty, strategy)[: EXAMPLES - len(found)]
            found += [Example.of(sessions["actions"][row].as_py()) for row in chosen]
            owners[ids[strategy]] += [user_key(sessions["user_id"][row].as_py()) for row in chosen]
        kept.append(played._replace(user=played.user + users))
        users, rows = users + len(names), rows + len(sessions) + len(purchases)
        actions += int(played.actions.sum())
        if len(times := np.concatenate([played.start_ms, played.end_ms, bought_ms])):
            extremes += [int(times.min()), int(times.max())]

    played = _Played(*(np.concatenate(column) for column in zip(*kept, strict=True)))
    insights = Insights(
        model_version=model.version,
        computed_ms=int(clock() * 1000),
        sampled=sampled,
        users=users,
        actions=actions,
        first_ms=min(extremes, default=None),
        last_ms=max(extremes, default=None),
        overall=_profile(played, np.ones(len(played.user), bool), sales.overall(), []),
        strategies={
            id_: _profile(played, played.strategy == k, sales.of_strategy(k), examples[k])
            for k, id_ in enumerate(ids)
        },
        timeline=timeline(played.user, played.start_ms, played.strategy, ids) if ids and actions else None,
        example_owners=owners,
    )
    return msgspec.json.encode(insights)


def _milliseconds(times: Any) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy() // 1000


def _numbers(table: pa.Table, names: pa.Array) -> np.ndarray:
    return pc.index_in(table["user_id"], names).to_numpy().astype(np.int64)


def _read_sessions(
    table: pa.Table, names: pa.Array, model: StrategyModel | None
) -> tuple[_Played, np.ndarray]:
    """Also gives the probability of each session's leading strategy."""
    strategy, certainty = np.full(len(table), EVERYONE), np.zeros(len(table))
    if model and len(table):
        phi = infer(model, to_pooled_sessions(table, model.actions)).phi
        strategy, certainty = phi.argmax(axis=1), phi.max(axis=1)
    lengths = pc.list_value_length(table["actions"]).to_numpy().astype(np.int64)
    times = _milliseconds(table["start"]), _milliseconds(table["end"])
    return _Played(_numbers(table, names), *times, lengths, strategy), certainty


def _strategy_at(played: _Played, user: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
    """For each purchase, the strategy of its user's last session begun by then, or else of their first."""
    count = len(played.user)
    if not count:
        return np.full(len(user), EVERYONE)
    ranks = np.unique(np.concatenate([played.start_ms, time_ms]), return_inverse=True)[1]
    keys = np.concatenate([played.user, user]) * len(ranks) + ranks
    first = np.searchsorted(played.user, user)
    session = np.maximum(np.searchsorted(keys[:count], keys[count:], "right") - 1, first).clip(max=count - 1)
    return np.where(played.user[session] == user, played.strategy[session], EVERYONE)


def _typical(played: _Played, certainty: np.ndarray, strategy: int) -> list[int]:
    """Sessions that clearly follow a strategy and are of its usual length, each from another user."""
    rows = np.flatnonzero(played.strategy == strategy)
    if not len(rows):
        return []
    oddness = np.abs(played.actions[rows] - np.median(played.actions[rows]))
    rows = rows[np.lexsort((oddness, certainty[rows] < 0.95))]
    return rows[np.sort(np.unique(played.user[rows], return_index=True)[1])][:EXAMPLES].tolist()


def _profile(played: _Played, rows: np.ndarray, shop: Shop, examples: list[Example]) -> Profile:
    if not rows.any():
        return Profile(0, 0, None, None, None, None, shop)
    followed = np.append(played.user[1:] == played.user[:-1], False)
    away_ms = np.where(followed, np.roll(played.start_ms, -1) - played.end_ms, np.inf)

    def decided(within_ms: int) -> np.ndarray:
        return away_ms[rows & (played.end_ms + within_ms <= played.end_ms.max())]

    # The week builds on the day, as in a life table. From its own, older, sessions it could come out lower.
    days, weeks = decided(DAY_MS), decided(7 * DAY_MS)
    day = week = float((days <= DAY_MS).mean()) if len(days) else None
    if day is not None and len(later := weeks[weeks > DAY_MS]):
        week = day + (1 - day) * float((later <= 7 * DAY_MS).mean())

    return Profile(
        sessions=int(rows.sum()),
        users=len(np.unique(played.user[rows])),
        median_actions=float(np.median(played.actions[rows])),
        median_seconds=float(np.median((played.end_ms - played.start_ms)[rows])) / 1000,
        return_day=day,
        return_week=week if len(weeks) else None,
        shop=shop,
        examples=tuple(examples),
    )
