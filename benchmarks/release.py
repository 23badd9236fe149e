"""The `backlog` and `ingest` parts, beside the first release: the two take turns on the same input.

That release passes over dimensions, measures, amounts and orders, and publishes no action's time. Its
model has plain chains and no families.
"""

import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playstyle.service.simulator import Scenario, Simulation, write
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from tests.support.releases import FORMAT_1, release_environment

from .backlog import MAIN, Case, backlog_topic, run_playstyle
from .commands import large_log
from .harness import Bench, Row, note, playstyle, run, spread
from .traffic import install_model

Environment = dict[str, str]

_TARGET = 1.1
_MAKE_FOLDER = """
import pathlib, sys
from playstyle.storage.database import Database
Database(pathlib.Path(sys.argv[1]))
"""
_REPEATED = Case("dimensions on every event", MAIN.users, MAIN.events, {}, repeat_dimensions=True)


def _in_turn(bench: Bench, title: str, cost: Callable[[Environment], float], target: float | None) -> Row:
    old = release_environment(FORMAT_1)
    pairs = []
    for _ in range(bench.repeats):
        pairs.append((cost(old), cost({})))
        note(f"{title}: {pairs[-1][0]:.2f} then, {pairs[-1][1]:.2f} now")
    ratios = [now / then for then, now in pairs]
    measured = f"{spread([now for _, now in pairs], '.1f')}: {spread(ratios)} times the first release's"
    if target is None:
        return Row(title, measured)
    return Row(title, measured, f"{target} times", statistics.median(ratios) <= target)


def _backlog(bench: Bench, case: Case, target: float | None) -> Row:
    (kafka, count), found = backlog_topic(bench, case), []

    def cpu_seconds(release: Environment) -> float:
        result = run_playstyle(bench, case, kafka, count, release=release)
        found.append(result.sessions)
        if result.sessions != found[0]:
            raise RuntimeError(f"The releases differ in {len(result.sessions ^ found[0]):,} sessions.")
        return result.cpu_seconds

    return _in_turn(bench, f"CPU-seconds of a backlog, {case.title}", cpu_seconds, target)


def _ingest_seconds(log: Path, release: Environment) -> float:
    run([sys.executable, "-c", _MAKE_FOLDER, folder := log.with_suffix("")], release)
    install_model(ModelStore(Database(folder)), first_release=bool(release))
    seconds = playstyle("ingest", log, "--data", folder, env=release).seconds
    shutil.rmtree(folder)
    return seconds


def compare(bench: Bench) -> Iterator[Row]:
    small, scenario = bench.folder / "small.jsonl", Scenario(users=20)
    write(small, scenario, Simulation(scenario).run(days=60))
    for release in release_environment(FORMAT_1), {}:  # Each compiles its kernels.
        _ingest_seconds(small, release)

    yield _backlog(bench, MAIN, _TARGET)
    yield _backlog(bench, _REPEATED, None)
    log, count = large_log(bench)
    yield _in_turn(bench, f"Seconds of `ingest`, {count:,} events", partial(_ingest_seconds, log), _TARGET)
    scenario = Scenario(users=bench.size(1000))
    write(log, scenario, Simulation(scenario).run(days=200))
    yield _in_turn(
        bench, "Seconds of `ingest`, users with 200 days of play", partial(_ingest_seconds, log), None
    )
