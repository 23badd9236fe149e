"""One pass over a bounded sample of the archive's users, under one model."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.strategies.inference import infer
from ...models.strategies.model import StrategyModel
from ...online.automated import Paces
from ...online.model import Model
from ...online.model_inputs import only_choices, to_pooled_sessions
from ...online.user_keys import user_key
from .records import Example, Insights, Profile, Shop, Timeline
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
    automated: np.ndarray  # And so left out of the fit.


class _Level:
    """What is gathered about the strategies, or about the families."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self.sales = Sales()
        self.owners = {id_: list[int]() for id_ in ids}
        self._examples = {id_: list[Example]() for id_ in ids}
        self._leaders = [np.zeros(0, np.int64)]

    def add(
        self, sessions: pa.Table, played: _Played, phi: np.ndarray, sold: pa.Table, during: np.ndarray
    ) -> None:
        """`phi` is [sessions, ids]. `during` has the session of each purchase, or -1."""
        leader = phi.argmax(axis=1) if self.ids else EVERYONE
        leader = np.where(played.automated, EVERYONE, leader)
        self._leaders.append(leader)
        self.sales.add(sold, np.append(leader, EVERYONE)[during])
        for k, (id_, found) in enumerate(self._examples.items()):
            chosen = _typical(played, np.flatnonzero(leader == k), phi[:, k])[: EXAMPLES - len(found)]
            found += [Example.of(sessions["actions"][row].as_py()) for row in chosen]
            self.owners[id_] += [user_key(sessions["user_id"][row].as_py()) for row in chosen]

    def profiles(self, played: _Played) -> dict[str, Profile]:
        leader = np.concatenate(self._leaders)
        return {
            id_: _profile(played, leader == k, self.sales.of_strategy(k), self._examples[id_])
            for k, id_ in enumerate(self.ids)
        }

    def timeline(self, played: _Played) -> Timeline | None:
        leader = np.concatenate(self._leaders)
        if not (led := leader != EVERYONE).any():
            return None
        return timeline(played.user[led], played.start_ms[led], leader[led], self.ids)


def summarize(
    parts: Iterable[tuple[pa.Table, pa.Table]], model: Model, clock: Callable[[], float] = time.time
) -> bytes:
    """`records.Insights` as JSON, from pairs of the sessions and purchases of the same whole users.

    The tables are as `Part.read` gives them: by user, then by time.
    """
    found = model.strategies
    grouping = found and found.families
    strategies, families = _Level(found.ids if found else ()), _Level(grouping.ids if grouping else ())
    kept = [_Played(*(np.zeros(0, np.int64) for _ in _Played._fields))]
    users = rows = actions = 0
    extremes: list[int] = []
    sampled = False
    for sessions, purchases in parts:
        if sampled := rows >= MAX_ROWS or actions >= MAX_ACTIONS:
            break
        names = pc.unique(
            pa.chunked_array([*sessions["user_id"].chunks, *purchases["user_id"].chunks], pa.string())
        )
        played, phi = _read_sessions(sessions, names), _beliefs(sessions, found)
        bought_ms = _milliseconds(purchases["timestamp"])
        sold = only_choices(purchases)
        during = _session_at(played, _numbers(sold, names), _milliseconds(sold["timestamp"]))
        strategies.add(sessions, played, phi, sold, during)
        if grouping:
            families.add(sessions, played, grouping.total(phi), sold, during)
        kept.append(played._replace(user=played.user + users))
        users, rows = users + len(names), rows + len(sessions) + len(purchases)
        actions += int(played.actions.sum())
        if len(times := np.concatenate([played.start_ms, played.end_ms, bought_ms])):
            extremes += [int(times.min()), int(times.max())]

    played = _Played(*(np.concatenate(column) for column in zip(*kept, strict=True)))
    overall = _profile(played, played.automated == 0, strategies.sales.overall(), [])
    insights = Insights(
        model_version=model.version,
        computed_ms=int(clock() * 1000),
        sampled=sampled,
        users=users,
        actions=actions,
        first_ms=min(extremes, default=None),
        last_ms=max(extremes, default=None),
        overall=msgspec.structs.replace(overall, sessions=len(played.user)),
        strategies=strategies.profiles(played),
        timeline=strategies.timeline(played),
        families=families.profiles(played),
        family_timeline=families.timeline(played),
        automated=int(played.automated.sum()),
        example_owners=strategies.owners | families.owners,
    )
    return msgspec.json.encode(insights)


def _milliseconds(times: Any) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy() // 1000


def _numbers(table: pa.Table, names: pa.Array) -> np.ndarray:
    return pc.index_in(table["user_id"], names).to_numpy().astype(np.int64)


def _read_sessions(table: pa.Table, names: pa.Array) -> _Played:
    lengths = pc.list_value_length(table["actions"]).to_numpy().astype(np.int64)
    times = _milliseconds(table["start"]), _milliseconds(table["end"])
    users = _numbers(table, names)
    return _Played(users, *times, lengths, Paces.of(table, users).left_out())


def _beliefs(table: pa.Table, model: StrategyModel | None) -> np.ndarray:
    """[sessions, K]: the probability of each strategy."""
    if model and len(table):
        return infer(model, to_pooled_sessions(table, model.actions)).phi
    return np.zeros((len(table), len(model.ids) if model else 0))


def _session_at(played: _Played, user: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
    """For each purchase, its user's last session begun by then, or else their first, or else -1."""
    count = len(played.user)
    if not count:
        return np.full(len(user), -1)
    ranks = np.unique(np.concatenate([played.start_ms, time_ms]), return_inverse=True)[1]
    keys = np.concatenate([played.user, user]) * len(ranks) + ranks
    first = np.searchsorted(played.user, user)
    session = np.maximum(np.searchsorted(keys[:count], keys[count:], "right") - 1, first).clip(max=count - 1)
    return np.where(played.user[session] == user, session, -1)


def _typical(played: _Played, rows: np.ndarray, certainty: np.ndarray) -> list[int]:
    """Of a group's sessions, some that are clearly its own and of its usual length, each another user's."""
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
