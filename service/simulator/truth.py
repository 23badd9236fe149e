"""The files that say what is true of a simulated log: the game's parameters, its sessions and its players."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import outcomes, shop
from .game import ACTIONS, STRATEGIES

_SESSION_COLUMNS = ["user_id", "session_id", "timestamp", "strategy", "favourite"]
_PLAYER_COLUMNS = ["user_id", "platform", "arm", "joined", "left", "script"]


class TruthPaths(NamedTuple):
    parameters: Path
    sessions: Path
    players: Path


def truth_paths(path: Path) -> TruthPaths:
    """Where the truth of the log at `path` goes."""
    stem = path.name.removesuffix(".gz").removesuffix(".jsonl")
    return TruthPaths(*(path.with_name(f"{stem}.truth.{end}") for end in ("json", "csv", "players.csv")))


def recording_truth(path: Path, scenario: Any, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Pass the tables on, and write their truth beside `path`."""
    paths = truth_paths(path)
    paths.parameters.write_text(json.dumps(_parameters(scenario)) + "\n")
    joins, leaves, end_ms = [], [], 0
    with paths.sessions.open("wb") as sessions, paths.players.open("wb") as players:
        sessions.write(",".join(_SESSION_COLUMNS).encode() + b"\n")
        players.write(",".join(_PLAYER_COLUMNS).encode() + b"\n")
        try:
            for events in tables:
                if len(events):
                    openings = events.filter(events["opens"])
                    _append(sessions, openings.select(_SESSION_COLUMNS))
                    firsts = openings.filter(pc.field("session_id") == "1")
                    joins.append(firsts.select(["user_id", "platform", "arm", "timestamp", "script"]))
                    leaves.append(events.select(["user_id", "left"]).drop_null())
                    end_ms = events["timestamp"][-1].as_py()
                yield events
        finally:  # Live play ends only by an interruption.
            if joins:
                _append(players, _players(pa.concat_tables(joins), pa.concat_tables(leaves), end_ms))


def _append(file: BinaryIO, rows: pa.Table) -> None:
    pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


def _players(joins: pa.Table, leaves: pa.Table, end_ms: int) -> pa.Table:
    # A player's last session already tells when they will leave, which may be after the log has ended.
    gone = leaves.filter(pc.field("left") <= end_ms)
    left = gone["left"].take(pc.index_in(joins["user_id"], gone["user_id"].combine_chunks()))
    return joins.add_column(_PLAYER_COLUMNS.index("left"), "left", left)


def _parameters(scenario: Any) -> dict[str, Any]:
    skins, arms = [skin.name for skin in shop.SKINS], [arm.name for arm in outcomes.ARMS]
    return {
        "format": 1,
        "scenario": dataclasses.asdict(scenario),
        "actions": ACTIONS,
        "strategies": {
            strategy.name: {
                "transitions": strategy.transitions.tolist(),
                "mean_actions": strategy.mean_actions,
                "skin_weights": dict(zip(skins, shop.WEIGHTS[k].tolist(), strict=True)),
                "mean_score": strategy.mean_score,
                "win_chance": dict(zip(arms, outcomes.WIN_CHANCES[k].round(6).tolist(), strict=True)),
                "leave_chance": dict(zip(arms, outcomes.LEAVE_CHANCES[k].round(6).tolist(), strict=True)),
            }
            for k, strategy in enumerate(STRATEGIES)
        },
        "price_weight": shop.PRICE_WEIGHT,
        "personal_taste": shop.PERSONAL_TASTE,
        "currency": outcomes.CURRENCY,
        "platforms": {each.name: {"share": each.share, "markup": each.markup} for each in outcomes.PLATFORMS},
        "arms": {each.name: {"share": each.share} for each in outcomes.ARMS},
    }
