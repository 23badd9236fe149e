import csv
import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet
import pytest

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.embedded.engine import EmbeddedEngine
from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.sessions import Sessions
from playstyle.online.engine.settings import SessionSettings
from playstyle.service.writers import write_file
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from support.service_games import comparable, expected_sessions, play, write_events

FIELDS = {
    "sessions": "id revision user_id session_id start end actions open strategy probability family automated",
    "purchases": "user_id timestamp item offered category",
    "users": "user_id known model_version actions sessions purchases strategy strategies current_session",
    "strategies": "id name share actions transitions family",
    "families": "id name share strategies stability",
    "rejects": "reason raw",
}


def rows(invoke, what, data, *options):
    result = invoke("export", what, "--data", data, *options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n") if line]


def read_csv(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file, delimiter=separator)
        return reader.fieldnames, list(reader)


@pytest.mark.parametrize("what", FIELDS)
def test_every_format_holds_the_same_rows(invoke, analyzed, tmp_path, what):
    expected, fields = rows(invoke, what, analyzed.data), FIELDS[what].split()
    assert bool(expected) == (what != "rejects")
    for ending in ("csv", "tsv", "parquet", "jsonl.gz"):
        assert rows(invoke, what, analyzed.data, "--out", tmp_path / f"out.{ending}") == []
    unzipped = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes())
    assert [json.loads(line) for line in unzipped.splitlines()] == expected
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert set(fields) <= set(table.column_names)
    assert table[fields[0]].to_pylist() == [row[fields[0]] for row in expected]
    header, cells = read_csv(tmp_path / "out.csv")
    assert (header, cells) == read_csv(tmp_path / "out.tsv", "\t")
    assert header == table.column_names
    for row, cell in zip(expected, cells, strict=True):
        assert {
            k: cell[k] if isinstance(v, str) else json.loads(cell[k] or "null") for k, v in row.items()
        } == row


def test_sessions_carry_the_serving_models_strategy(invoke, analyzed):
    sessions = rows(invoke, "sessions", analyzed.data)
    model = ModelStore(Database(analyzed.data)).serving().strategies
    own = [session for session in sessions if session["user_id"] == sessions[0]["user_id"]]
    phi, _ = infer(model, Sessions.from_users([[session["actions"] for session in own]]))
    assert [session["strategy"] for session in own] == [model.ids[k] for k in phi.argmax(axis=1)]
    assert [session["probability"] for session in own] == pytest.approx(phi.max(axis=1))


def test_open_and_reopened_sessions_come_once_however_the_archive_is_cut(
    invoke, analyzed, tmp_path, monkeypatch
):
    data = shutil.copytree(analyzed.data, tmp_path / "data")
    last = {event["user_id"]: event for event in analyzed.events if event["event"].startswith("view")}
    stragglers = [event | {"event_id": "again"} for event in last.values()]
    newcomers = [event | {"event_id": "first", "user_id": f"new-{user}"} for user, event in last.items()]
    database = Database(data)
    with EmbeddedEngine(Archive(database), ModelStore(database), SessionSettings()) as engine:
        engine.commit(Decoder().decode_body(json.dumps(stragglers + newcomers).encode()))
        monkeypatch.setenv("PLAYSTYLE_ARCHIVE_PART_MEGABYTES", "0.02")
        sessions = rows(invoke, "sessions", data)
    assert comparable(sessions) == expected_sessions(analyzed.events + stragglers + newcomers)
    assert sum(session["open"] for session in sessions) >= len(newcomers)
    assert all(session["strategy"] for session in sessions)


def test_a_formula_stays_text_in_csv_and_untouched_in_json(invoke, tmp_path):
    names = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "'quoted"]
    events = [event | {"item": name} for name in names for event in play(name, [name, "purchase"])]
    data = tmp_path / "data"
    invoke("ingest", write_events(tmp_path / "events.jsonl", [*events, *play("a=b")]), "--data", data)
    purchases = rows(invoke, "purchases", data)
    assert "=1+1" in {row["item"] for row in purchases}
    for what in ("sessions", "purchases", "users"):
        invoke("export", what, "--data", data, "--out", tmp_path / "out.csv")
        cells = read_csv(tmp_path / "out.csv")[1]
        assert not [text for row in cells for text in row.values() if text.strip().startswith(tuple("=+-@"))]
        ids = [row["user_id"] for row in rows(invoke, what, data)]
        assert [row["user_id"].removeprefix("'") for row in cells] == ids
    assert {"'=1+1", "a=b"} <= {row["user_id"] for row in cells}


def test_a_clusters_folder_says_which_role_holds_what_it_lacks(invoke, tmp_path):
    Database(tmp_path)
    (tmp_path / "role").write_text("worker")
    assert "role refit or all" in invoke("export", "sessions", "--data", tmp_path).stderr
    assert "role api or all" in invoke("export", "users", "--data", tmp_path).stderr
    assert {invoke("export", what, "--data", tmp_path).returncode for what in ("strategies", "families")} == {
        0
    }


def test_a_failed_export_leaves_the_earlier_file(tmp_path):
    def tables():
        yield pa.table({"a": [1]})
        raise OSError("the disk is full")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(OSError, match="full"):
        write_file(tmp_path / "out.csv", pa.schema([("a", pa.int64())]), tables())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "earlier")]


def test_no_progress_bar_is_drawn_beside_rows_on_standard_output(analyzed, invoke):
    result = invoke("export", "strategies", "--data", analyzed.data, "--out", "-")
    assert result.stdout.startswith('{"id":') and result.stderr == ""
