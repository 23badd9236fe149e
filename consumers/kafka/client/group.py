"""Membership of a consumer group: who has which partitions, and the proof of it that fences zombies."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.structs import ConsumerGroupMetadata

from ..settings import KafkaSettings
from . import private
from .assignor import EvenSticky
from .batches import Fetched
from .reader import Reader
from .writer import Writer


@dataclass(frozen=True, eq=False)
class Assignment:
    partitions: list[TopicPartition]
    # As of the join. The consumer's own turns to "no generation" when it is expelled, which fences nothing.
    member: ConsumerGroupMetadata


class Membership(ConsumerRebalanceListener):
    """For one thread, which calls `poll` and then looks at `assignment`.

    That is None during a rebalance, and a new object after each. Its partitions are paused until `read`.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        wishes: Mapping[str, list[int]],
        name: str,
        arrived: threading.Event,
    ) -> None:
        """`wishes` names the topics to read, each with the partitions that this member would prefer."""
        topics = list(wishes)
        self.assignment: Assignment | None = None
        self._arrived = arrived
        self._timeout_seconds = settings.timeout_seconds
        self._join: Any = None
        self._reader = Reader(
            settings,
            arrived,
            group_id=group,
            client_id=name,
            max_poll_interval_ms=int(stall_seconds(settings) * 1000),
            partition_assignment_strategy=[EvenSticky(wishes)],
        )
        self._consumer = self._reader.consumer
        self._consumer.subscribe(topics, listener=self)
        try:
            for topic in topics:  # Or, as the group's leader, it might find no partitions to share out.
                self._consumer.partitions_for_topic(topic)
        except BaseException:
            self.close()
            raise

    def poll(self) -> list[Fetched]:
        """What has arrived, without waiting."""
        if self._join is not None:
            if not self._join.is_done:
                return []
            join, self._join = self._join, None
            if join.failed():
                raise join.exception
        if not private.must_join(self._consumer):
            return self._reader.poll(0)
        self.assignment = None
        self._join = private.start_join(self._consumer)
        self._join.add_both(lambda _: self._arrived.set())
        return []

    def committed(
        self, partitions: list[TopicPartition], topic_ids: Mapping[str, str]
    ) -> dict[TopicPartition, int]:
        """Waits for the end of any transaction in which an earlier owner sent offsets.

        An offset in a deleted topic of the same name is left out. One that an operator set names no topic.
        """
        try:
            found = private.committed_offsets(self._consumer, partitions, 2 * self._timeout_seconds)
        except KafkaTimeoutError:
            raise KafkaTimeoutError(
                "the group's offsets could not be read. If the brokers are up, a transaction may be hanging"
            ) from None
        return {
            p: each.offset for p, each in found.items() if each.metadata in (None, "", topic_ids[p.topic])
        }

    def read(self, positions: Mapping[TopicPartition, int]) -> None:
        for partition, position in positions.items():
            self._consumer.seek(partition, position)
            self._consumer.resume(partition)
        self._arrived.set()

    def close(self) -> None:
        """Leave the group, so that the others need not wait for a timeout."""
        self._reader.close()

    # These run on the client's I/O thread, where waiting would stop the heartbeats.

    def on_partitions_revoked(self, revoked: object) -> None:
        self.assignment = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        partitions = sorted(assigned)
        for partition in partitions:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # Or the client would look for a position by itself.
        self.assignment = Assignment(partitions, self._consumer.group_metadata())


def stall_seconds(settings: KafkaSettings) -> float:
    """A member that has not polled for this long is stuck, and loses its partitions."""
    return 4 * settings.timeout_seconds


def fence_departed(settings: KafkaSettings, admin: KafkaAdminClient, group: str) -> None:
    """Abort the open transactions of former members, which would stall every reader until they time out.

    A member's name is both its client id and its transactional id, and begins with the group's.
    """
    listings = admin.list_transactions(state_filters=["Ongoing"]).values()
    writing = {each.transactional_id for listing in listings for each in listing}
    members = {member["client_id"] for member in admin.describe_groups([group])[group]["members"]}
    for name in writing - members:
        if name.rpartition(".")[0] == group:
            Writer(settings, name).close()
