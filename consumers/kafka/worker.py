"""A worker's commit loop. One transaction routes new input and runs the shards on what was routed before."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import pyarrow as pa
from kafka import TopicPartition
from kafka.errors import InconsistentTopicIdError

from ...online.engine.shard import Shard
from ...online.engine.step import ShardTotals, Step
from ...online.schema import EVENTS
from ...storage.models import ModelStore
from ..commit import commit
from ..decode.decoder import Decoder
from ..decoded import Decoded
from ..roles import Role
from ..transport import Observer
from .client import clients
from .client.group import Assignment, Membership, fence_departed
from .client.reader import end_offsets
from .client.writer import Records, Writer
from .follower import Follower
from .inbox import NEVER, Inbox
from .lag import Sample
from .outputs import reject_records, step_records
from .positions import position_records, resume_positions
from .replica import Replica
from .routing import route
from .settings import KafkaSettings
from .topics import Layout, Topics, describe

_GATHER_SECONDS = 3.0  # Under backlog, the longest that a commit is put off to make it larger.
_CHECKPOINT_SECONDS = 0.1  # After this, further checkpoints wait for the next commit, unless under backlog.
_NO_EVENTS = EVENTS.empty_table()


@dataclass(frozen=True)
class Parts:
    """What a process keeps from one connection to the next."""

    settings: KafkaSettings
    role: Role
    name: str  # Its client id and transactional id.
    follower: Follower
    models: ModelStore
    decoder: Decoder
    observer: Observer


class Worker:
    """Lasts until the first error. A new one then starts from what was committed."""

    def __init__(
        self, parts: Parts, layout: Layout, sample: Callable[[], Sample | None], arrived: threading.Event
    ) -> None:
        settings = parts.settings
        self._parts, self._layout, self._sample = parts, layout, sample
        self._topics, self._follower = Topics(settings), parts.follower
        self._assignment: Assignment | None = None
        self._owned: dict[int, Replica] = {}
        self._restoring: dict[int, int] = {}  # For each shard, the end of its log when it was assigned.
        self._positions: dict[TopicPartition, int] = {}  # As committed.
        self._ends: dict[TopicPartition, int] = {}  # Of the partitions that are being read.
        self._inbox = Inbox(parts.decoder)
        self._has_run = False
        self._next_commit = self._ticked = time.monotonic()
        with ExitStack() as stack:
            # This ends any transaction that the worker before left open.
            self._writer = stack.enter_context(Writer(settings, parts.name, layout.topic_ids))
            self._admin = stack.enter_context(clients.admin(settings))
            stored = self._follower.stored_shards() if parts.role == "worker" else []
            wishes = {self._topics.input: [], self._topics.routed: stored}
            self._membership = Membership(settings, self._topics.group, wishes, parts.name, arrived)
            stack.enter_context(closing(self._membership))
            self.close = stack.pop_all().close

    @property
    def restored(self) -> bool:
        return self._assignment is not None and not self._restoring

    @property
    def working(self) -> bool:
        """It has committed, or has nothing to commit."""
        return self.restored and (self._has_run or not self.lag)

    @property
    def totals(self) -> ShardTotals:
        return sum((replica.shard.totals for replica in list(self._owned.values())), ShardTotals())

    @property
    def lag(self) -> int:
        sample = self._sample()
        ends = sample.ends if sample else {}
        return sum(
            max(self._ends.get(partition, 0), ends.get(partition, 0), position) - position
            for partition, position in list(self._positions.items())
        )

    def turn(self) -> float:
        """Read what has arrived, and commit if it is time. Returns the seconds that it can now rest."""
        batches = self._membership.poll()
        if (assignment := self._membership.assignment) is not self._assignment:
            self._adopt(assignment)
            return 0
        if assignment is None:
            return 1
        for batch in batches:
            self._ends[batch.partition] = batch.end_offset
            if batch.next_offset > self._positions[batch.partition]:
                self._inbox.positions[batch.partition] = batch.next_offset
            if len(batch) and batch.partition.topic == self._topics.input:
                self._inbox.add_input(batch)
            elif len(batch):
                self._inbox.add_routed(batch)
        self._take_over_restored()
        backlog = any(map(self._behind, self._ends))
        if self._inbox.full or time.monotonic() >= self._next_commit + backlog * _GATHER_SECONDS:
            self._pass_time()
            self._commit(backlog)
        return max(self._next_commit - time.monotonic(), 0.01) if self._inbox.positions else 1

    def finish(self) -> None:
        """Commit what is in hand, and checkpoint, so that the next owner has nothing to replay."""
        if self._assignment is not None and self._membership.assignment is self._assignment:
            self._commit()
            for replica in self._owned.values():
                if replica.shard.sequence > replica.shard.checkpoint_sequence:
                    self._checkpoint(replica)

    def _adopt(self, assignment: Assignment | None) -> None:
        """After any rebalance every shard is caught up anew, since another may have had it meanwhile."""
        settings, follower, admin = self._parts.settings, self._follower, self._admin
        self._assignment, self._owned, self._restoring = None, {}, {}
        self._inbox, self._positions, self._ends = Inbox(self._parts.decoder), {}, {}
        if assignment is not None:
            partitions = assignment.partitions
            shards = [index for topic, index in partitions if topic == self._topics.routed]
            fence_departed(settings, admin, self._topics.group)
            # In this order: once the offsets are settled, so is the state that goes with them.
            committed = self._membership.committed(partitions, self._layout.topic_ids)
            positions = resume_positions(settings, admin, self._layout, partitions, committed)
            ends = end_offsets(admin, [TopicPartition(self._topics.state, index) for index in shards])
            self._restoring = {partition.partition: end for partition, end in ends.items()}
            self._positions = positions
            self._inbox.positions = {p: at for p, at in positions.items() if at != committed.get(p)}
            self._membership.read({p: at for p, at in positions.items() if p.topic == self._topics.input})
            if self._parts.role == "worker":
                follower.keep(shards)
        self._assignment = assignment
        follower.follow(follower.replicas)

    def _take_over_restored(self) -> None:
        replicas = self._follower.replicas
        done = [index for index, end in self._restoring.items() if replicas[index].caught_up(end)]
        for index in done:
            partition = TopicPartition(self._topics.routed, index)
            self._owned[index] = replicas[index]
            self._membership.read({partition: self._positions[partition]})
            del self._restoring[index]
        if done:
            self._follower.follow(replicas.keys() - self._owned.keys())

    def _read_to(self, partition: TopicPartition) -> int:
        return self._inbox.positions.get(partition, self._positions[partition])

    def _behind(self, partition: TopicPartition) -> bool:
        return self._read_to(partition) < self._ends[partition]

    def _pass_time(self) -> None:
        """A shard's clock stands still while any input, or any of its own routed records, may be waiting."""
        now, sample = time.monotonic(), self._sample()
        elapsed, self._ticked = min(now - self._ticked, 1.0), now
        if sample is None or not (sample.fresh and sample.input_caught_up):
            return
        if any(self._behind(partition) for partition in self._ends if partition.topic == self._topics.input):
            return
        for index, replica in self._owned.items():
            partition = TopicPartition(self._topics.routed, index)
            if self._read_to(partition) >= max(sample.earlier_ends[partition], self._ends.get(partition, 0)):
                replica.shard.pass_time(elapsed)

    def _commit(self, backlog: bool = False) -> None:
        """Commit the inbox: in one transaction, unless its shards touch too many users to hold at once."""
        inbox, self._inbox = self._inbox, Inbox(self._parts.decoder)
        if any(partition.topic == self._topics.input for partition in inbox.positions):
            self._check_input_topic()
        waiting, decoded = deque(self._owned.values()), inbox.decoded_input()
        while True:
            self._transact(inbox, decoded, waiting)
            self._checkpoint_some(backlog)
            if not waiting:
                return
            decoded = Decoded()

    def _check_input_topic(self) -> None:
        """The client fetches by name, so in a topic made anew it would read on from the old one's offsets."""
        name = self._topics.input
        if describe(self._admin, self._layout.shards, [name]).topic_ids[name] != self._layout.topic_ids[name]:
            raise InconsistentTopicIdError(f"{name} was deleted and made again")

    def _transact(self, inbox: Inbox, decoded: Decoded, waiting: deque[Replica]) -> None:
        """Route `decoded`, and run some of the waiting shards."""
        moved: dict[TopicPartition, int] = {}

        def work() -> Iterator[tuple[Shard, pa.Table]]:
            while waiting:
                replica = waiting.popleft()
                yield replica.shard, pa.concat_tables(inbox.routed.pop(replica.index, [_NO_EVENTS]))

        def store(steps: Sequence[Step]) -> None:
            later = {TopicPartition(self._topics.routed, replica.index) for replica in waiting}
            moved.update(
                {partition: inbox.positions.pop(partition) for partition in inbox.positions.keys() - later}
            )
            if steps or moved:
                self._store(steps, decoded, inbox.input_arrived_ms, moved)

        done = commit(work(), decoded, self._parts.models.serving(), store)
        if not (done.steps or moved):
            return
        if done.steps or done.counts.received:
            waited = time.time() - inbox.routed_arrived_ms / 1000
            freshness = max(waited, 0) if inbox.routed_arrived_ms < NEVER else None
            self._parts.observer(replace(done, freshness_seconds=freshness))
        self._positions |= moved
        self._has_run |= bool(done.steps or inbox.input_arrived_ms < NEVER)
        self._next_commit = time.monotonic() + self._parts.settings.commit_seconds

    def _store(
        self, steps: Sequence[Step], decoded: Decoded, arrived_ms: int, moved: dict[TopicPartition, int]
    ) -> None:
        topics = self._topics
        records = [self._owned[step.shard].delta_records(step.delta) for step in steps]
        if decoded.events.num_rows:
            records.append(route(topics.routed, decoded.events, self._layout.shards, arrived_ms))
        records += step_records(topics, steps)
        records += reject_records(topics, decoded.rejects, int(1000 * time.time()))
        records.append(position_records(topics, self._layout, moved))
        ends = self._write(records, moved)
        for step in steps:
            replica = self._owned[step.shard]
            replica.committed(step, ends[replica.partition])

    def _checkpoint_some(self, backlog: bool) -> None:
        deadline = time.monotonic() + (_GATHER_SECONDS if backlog else _CHECKPOINT_SECONDS)
        for replica in self._owned.values():
            if replica.shard.checkpoint_due and time.monotonic() < deadline:
                self._checkpoint(replica)
                self._next_commit = max(self._next_commit, time.monotonic() + 0.03)

    def _checkpoint(self, replica: Replica) -> None:
        ends = self._write([replica.checkpoint_records()], {})
        replica.checkpointed(ends[replica.partition])

    def _write(self, records: list[Records], moved: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        """Every transaction carries offsets, moved or not: they fence a worker that was replaced."""
        assert self._assignment
        return self._writer.write(records, self._positions | moved, self._assignment.member)
