"""What a worker has read since its last commit."""

from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import accumulate

import pyarrow as pa
from kafka import TopicPartition

from ...online.ragged import bytes_in_place
from ..decode.decoder import Decoder
from ..decoded import Decoded
from .client.batches import Fetched
from .client.wire import large_binary
from .routing import read_routed

NEVER = 2**62
# A commit's cost goes mostly by the users that it touches, so under backlog larger ones are cheaper.
_FULL_EVENTS = 500_000
_FULL_SHARD_EVENTS = 100_000  # They may all be of different users, who are in memory together.
_FULL_BYTES = 96 << 20
_REJECT_BYTES = 2000
_DECODE_BYTES = 1 << 20  # Less is gathered first, since each call of the decoder has a fixed cost.


class Inbox:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._undecoded: list[Fetched] = []
        self._input: list[Decoded] = []
        self.routed: dict[int, list[pa.Table]] = defaultdict(list)  # To be run, by shard.
        self.positions: dict[TopicPartition, int] = {}  # After what is here.
        self.input_arrived_ms = self.routed_arrived_ms = NEVER  # Of the oldest event.
        self._input_events = self._bytes = 0
        self._routed_events: Counter[int] = Counter()

    @property
    def full(self) -> bool:
        return (
            max(self._input_events, self._routed_events.total()) >= _FULL_EVENTS
            or max(self._routed_events.values(), default=0) >= _FULL_SHARD_EVENTS
            or self._bytes >= _FULL_BYTES
        )

    def add_input(self, batch: Fetched) -> None:
        self._undecoded.append(batch)
        self.input_arrived_ms = min(self.input_arrived_ms, int(batch.timestamps_ms.min()))
        if sum(each.values.nbytes for each in self._undecoded) >= _DECODE_BYTES:
            self._decode()

    def decoded_input(self) -> Decoded:
        """What is to be routed."""
        self._decode()
        return Decoded.join(self._input)

    def _decode(self) -> None:
        batches, self._undecoded = self._undecoded, []
        if not batches:
            return
        starts = list(accumulate(map(len, batches), initial=0))

        def source(row: int) -> str:
            which = bisect_right(starts, row) - 1
            topic, partition = batches[which].partition
            return f"{topic}:{partition}:{batches[which].offsets[row - starts[which]]}"

        data, bounds = bytes_in_place(large_binary(pa.chunked_array([batch.values for batch in batches])))
        decoded = self._decoder.decode_records(data, bounds, source)
        self._input.append(decoded)
        self._input_events += decoded.events.num_rows
        self._bytes += decoded.events.get_total_buffer_size() + _REJECT_BYTES * len(decoded.rejects)

    def add_routed(self, batch: Fetched) -> None:
        for events, arrived_ms in read_routed(batch):
            self.routed[batch.partition.partition].append(events)
            self.routed_arrived_ms = min(self.routed_arrived_ms, arrived_ms)
            self._routed_events[batch.partition.partition] += events.num_rows
            self._bytes += events.get_total_buffer_size()
