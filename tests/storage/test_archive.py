import itertools
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from playstyle.online.formats import FormatError
from playstyle.storage.archive.archive import Archive
from playstyle.storage.archive.location import ArchiveError
from playstyle.storage.archive.settings import ArchiveSettings
from playstyle.storage.database import Database
from support.archive import append, purchase, read, reject, session

DAY = 86_400


def open_archive(folder, clock=lambda: 1.0, **settings):
    return Archive(Database(folder), ArchiveSettings(**settings), clock)


def parquet_files(folder):
    return sorted(folder.glob("archive/*/*.parquet"))


@pytest.mark.parametrize("seed", range(3))
def test_reads_equal_a_dictionary_through_flushes_compactions_and_erasures(tmp_path, seed):
    rng = random.Random(seed)
    archive = open_archive(tmp_path, part_megabytes=0.004)
    expected, rejects = {}, []
    for now in range(1, 90):
        rows = []
        for _ in range(rng.randrange(12)):
            key = f"u{rng.randrange(40)}", rng.randrange(4)
            revision = expected[key]["revision"] + 1 if key in expected else 1
            actions = rng.choices("abc", k=3)
            expected[key] = session(
                *key, actions, revision=revision, recorded_ms=now, deleted=rng.random() < 0.1
            )
            rows.append(expected[key])
        rejects.append(reject(f"record {now}", f"u{rng.randrange(40)}", now))
        append(archive, rows[::-1], rejects=rejects[-1:])
        if rng.random() < 0.1:
            user = f"u{rng.randrange(40)}"
            archive.erase([user], now + 1)
            expected = {key: row for key, row in expected.items() if key[0] != user}
            rejects = [row for row in rejects if row["user_id"] != user]
        archive.maintain(force=rng.random() < 0.3)
        if now % 22:
            continue
        with archive.view() as view:
            parts = [table.to_pylist() for table in view.tables("sessions")]
            own = view.user("sessions", "u7")["id"].to_pylist()
        found = [row for part in parts for row in part]
        live = [row for _, row in sorted(expected.items()) if not row["deleted"]]
        summary = [(row["id"], row["revision"], row["actions"]) for row in live]
        by_user = sorted(found, key=lambda row: row["user_id"])  # Stable: time order must be there already.
        assert [(row["id"], row["revision"], row["actions"]) for row in by_user] == summary
        assert own == [row["id"] for row in live if row["user_id"] == "u7"]
        stretches = [user for part in parts for user, _ in itertools.groupby(row["user_id"] for row in part)]
        assert len(parts) > 1 and len(stretches) == len(set(stretches))
        assert [row["raw"] for row in read(archive, "rejects")] == [row["raw"] for row in rejects]


def test_an_append_is_undone_with_the_callers_transaction(tmp_path):
    archive = open_archive(tmp_path)
    with pytest.raises(KeyError), archive.database.write():
        append(archive, [session("u1")])
        raise KeyError
    assert read(archive, "sessions") == []


def test_a_purchase_keeps_all_its_fields_and_its_latest_revision(tmp_path):
    archive = open_archive(tmp_path)
    append(archive, purchases=[purchase("u1", offered=None)])
    archive.maintain(force=True)
    later = purchase("u1", revision=2, category="rare", prices=[1.0, 2.0], features=[("size", [3.0, 4.0])])
    later |= {"amount": 1.0, "currency": "gems", "order_id": "o", "session_id": "s"}
    later |= {"dimensions": [("arm", "b")], "measures": [("gold", 3.0)]}
    append(archive, purchases=[later])
    archive.maintain(force=True)
    assert read(archive, "purchases") == [later]
    assert archive.totals().appended == {"sessions": 0, "purchases": 2, "rejects": 0}


def test_small_files_are_compacted_but_not_under_a_reader(tmp_path):
    archive = open_archive(tmp_path)
    for number in range(7):
        append(archive, [session("u1", number)])
        archive.maintain(force=True)
    with archive.view() as view:
        append(archive, [session("u1", 7)])
        open_archive(tmp_path, clock=lambda: 3600.0).maintain()
        assert archive.totals().files == 1
        assert len(view.user("sessions", "u1")) == 7
    archive.maintain()
    assert len(parquet_files(tmp_path)) == 1
    assert len(read(archive, "sessions")) == 8


def test_parts_stay_near_their_size_and_a_fraction_takes_whole_users(tmp_path):
    archive = open_archive(tmp_path, part_megabytes=0.05)
    for number in range(10):
        append(archive, [session(f"u{user}", number) for user in range(1000)])
        archive.maintain()
    with archive.view() as view:
        sizes = [table.nbytes for table in view.tables("sessions")]
        sample = [
            user
            for part in view.parts("sessions", fraction=0.2)
            for user in part.read()["user_id"].to_pylist()
        ]
    assert max(sizes) < 1.5 * 0.05 * 2**20 and len(sizes) < 30
    assert 150 < len(set(sample)) < 250 and len(sample) == 10 * len(set(sample))


def test_rows_expire_by_arrival_and_their_files_go(tmp_path):
    now = [0.0]
    archive = open_archive(tmp_path, lambda: now[0], retention_days=10, reject_retention_days=1)
    append(archive, [session("old"), session("new", recorded_ms=5 * DAY * 1000)], rejects=[reject("x")])
    archive.maintain(force=True)
    now[0] = 2 * DAY
    assert len(read(archive, "sessions")) == 2 and read(archive, "rejects") == []
    now[0] = 12 * DAY
    archive.maintain()
    assert [pq.read_table(path)["user_id"].to_pylist() for path in parquet_files(tmp_path)] == [["new"]]
    now[0] = 16 * DAY
    archive.maintain()
    assert parquet_files(tmp_path) == []


def test_erasure_leaves_no_bytes_and_the_user_may_return(tmp_path):
    archive, name = open_archive(tmp_path), "steam:Zq81xKw7"
    kept = [reject(f'{{"user_id": "{name}0"'), reject("bad", "u2")]
    gone = [reject("bad", name), reject(f'{{"user_id": "{name}", "timest'), reject(f"{name},noon,jump")]
    for flush in (True, False):
        append(
            archive,
            [session(name, flush), session("u2", flush)],
            [purchase(name, flush)],
            [*gone, kept[flush]],
        )
        if flush:
            archive.maintain(force=True)
    archive.erase([name], 2)
    append(archive, [session(name, 5)])  # Recorded before the cut-off, but slow to arrive.

    def check():
        assert {row["user_id"] for row in read(archive, "sessions")} == {"u2"}
        assert read(archive, "purchases") == []
        assert [row["raw"] for row in read(archive, "rejects")] == [row["raw"] for row in kept[::-1]]

    check()
    archive.maintain()
    check()
    assert archive.totals().pending_erasures == 0
    stored = "".join(str(pq.read_table(path).to_pylist()) for path in parquet_files(tmp_path))
    assert stored.count(name) == 1  # The other user whose id begins alike.
    assert not any(f"{name}-".encode() in path.read_bytes() for path in tmp_path.glob("playstyle.db*"))
    append(archive, [session(name, 0, recorded_ms=2)])
    assert name in {row["user_id"] for row in read(archive, "sessions")}


def test_a_kill_after_writing_a_file_loses_nothing_and_leaves_no_orphan(tmp_path):
    archive = open_archive(tmp_path)
    append(archive, [session("u1")])
    script = """
import os, pathlib, sys
from playstyle.storage import database
from playstyle.storage.archive import archive, catalogue
catalogue.replace_files = lambda *_: os._exit(9)
archive.Archive(database.Database(pathlib.Path(sys.argv[1]))).maintain(force=True)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    (orphan,) = parquet_files(tmp_path)
    archive.maintain(force=True)
    assert len(read(archive, "sessions")) == 1
    assert len(parquet_files(tmp_path)) == 1 and not orphan.exists()


def test_a_wrong_location_is_named_and_nothing_is_written_there(tmp_path):
    archive = open_archive(tmp_path / "data")
    append(archive, [session("u1")])
    archive.maintain(force=True)
    append(archive, [session("u2")])
    lost = open_archive(tmp_path / "data", url=str(tmp_path / "elsewhere"))
    for attempt in (lambda: read(lost, "sessions"), lambda: lost.maintain(force=True)):
        with pytest.raises(ArchiveError, match=r"archive\.url"):
            attempt()
    assert not (tmp_path / "elsewhere").exists()


def test_a_newer_file_format_is_refused(tmp_path):
    archive = open_archive(tmp_path)
    append(archive, [session("u1")])
    archive.maintain(force=True)
    (path,) = parquet_files(tmp_path)
    pq.write_table(pq.read_table(path).replace_schema_metadata({"playstyle.format": "2"}), path)
    with pytest.raises(FormatError):
        read(archive, "sessions")
