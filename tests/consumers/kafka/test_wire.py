import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2

from playstyle.consumers.kafka.client import wire
from playstyle.consumers.kafka.client.wire import join_records, murmur2_partitions, split_records

quick = settings(derandomize=True, deadline=None, max_examples=100)
maybe_bytes = st.none() | st.binary(max_size=300)


@quick
@given(st.lists(st.text(max_size=20), min_size=1), st.integers(1, 1024))
def test_keys_go_where_the_java_partitioner_puts_them(keys, partitions):
    column = pa.chunked_array([["before", *keys]]).slice(1)
    expected = [(murmur2(key.encode()) & 0x7FFFFFFF) % partitions for key in keys]
    assert murmur2_partitions(column, partitions).tolist() == expected


@quick
@given(st.lists(st.tuples(maybe_bytes, maybe_bytes, st.integers(0, 2)), min_size=1), st.integers(1, 2000))
def test_joined_records_split_back_in_order(rows, limit):
    keys, values, partitions = zip(*rows, strict=True)
    found = []
    for partition, count, body in join_records(
        pa.array(keys, pa.binary()), pa.array(values, pa.binary()), np.array(partitions), limit
    ):
        assert len(body) <= limit or count == 1
        keys, values, offsets, _ = split_records(bytes(body), np.array([[len(body), count, 7, 0, 1]]), 0)
        assert offsets.tolist() == list(range(7, 7 + count))
        found += zip(keys.to_pylist(), values.to_pylist(), [partition] * count, strict=True)
    assert found == sorted(rows, key=lambda row: row[2])


def test_a_record_cut_short_is_refused():
    ((_, _, body),) = join_records(pa.array(["key"]), pa.array(["v" * 200]), np.array([0]), 1000)
    for size in range(len(body)):
        with pytest.raises(ValueError, match="past the end"):
            split_records(bytes(body[:size]), np.array([[size, 1, 0, 0, 1]]), 0)


def test_every_kind_of_column_is_served_by_one_compilation():
    built = pa.array(["a", None, "bc"])
    parts = [pa.py_buffer(np.array([0, 1, 2, 3])), pa.py_buffer(b"abc")]
    read_only = pa.Array.from_buffers(pa.large_binary(), 3, [None, *parts])
    for column in built, built.fill_null(""), read_only, pa.chunked_array([built[:1], built[1:]]):
        wire.join_records(column, column, wire.murmur2_partitions(column, 2), 1000)
    assert len(wire._encode.signatures) == len(wire._murmur2.signatures) == 1
