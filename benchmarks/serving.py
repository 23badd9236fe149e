"""The HTTP routes of an embedded service that holds a million users."""

import asyncio
import itertools
import json
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import httpx

from playstyle.service.simulator import Scenario, Simulation, json_lines, json_records, write
from playstyle.service.simulator.shop import SKINS
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from tests.support.kafka import free_port
from tests.support.service import Service, wait_for

from .harness import Bench, Row, latency, playstyle, spread
from .http_load import request, saturate, steady
from .live import RATE
from .traffic import install_model, playing

_QUIET = {"PLAYSTYLE_REFIT_AUTOMATIC": "false"}
# Events a request, connections, and more events than a run will take.
_POSTS = ((1, 16, 50_000), (1, 128, 50_000), (100, 16, 500_000), (1000, 16, 1_000_000))


def _bodies(users: int, events: int, size: int) -> list[bytes]:
    scenario = Scenario(users=users, active=min(users, 20_000), start_ms=1_760_000_000_000, seed=size)
    tables = Simulation(scenario).run(events=events)
    if size == 1:
        return [
            request("/v1/events", line.encode())
            for table in tables
            for line in json_records(table).to_pylist()
        ]
    pieces = (table.slice(start, size) for table in tables for start in range(0, len(table) - size + 1, size))
    return [request("/v1/events", json_lines(piece)) for piece in pieces]


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/empty", trust_env=False).is_success
    return False


def users(bench: Bench) -> Iterator[Row]:
    count, folder, log = bench.size(1_100_000), bench.folder / "million", bench.folder / "million.jsonl"
    write(log, Scenario(), playing(count, 4 * count))
    install_model(ModelStore(Database(folder)))
    playstyle("ingest", log, "--data", folder)
    rng, seconds, port = random.Random(0), max(5 * bench.scale, 0.5), free_port()
    reads = (request(f"/v1/users/u{rng.randint(1, count)}") for _ in itertools.count())
    with Service(folder, env=_QUIET) as service, ExitStack() as stack:
        empty = stack.enter_context(
            subprocess.Popen([sys.executable, "-m", "benchmarks.empty_app", str(port)])
        )
        stack.callback(empty.kill)
        empty_url, known = f"http://127.0.0.1:{port}", service.metric("playstyle_users")
        wait_for(lambda: _answers(empty_url))
        ours, theirs = [], []
        for _ in range(bench.repeats):
            theirs.append(asyncio.run(saturate(empty_url, itertools.repeat(request("/empty")), seconds)))
            ours.append(asyncio.run(saturate(service.url, reads, seconds)))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        measured = (
            f"{spread(ours, ',.0f')}/s: {spread(ratios)} of an empty handler's {spread(theirs, ',.0f')}"
        )
        yield Row(f"GET a user among {known:,.0f}", measured, "0.5", statistics.median(ratios) >= 0.5)

        duration = 14 * seconds  # Long enough for a checkpoint.
        posts = iter(_bodies(count, round(1.1 * RATE * duration * bench.repeats) + 1000, 250))

        async def both() -> tuple[list[float], list[float]]:
            reading, posting = (
                steady(service.url, reads, 1000, duration),
                steady(service.url, posts, RATE / 250, duration),
            )
            return await asyncio.gather(reading, posting)

        runs = [asyncio.run(both())[0] for _ in range(bench.repeats)]
        yield latency("... at 1,000/s, taking in 5,000 events/s", runs, "ms", 10)
        for size, connections, events in _POSTS:
            bodies = iter(_bodies(count, max(bench.size(events * bench.repeats), 10 * size), size))
            rates = [
                size * asyncio.run(saturate(service.url, bodies, seconds, connections))
                for _ in range(bench.repeats)
            ]
            title = f"POST events, {size:,} a request on {connections} connections"
            yield Row(title, f"{spread(rates, ',.0f')} events/s")


def choices(bench: Bench) -> Iterator[Row]:
    """Users who pick at random among the shop's skins: their graphs are as tangled as real players'."""
    folder, log, rng = bench.folder / "shop", bench.folder / "shop.jsonl", random.Random(0)
    write(log, Scenario(), Simulation(Scenario(users=2000)).run(events=500_000))
    playstyle("analyze", log, "--data", folder)
    skins = [skin.name for skin in SKINS]
    with Service(folder, env=_QUIET) as service:
        for history in (50, 500):
            offers = [(user, n, rng.sample(skins, 4)) for user in range(40) for n in range(history)]
            service.post(
                [
                    {"user_id": f"b{history}-{user}", "timestamp": 1_760_000_000 + n, "event": "purchase"}
                    | {"item": offered[0], "offered": offered}
                    for user, n, offered in offers
                ]
            )
            questions = (
                request(
                    f"/v1/users/b{history}-{n % 40}/choice",
                    json.dumps({"offered": rng.sample(skins, 4)}).encode(),
                )
                for n in itertools.count()
            )
            seconds = max(10 * bench.scale, 0.5)
            runs = [asyncio.run(steady(service.url, questions, 50, seconds)) for _ in range(bench.repeats)]
            yield latency(f"The choice route, {history} purchases", runs, "ms", 10 if history == 50 else None)
