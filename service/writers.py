"""Tables to JSON Lines, CSV or Parquet, a few thousand rows at a time."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ..consumers.kafka.json_rows import to_json

_ROWS = 10_000
# What a spreadsheet would run as a formula; and the mark itself, so that one can always be taken off.
_FORMULA = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n'])"


def write_file(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """The ending chooses the format: .csv, .tsv or .parquet, and JSON Lines otherwise. `.gz` compresses."""
    name = path.name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    with _replacing(path) as file, pa.output_stream(file, "gzip" if name.endswith(".gz") else None) as sink:
        if ending == ".parquet":
            with pyarrow.parquet.ParquetWriter(sink, schema, compression="zstd") as writer:
                for table in tables:
                    writer.write_table(table.cast(schema))
        elif ending in (".csv", ".tsv"):
            write_csv(sink, schema, tables, "," if ending == ".csv" else "\t")
        else:
            write_json_lines(sink, tables)


def write_json_lines(sink: BinaryIO | pa.NativeFile, tables: Iterable[pa.Table]) -> None:
    for table in _slices(tables):
        rows = to_json(table)
        sink.write(pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_buffer())
        sink.write(b"\n")


def write_csv(sink: pa.NativeFile, schema: pa.Schema, tables: Iterable[pa.Table], separator: str) -> None:
    """Lists and maps are JSON in their cell. Text that looks like a formula gets an apostrophe before it."""
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    with pyarrow.csv.CSVWriter(sink, _as_cells(schema.empty_table()).schema, write_options=options) as writer:
        for table in _slices(tables):
            writer.write_table(_as_cells(table.cast(schema)))


def _as_cells(table: pa.Table) -> pa.Table:
    return pa.table([_cells(column.combine_chunks()) for column in table.columns], table.column_names)


def _cells(column: Any) -> pa.Array:
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
    if pa.types.is_timestamp(column.type):
        return pc.if_else(column.is_valid(), pc.ascii_trim(_json(column), '"'), None)
    if pa.types.is_nested(column.type):
        return pc.if_else(column.is_valid(), _json(column), None)
    return column


def _json(column: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(to_json(pa.table({"": column})), len('{"":'), -len("}"))


def _slices(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        for start in range(0, len(table), _ROWS):
            yield table.slice(start, _ROWS)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A failed export leaves an earlier file as it was."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
