"""Samples of each vendor's format, through the engine and the command line."""

import json
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from playstyle.consumers.files.chunks import CHUNK_EVENTS
from playstyle.storage.database import FILE_NAME
from support.inlets import Files
from support.service import COMMAND, environment, export, playstyle, wait_for
from support.telemetry import SAMPLES, TEN, VENDOR_FILES, decoder, event, lines, read

EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
AWS = {"user_id": "event_data.user_id", "timestamp": "event_timestamp", "event": "event_name"}
PAID = {"playfab": (199, "GC"), "amplitude": (1.99, None)}
DIMENSIONS = {
    "amplitude": {"platform": "Android", "app_version": "1.4.0"},
    "ga4": {"platform": "ANDROID", "app_version": "1.4.0"},
    "gameanalytics": {"platform": "android", "app_version": "1.4.0"},
    "segment": {"app_version": "1.4.0"},
    "unity": {"platform": "ANDROID"},
}
ALL = [
    *((format, {}, name) for format, name in VENDOR_FILES.items()),
    ("native", AWS, "aws_gap_request.json"),
]


def ingested(folder, path, format="native", mapping=None):
    env = {"PLAYSTYLE_INTAKE_FORMAT": format, "PLAYSTYLE_INTAKE_MAPPING": json.dumps(mapping or {})}
    inlet = Files(folder, env)
    assert "rejected" not in inlet.ingest([path])
    return inlet


@pytest.mark.parametrize(("format", "mapping", "name"), ALL, ids=[name for _, _, name in ALL])
def test_sessions(tmp_path, format, mapping, name):
    rows = ingested(tmp_path, SAMPLES / name, format, mapping).export("sessions")
    assert sorted((r["start"], r["end"], r["user_id"], r["actions"]) for r in rows) == [
        (datetime.fromisoformat(s["start"]), datetime.fromisoformat(s["end"]), s["user"], s["actions"])
        for s in EXPECTED["sessions"]
    ]
    assert all(dict(row["dimensions"] or {}) == DIMENSIONS.get(format, {}) for row in rows)
    text, events = (SAMPLES / name).read_bytes(), read(SAMPLES / name, format=format, **mapping).events
    assert decoder(format, **mapping).decode_body(text).events == events
    assert decoder(format, **mapping).decode_records(text, np.array([0, len(text)]), str).events == events


@pytest.mark.parametrize("format", sorted(VENDOR_FILES.keys() - {"mixpanel"}))
def test_purchases(tmp_path, format):
    inlet = ingested(tmp_path, SAMPLES / "purchases" / VENDOR_FILES[format], format)
    [row], expected = inlet.export("purchases"), EXPECTED["purchases_folder"]
    assert (row["user_id"], row["item"]) == (expected["user"], expected["item"])
    assert row["timestamp"] == datetime.fromisoformat(expected["time"])
    logged = format in ("ga4", "segment")
    assert row["offered"] == (expected["offered_where_the_format_has_it"] if logged else None)
    assert row["prices"] == ([0.99, 1.99, 2.99] if logged else None)
    assert (row["amount"], row["currency"]) == PAID.get(format, (1.99, "USD"))
    assert row["order_id"] == (None if format in ("amplitude", "gameanalytics") else "tx-b-1")
    assert inlet.export("sessions") == []


def test_an_order_counts_once_with_all_its_items_and_its_refund(tmp_path):
    def order(name, second, products):
        properties = {
            "order_id": "o",
            "revenue": 2 * len(products),
            "products": [{"sku": p} for p in products],
        }
        return {"userId": "u", "timestamp": TEN + second, "event": name, "properties": properties}

    records = [
        order("Order Completed", 0, "aba"),
        order("Order Completed", 9, "aba"),
        order("Order Refunded", 20, "a"),
    ]
    (path := tmp_path / "a.jsonl").write_bytes(lines(records))
    rows = ingested(tmp_path, path, "segment").export("purchases")
    assert sorted((row["item"], row["amount"]) for row in rows) == [("a", -2), ("a", 2), ("a", 2), ("b", 2)]


def test_numeric_ids_in_csv(tmp_path):
    rows = "".join(f"{user},{TEN},a\n" for user in (7, '"7"', "007", 2**53, 2**53 + 1))
    (path := tmp_path / "a.csv").write_text("user_id,timestamp,event\n" + rows)
    users = {row["user_id"]: row["actions"] for row in ingested(tmp_path, path).export("users")}
    assert users == {"7": 2, "007": 1, str(2**53): 1, str(2**53 + 1): 1}


def test_a_dry_run_shows_the_sample_and_stores_nothing(tmp_path):
    records = [
        event("view", dimensions={"os": "[b]ios"}, measures={"score": 1}),
        event("\x1b[red]", at=1),
        event("view", "u2", measures={"score": 4, "rank": "high"}),
        b"{oops",
        event("purchase", item="hat", amount=1.5, currency="gems"),
    ]
    (path := tmp_path / "a.jsonl").write_bytes(lines(records))
    shown = playstyle("ingest", "--dry-run", path, "--data", tmp_path / "data").stdout
    for part in (
        "2 users, 2 sessions, 1 purchase",
        "66.7%  view",
        "\\x1b[red]",
        "hat",
        "1  os  [b]ios",
        "2  score  from 1 to 4, mean 2.5",
        "1  gems  from 1.50 to 1.50, in all 1.50",
        "1 trimmed: a value in measures is not a finite number",
        "1 rejected as bad_json",
    ):
        assert part in shown
    assert f"{path}:4: JSON is malformed" in shown
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_file_that_gives_nothing_fails_the_command(tmp_path, options):
    result = playstyle("ingest", SAMPLES / "unity_rest.json", "--data", tmp_path, *options, check=False)
    assert result.returncode == 1
    assert "--format unity" in result.stderr
    assert "Traceback" not in result.stderr


def test_an_order_is_one_event_read(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(lines([event(), event("purchase", item=["a", "b", "c"])]))
    read = "2 events (4 with each item of an order counted)"
    assert f"Dry run on all {read}." in playstyle("ingest", "--dry-run", path).stdout
    assert f"Read {read}: 4 accepted" in playstyle("ingest", path, "--data", tmp_path / "data").stderr


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_a_dry_run_names_the_mapped_columns_that_gave_nothing(tmp_path, name):
    table = f"user_id,timestamp,event,os\nu,{TEN},a,ios\n".encode()
    (path := tmp_path / name).write_bytes(table if name == "a.csv" else lines([event(os="ios")]))
    (config := tmp_path / "a.toml").write_text(
        '[intake.mapping]\ndimensions = { os = "os", arm = ["ab", "group"], country = "" }\n'
        'measures = { score = "result.score", "*" = "stats" }\n'
    )
    shown = playstyle("ingest", "--dry-run", path, "--config", config).stdout
    assert [line for line in shown.splitlines() if line.startswith("No event")] == [
        "No event has the dimension arm, from ab or group.",
        "No event has the measure score, from result.score.",
        "No event has a measure from stats.",
    ]
    assert "No event" not in playstyle("ingest", "--dry-run", path).stdout


def test_a_dry_run_does_not_deny_a_measure_that_an_object_shares_with_a_name(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(lines([event(stats={"score": 3})]))
    (config := tmp_path / "a.toml").write_text(
        '[intake.mapping]\nmeasures = { score = "stats.score", "*" = "stats" }\n'
    )
    shown = playstyle("ingest", "--dry-run", path, "--config", config).stdout
    assert [line for line in shown.splitlines() if line.startswith("No event")] == [
        "No event has another measure from stats."
    ]


def test_a_killed_ingest_resumes(tmp_path):
    """The pipe stays open, so the kill surely comes between the first commit and the last."""
    count = 2 * CHUNK_EVENTS
    users = count // 5000
    rows = "".join(f"u{i % users},{TEN + i // users},a{i % 7}\n" for i in range(count))
    (path := tmp_path / "a.csv").write_text("user_id,timestamp,event\n" + rows)
    data = tmp_path / "data"

    def committed():
        with closing(sqlite3.connect(data / FILE_NAME)) as connection:
            return connection.execute("SELECT count(*) FROM file_marks").fetchone()[0]

    command = [*COMMAND, "ingest", "-", "--data", data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment()) as process:
        try:
            process.stdin.write(path.read_bytes())
            process.stdin.flush()
            wait_for(committed)
        finally:
            process.kill()
    assert 0 < sum(user["actions"] for user in Files(tmp_path, {}).export("users")) < count
    playstyle("ingest", path, "--data", data)
    assert [(user["actions"], user["sessions"]) for user in export("users", data)] == [(5000, 1)] * users
