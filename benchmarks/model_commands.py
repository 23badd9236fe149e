"""The models through the command line: what they find in planted data, and what a large refit costs."""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from playstyle.models.choice import Choices
from playstyle.models.choice.synthetic import logit_shoppers, slides_process
from playstyle.models.ragged import owners
from playstyle.models.strategies import Sessions
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population
from playstyle.online.schema import PURCHASES, SESSIONS, TIME
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from tests.support import service

from .harness import Bench, Cost, Row, playstyle, real_data, spread

STRATEGIES = 12
ITEMS = 300
_COMMIT_ROWS = 20_000
_SPLITS = {"hanabi": 10, "pisa_climate": 1}
_START = 1_700_000_000


def _play_log(path: Path, sessions: Sessions) -> Path:
    """A session's id is its number."""
    numbers = owners(sessions.session_offsets)
    columns = {
        "user_id": owners(sessions.user_offsets)[numbers],
        "session_id": numbers,
        "timestamp": _START + np.arange(len(numbers)),
        "event": pa.array(sessions.actions).take(sessions.codes),
    }
    pyarrow.parquet.write_table(pa.table(columns), path)
    return path


def _baskets(choices: Choices) -> dict[str, Any]:
    names = pa.array(choices.items)
    return {
        "user_id": pa.array(owners(choices.user_offsets)).cast(pa.string()),
        "item": names.take(choices.chosen),
        "offered": pa.ListArray.from_arrays(choices.offer_offsets, names.take(choices.offered)),
    }


def _shop_log(path: Path, choices: Choices) -> Path:
    columns = {"timestamp": _START + np.arange(len(choices)), "event": pa.repeat("purchase", len(choices))}
    pyarrow.parquet.write_table(pa.table(_baskets(choices) | columns), path)
    return path


def _shoppers(count: int) -> Choices:
    rng = np.random.default_rng(0)
    return logit_shoppers(rng.normal(size=ITEMS), np.full(count // 20, 20), 4, rng)


def planted(bench: Bench) -> Iterator[Row]:
    """Each repeat has a population of its own."""
    for strategies in 1, 5, 12, 23:
        runs = []
        for seed in range(bench.repeats):
            rng, folder = np.random.default_rng([strategies, seed]), bench.folder / f"{strategies}-{seed}"
            sessions, labels = Population.plant(strategies, rng).draw(745, rng)
            log = _play_log(folder.with_suffix(".parquet"), sessions)
            seconds = playstyle("analyze", log, "--data", folder).seconds
            rows = service.export("sessions", folder)
            ours = np.unique([row["strategy"] for row in rows], return_inverse=True)[1]
            rand = adjusted_rand(labels[[int(row["session_id"]) for row in rows]], ours)
            runs.append((seconds, len(service.export("strategies", folder)), rand))
        times, found, rands = zip(*runs, strict=True)
        yield Row(
            f"`analyze`, 745 users with {strategies} planted",
            f"{spread(times, '.1f')} s; found {spread(found, '.0f')}; adjusted Rand {spread(rands)}",
        )
    log = _shop_log(bench.folder / "shop.parquet", _shoppers(30_000))
    times = [
        playstyle("analyze", log, "--data", bench.folder / f"s{n}").seconds for n in range(bench.repeats)
    ]
    yield Row(f"`analyze`, 30,000 choices among {ITEMS} items", f"{spread(times, '.1f')} s")


def evaluations(bench: Bench) -> Iterator[Row]:
    def evaluate(what: str, log: Path, *options: object) -> tuple[Any, float]:
        began = time.perf_counter()
        printed = service.playstyle("evaluate", what, log, "--json", *options).stdout
        return json.loads(printed), time.perf_counter() - began

    shops = {"the slides' process": _shop_log(bench.folder / "slides.parquet", slides_process(0))}
    for name, log in (shops | real_data("sts_players", "yogurt")).items():
        result, seconds = evaluate("choices", log)
        auto = result["methods"]["auto"]
        measured = f"{seconds:.1f} s; `auto` {auto['log_likelihood']:.3f}, {auto['gain']:+.3f} over MNL"
        yield Row(f"`evaluate choices`, {name}", measured)
    for name, log in real_data(*_SPLITS).items():
        result, seconds = evaluate("strategies", log, "--splits", splits := bench.size(_SPLITS[name]))
        ours, paper = (result["models"][fit]["scores"]["mixture"]["gain"] for fit in ("default", "paper"))
        measured = f"{seconds:.1f} s; perplexity {ours:.1%} below one chain's, the paper's fit {paper:.1%}"
        yield Row(f"`evaluate strategies`, {name}, `--splits {splits}`", measured)


def _stored(schema: pa.Schema, first: int, given: dict[str, Any]) -> pa.Table:
    """Rows for the archive, numbered from `first`."""
    count = len(given["user_id"])
    numbers = first + np.arange(count)
    given = given | dict.fromkeys(("start", "end", "timestamp"), pa.array(numbers * 10**6, TIME))
    given["id"], given["revision"] = pa.array(numbers).cast(pa.string()), np.ones(count, np.int32)
    given["recorded_ms"] = np.full(count, int(time.time() * 1000))
    return pa.table([given.get(field.name, pa.nulls(count, field.type)) for field in schema], schema=schema)


def _cost(title: str, costs: list[Cost], seconds: float = float("inf")) -> Row:
    times, peaks = zip(*costs, strict=True)
    target = "2 GB" if seconds == float("inf") else f"{seconds:g} s and 2 GB"
    measured = f"{spread(times, '.1f')} s; peak {spread(peaks, ',.0f')} MB"
    return Row(title, measured, target, max(times) <= seconds and max(peaks) <= 2048)


def large_refit(bench: Bench) -> Iterator[Row]:
    """Sessions of 50 actions on average. The warm refit has 2% more of them."""
    rng, count, folder = np.random.default_rng(0), bench.size(1_000_000), bench.folder / "sessions"
    population = Population.plant(STRATEGIES, rng)
    favourites = rng.choice(STRATEGIES, count // 8, p=population.prior / population.prior.sum())

    def fill(folder: Path, start: int, stop: int) -> None:
        database = Database(folder)
        archive = Archive(database)
        for first in range(start, stop, _COMMIT_ROWS):
            size = min(_COMMIT_ROWS, stop - first)
            users = rng.integers(len(favourites), size=size)
            labels = np.where(rng.random(size) < 0.8, favourites[users], rng.choice(favourites, size))
            played = population.play(labels, np.ones(size, np.int64), rng, median_length=42)
            names = pa.array([f"view_{action}_screen" for action in played.actions]).take(played.codes)
            actions = pa.ListArray.from_arrays(played.session_offsets, names)
            given = {"user_id": pa.array(users).cast(pa.string()), "actions": actions}
            archive.append(_stored(SESSIONS, first, given))
            archive.maintain()
        database.connection.close()

    fill(folder, 0, count)
    stored = sum(path.stat().st_size for path in folder.rglob("*.parquet"))
    cold, warm = [], []
    for seed in range(bench.repeats):
        copy = shutil.copytree(folder, bench.folder / f"refit{seed}")
        cold.append(playstyle("refit", "--data", copy, "--seed", seed))
        fill(copy, count, count + count // 50)
        warm.append(playstyle("refit", "--data", copy, "--seed", seed + 100))
        if (found := {r.strategy_count for r in ModelStore(Database(copy)).history()}) != {STRATEGIES}:
            raise RuntimeError(f"The refits found {found} strategies, not {STRATEGIES}.")
    yield _cost(f"`refit`, {count:,} sessions", cold, 30)
    yield _cost("... warm", warm, 15)
    yield Row("... their archive", f"{stored / count:.0f} bytes a session")


def large_choice_refit(bench: Bench) -> Iterator[Row]:
    """One run with the default sample of users, and one with them all."""
    count, folder = bench.size(10_000_000), bench.folder / "purchases"
    database, baskets = Database(folder), pa.table(_baskets(_shoppers(count)))
    archive = Archive(database)
    for first in range(0, len(baskets), 10 * _COMMIT_ROWS):
        rows = baskets.slice(first, 10 * _COMMIT_ROWS)
        archive.append(purchases=_stored(PURCHASES, first, {name: rows[name] for name in rows.column_names}))
        archive.maintain()
    database.connection.close()
    for env in {}, {"PLAYSTYLE_REFIT_MAX_PURCHASES": str(count)}:
        copy = shutil.copytree(folder, bench.folder / f"choices{len(env)}")
        cost = playstyle("refit", "--data", copy, env=env)
        used = ModelStore(Database(copy)).history()[0].purchases
        yield _cost(f"`refit` on {used:,} of {len(baskets):,} purchases", [cost])


def run(bench: Bench) -> Iterator[Row]:
    for part in planted, evaluations, large_refit, large_choice_refit:
        yield from part(bench)
