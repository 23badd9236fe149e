"""A steady load of events, and the check of a cluster's results against one process's."""

import json
import random
import threading
from collections import Counter, defaultdict

import msgspec
import numpy as np
import pyarrow as pa
from kafka.errors import KafkaError

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.decoded import Decoded
from playstyle.consumers.embedded.engine import EmbeddedEngine
from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.reader import end_offsets
from playstyle.consumers.kafka.client.writer import Records, Writer
from playstyle.consumers.kafka.json_rows import to_json
from playstyle.consumers.kafka.lag import group_offsets
from playstyle.consumers.kafka.topics import Topics, describe
from playstyle.online.model import Model
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from support.kafka import outputs, records


class MismatchError(AssertionError):
    """The cluster lost something, or counted it twice."""


def game(seed, users, gap_seconds):
    """Endless records of play, a few of them bad. No event has an id, which would hide a repeat."""
    rng, clocks = random.Random(seed), defaultdict(lambda: 1_700_000_000_000)
    while True:
        user, draw = f"u{rng.randrange(users)}", rng.random()
        clocks[user] += round(1000 * gap_seconds * (2 if rng.random() < 0.05 else 0.1))
        event = {"user_id": user, "timestamp": clocks[user], "event": rng.choice("abcde")}
        if draw < 0.05:
            event |= {"event": "purchase", "item": rng.choice(["hat", None]), "offered": ["hat", "cape"]}
        yield json.dumps(event).encode()[: -1 if draw > 0.995 else None]


def send(writer, settings, values, partitions):
    spread = np.arange(len(values)) % partitions
    writer.write([Records(settings.topic, pa.nulls(len(values), pa.binary()), pa.array(values), spread)])


class Load(threading.Thread):
    """Sends a thousand records a second. What Kafka does not confirm is not sent again."""

    def __init__(self, settings, partitions, values):
        super().__init__(daemon=True)
        self.settings, self.partitions, self.values = settings, partitions, values
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(0.1):
            try:
                with Writer(self.settings) as writer:
                    while not self.stopping.wait(0.05):
                        send(writer, self.settings, [next(self.values) for _ in range(50)], self.partitions)
            except KafkaError:
                continue

    def stop(self):
        self.stopping.set()
        self.join()


def drained(settings):
    """Whether the workers have committed all input, and then all that was routed."""
    topics = Topics(settings)
    with clients.admin(settings) as admin:
        for topic in (topics.input, topics.routed):
            ends = end_offsets(admin, describe(admin, 0, [topic]).partitions[topic])
            committed = group_offsets(admin, topics.group)
            if any(committed.get(partition, 0) < end for partition, end in ends.items()):
                return False
    return True


def latest(rows, what):
    """The last revisions of published rows. Each revision must have come once, in its turn."""
    found = {}
    for row in rows:
        expected = found[row["id"]]["revision"] + 1 if row["id"] in found else 1
        if row["revision"] != expected:
            fault = "twice" if row["revision"] < expected else "too early"
            raise MismatchError(f"revision {row['revision']} of the {what} {row['id']} came {fault}")
        found[row["id"]] = row
    return [row for row in found.values() if not row.get("deleted")]


def summary(sessions, purchases, rejects, answers):
    return {
        "sessions": Counter(
            (s["user_id"], s["session_id"], s["start"], s["end"], *s["actions"])
            for s in latest(sessions, "session")
        ),
        "purchases": Counter(
            (p["user_id"], p["timestamp"], p["item"]) for p in latest(purchases, "purchase")
        ),
        "rejects": Counter(rejects),
        "users": Counter((a["user_id"], a["actions"], a["sessions"], a["purchases"]) for a in answers),
    }


def recompute(settings, sessions_settings, folder):
    """The summary of one embedded engine that takes the whole input topic at once."""
    values = [value for _, value in records(settings, settings.topic)]
    decoded, database = Decoder().decode_values(values, str), Database(folder)
    with EmbeddedEngine(Archive(database), ModelStore(database), sessions_settings) as engine:
        steps = list(engine.commit(decoded).steps)
        while closed := engine.commit(Decoded(), closing=True).steps:
            steps += closed
        answers = [msgspec.to_builtins(each) for some in engine.shard.answers(Model()) for each in some]

    def rows(name):
        tables = (getattr(step, name) for step in steps)
        return [json.loads(text) for table in tables for text in to_json(table).to_pylist()]

    return summary(rows("sessions"), rows("purchases"), [reject.raw for reject in decoded.rejects], answers)


def differences(settings, expected, answer):
    """How the output topics and `answer(user_id)` differ from a recomputed summary, if they do."""
    found = summary(
        outputs(settings, "sessions"),
        outputs(settings, "purchases"),
        [reject["raw"] for reject in outputs(settings, "rejects")],
        [answer(user_id) for user_id, *_ in expected["users"]],
    )
    return "; ".join(
        f"{what} differ: {(rows - found[what]).total()} missing, {(found[what] - rows).total()} too many"
        for what, rows in expected.items()
        if rows != found[what]
    )
