"""Kafka's record format (version 2) to and from columns, with no Python object for each record."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....models.compiled import kernel
from ....online.ragged import bytes_in_place, copy_bytes

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Column: TypeAlias = "pa.Array | pa.ChunkedArray"

RECORD_OVERHEAD = 24  # The most that a record of ours takes beyond its key and value.


def large_binary(column: Column) -> pa.Array:
    """A string or binary column in one piece and of one type, so that a kernel is compiled for one."""
    array = column.cast(pa.large_binary())
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def _present(array: pa.Array) -> NDArray[np.bool_]:
    return array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.ones(len(array), bool)


def murmur2_partitions(keys: Column, partitions: int) -> Integers:
    """Each key's partition, as Java's default partitioner chooses it. A null counts as empty."""
    data, bounds = bytes_in_place(large_binary(keys))
    hashes = np.empty(len(keys), np.int64)
    _murmur2(data, bounds, partitions, hashes)
    return hashes


@kernel
def _murmur2(data: Bytes, bounds: Integers, partitions: int, out: Integers) -> None:
    multiplier, mask = 0x5BD1E995, 0xFFFFFFFF
    for row in range(len(out)):
        at, end = bounds[row], bounds[row + 1]
        state = 0x9747B28C ^ (end - at)
        while at < end:
            size = min(4, end - at)
            word = 0
            for byte in range(size):
                word |= np.int64(data[at + byte]) << (8 * byte)
            if size == 4:
                word = (word * multiplier) & mask
                word = ((word ^ (word >> 24)) * multiplier) & mask
                state = ((state * multiplier) & mask) ^ word
            else:
                state = ((state ^ word) * multiplier) & mask
            at += size
        state = ((state ^ (state >> 13)) * multiplier) & mask
        out[row] = ((state ^ (state >> 15)) & 0x7FFFFFFF) % partitions


def split_records(
    body: bytes, batches: Integers, first_offset: int
) -> tuple[pa.Array, pa.Array, Integers, Integers]:
    """Keys, values, offsets and times of the records from `first_offset` on.

    `body` joins the uncompressed records of several batches. A row of `batches` gives one's size in
    bytes, record count, base offset, base time, and 1 if its records have times of their own.
    """
    count = int(batches[:, 1].sum())
    fields = np.empty((6, count), np.int64)
    data = np.frombuffer(body, np.uint8)
    kept = _locate(data, batches, first_offset, fields)
    if kept < 0:
        raise ValueError("a record runs past the end of its batch")
    offsets, times, key_starts, key_sizes, value_starts, value_sizes = fields[:, :kept]
    return (
        _binary_array(data, key_starts, key_sizes),
        _binary_array(data, value_starts, value_sizes),
        offsets,
        times,
    )


def _binary_array(data: Bytes, starts: Integers, sizes: Integers) -> pa.Array:
    """A negative size is a null. Quicker than `ragged.gather`, which scales every index to bytes."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(np.maximum(sizes, 0), out=bounds[1:])
    out = np.empty(bounds[-1], np.uint8)
    _copy_values(data, starts, bounds, out)
    buffers = [np.packbits(sizes >= 0, bitorder="little"), bounds, out]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), [pa.py_buffer(b) for b in buffers])


@kernel
def _read_varint(data: Bytes, at: int, end: int) -> tuple[Any, int]:
    """A zigzag integer and the place after it, which is past `end` if it was cut short."""
    value = shift = 0
    while at < end and shift < 64:
        byte = np.int64(data[at])
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((value >> 1) & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), at
        shift += 7
    return 0, end + 1


@kernel
def _locate(data: Bytes, batches: Integers, first_offset: int, fields: Integers) -> int:
    kept = batch_end = 0
    for batch in range(len(batches)):
        at = batch_end
        batch_end += batches[batch, 0]
        for _ in range(batches[batch, 1]):
            size, at = _read_varint(data, at, batch_end)
            if size < 0 or size > batch_end - at:
                return -1
            end = at + size
            time_delta, at = _read_varint(data, at + 1, end)
            offset_delta, at = _read_varint(data, at, end)
            for field in (2, 4):  # The key, then the value. Headers are skipped.
                size, at = _read_varint(data, at, end)
                if max(size, 0) > end - at:
                    return -1
                fields[field, kept] = at
                fields[field + 1, kept] = size
                at += max(size, 0)
            fields[0, kept] = batches[batch, 2] + offset_delta
            fields[1, kept] = batches[batch, 3] + batches[batch, 4] * time_delta
            if fields[0, kept] >= first_offset:
                kept += 1
            at = end
    return kept


@kernel
def _copy_values(data: Bytes, starts: Integers, bounds: Integers, out: Bytes) -> None:
    for row in range(len(starts)):
        copy_bytes(data, starts[row], out, bounds[row], bounds[row + 1] - bounds[row])


def join_records(
    keys: Column, values: Column, partitions: Integers, batch_bytes: int
) -> list[tuple[int, int, memoryview]]:
    """Rows as bodies of batches, in order within each partition: (partition, record count, bytes).

    A body exceeds `batch_bytes` only if it is one record.
    """
    keys, values = large_binary(keys), large_binary(values)
    (key_data, key_bounds), has_key = bytes_in_place(keys), _present(keys)
    (value_data, value_bounds), has_value = bytes_in_place(values), _present(values)
    payload = np.diff(key_bounds) + np.diff(value_bounds)
    order = np.argsort(
        partitions.astype(np.uint16 if partitions.max() < 1 << 16 else np.int64), kind="stable"
    )
    sorted_partitions, ends = partitions[order], np.cumsum(payload[order] + RECORD_OVERHEAD)
    bodies = []
    start = used = 0
    while start < len(order):
        partition = int(sorted_partitions[start])
        full = max(start + 1, int(ends.searchsorted(used + batch_bytes, "right")))
        stop = min(full, int(sorted_partitions.searchsorted(partition, "right")))
        out = np.empty(ends[stop - 1] - used, np.uint8)
        size = _encode(
            key_data, key_bounds, has_key, value_data, value_bounds, has_value, order[start:stop], out
        )
        bodies.append((partition, stop - start, out[:size].data))
        start, used = stop, int(ends[stop - 1])
    return bodies


@kernel
def _write_varint(value: int, out: Bytes, at: int) -> int:
    rest = (value << 1) ^ (value >> 63)
    while rest >= 0x80:
        out[at] = (rest & 0x7F) | 0x80
        rest >>= 7
        at += 1
    out[at] = rest
    return at + 1


@kernel
def _encode(
    key_data: Bytes,
    key_bounds: Integers,
    has_key: NDArray[np.bool_],
    value_data: Bytes,
    value_bounds: Integers,
    has_value: NDArray[np.bool_],
    rows: Integers,
    out: Bytes,
) -> int:
    at: Any = np.int64(0)  # As a literal, it would have numba compile the helpers twice.
    for index in range(len(rows)):
        row = rows[index]
        key_size = key_bounds[row + 1] - key_bounds[row] if has_key[row] else -1
        value_size = value_bounds[row + 1] - value_bounds[row] if has_value[row] else -1
        # Writing the three integers once, to be overwritten, measures them.
        measured = _write_varint(value_size, out, _write_varint(key_size, out, _write_varint(index, out, at)))
        at = _write_varint(3 + measured - at + max(key_size, 0) + max(value_size, 0), out, at)
        out[at] = out[at + 1] = 0  # No attributes, and the batch's own time.
        at = _write_varint(key_size, out, _write_varint(index, out, at + 2))
        copy_bytes(key_data, key_bounds[row], out, at, key_size)
        at = _write_varint(value_size, out, at + max(key_size, 0))
        copy_bytes(value_data, value_bounds[row], out, at, value_size)
        at += max(value_size, 0)
        out[at] = 0  # No headers.
        at += 1
    return at
