"""What the service's benchmarks share: options, child processes and their costs, and the table's rows."""

import os
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL, Popen, TimeoutExpired
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

from tests.support.kafka import Broker, free_port
from tests.support.service import COMMAND, environment

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = Path(__file__).parents[1] / ".venv-peers/bin/python"


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass
class Bench:
    folder: Path
    scale: float  # Of every input's size and every load's duration.
    repeats: int
    soak_minutes: float

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    @cached_property
    def broker(self) -> Any:
        # Kafka's own default, so that workers started together join together.
        broker = Broker(
            self.folder / "kafka", free_port(), None, {"group.initial.rebalance.delay.ms": "3000"}
        )
        broker.start()
        return broker

    def close(self) -> None:
        if "broker" in vars(self):
            self.broker.kill()


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def run(command: Sequence[object], env: dict[str, str] | None = None) -> Cost:
    """Run a command to its end, with its output thrown away. Its memory takes in its children's."""
    began, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as errors:
        process = Popen(list(map(str, command)), env=environment(env), stdout=DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children()]
                own, *children = [each.memory_info() for each in family]
                peak = max(peak, own.rss + sum(child.rss - child.shared for child in children))
            with suppress(TimeoutExpired):
                process.wait(0.1 if time.perf_counter() - began > 2 else 0.005)
        seconds = time.perf_counter() - began
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read())
    return Cost(seconds, peak / 2**20)


def cpu_seconds_at_exit(pid: int) -> float:
    usage = os.wait4(pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def playstyle(*arguments: object, env: dict[str, str] | None = None) -> Cost:
    return run([*COMMAND, *arguments], env)


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def spread(values: Sequence[float], form: str = ".2f") -> str:
    """The median, and the range if there is one."""
    middle = format(statistics.median(values), form)
    low, high = format(min(values), form), format(max(values), form)
    return middle if low == high else f"{middle} ({low} to {high})"


def latency(title: str, runs: Sequence[Sequence[float]], unit: str, target: float | None = None) -> Row:
    """Each run has a p99 of its own. The median and the slowest are of them all."""
    tails = [statistics.quantiles(run, n=100, method="inclusive")[98] for run in runs]
    every, form = [value for run in runs for value in run], ".2f" if unit == "s" else ".1f"
    measured = (
        f"p99 {spread(tails, form)} {unit}; median {statistics.median(every):{form}}, "
        f"slowest {max(every):{form}}"
    )
    if target is None:
        return Row(title, measured)
    return Row(title, measured, f"p99 {target:g} {unit}", statistics.median(tails) <= target)


def real_data(*names: str) -> dict[str, Path]:
    """The event files of public data sets; none without PLAYSTYLE_REAL_DATA."""
    if not (folder := os.environ.get("PLAYSTYLE_REAL_DATA")):
        note(f"Left out, since PLAYSTYLE_REAL_DATA is not set: {', '.join(names)}")
        return {}
    return {name: next(Path(folder, name).glob("events.*")) for name in names}


def note(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)
