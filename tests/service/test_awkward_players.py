"""Players' and studios' awkward ways, through the command line and HTTP alone."""

import json
import os
import signal
import sqlite3
import struct
import subprocess
import time
from contextlib import closing

import pyarrow as pa
import pytest

from support.service import COMMAND, Service, environment, export, playstyle, wait_for

START, DAY = 1_750_000_000, 86400
MINER, ANGLER = ["dig", "sell"] * 10, ["fish", "fish", "cook"] * 7
NO_REFITS = {"PLAYSTYLE_REFIT_AUTOMATIC": "false"}


def play(user, actions, start, **more):
    return [{"user_id": user, "timestamp": start + n, "event": name} | more for n, name in enumerate(actions)]


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def run(command, events, data, env=None):
    (file := data.with_name(f"{time.monotonic_ns()}.jsonl")).write_text(lines(events))
    return playstyle(command, file, "--data", data, env=env)


def crowd():
    return [
        e
        for n in range(60)
        for day in range(4)
        for e in play(f"p{n}", (MINER, ANGLER)[n % 2], START + DAY * day)
    ]


def of(user, rows):
    return [row for row in rows if row["user_id"] == user]


def test_real_names_outlive_a_flood_of_ids_in_names(tmp_path):
    data = tmp_path / "data"
    run(
        "ingest",
        [e for n in range(2600) for e in play(f"f{n}", [f"chest_{n}_{i}" for i in range(100)], START)],
        data,
    )
    run("analyze", crowd(), data)
    assert [row["actions"] for row in of("p1", export("sessions", data))] == [ANGLER] * 4
    assert {*MINER, *ANGLER} <= set(export("strategies", data)[0]["actions"])
    with Service(data, env=NO_REFITS) as service:
        service.post(play("miner", MINER, START) + play("angler", ANGLER, START))
        found = [service.user(user)["strategy"] for user in ("miner", "p0", "angler", "p1")]
        assert found[0] == found[1] != found[2] == found[3]
        service.post(play("miner", ["chest_again"], START + 99))
        assert service.metric("playstyle_overflow_actions_total") == 1


def test_a_first_analyze_counts_all_of_a_users_sessions(tmp_path):
    veteran = [e for day in range(170) for e in play("u", MINER if day < 150 else ANGLER, START + DAY * day)]
    run("analyze", crowd() + veteran, tmp_path / "data")
    (user,), first = (
        of("u", export("users", tmp_path / "data")),
        of("u", export("sessions", tmp_path / "data"))[0],
    )
    assert user["strategies"][first["strategy"]] == pytest.approx(150 / 170, abs=0.01)


def test_an_event_dated_ahead_republishes_nothing(tmp_path):
    now = int(time.time()) - 200
    with Service(tmp_path / "data", env=NO_REFITS) as service:
        service.post(play("u", ["stray"], now + 5 * 3600))
        for event in play("u", ["dig"] * 200, now):
            service.post([event])
        assert service.user("u")["current_session"]["actions"] == 200
        assert service.metric("playstyle_published_total", kind="sessions") == 0


def test_a_phone_finishes_and_resends_its_session_long_after_the_window(tmp_path):
    events = [event | {"event_id": str(n)} for n, event in enumerate(play("u", MINER, START))]
    quick = {"PLAYSTYLE_SESSIONS_GAP_SECONDS": 2, "PLAYSTYLE_SESSIONS_LATENESS_SECONDS": 0.2}
    with Service(tmp_path / "data", env=NO_REFITS | quick) as service:
        service.post(events[:12])
        for n in range(1, 4):  # Each witness's timer shows that ten more windows have passed.
            service.post(play(f"witness{n}", ["wait"], START))
            service.wait_for(lambda: service.metric("playstyle_open_sessions") == 0)
        counts = service.post(events)
        assert (counts["accepted"], counts["duplicate"]) == (8, 12)
    assert [row["actions"] for row in of("u", export("sessions", tmp_path / "data"))] == [MINER]


def in_trail(data, seconds):
    with closing(sqlite3.connect(data / "playstyle.db")) as connection:
        pages = connection.execute("SELECT value FROM state WHERE substr(key, 1, 1) = x'74'").fetchall()
    rows = b"".join(pa.input_stream(pa.py_buffer(page), "zstd").read() for (page,) in pages)
    return struct.pack("<q", seconds * 10**6) in rows


def test_forget_and_retention_reach_the_trail_of_a_folder_that_only_takes_files(tmp_path):
    data = tmp_path / "data"
    run(
        "ingest",
        [
            e
            for day in range(3)
            for n, user in enumerate("uv")
            for e in play(user, MINER, START + DAY * day + 100 * n)
        ],
        data,
    )
    assert (in_trail(data, START), in_trail(data, START + 100)) == (True, True)
    playstyle("forget", "u", "--data", data)
    assert (in_trail(data, START), in_trail(data, START + 100)) == (False, True)
    run("ingest", play("w", MINER, START + 200), data, {"PLAYSTYLE_ARCHIVE_RETENTION_DAYS": 0.1 / DAY})
    assert not in_trail(data, START + 100)


def test_a_user_forgotten_after_an_ingest_was_killed_stays_out_of_its_rerun(tmp_path):
    data, file = tmp_path / "data", tmp_path / "events.jsonl"
    text = lines([*crowd(), *play("u", MINER, START), {"user_id": "u", "event": "untimed"}])
    os.mkfifo(file)  # Holds the ingest at its first read.
    with (
        subprocess.Popen([*COMMAND, "ingest", file, "--data", data], env=environment()) as ingest,
        file.open("w"),
    ):
        ingest.kill()
    assert wait_for(ingest.poll) == -signal.SIGKILL
    said = playstyle("forget", "u", "--data", data).stdout
    file.unlink()
    file.write_text(text)
    playstyle("ingest", file, "--data", data)
    assert "held no user" not in said
    assert [of("u", export(what, data)) for what in ("users", "sessions", "rejects")] == [[], [], []]
    assert len(export("users", data)) == 60

    run("ingest", play("u", ANGLER, START + DAY), data)  # Events that come later make a new user.
    assert [row["actions"] for row in of("u", export("sessions", data))] == [ANGLER]
