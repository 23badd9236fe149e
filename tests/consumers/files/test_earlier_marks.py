"""Files that release 0.1.0 read, which have fields that it did not. Its marks are in `marks-0.1.0.json`."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from playstyle.consumers.decode.errors import IntakeError
from support.telemetry import SAMPLES, TEN, VENDOR_FILES, baskets, encoded, event, lines, read

NEW = {"dimensions": {"os": "ios"}, "measures": {"won": 1}, "amount": 2, "currency": "EUR", "order_id": "o"}
EVENTS = [event("purchase", at=at, item="a", session_id="s", platform="ios", **NEW) for at in range(3)]
UPLOAD = {"player": "p", "build": "7", "os": "ios", "events": EVENTS}


def as_parquet(table):
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def vendor_files():
    for format, name in VENDOR_FILES.items():
        path = SAMPLES / "purchases" / name
        text = (path if path.exists() else SAMPLES / name).read_bytes()
        records = list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)
        [records] = records.values() if isinstance(records, dict) else [records]
        yield format, (text, {"format": format})
        yield (
            f"{format}.parquet",
            (as_parquet(pa.Table.from_struct_array(pa.array(without_empty(records)))), {"format": format}),
        )


def without_empty(records):
    """Parquet has no struct of no fields."""
    return [{key: value for key, value in record.items() if value != {}} for record in records]


TABLE = pa.Table.from_pylist(EVENTS)
FILES = {
    "jsonl": (lines(EVENTS), {}),
    "envelope": (json.dumps(UPLOAD, indent=1).encode(), {}),
    "outer": (encoded(UPLOAD), {"user_id": "^player", "session_id": "^build"}),
    "csv": (f"user_id,timestamp,event,item,amount,dimensions.os\nu,{TEN},purchase,a,2,ios\n".encode(), {}),
    "two amounts.csv": (f"user_id,timestamp,event,item,Amount,AMOUNT\nu,{TEN},purchase,a,2,3\n".encode(), {}),
    "parquet": (as_parquet(TABLE), {}),
    "two amounts.parquet": (as_parquet(TABLE.append_column("amount", TABLE["amount"])), {}),
    "bytes.parquet": (
        as_parquet(TABLE.drop_columns("order_id").append_column("order_id", [[b"\xff"] * 3])),
        {},
    ),
    **dict(vendor_files()),
}


def marks_of(name):
    stored = json.loads(Path(__file__).with_name("marks-0.1.0.json").read_text())[name]
    return {key: bytes.fromhex(mark) for key, mark in stored.items()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "more", [{}, {"dimensions": {"a": "platform", "b": "^os"}, "refund": [{"currency": "x"}]}]
)
def test_nothing_is_counted_again(tmp_path, name, more):
    data, settings = FILES[name]
    (path := tmp_path / "export").write_bytes(data)
    assert len(read(path, **settings, **more).events)
    assert not len(read(path, marks=marks_of(name), **settings, **more).events)


def test_a_first_path_into_the_envelope_is_refused(tmp_path):
    (path := tmp_path / "export").write_bytes(FILES["envelope"][0])
    with pytest.raises(IntakeError, match=r"other \^ paths"):
        read(path, marks=marks_of("envelope"), user_id="^player")


@pytest.mark.parametrize(
    ("name", "key", "warning"),
    [("two amounts.csv", "amount", "none of them is read"), ("bytes.parquet", "order_id", "is not read")],
)
def test_an_optional_column_that_cannot_be_read_is_named(tmp_path, caplog, name, key, warning):
    (path := tmp_path / "export").write_bytes(FILES[name][0])
    assert {getattr(basket, key) for basket in baskets(read(path))} == {None}
    assert key in caplog.text and warning in caplog.text
