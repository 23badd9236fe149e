"""Files as batches of JSON records, ready to be sent."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...consumers.decode.decoder import Decoder
from ...consumers.files import sources
from ...consumers.files.chunks import read_files
from ...online.schema import Basket, EventKind

_BLOCK_BYTES = 4 << 20
_CHUNK_EVENTS = 20_000
_LINES_ENDINGS = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")


class Outgoing(NamedTuple):
    records: pa.Array
    done: int  # Bytes of the file as it lies on disk.
    total: int | None
    left_out: int = 0  # Records that conversion rejected or filtered.


def holds_lines(path: Path) -> bool:
    return str(path) == sources.STDIN or path.name.lower().endswith(_LINES_ENDINGS)


def as_written(path: Path) -> Iterator[Outgoing]:
    """The lines of a JSON Lines file, good or bad: judging them is the receiver's job."""
    with sources.opened(path) as (streams, position):
        for stream in streams:
            while lines := stream.data.readlines(_BLOCK_BYTES):
                records = [
                    line.removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n" for line in lines if line.strip()
                ]
                yield Outgoing(pa.array(records, pa.binary()), position(), sources.size_of(path))


def converted(path: Path, decoder: Decoder) -> Iterator[Outgoing]:
    """Anything that `ingest` reads, in the native format."""
    for chunk in read_files([path], decoder, chunk_events=_CHUNK_EVENTS):
        events: Any = chunk.decoded.events
        times = pc.strftime(events["time_us"].cast(pa.timestamp("us")), "%Y-%m-%dT%H:%M:%SZ")
        rows = events.drop_columns("time_us").append_column("timestamp", times).to_pylist()
        records = pa.array([_native(row) for row in rows], pa.binary())
        yield Outgoing(records, chunk.done, chunk.total, len(chunk.decoded.rejects) + chunk.decoded.filtered)


def _native(row: dict[str, Any]) -> bytes:
    kind, action, basket = EventKind(row.pop("kind")), row.pop("action"), row.pop("basket")
    row["event"] = action if kind == EventKind.ACTION else kind.name.lower()
    if basket is not None:
        row |= msgspec.structs.asdict(msgspec.msgpack.decode(basket, type=Basket))
    # A purchase's null item is a decline; any other null says nothing.
    kept = ("item",) if kind == EventKind.PURCHASE else ()
    return msgspec.json.encode({k: v for k, v in row.items() if v is not None or k in kept}) + b"\n"
