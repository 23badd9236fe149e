"""The embedded transport: a thread that commits what HTTP requests bring, many requests at a time."""

import dataclasses
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from ...online.counts import Counts
from ...online.engine.settings import SessionSettings
from ...online.engine.step import ShardTotals
from ...online.player import Player
from ...online.schema import erasure
from ...storage.archive.archive import Archive
from ...storage.models import ModelStore
from ..decoded import Decoded
from ..requests import Request, RequestQueue
from ..transport import Commit, Observer, Status, UnavailableError
from .engine import EmbeddedEngine

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_STALL_SECONDS = 120.0


class EmbeddedTransport:
    def __init__(
        self, archive: Archive, models: ModelStore, settings: SessionSettings, observer: Observer
    ) -> None:
        """Takes the data folder at once, or raises FolderError."""
        self._engine = EmbeddedEngine(archive, models, settings)
        self._observer = observer
        self._queue = RequestQueue()
        self._problem: str | None = None
        self._turned = time.monotonic()
        self._thread = threading.Thread(target=self._work, name="engine", daemon=True)

    def start(self) -> None:
        self._turned = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        self._queue.close()
        if self._thread.is_alive():
            self._thread.join()
        self._engine.close()

    def submit(self, decoded: Decoded) -> Future[Counts]:
        return self._queue.put(decoded)

    def forget(self, user_id: str) -> Future[Counts]:
        return self.submit(Decoded(erasure(user_id)))

    def player(self, user_id: str) -> Player:
        return self._engine.shard.player(user_id)

    def status(self) -> Status:
        problem = self._problem
        if problem is None and time.monotonic() - self._turned > _STALL_SECONDS:
            problem = f"The engine has not finished a commit for {_STALL_SECONDS:.0f} seconds."
        ready = problem is None and self._thread.is_alive() and not self._queue.closed
        return Status(problem, ready, self.totals(), self._queue.events)

    def totals(self) -> ShardTotals:
        return self._engine.shard.totals

    def _work(self) -> None:
        while (requests := self._queue.take(_IDLE_SECONDS)) is not None:
            now = time.monotonic()
            if self._problem is None:  # Senders hold their events back while commits fail.
                self._engine.shard.pass_time(now - self._turned)
            self._turned = now
            self._commit(requests)

    def _commit(self, requests: Sequence[Request]) -> None:
        try:
            if self._problem is not None:
                self._engine.probe()
            commit = self._engine.commit(Decoded.join([request.decoded for request in requests]))
        except Exception as error:
            if self._problem is None:
                log.exception("A commit failed; nothing in it was acknowledged.")
            self._problem = f"The data folder cannot be written: {error}"
            for request in requests:
                request.future.set_exception(UnavailableError(self._problem))
            time.sleep(0.5)
            return
        self._problem = None
        if commit.steps or commit.counts.received:
            freshness = time.monotonic() - requests[0].arrived if requests else None
            try:
                self._observer(dataclasses.replace(commit, freshness_seconds=freshness))
            except Exception:
                log.exception("A commit's observer failed.")
        _acknowledge(requests, commit)


def _acknowledge(requests: Sequence[Request], commit: Commit) -> None:
    at = 0
    for decoded, _, future in requests:
        rows = decoded.events.num_rows
        duplicate = int(commit.steps[0].duplicate[at : at + rows].sum()) if rows else 0
        future.set_result(decoded.counts + Counts(rows - duplicate, duplicate))
        at += rows
