"""The fault test: three workers under load, one fault after another, then a comparison with one process.

    PYTHONPATH=tests python -m support.kafka_faults --faults 100 --seed 1

`--without fencing` or `--without offsets` takes that out of the transaction, and the run must then fail.
`--takeover` instead times how long a killed worker's shards stand still, with default settings.
"""

import argparse
import itertools
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from playstyle.consumers.kafka.settings import KafkaSettings
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from playstyle.online.engine.settings import SessionSettings
from support.kafka import compact_eagerly, create_topic, environment, paused, start_broker
from support.kafka_cluster import Load, MismatchError, differences, drained, game, recompute
from support.service import Service, wait_for

STEPS = ["planned", "records-sent", "offsets-sent", "committed", "applied"]
STEPS += ["checkpoint-committed", "checkpoint-stored", "anywhere"]
PARTITIONS, USERS = 5, 150
# Sessions time out, and checkpoints are written, in the middle of everything else.
SESSIONS = SessionSettings(gap_seconds=1, checkpoint_seconds=1.5)


def draw_faults(count, rng):
    """Every kind in turn, shuffled, so that a run of 30 has them all."""
    kinds = [(kind, step) for kind in ("kill", "wipe", "freeze") for step in STEPS]
    kinds += [("join",), ("leave",)] * 2 + [("restart_broker",), ("pause_broker",)]
    rounds = (rng.sample(kinds, len(kinds)) for _ in itertools.count())
    return list(itertools.islice(itertools.chain.from_iterable(rounds), count))


class TrappedService(Service):
    def start(self, ready=True):
        with patch("support.service.COMMAND", [sys.executable, "-m", "support.kafka_traps"]):
            return super().start(ready)


class Cluster:
    """Real `playstyle run` processes. Each fault is a method, which raises unless the fault fired."""

    def __init__(self, broker, settings, folder, rng, without=None):
        self.broker, self.settings, self.folder, self.rng = broker, settings, folder, rng
        self.env = environment(settings) | {
            "PLAYSTYLE_SESSIONS_GAP_SECONDS": SESSIONS.gap_seconds,
            "PLAYSTYLE_SESSIONS_CHECKPOINT_SECONDS": SESSIONS.checkpoint_seconds,
            "PYTHONPATH": Path(__file__).parents[1],
            "WITHOUT": without or "",
        }
        self.workers, self.started = [], []

    def start(self, role):
        data = self.folder / f"{role}-{len(self.started)}"
        service = TrappedService(
            data, "--role", role, env=self.env | {"TRAP_FILE": data.with_suffix(".trap")}
        )
        self.started.append(service)
        return service.start(ready=False)

    def close(self):
        for service in self.started:
            service.kill()

    def intact(self):
        """A process that reads a commit twice in the state topic stops, and leaves nothing to compare."""
        for service in self.started:
            if broken := re.search(r"Partition .* goes from delta (\d+) to (\d+)", service.log):
                fault = "twice" if int(broken[2]) <= int(broken[1]) else "too early"
                raise MismatchError(f"a commit came {fault}: {broken[0]}")
        return True

    def busy_workers(self):
        """Waits until two or more are running shards, so that a fault always leaves one to take over."""

        def busy():
            found = [w for w in self.workers if w.wait_for(lambda: True) and w.metric("playstyle_users")]
            return found if len(found) >= 2 else None

        return wait_for(busy, what="two workers at work")

    def spring(self, step, name):
        """A worker that has had the signal at that step of a commit."""
        worker = self.rng.choice(self.busy_workers())
        if step == "anywhere":
            time.sleep(self.rng.random() / 5)
            worker.process.send_signal(signal.Signals[name])
        else:
            trap = worker.env["TRAP_FILE"]
            trap.with_suffix(".new").write_text(f"{step} {name}")
            trap.with_suffix(".new").rename(trap)
            wait_for(lambda: not trap.exists(), what=f"{worker.data.name} to reach {step}")
        return worker

    def kill(self, step, wipe=False):
        worker = self.spring(step, "SIGKILL")
        assert worker.process.wait(30) == -signal.SIGKILL
        if wipe:
            shutil.rmtree(worker.data)
        worker.start(ready=False)

    def wipe(self, step):
        self.kill(step, wipe=True)

    def freeze(self, step):
        """SIGSTOP until the others have taken its shards and committed to them."""
        worker = self.spring(step, "SIGSTOP")
        others = [each for each in self.workers if each is not worker]
        wait_for(
            lambda: sum(each.metric("playstyle_users") or 0 for each in others) >= USERS, what="a takeover"
        )
        self.await_progress(others)
        worker.process.send_signal(signal.SIGCONT)
        worker.wait_for(lambda: worker.http.get("/healthz"))

    def join(self):
        self.workers.append(self.start("worker"))
        self.workers[-1].wait_for(
            lambda: self.workers[-1].metric("playstyle_users"), what="a new worker's shard"
        )
        if len(self.workers) > 3:
            self.retire()

    def leave(self):
        self.retire()
        self.workers.append(self.start("worker"))

    def retire(self):
        worker = self.rng.choice(self.busy_workers())
        self.workers.remove(worker)
        assert worker.stop() == 0, worker.log

    def restart_broker(self):
        self.busy_workers()
        self.broker.kill()
        self.broker.start()
        self.await_progress(self.workers)

    def pause_broker(self):
        """The broker takes a commit request only after its sender has given up waiting."""
        worker = self.spring("offsets-sent", "SIGSTOP")
        failures = worker.log.count("Reconnecting")
        with paused(self.broker.process):
            worker.process.send_signal(signal.SIGCONT)
            worker.wait_for(lambda: worker.log.count("Reconnecting") > failures, what="a commit to time out")
            assert worker.http.get("/healthz").status_code == 503
        self.await_progress(self.workers)

    def await_progress(self, workers):
        def accepted():
            return sum(each.metric("playstyle_events_total", outcome="accepted") or 0 for each in workers)

        before = accepted()
        wait_for(lambda: accepted() > before, what="a commit")


@contextmanager
def loaded_cluster(broker, settings, folder, seed, without=None, workers=3):
    create_topic(settings, partitions=PARTITIONS)
    ensure_topics(settings)
    compact_eagerly(settings, Topics(settings).state)
    with ExitStack() as stack:
        cluster = Cluster(broker, settings, folder, random.Random(seed), without)
        stack.callback(cluster.close)
        load = Load(settings, PARTITIONS, game(seed, USERS, SESSIONS.gap_seconds))
        load.start()
        stack.callback(load.stop)
        cluster.workers += [cluster.start("worker") for _ in range(workers)]
        wait_for(lambda: sum(w.metric("playstyle_users") or 0 for w in cluster.busy_workers()) >= USERS)
        yield cluster, load


def run(broker, settings, folder, faults, seed=0, without=None, report=lambda line: None):
    """Raises MismatchError unless the cluster's results equal one process's. Gives their numbers."""
    with loaded_cluster(broker, settings, folder, seed, without) as (cluster, load):
        api = cluster.start("api")
        for number, (kind, *step) in enumerate(faults, 1):
            began = time.monotonic()
            getattr(cluster, kind)(*step)
            report(f"{number:4} {' '.join([kind, *step])}: fired, {time.monotonic() - began:.1f} s")
        load.stop()
        wait_for(lambda: cluster.intact() and drained(settings), what="the workers to finish")
        expected = recompute(settings, SESSIONS, folder / "single")
        api.wait_for(lambda: cluster.intact() and api.http.get("/readyz").is_success, what="the replica")
        # The last sessions close on their timers, and the replica follows a moment later.
        deadline = time.monotonic() + (8 if without else 90)
        while found := cluster.intact() and differences(settings, expected, api.user):
            if time.monotonic() > deadline:
                raise MismatchError(found)
            time.sleep(1)
    return {what: rows.total() for what, rows in expected.items()}


def time_takeovers(broker, folder):
    settings = KafkaSettings(brokers=broker.address)
    with loaded_cluster(broker, settings, folder, 0, workers=2) as (cluster, _):
        for step in ("offsets-sent", "records-sent", "committed", "anywhere"):
            worker = cluster.spring(step, "SIGKILL")
            killed = time.monotonic()
            (other,) = (each for each in cluster.workers if each is not worker)
            wait_for(lambda other=other: other.metric("playstyle_users") >= USERS)
            cluster.await_progress([other])
            print(
                f"killed at {step}: every shard was committing again after {time.monotonic() - killed:.1f} s"
            )
            worker.start()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", choices=["fencing", "offsets"])
    parser.add_argument("--takeover", action="store_true")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="playstyle-faults-"))
    print(f"Logs are in {folder}, which is kept if the run fails.", flush=True)
    broker, began = start_broker(folder / "kafka"), time.monotonic()
    try:
        if options.takeover:
            time_takeovers(broker, folder)
        else:
            faults = draw_faults(options.faults, random.Random(options.seed))
            settings = hasty(KafkaSettings(brokers=broker.address))
            totals = run(
                broker,
                settings,
                folder,
                faults,
                options.seed,
                options.without,
                lambda x: print(x, flush=True),
            )
            kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(f[0] for f in faults).items())
            print(f"{len(faults)} faults ({kinds}) in {time.monotonic() - began:.0f} s.")
            print("Equal to one process:", ", ".join(f"{count:,} {what}" for what, count in totals.items()))
    finally:
        broker.kill()
    shutil.rmtree(folder)


def hasty(settings):
    return replace(settings, shards=4, commit_seconds=0.1, session_timeout_seconds=2, timeout_seconds=6)


if __name__ == "__main__":
    main()
