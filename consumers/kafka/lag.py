"""Watches how far the whole group of workers is behind, and whether Kafka answers at all."""

import threading
import time
from dataclasses import dataclass

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from .client import clients
from .client.reader import end_offsets
from .settings import KafkaSettings
from .topics import Layout, Topics, describe

PERIOD_SECONDS = 2.0
_STALE_SECONDS = 3 * PERIOD_SECONDS


@dataclass(frozen=True)
class Sample:
    taken: float  # On the monotonic clock.
    layout: Layout  # Of the input, routed and state topics.
    ends: dict[TopicPartition, int]  # Of the input and routed topics.
    earlier_ends: dict[TopicPartition, int]  # The sample's before. Who has passed them has caught up.
    input_caught_up: bool  # On every partition, whichever worker has it.

    @property
    def fresh(self) -> bool:
        return time.monotonic() - self.taken < _STALE_SECONDS


def group_offsets(admin: KafkaAdminClient, group: str) -> dict[TopicPartition, int]:
    return {partition: each.offset for partition, each in admin.list_group_offsets(group)[group].items()}


class LagWatch:
    def __init__(self, settings: KafkaSettings, shards: int) -> None:
        self._settings, self._topics, self._shards = settings, Topics(settings), shards
        self.sample: Sample | None = None
        self._answered = time.monotonic()
        self._failure = ""
        self._stopping = threading.Event()
        threading.Thread(target=self._watch, name="lag", daemon=True).start()

    def close(self) -> None:
        self._stopping.set()

    @property
    def problem(self) -> str | None:
        silence = time.monotonic() - self._answered
        if silence < max(self._settings.session_timeout_seconds, _STALE_SECONDS):
            return None
        return f"Kafka has not answered for {silence:.0f} seconds. {self._failure}".strip()

    def _watch(self) -> None:
        while not self._stopping.is_set():
            try:
                with clients.admin(self._settings) as admin:
                    while not self._stopping.is_set():
                        self.sample = self._take(admin)
                        self._answered, self._failure = time.monotonic(), ""
                        self._stopping.wait(PERIOD_SECONDS)
            except (KafkaError, clients.SetupError) as error:
                self._failure = str(error)
                self._stopping.wait(PERIOD_SECONDS / 2)

    def _take(self, admin: KafkaAdminClient) -> Sample:
        topics, taken = self._topics, time.monotonic()
        layout = describe(admin, self._shards, [topics.input, topics.routed, topics.state])
        inputs = layout.partitions[topics.input]
        ends = end_offsets(admin, inputs + layout.partitions[topics.routed], committed=True)
        earlier = ends | (self.sample.ends if self.sample else {})
        committed = group_offsets(admin, topics.group)
        caught_up = all(committed.get(partition, 0) >= earlier[partition] for partition in inputs)
        return Sample(taken, layout, ends, earlier, caught_up)
