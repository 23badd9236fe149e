"""Events per CPU-second on a Kafka backlog, beside Quix Streams and Pathway on the same topic.

Every process's CPU time counts, from the moment it is about to read. Playstyle's runs to its exit, so that it
includes a checkpoint of every user. The broker's does not count.
"""

import json
import shutil
import statistics
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec
from kafka import TopicPartition
from kafka.errors import CoordinatorNotAvailableError

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.reader import Reader
from playstyle.consumers.kafka.settings import KafkaSettings
from playstyle.consumers.kafka.topics import Topics
from tests.support.kafka import create_topic, environment, outputs
from tests.support.service import Service

from .harness import PEER_PYTHON, PEERS, Bench, Row, cpu_seconds, cpu_seconds_at_exit, note, spread
from .traffic import LAST, PARTITIONS, fill_topic, playing, publish_model, some_leaving, write_model_for_peers

Sessions = set[tuple[str, int, int, str]]


@dataclass(frozen=True)
class Case:
    title: str
    users: int
    events: int
    targets: dict[str, float]
    batch_records: int = 1000
    format: str = "native"
    repeat_dimensions: bool = False


class Result(NamedTuple):
    cpu_seconds: float
    sessions: Sessions


MAIN = Case("20,000 active users", 20_000, 2_000_000, {"quix": 4, "pathway": 2})
SMALL_BATCHES = Case("20-record batches", 20_000, 1_000_000, {"quix": 2}, batch_records=20)
MILLION = Case("a million users", 1_100_000, 3_000_000, {"quix": 2})
VENDOR = Case("the Segment preset", 20_000, 1_000_000, {"quix": 2}, format="segment")


def fresh_prefix(kafka: KafkaSettings) -> KafkaSettings:
    return msgspec.structs.replace(kafka, prefix=f"bench{uuid.uuid4().hex[:8]}")


def backlog_topic(bench: Bench, case: Case) -> tuple[KafkaSettings, int]:
    kafka = KafkaSettings(brokers=bench.broker.address, topic=f"events{uuid.uuid4().hex[:8]}")
    tables = playing(bench.size(case.users), bench.size(case.events))
    if case is MILLION:  # Too few sessions would have ended for the engines' to be compared.
        tables = some_leaving(tables)
    return kafka, fill_topic(kafka, tables, case.batch_records, case.format, case.repeat_dimensions)


def wait_for_events(services: list[Service], count: int) -> None:
    while sum(service.metric("playstyle_events_total") or 0 for service in services) < count:
        time.sleep(1)


def run_playstyle(
    bench: Bench,
    case: Case,
    kafka: KafkaSettings,
    count: int,
    workers: int = 1,
    release: dict[str, str] | None = None,
) -> Result:
    """`release` has the variables that run an earlier one."""
    kafka = fresh_prefix(kafka)
    publish_model(kafka, first_release=bool(release))
    env = environment(kafka) | (release or {})
    if case.format != "native":
        env["PLAYSTYLE_INTAKE_FORMAT"] = case.format
        env["PLAYSTYLE_INTAKE_MAPPING"] = json.dumps({"session_end": ["session_end"]})
    folders = [bench.folder / f"{kafka.prefix}-{n}" for n in range(workers)]
    services = [Service(folder, "--role", "worker", env=env) for folder in folders]
    with ExitStack() as stack, clients.admin(kafka) as admin:
        for service in services:
            stack.callback(service.kill)
            service.start(ready=False)
        group, before = Topics(kafka).group, 0.0
        while True:  # The last reading from before the group had formed.
            reading = sum(cpu_seconds(service.process.pid) for service in services)
            with suppress(CoordinatorNotAvailableError):
                if admin.describe_groups([group])[group]["group_state"] == "Stable":
                    break
            before = reading
            time.sleep(0.05)
        wait_for_events(services, count)
        if any(service.metric("playstyle_events_total", outcome="rejected") for service in services):
            raise RuntimeError("Playstyle rejected some events.")
        for service in services:
            service.process.terminate()
        used = sum(cpu_seconds_at_exit(service.process.pid) for service in services) - before
    for folder in folders:
        shutil.rmtree(folder)
    sessions = outputs(kafka, "sessions")
    for session in sessions:
        session |= {
            key: round(1000 * datetime.fromisoformat(session[key]).timestamp()) for key in ("start", "end")
        }
    return Result(used, _identities(sessions))


def run_peer(bench: Bench, case: Case, kafka: KafkaSettings, name: str) -> Result:
    output, model = fresh_prefix(kafka).prefix, bench.folder / "model.json"
    write_model_for_peers(model)
    create_topic(kafka, output)
    script, log = PEERS / f"run_{name}.py", bench.folder / f"{output}.log"
    command = [
        PEER_PYTHON,
        script,
        str(kafka.brokers),
        kafka.topic,
        output,
        bench.folder / output,
        model,
        case.format,
    ]
    sessions: Sessions = set()
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as peer,
        ExitStack() as stack,
    ):
        stack.callback(peer.kill)
        reader = stack.enter_context(Reader(kafka))
        reader.assign({TopicPartition(output, 0): 0})
        assert peer.stdout
        peer.stdout.readline()
        before, ended, quiet = cpu_seconds(peer.pid), set(), False
        while len(ended) < PARTITIONS:
            if peer.poll() is not None:
                raise RuntimeError(f"{name} ended early:\n{log.read_text()}")
            found = _poll_sessions(reader)
            sessions |= found
            ended |= {session[0] for session in found if session[0].startswith(LAST)}
        used = cpu_seconds(peer.pid) - before
        while not quiet:  # The rest of the last batch.
            time.sleep(1)
            found = _poll_sessions(reader) | _poll_sessions(reader)
            sessions, quiet = sessions | found, not found
    shutil.rmtree(bench.folder / output, ignore_errors=True)
    return Result(used, sessions)


def _poll_sessions(reader: Reader) -> Sessions:
    return _identities(
        [json.loads(value) for batch in reader.poll(0.5) for value in batch.values.to_pylist()]
    )


def _identities(sessions: list[dict]) -> Sessions:
    return {(s["user_id"], s["start"], s["end"], " ".join(s["actions"])) for s in sessions}


def compare(bench: Bench, case: Case) -> Iterator[Row]:
    kafka, count = backlog_topic(bench, case)
    engines = ["playstyle", *case.targets, *(["two workers"] if case is MAIN else [])]
    rates: dict[str, list[float]] = {name: [] for name in engines}
    expected: Sessions | None = None
    for _ in range(bench.repeats):
        for name in engines:
            if name in case.targets:
                result = run_peer(bench, case, kafka, name)
            else:
                result = run_playstyle(bench, case, kafka, count, workers=1 + (name == "two workers"))
            expected = expected or result.sessions
            if result.sessions != expected:
                raise RuntimeError(f"{name} differs in {len(result.sessions ^ expected):,} sessions.")
            rates[name].append(count / result.cpu_seconds / 1000)
            note(f"{case.title}, {name}: {rates[name][-1]:.0f} k/CPU-s, the same {len(expected):,} sessions")

    ours, same = rates["playstyle"], f"the same {len(expected):,} sessions"
    yield Row(f"Kafka backlog, {case.title}", f"{spread(ours, '.0f')} k events/CPU-s")
    for name, target in case.targets.items():
        ratios = [a / b for a, b in zip(ours, rates[name], strict=True)]
        measured = f"{spread(ratios, '.1f')} times its {spread(rates[name], '.0f')} k; {same}"
        yield Row(
            f"... against {name.title()}", measured, f"{target} times", statistics.median(ratios) >= target
        )
    if case is MAIN:
        rises = [100 * (a / b - 1) for a, b in zip(ours, rates["two workers"], strict=True)]
        yield Row(
            "A second worker",
            f"{spread(rises, '+.0f')}% CPU an event",
            "+20%",
            statistics.median(rises) <= 20,
        )
