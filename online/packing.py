"""Events as bytes, for deltas and the routed topic."""

import pyarrow as pa

from .schema import EVENTS, conformed


def filled_columns(events: pa.Table) -> pa.Table:
    """Without the columns that are null throughout, which `unpack` puts back."""
    return events.select(
        [place for place, column in enumerate(events.columns) if column.null_count < len(column)]
    )


def pack(events: pa.Table) -> bytes:
    """One compressed Arrow record batch."""
    filled = filled_columns(events)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, filled.schema, options=options) as writer:
        writer.write_table(filled.combine_chunks())
    return sink.getvalue().to_pybytes()


def unpack(packed: bytes | memoryview) -> pa.Table:
    stream = pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False))
    return conformed(stream.read_all(), EVENTS)
