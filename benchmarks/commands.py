"""The command line: a large ingest, start-up, and how every other job grows with ten times its input."""

import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet

from playstyle.models.choice import ChoicePredictor
from playstyle.models.strategies import StrategyMixture
from playstyle.service.settings import Settings
from playstyle.service.simulator import Scenario, Simulation, write
from playstyle.service.web.report import write_report
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from tests.support.kafka import environment
from tests.support.service import Service

from .backlog import Case, backlog_topic, fresh_prefix, wait_for_events
from .harness import Bench, Row, playstyle, real_data, run, spread
from .traffic import install_model, publish_model

_BARE_LOOP = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def _log(path: Path, scenario: Scenario, events: int) -> Path:
    write(path, scenario, Simulation(scenario).run(events=events))
    return path


def large_log(bench: Bench) -> tuple[Path, int]:
    scenario, count = Scenario(users=bench.size(200_000), active=bench.size(20_000)), bench.size(10_000_000)
    return _log(bench.folder / "large.jsonl", scenario, count), count


def ingest(bench: Bench) -> Iterator[Row]:
    (log, count), folder = large_log(bench), bench.folder / "large"
    ours, bare = [], []
    for _ in range(bench.repeats):
        bare.append(run([sys.executable, "-c", _BARE_LOOP, log]).seconds)
        install_model(ModelStore(Database(folder)))
        ours.append(playstyle("ingest", log, "--data", folder))
        shutil.rmtree(folder)
    log.unlink()
    ratios = [loop / cost.seconds for loop, cost in zip(bare, ours, strict=True)]
    measured = (
        f"{spread([c.seconds for c in ours], '.1f')} s: {spread(ratios)} times as fast as a `json.loads` loop"
    )
    yield Row(f"`ingest`, {count:,} events", measured, "1 time", statistics.median(ratios) >= 1)
    peaks = [cost.peak_megabytes for cost in ours]
    yield Row("... its memory", f"peak {spread(peaks, '.0f')} MB", "1 GB", max(peaks) <= 1024)


def start_up(bench: Bench) -> Iterator[Row]:
    times = [playstyle("--help").seconds for _ in range(3 * bench.repeats)]
    yield Row("`playstyle --help`", f"{spread(times)} s", "0.3 s", statistics.median(times) <= 0.3)
    for name, log in real_data("hanabi").items():
        folders = [bench.folder / f"{name}{n}" for n in range(bench.repeats + 1)]
        times = [playstyle("analyze", log, "--data", folder).seconds for folder in folders][1:]
        yield Row(f"`analyze` on {name}", f"{spread(times)} s", "5 s", statistics.median(times) <= 5)


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def _restore_seconds(bench: Bench, events: int) -> float:
    """From the start of an API replica with an empty disk until it is ready."""
    kafka, count = backlog_topic(bench, Case("", events // 100, events, {}))
    kafka = fresh_prefix(kafka)
    publish_model(kafka)
    with Service(bench.folder / kafka.prefix, "--role", "worker", env=environment(kafka)) as worker:
        wait_for_events([worker], count)
    replica = Service(bench.folder / f"{kafka.prefix}-api", "--role", "api", env=environment(kafka))
    try:
        return _seconds(replica.start)
    finally:
        replica.kill()


def _jobs(bench: Bench, events: int) -> dict[str, float]:
    folder = bench.folder / f"growth{events}"
    log = _log(
        folder.with_suffix(".jsonl"), Scenario(users=max(bench.size(events) // 300, 20)), bench.size(events)
    )
    data, table = ("--data", folder), folder.with_suffix(".parquet")
    plots = "--plots", folder.with_suffix(".svg")
    commands = {
        "`ingest`": ("ingest", log, *data),
        "`refit`": ("refit", *data),
        "`export sessions`": ("export", "sessions", *data),
        "`export sessions` as Parquet": ("export", "sessions", *data, "--out", table),
        "`export users` as CSV": ("export", "users", *data, "--out", folder.with_suffix(".csv")),
        "`export purchases`": ("export", "purchases", *data, "--out", folder.with_suffix(".out.jsonl")),
        "`evaluate choices`": ("evaluate", "choices", log, *plots),
        "`evaluate strategies`, 2 splits": ("evaluate", "strategies", log, "--splits", 2, *plots),
    }
    times = {name: playstyle(*arguments).seconds for name, arguments in commands.items()}
    times["The report"] = _seconds(partial(write_report, Settings(data=str(folder)), folder / "report.html"))

    sessions = pyarrow.parquet.read_table(table, columns=["user_id", "actions"]).to_pydict()
    purchases = [json.loads(line) for line in folder.with_suffix(".out.jsonl").read_text().splitlines()]
    mixture, predictor, played = StrategyMixture(), ChoicePredictor(), sessions["actions"]
    calls = {
        "`StrategyMixture.fit`": partial(mixture.fit, played, users=sessions["user_id"]),
        "`StrategyMixture.predict_proba`": partial(mixture.predict_proba, played, users=sessions["user_id"]),
        "`ChoicePredictor.fit`": partial(predictor.fit, purchases),
        "`ChoicePredictor.predict_proba`": partial(predictor.predict_proba, purchases),
    }
    times |= {name: _seconds(call) for name, call in calls.items()}
    return times | {"A restore from Kafka": _restore_seconds(bench, events)}


def growth(bench: Bench) -> Iterator[Row]:
    _jobs(bench, 20_000)  # Loads every kernel.
    small, large = _jobs(bench, 100_000), _jobs(bench, 1_000_000)
    for name in small:
        measured = f"{small[name]:.2f} s, then {large[name]:.2f} s: {large[name] / small[name]:.1f} times"
        yield Row(f"{name}, {bench.size(100_000):,} events and ten times that", measured)
