"""Simulated traffic for the benchmarks, and the 12-strategy model that every engine scores it with."""

import json
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from playstyle.consumers.kafka.client.wire import murmur2_partitions
from playstyle.consumers.kafka.model_topic import ModelTopic
from playstyle.consumers.kafka.settings import KafkaSettings
from playstyle.models.strategies.families import Families
from playstyle.models.strategies.model import StrategyModel
from playstyle.online.model import Model
from playstyle.service.simulator import Scenario, Simulation, json_records
from playstyle.service.simulator.game import ACTIONS, STRATEGIES
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from playstyle.storage.reports import Report
from tests.support.kafka import create_topic
from tests.support.service import wait_for

from .harness import PEER_PYTHON, PEERS

PARTITIONS = 4
LAST = "last"  # Begins the ids of the users whose sessions end each partition.
_WHO_AND_WHEN = ["user_id", "session_id", "timestamp"]


class _FirstFormat(StrategyModel):
    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header, arrays = super().to_arrays()
        return header | {"format": 1}, arrays


def twelve_strategies(first_release: bool = False) -> StrategyModel:
    """The game's own strategies, and mixtures of them. Their four families have chains, which costs most."""
    rng, true = np.random.default_rng(0), np.array([strategy.transitions for strategy in STRATEGIES])
    weights = np.vstack([np.eye(len(true)), rng.dirichlet(np.full(len(true), 0.3), 12 - len(true))])
    ids, shares = tuple(f"s{n}" for n in range(1, 13)), np.full(12, 1 / 12)
    plain = ids, ids, tuple(ACTIONS), 1000 * np.tensordot(weights, true, 1) + 0.1, shares, shares
    if first_release:
        return _FirstFormat(*plain)
    family_ids = "f1", "f2", "f3", "f4"
    model = StrategyModel(
        *plain,
        families=Families(family_ids, family_ids, np.arange(12) % 4, np.ones(4)),
        variation=np.full(len(ACTIONS), 0.05),
        mix=20 * StrategyModel(*plain).action_shares,
        mix_weight=0.2,
    )
    return replace(model, family_chains=replace(model.by_family, mix_weight=1.0))


def write_model_for_peers(path: Path) -> None:
    model = twelve_strategies()
    logs = np.log(model.transitions).transpose(1, 2, 0)
    path.write_text(json.dumps({"actions": model.actions, "log_transitions": logs.tolist()}))


def install_model(models: ModelStore, first_release: bool = False) -> None:
    report = Report(
        outcome="promoted", trigger="manual", started_ms=int(1000 * time.time()), seconds=0, version=1
    )
    models.publish(Model(1, twelve_strategies(first_release)), report, 13, 5)


def publish_model(kafka: KafkaSettings, first_release: bool = False) -> None:
    with TemporaryDirectory() as folder:
        models = ModelStore(Database(Path(folder)))
        topic = ModelTopic(kafka, models)
        topic.start()
        wait_for(lambda: topic.ready)
        install_model(models, first_release)
        topic.stop()


def playing(users: int, events: int, seed: int = 1) -> Iterator[pa.Table]:
    """Events of users who are all active at once."""
    return Simulation(Scenario(users=users, active=users, seed=seed)).run(events=events)


def some_leaving(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The events, and then the end of one user in a hundred's session."""
    latest: dict[str, dict[str, Any]] = {}
    for events in tables:
        watched = events.filter(pc.ends_with(events["user_id"], "00"))
        latest |= {row["user_id"]: row for row in watched.select(_WHO_AND_WHEN).to_pylist()}
        yield events
    ends = [
        row | {"timestamp": row["timestamp"] + 1, "event": "session_end", "event_id": "end"}
        for row in latest.values()
    ]
    yield pa.Table.from_pylist(ends, events.schema)


def _join(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def segment_records(events: pa.Table) -> pa.Array:
    """The events as Segment's `track` calls, each with an id of its own. Declines are not logged."""
    column = {name: events[name].combine_chunks() for name in events.column_names}
    bought = _join('"Order Completed","properties":{"products":[{"product_id":"', column["item"], '"}]}')
    played = _join(
        '"', pc.replace_substring(column["event"], "purchase", "Application Opened"), '","properties":{}'
    )
    moment = pc.strftime(column["timestamp"].cast(pa.timestamp("ms")), "%Y-%m-%dT%H:%M:%SZ")
    device = pc.utf8_lpad(column["user_id"], 36, "0")
    message = pc.utf8_lpad(_join(column["user_id"], "-", column["event_id"]), 36, "0")
    return _join(
        *('{"type":"track","event":', pc.coalesce(bought, played), ',"userId":"', column["user_id"]),
        *('","anonymousId":"', device, '","messageId":"', message, '","timestamp":"', moment),
        '","context":{"app":{"version":"1.4.0"}}}\n',
    )


def fill_topic(
    kafka: KafkaSettings,
    tables: Iterable[pa.Table],
    batch_records: int,
    format: str,
    repeat_dimensions: bool = False,
) -> int:
    """Produce one event a record, keyed by user, and last a short session in each partition."""
    create_topic(kafka, partitions=PARTITIONS)
    command = [PEER_PYTHON, PEERS / "produce.py", str(kafka.brokers), kafka.topic, str(batch_records)]
    count = 0
    with subprocess.Popen(command, stdin=subprocess.PIPE) as producer:

        def send(events: pa.Table, partitions: np.ndarray) -> int:
            records = (
                segment_records(events)
                if format == "segment"
                else json_records(events, repeat_dimensions=repeat_dimensions)
            )
            users = events["user_id"].combine_chunks()
            lines = _join(pa.array(partitions).cast(pa.string()), "\t", users, "\t", records)
            assert producer.stdin
            producer.stdin.write("".join(lines.to_pylist()).encode())
            return len(events)

        for events in tables:
            count += send(events, murmur2_partitions(events["user_id"], PARTITIONS))
        ending = [
            {"user_id": f"{LAST}{partition}", "timestamp": 1_750_000_000_000 + n, "event": name}
            | {"session_id": "1", "event_id": str(n)}
            for partition in range(PARTITIONS)
            for n, name in enumerate((ACTIONS[0], "session_end"))
        ]
        count += send(pa.Table.from_pylist(ending, events.schema), np.arange(PARTITIONS).repeat(2))
    if producer.returncode:
        raise RuntimeError("The producer could not deliver every record.")
    return count
