"""A live stream of 5,000 events a second on Kafka: how soon an event shows, and what memory does."""

import itertools
import json
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pyarrow as pa

from playstyle.consumers.kafka.client.writer import Records, Writer
from playstyle.consumers.kafka.settings import KafkaSettings
from playstyle.service.simulator import Scenario, Simulation, json_records
from tests.support.kafka import environment
from tests.support.service import Service

from .backlog import MAIN, MILLION, backlog_topic, fresh_prefix, wait_for_events
from .harness import Bench, Row, cpu_seconds, latency, note, playstyle
from .traffic import publish_model

RATE = 5000
_TICK_SECONDS = 0.02


def ticks(users: int, tick_seconds: float) -> Iterator[pa.Table]:
    """Without end, each tick's events as the clock passes it: 20,000 users at a time, who act every 4 s."""
    scenario = Scenario(users=users, active=min(users, 20_000), start_ms=1_760_000_000_000, seed=2)
    simulation, size, due = Simulation(scenario), round(RATE * tick_seconds), time.monotonic()
    while True:
        for events in simulation.run(events=10 * size):
            for start in range(0, len(events), size):
                tick = events.slice(start, size)
                due += len(tick) / RATE
                time.sleep(max(due - time.monotonic(), 0))
                yield tick


@contextmanager
def streaming(kafka: KafkaSettings, users: int) -> Iterator[None]:
    stop = threading.Event()

    def produce() -> None:
        with Writer(kafka) as writer:
            for events in itertools.takewhile(lambda _: not stop.is_set(), ticks(users, _TICK_SECONDS)):
                writer.write([Records(kafka.topic, events["user_id"], json_records(events))])

    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(produce)
        try:
            yield
        finally:
            stop.set()
            producing.result()


def probe(kafka: KafkaSettings, service: Service, seconds: float) -> list[float]:
    """Seconds from just before producing a new user's event until HTTP knows that user; ten a second."""
    waiting: dict[str, float] = {}
    delays, end = [], time.monotonic() + seconds
    with Writer(kafka) as writer:
        next_probe = time.monotonic()
        while (now := time.monotonic()) < end or waiting:
            if next_probe <= now < end:
                user, next_probe = f"probe{time.time_ns()}", now + 0.1
                waiting[user] = now
                event = json.dumps({"user_id": user, "timestamp": time.time(), "event": "view_yoshi"})
                writer.write([Records.of(kafka.topic, [(user.encode(), event.encode())])])
            for user in [user for user in waiting if service.user(user)["known"]]:
                delays.append(time.monotonic() - waiting.pop(user))
            time.sleep(0.02)
    return delays


def freshness(bench: Bench) -> Iterator[Row]:
    kafka, count = backlog_topic(bench, MAIN)
    kafka, seconds = fresh_prefix(kafka), max(70 * bench.scale, 3)  # Long enough for a round of checkpoints.
    publish_model(kafka)
    env = environment(kafka) | {"PLAYSTYLE_REFIT_AUTOMATIC": "false"}
    with Service(bench.folder / kafka.prefix, env=env) as service:
        wait_for_events([service], count)
        with streaming(kafka, bench.size(MAIN.users)), ThreadPoolExecutor(1) as pool:
            time.sleep(3)
            used = cpu_seconds(service.process.pid)
            quiet = [probe(kafka, service, seconds) for _ in range(bench.repeats)]
            cores = (cpu_seconds(service.process.pid) - used) / seconds / bench.repeats
            probing = pool.submit(lambda: [probe(kafka, service, seconds / 4) for _ in range(bench.repeats)])
            while not probing.done():
                playstyle("refit", "--data", service.data, env=env)
    yield latency("Freshness at 5,000 events/s", quiet, "s", 1)
    yield latency("... during refits", probing.result(), "s")
    yield Row("... CPU of one process in all roles", f"{cores:.2f} cores")


def soak(bench: Bench) -> Iterator[Row]:
    """A worker takes a million users from a backlog, and then a live stream from among them."""
    kafka, count = backlog_topic(bench, MILLION)
    kafka = fresh_prefix(kafka)
    publish_model(kafka)
    with Service(bench.folder / kafka.prefix, "--role", "worker", env=environment(kafka)) as service:
        process, peak, samples = psutil.Process(service.process.pid), 0.0, []
        while (service.metric("playstyle_events_total") or 0) < count:
            peak = max(peak, process.memory_info().rss / 2**20)
            time.sleep(0.2)
        with streaming(kafka, bench.size(MILLION.users)):
            for second in range(round(60 * bench.soak_minutes)):
                samples.append(process.memory_info().rss / 2**20)
                if second % 120 == 0:
                    note(f"soak, minute {second // 60}: {samples[-1]:.0f} MB")
                time.sleep(1)
        users, events = service.metric("playstyle_users"), service.metric("playstyle_events_total") - count
    peak, third = max(peak, *samples), len(samples) // 3
    yield Row(f"A worker's memory, {users:,.0f} users", f"peak {peak:.0f} MB", "1 GB", peak <= 1024)
    medians = [statistics.median(samples[n * third : (n + 1) * third]) for n in range(3)]
    title = f"... over {bench.soak_minutes:g} minutes and {events:,.0f} events, by thirds"
    flat = medians[2] <= 1.05 * min(medians[:2])
    yield Row(title, ", ".join(f"{median:.0f}" for median in medians) + " MB", "flat (within 5%)", flat)
