"""The single-file report: the page, with a data folder's documents inside."""

import time
from collections import Counter, deque
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import msgspec

from ...consumers.decoded import Reject
from ...online.answers import UserAnswer
from ...online.counts import Counts
from ...online.engine.shard import Shard
from ...online.model import Model
from ...online.player import Player
from ...storage.archive.archive import Archive, View
from ...storage.database import Database
from ...storage.models import ModelStore
from ...storage.users import UserStore, stored_shard
from ..settings import Settings
from .activity import REJECTS, Received, shortened
from .page import report_page
from .player import player_details
from .strategies import history, strategy_overview

PLAYERS = 40
_CANDIDATES = 5000  # Of each shard.


def write_report(settings: Settings, path: Path, counts: Counts | None = None) -> None:
    """`counts` is what became of the files that were just read, if any were."""
    database = Database(settings.folder)
    archive, models, users = Archive(database, settings.archive), ModelStore(database), UserStore(database)
    with archive.snapshot("rejects") as view:
        model = models.serving()
        shards = [stored_shard(users, index, settings.sessions, models.get) for index in users.shards()]
        documents = {
            "written_ms": int(1000 * time.time()),
            "strategies": strategy_overview(models),
            "models": history(models),
            "activity": {"stamp": 0, "received": _received(view, counts)},
            "players": [_player(shard.player(user_id), model) for shard, user_id in _sample(shards, model)],
        }
    path.write_text(report_page(documents), encoding="utf-8")


def _sample(shards: list[Shard], model: Model) -> list[tuple[Shard, str]]:
    """The most active users of each strategy in turn."""
    groups: dict[str | None, list[tuple[Shard, UserAnswer]]] = {}
    for shard in shards:
        for answer in islice(chain.from_iterable(shard.answers(model)), _CANDIDATES):
            groups.setdefault(answer.strategy, []).append((shard, answer))
    for group in groups.values():
        group.sort(key=lambda found: -(found[1].sessions + found[1].purchases))
    in_turn = filter(None, chain.from_iterable(zip_longest(*sorted(groups.values(), key=len, reverse=True))))
    return [(shard, answer.user_id) for shard, answer in islice(in_turn, PLAYERS)]


def _player(player: Player, model: Model) -> dict[str, Any]:
    """A report cannot try offers, so it holds the prediction for the last one that the user saw."""
    found, history = player_details(player, model), player.choices
    last = next((basket for basket in reversed(history) if basket.offered), None)
    prediction = last and model.choice.predict(
        last.offered or [],
        history=history,
        prices=last.prices,
        features=last.features,
        category=last.category,
        strategies=found.answer.strategies,
    )
    odds = prediction and {"probabilities": prediction.probabilities, "no_purchase": prediction.no_purchase}
    return msgspec.structs.asdict(found) | {"prediction": odds}


def _received(view: View, counts: Counts | None) -> Received:
    reasons: Counter[str] = Counter()
    latest: deque[Reject] = deque(maxlen=REJECTS)
    for table in view.tables("rejects"):
        reasons.update(table["reason"].to_pylist())
        rows = table.slice(max(0, len(table) - REJECTS)).to_pylist()
        latest.extendleft(map(shortened, msgspec.convert(rows, list[Reject])))
    return Received(counts, dict(reasons), list(latest))
