"""The document about one user: sessions, beliefs and their reasons, and purchases."""

from collections import Counter

import msgspec

from ...batch.insights.records import Example
from ...models.choice import preference_edges
from ...models.strategies.explain import explain_user
from ...online.answers import UserAnswer
from ...online.model import Model
from ...online.player import Player
from .strategies import Contrast

GRAPH_ITEMS = 14
PURCHASES = 20
LATEST_ACTIONS = 14


class PlayedSession(msgspec.Struct, frozen=True):
    start_ms: int
    seconds: float
    open: bool
    strategy: str | None
    probability: float | None
    beginning: Example


class Purchase(msgspec.Struct, frozen=True):
    time_ms: int
    item: str | None
    offered: list[str] | None
    category: str | None
    prices: list[float] | None


class Preferences(msgspec.Struct, frozen=True):
    """The part of the user's preference graph around their latest purchases."""

    edges: list[tuple[str, str]]  # The better item, then the worse.
    bought: dict[str, int]
    items: int  # In the whole graph.


class PlayerDetails(msgspec.Struct, frozen=True):
    answer: UserAnswer
    reasons: list[Contrast]
    sessions: list[PlayedSession]  # The retained ones, newest first.
    latest_actions: list[str]  # Of the open session that was played last.
    purchases: list[Purchase]  # Newest first.
    preferences: Preferences


def player_details(player: Player, model: Model) -> PlayerDetails:
    answer, rows, visits = player.answer(model), player.sessions(model).to_pylist(), player.purchases
    reasons = []
    if model.strategies and answer.strategy and rows:
        leading = model.strategies.ids.index(answer.strategy)
        reasons = explain_user(model.strategies, [row["actions"] for row in rows], leading)
    sessions = [
        PlayedSession(
            int(row["start"].timestamp() * 1000),
            (row["end"] - row["start"]).total_seconds(),
            row["open"],
            row["strategy"],
            row["probability"],
            Example.of(row["actions"]),
        )
        for row in reversed(rows)
    ]
    purchases = [
        Purchase(visit.time_us // 1000, visit.item, visit.offered, visit.category, visit.prices)
        for visit in reversed(visits[-PURCHASES:])
    ]
    playing = max((row for row in rows if row["open"]), key=lambda row: row["end"], default=None)
    latest = playing["actions"][-LATEST_ACTIONS:] if playing else []
    bought = [visit.item for visit in reversed(visits) if visit.item is not None]
    preferences = _preferences(preference_edges(visits), bought)
    return PlayerDetails(
        answer, [Contrast.of(step) for step in reasons], sessions, latest, purchases, preferences
    )


def _preferences(edges: list[tuple[str, str]], bought: list[str]) -> Preferences:
    """`bought` is newest first."""
    recency = {item: place for place, item in enumerate(dict.fromkeys(bought))}
    shown: set[str] = set()
    for edge in sorted(edges, key=lambda edge: recency.get(edge[0], len(recency))):
        if len(shown.union(edge)) <= GRAPH_ITEMS:
            shown.update(edge)
    return Preferences(
        [edge for edge in edges if shown.issuperset(edge)],
        Counter(item for item in bought if item in shown),
        len({item for edge in edges for item in edge}),
    )
