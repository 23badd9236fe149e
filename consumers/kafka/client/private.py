"""Every use of kafka-python's private parts. They are why its version is pinned exactly.

The client has no public way to read or write whole batches, or to limit the wait for a commit.
"""

import ssl
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaConnectionError, KafkaTimeoutError
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from .batches import Fetched, read_batch

_READ_BYTES = 1 << 18


class Network(KafkaNetClient):
    """Reads sockets in large pieces. The client reads 4 KB a call, and waits for the GIL after each.

    It also reports why a connection failed, which the client only logs.
    """

    def __init__(self, on_failure: Callable[[BaseException], None], **configs: Any) -> None:
        super().__init__(**configs)
        manager: Any = self._manager
        build, connect = manager._build_transport, manager._connect

        async def build_transport(*args: Any, **kwargs: Any) -> Any:
            transport = await build(*args, **kwargs)
            transport._sock_recv = partial(_receive, transport)
            return transport

        async def connect_and_report(node: Any, connection: Any, **kwargs: Any) -> None:
            connection.init_future.add_errback(on_failure)
            await connect(node, connection, **kwargs)

        manager._build_transport, manager._connect = build_transport, connect_and_report


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    pieces = []
    try:
        while piece := transport._sock.recv(_READ_BYTES):
            pieces.append(piece)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"".join(pieces), None
    except OSError as error:
        return b"", KafkaConnectionError(error)
    # A broker that refuses a login says why and hangs up. The next read finds the end again.
    return (b"".join(pieces), None) if pieces else (b"", KafkaConnectionError("the broker hung up"))


class _WholeFetch:
    """Stands in for the client's PartitionRecords, and gives one Batch as its only record."""

    def __init__(self, records: Any, fetched: Any) -> None:
        self.topic_partition = records.topic_partition
        self.next_fetch_offset = records.next_fetch_offset
        self.leader_epoch = -1
        self._records, self._fetched = records, fetched

    def __bool__(self) -> bool:
        return bool(self._records)

    def drain(self) -> None:
        self._records.drain()

    def take(self, _: int) -> list[Fetched]:
        fetched = self._fetched
        aborted = [(each.first_offset, each.producer_id) for each in fetched.aborted_transactions or ()]
        self._records.bytes_read = len(fetched.records)  # A partition that gave data is fetched last next.
        self.drain()
        batch = read_batch(
            self.topic_partition, fetched.records, self.next_fetch_offset, fetched.last_stable_offset, aborted
        )
        self.next_fetch_offset, self.leader_epoch = batch.next_offset, batch.leader_epoch
        return [batch]


def poll_whole_fetches(consumer: KafkaConsumer, arrived: threading.Event) -> None:
    """Make `poll()` return a Batch for each fetched partition, and set `arrived` when a fetch ends."""
    fetcher: Any = consumer._fetcher
    parse, clear = fetcher._parse_fetched_data, fetcher._clear_pending_fetch_request

    def parse_whole(completed: Any) -> _WholeFetch | None:
        records = parse(completed)
        return None if records is None else _WholeFetch(records, completed.partition_data)

    def clear_and_tell(node: int, outcome: object) -> None:
        clear(node, outcome)
        if not isinstance(outcome, Exception):
            arrived.set()

    fetcher._parse_fetched_data, fetcher._clear_pending_fetch_request = parse_whole, clear_and_tell


def request_more(consumer: KafkaConsumer) -> None:
    """Have a fetch in flight, which `poll()` does not ensure when it returns records."""
    consumer._fetcher.send_fetches()


def finish_joins(consumer: KafkaConsumer) -> None:
    """Keep a join owed until its result is taken.

    If new metadata was its cause and the poll timed out meanwhile, the client would never join again.
    """
    coordinator: Any = consumer._coordinator
    prepare = coordinator._on_join_prepare_async

    async def owe_and_prepare(*args: Any, **kwargs: Any) -> None:
        coordinator.request_rejoin()
        await prepare(*args, **kwargs)

    coordinator._on_join_prepare_async = owe_and_prepare


def must_join(consumer: KafkaConsumer) -> bool:
    return consumer._coordinator.need_rejoin()


def start_join(consumer: KafkaConsumer) -> Future:
    """Join in the background. Do not poll until that is done.

    A join that `poll()` starts is thrown away if it ends between two polls.
    """
    return consumer._manager.call_soon(consumer._coordinator.ensure_active_group_async, None)


def committed_offsets(
    consumer: KafkaConsumer, partitions: list[TopicPartition], seconds: float
) -> dict[TopicPartition, OffsetAndMetadata]:
    """The group's offsets in one request, once no open transaction can change them."""
    return consumer._coordinator.fetch_committed_offsets(partitions, timeout_ms=seconds * 1000)


def append_batch(
    producer: KafkaProducer, partition: TopicPartition, count: int, body: memoryview, compress: bool
) -> FutureRecordMetadata:
    """Queue encoded records as one batch. The future is that of the first, and fails with the batch."""
    client: Any = producer
    compression = DefaultRecordBatchBuilder.CODEC_LZ4 if compress else DefaultRecordBatchBuilder.CODEC_NONE
    records: Any = MemoryRecordsBuilder(2, compression, batch_size=0, offset=count)
    builder = records._builder
    builder._buffer += body
    builder._num_records, builder._last_offset = count, count - 1
    builder._first_timestamp = builder._max_timestamp = now_ms = time.time_ns() // 1_000_000
    batch = ProducerBatch(partition, records)
    future = FutureRecordMetadata(batch.produce_future, 0, now_ms, None, -1, -1, -1)
    if client._transaction_manager.is_transactional():
        client._transaction_manager.maybe_add_partition_to_transaction(partition)
    accumulator = client._accumulator
    with accumulator._tp_lock(partition):
        accumulator._incomplete.add(batch)
        accumulator._batches[partition].append(batch)
    return future


def never_split(producer: KafkaProducer) -> None:
    """Fail a batch that is too large. Split, its later parts would have no future to check."""
    sender: Any = producer._sender
    sender._can_split = lambda batch, error: False


def wake(producer: KafkaProducer) -> None:
    producer._sender.wakeup()


def send_offsets(
    producer: KafkaProducer,
    offsets: Mapping[TopicPartition, OffsetAndMetadata],
    member: ConsumerGroupMetadata,
    seconds: float,
) -> None:
    manager: Any = producer._transaction_manager
    _wait(producer, manager.send_offsets_to_transaction(offsets, member), seconds)


def commit(producer: KafkaProducer, seconds: float) -> None:
    manager: Any = producer._transaction_manager
    _wait(producer, manager.begin_commit(), seconds)


def _wait(producer: KafkaProducer, result: Any, seconds: float) -> None:
    wake(producer)
    if not result.wait(timeout_ms=max(seconds, 0) * 1000):
        raise KafkaTimeoutError("the broker did not answer a transaction's request in time")


def discard(producer: KafkaProducer) -> None:
    """Close at once. `close()` flushes first, and raises without closing if that times out."""
    producer._unregister_cleanup()
    producer._closed = True
    producer._sender.force_close()
