"""Tables to one JSON object a row and back, a column at a time."""

import io
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...online.ragged import bytes_in_place
from .client.wire import Column, large_binary

_TEXTS = pa.list_(pa.string())


def to_json(table: pa.Table) -> pa.Array:
    """One string for each row. Times are ISO 8601 in UTC; a number that is not finite is null."""
    columns = [column.combine_chunks() for column in table.columns]
    return _objects(table.column_names, columns)


def from_json(values: Column, schema: pa.Schema) -> pa.Table:
    """The inverse of `to_json`. Tombstones are skipped, and so are fields that the schema lacks."""
    values = values.drop_null()
    if not len(values):
        return schema.empty_table()
    data, bounds = bytes_in_place(large_binary(values))
    text = data[bounds[0] : bounds[-1]]
    maps = [field for field in schema if pa.types.is_map(field.type)]
    table = pyarrow.json.read_json(
        io.BytesIO(text.data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(
            pa.schema([field for field in schema if field not in maps]),
            newlines_in_values=True,
            unexpected_field_behavior="ignore",
        ),
    )
    if maps:  # Arrow's reader has none.
        row = msgspec.defstruct("Row", [(field.name, dict | None, None) for field in maps], gc=False)
        rows = list(map(msgspec.json.Decoder(row).decode, values.to_pylist()))
        for field in maps:
            table = table.append_column(field, pa.array(map(attrgetter(field.name), rows), field.type))
    return table.select(schema.names).cast(schema)


def _join(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _objects(names: list[str], columns: list[pa.Array]) -> pa.Array:
    parts: list[Any] = []
    for name, column in zip(names, columns, strict=True):
        parts += [("," if parts else "{") + msgspec.json.encode(name).decode() + ":", _encode(column)]
    return _join(*parts, "}")


def _encode(array: Any) -> pa.Array:
    kind = array.type
    if array.null_count == len(array):
        return pa.repeat("null", len(array))
    if pa.types.is_dictionary(kind):
        text = _encode(array.dictionary).take(array.indices)
    elif pa.types.is_string(kind):
        text = _strings(array)
    elif pa.types.is_timestamp(kind):
        plain = array.cast(pa.timestamp(kind.unit)).cast(pa.string())
        text = _join('"', pc.binary_replace_slice(plain, 10, 11, "T"), 'Z"')
    elif pa.types.is_map(kind):
        text = _nest("{", array, _join(_encode(array.keys), ":", _encode(array.items)), "}")
    elif kind == _TEXTS and _are_bare(array):  # Such as actions: the joins can bring their quotes.
        text = _join('["', pc.binary_join(array, '","'), '"]')
    elif pa.types.is_list(kind):
        text = _nest("[", array, _encode(array.values), "]")
    elif pa.types.is_struct(kind):
        text = pc.if_else(array.is_valid(), _objects([field.name for field in kind], array.flatten()), None)
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(array), array.cast(pa.string()), None)
    else:
        text = array.cast(pa.string())
    return text.fill_null("null") if text.null_count else text


def _nest(opening: str, array: Any, items: pa.Array, closing: str) -> pa.Array:
    text = _join(opening, pc.binary_join(pa.ListArray.from_arrays(array.offsets, items), ","), closing)
    return pc.if_else(array.is_valid(), text, None) if array.null_count else text


def _are_bare(lists: Any) -> bool:
    """Whether every list has some text, and none that is null or needs an escape."""
    texts = lists.flatten()
    return (
        not texts.null_count
        and bool(pc.min(lists.value_lengths()).as_py())
        and not len(_rows_to_escape(texts))
    )


def _rows_to_escape(array: pa.Array) -> np.ndarray:
    data, bounds = bytes_in_place(array)
    data = data[bounds[0] : bounds[-1]]
    special = np.flatnonzero((data < 0x20) | (data == ord('"')) | (data == ord("\\")))
    return bounds.searchsorted(special + bounds[0], "right") - 1


def _strings(array: pa.Array) -> pa.Array:
    text = _join('"', array, '"')
    if not len(special := _rows_to_escape(array)):
        return text
    needs_escapes = np.zeros(len(array), np.bool_)
    needs_escapes[special] = True
    escaped = [msgspec.json.encode(value) for value in array.filter(pa.array(needs_escapes)).to_pylist()]
    return pc.replace_with_mask(text, needs_escapes, pa.array(escaped, pa.string()))
