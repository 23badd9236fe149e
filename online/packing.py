"""Events as bytes, for deltas and the routed topic."""

import pyarrow as pa

from .schema import EVENTS


def pack(events: pa.Table) -> bytes:
    """Events as one compressed Arrow record batch."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, EVENTS, options=options) as writer:
        writer.write_table(events.combine_chunks())
    return sink.getvalue().to_pybytes()


def unpack(packed: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
