"""The Kafka transport: one thread that follows shards and, unless it is an API replica, runs some."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any

from kafka.errors import KafkaError

from ...online.counts import Counts
from ...online.engine.settings import SessionSettings
from ...online.engine.step import ShardTotals, Step
from ...online.formats import FormatError
from ...online.player import Player
from ...storage.database import Database
from ...storage.lock import claim_folder
from ...storage.models import ModelStore
from ...storage.users import UserStore
from ..decode.decoder import Decoder
from ..decoded import Decoded
from ..roles import Role
from ..transport import Observer, Status, UnavailableError
from .client.clients import SetupError
from .client.group import stall_seconds
from .follower import Follower
from .lag import LagWatch
from .replica import BrokenLogError
from .routing import shard_of
from .settings import KafkaSettings
from .submitter import Submitter, forget
from .topics import Layout, Topics, ensure_topics
from .worker import Parts, Worker

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.025  # The least between two small fetches, so that a trickle is read in batches.
_KAFKA_RETRY_SECONDS, _ENGINE_RETRY_SECONDS = 3.0, 30.0  # The longest pauses between attempts.


class KafkaTransport:
    """Role `worker` holds the shards that it runs; `api` holds all and runs none; `all` does both."""

    def __init__(
        self,
        settings: KafkaSettings,
        sessions: SessionSettings,
        database: Database,
        models: ModelStore,
        decoder: Decoder,
        observer: Observer,
        role: Role = "all",
        watcher: Callable[[Step], None] = lambda step: None,
    ) -> None:
        """Takes the data folder at once, or raises FolderError. Kafka need not be up yet.

        `observer` hears of this process's commits, and `watcher` of the steps followed from other workers.
        """
        self._lock = claim_folder(database, "kafka")
        self._settings, self._database, self._role = settings, database, role
        self._observer = _guarded(observer)
        self._follower = Follower(
            settings, sessions, UserStore(database), models, _guarded(watcher), exported=role != "worker"
        )
        name = f"{Topics(settings).group}.{uuid.uuid4().hex[:16]}"
        self._parts = Parts(settings, role, name, self._follower, models, decoder, self._observer)
        self._shards = 0
        self._watch: LagWatch | None = None
        self._submitter: Submitter | None = None
        self._worker: Worker | None = None
        self._erasers = ThreadPoolExecutor(8, "forget")
        self._problem: str | None = None
        self._turned = time.monotonic()
        self._arrived, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)

    def start(self) -> None:
        self._turned = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._arrived.set()
        self._erasers.shutdown(wait=False, cancel_futures=True)
        if self._thread.is_alive():
            # With Kafka away there is nothing to wait for: what was not committed will be read again.
            self._thread.join(1 if self._watch and self._watch.problem else stall_seconds(self._settings))
        for part in (self._submitter, self._watch):
            if part:
                part.close()
        if not self._thread.is_alive():
            self._lock.release()

    def submit(self, decoded: Decoded) -> Future[Counts]:
        return self._connected().submit(decoded)

    def forget(self, user_id: str) -> Future[Counts]:
        self._connected()
        return self._erasers.submit(self._forget, user_id)

    def player(self, user_id: str) -> Player:
        replica = self._follower.replicas.get(shard_of(user_id, self._shards)) if self._shards else None
        if replica is not None:
            return replica.player(user_id)
        if self._role == "worker":
            raise UnavailableError("This worker does not have that user. Ask one with the role api or all.")
        raise UnavailableError("This user's state is being restored.")

    def status(self) -> Status:
        worker, replicas = self._worker, self._follower.replicas
        problem = (self._watch and self._watch.problem) or self._problem
        if problem is None and (stuck := time.monotonic() - self._turned) > stall_seconds(self._settings):
            problem = f"The engine has been stuck for {stuck:.0f} seconds."
        if self._role == "worker":
            restored = worker is not None and worker.restored
        else:
            restored = bool(replicas) and all(replica.serving for replica in replicas.values())
        ready = restored and problem is None and not self._stopping.is_set()
        totals, lag = (worker.totals, worker.lag) if worker else (ShardTotals(), 0)
        return Status(problem, ready, totals, lag, self._follower.remaining)

    def totals(self) -> ShardTotals:
        """Over every shard held here, whoever runs it."""
        return sum((replica.shard.totals for replica in self._follower.replicas.values()), ShardTotals())

    def _connected(self) -> Submitter:
        if self._stopping.is_set():
            raise UnavailableError("The service is shutting down.")
        if self._watch and (problem := self._watch.problem):
            raise UnavailableError(problem)
        if self._submitter is None:
            raise UnavailableError(self._problem or "The service is still connecting to Kafka.")
        return self._submitter

    def _forget(self, user_id: str) -> Counts:
        if forget(self._settings, self._shards, user_id):
            deadline = time.monotonic() + 2  # Give this process's own replica a moment to follow.
            with suppress(UnavailableError):
                while self.player(user_id).known and time.monotonic() < deadline:
                    time.sleep(0.02)
        return Counts()

    def _run(self) -> None:
        self._database.relax()  # Kafka has everything first, so a power cut may take the last local commits.
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                self._serve(ensure_topics(self._settings))
            except (SetupError, FormatError, BrokenLogError) as error:
                self._problem = str(error)
                log.error("Stopped: %s", error)
                return
            except KafkaError as error:
                pause = min(2 * pause + 0.5, _KAFKA_RETRY_SECONDS) if self._problem else 0.2
                self._problem = f"Kafka: {error}"
                log.warning("%s. Reconnecting.", self._problem.rstrip("."))
            except Exception as error:  # A full disk, say. Meanwhile other workers take the shards.
                pause = min(2 * pause + 1, _ENGINE_RETRY_SECONDS) if self._problem else 1
                self._problem = f"The engine failed: {error}"
                log.exception("The engine failed. It will start again from its last commit.")

    def _serve(self, layout: Layout) -> None:
        """Work until told to stop, or until a topic is replaced."""
        if self._watch is None or layout.shards != self._shards:
            if self._shards:
                raise SetupError("The topics were made again with another number of shards. Restart.")
            self._shards = layout.shards
            self._watch = LagWatch(self._settings, layout.shards)
            self._submitter = Submitter(self._settings, layout.shards, self._observer)
        watch, follower, connected = self._watch, self._follower, time.monotonic()
        with ExitStack() as stack:
            follower.connect(layout, self._arrived)
            stack.enter_context(closing(follower))
            if self._role != "worker":
                follower.keep(range(layout.shards))
                follower.follow(follower.replicas)
            if self._role != "api":
                self._worker = stack.enter_context(
                    closing(Worker(self._parts, layout, lambda: watch.sample, self._arrived))
                )
                stack.callback(setattr, self, "_worker", None)
            while not self._stopping.is_set():
                sample = watch.sample
                if sample and sample.taken > connected and not sample.layout.same_topics(layout):
                    return
                self._turn()
            if self._worker:
                self._worker.finish()

    def _turn(self) -> None:
        self._turned = time.monotonic()
        self._arrived.clear()
        busy = self._follower.advance()
        idle_seconds = self._worker.turn() if self._worker else 1
        if not self._follower.remaining and (self._worker is None or self._worker.working):
            self._problem = None
        if not busy and idle_seconds:
            self._arrived.wait(idle_seconds)
            self._stopping.wait(self._turned + min(_TURN_SECONDS, idle_seconds) - time.monotonic())


def _guarded(listener: Callable[[Any], None]) -> Callable[[Any], None]:
    def call(news: Any) -> None:
        try:
            listener(news)
        except Exception:
            log.exception("A commit's observer failed.")

    return call
