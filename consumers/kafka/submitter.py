"""Events and erasures that come by HTTP or a command, written straight to the routed topic."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from ...online.counts import Counts
from ...online.schema import erasure
from ..decoded import Decoded
from ..requests import RequestQueue
from ..transport import Commit, Observer, UnavailableError
from .client import clients
from .client.reader import end_offsets
from .client.writer import Writer
from .lag import group_offsets
from .outputs import reject_records
from .routing import route
from .settings import KafkaSettings
from .topics import Topics, describe

log = logging.getLogger(__name__)

_APPLY_SECONDS = 10.0


class Submitter:
    """Writes many requests at a time. It uses no transaction, since one left open would stall the workers."""

    def __init__(self, settings: KafkaSettings, shards: int, observer: Observer) -> None:
        self._settings, self._topics, self._shards = settings, Topics(settings), shards
        self._observer = observer
        self._writer: Writer | None = None
        self._queue = RequestQueue()
        self._thread = threading.Thread(target=self._work, name="submitter", daemon=True)
        self._thread.start()

    def submit(self, decoded: Decoded) -> Future[Counts]:
        """Repeated events count as accepted here: only their shard can tell."""
        return self._queue.put(decoded)

    def close(self) -> None:
        self._queue.close()
        self._thread.join()
        if self._writer:
            self._writer.close()

    def _work(self) -> None:
        while requests := self._queue.take():
            arrived_ms = int(1000 * (time.time() - time.monotonic() + requests[0].arrived))
            try:
                self._write(Decoded.join([request.decoded for request in requests]), arrived_ms)
            except Exception as error:
                log.warning("Kafka did not take %d requests: %s", len(requests), error)
                for request in requests:
                    request.future.set_exception(UnavailableError(f"Kafka did not take the events: {error}"))
                continue
            for decoded, _, future in requests:
                future.set_result(decoded.counts + Counts(decoded.events.num_rows))

    def _write(self, decoded: Decoded, arrived_ms: int) -> None:
        began = time.monotonic()
        if self._writer is None or self._writer.closed:
            self._writer = Writer(self._settings)
        routed = route(self._topics.routed, decoded.events, self._shards, arrived_ms)
        self._writer.write([routed, *reject_records(self._topics, decoded.rejects, arrived_ms)])
        if decoded.counts != Counts():  # The events are counted by the worker that runs them.
            counts = decoded.counts
            self._observer(Commit(counts, decoded.rejects, [], time.monotonic() - began, None))


def forget(settings: KafkaSettings, shards: int, user_id: str) -> bool:
    """Record an erasure durably, behind all input so far. True if a worker has also applied it by now.

    Raises UnavailableError if the workers do not route that input in time: it would bring the user back.
    """
    topics = Topics(settings)
    try:
        with clients.admin(settings) as admin:
            inputs = describe(admin, shards, [topics.input]).partitions[topics.input]
            if not _workers_pass(admin, topics.group, end_offsets(admin, inputs), settings.timeout_seconds):
                raise UnavailableError(
                    f"The workers are behind on {topics.input}, which may hold more of this user's events. "
                    "Nothing was erased. Try again when they have caught up."
                )
            with Writer(settings) as writer:
                ends = writer.write([route(topics.routed, erasure(user_id), shards, int(1000 * time.time()))])
            return _workers_pass(admin, topics.group, ends, _APPLY_SECONDS)
    except KafkaError as error:
        raise UnavailableError(f"The erasure could not be confirmed: {error}") from error


def _workers_pass(
    admin: KafkaAdminClient, group: str, ends: Mapping[TopicPartition, int], seconds: float
) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        committed = group_offsets(admin, group)
        if all(committed.get(partition, 0) >= end for partition, end in ends.items()):
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
