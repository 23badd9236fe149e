import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from playstyle.consumers import requests
from playstyle.consumers.decoded import Decoded, Reject
from playstyle.consumers.embedded import engine as engine_module
from playstyle.consumers.embedded.engine import BulkEngine, EmbeddedEngine
from playstyle.consumers.embedded.erasure import Found, forget
from playstyle.consumers.embedded.transport import EmbeddedTransport
from playstyle.consumers.transport import UnavailableError
from playstyle.online.counts import Counts
from playstyle.online.engine import shard as shard_module
from playstyle.online.engine.settings import SessionSettings
from playstyle.online.model import Model
from playstyle.online.schema import erasure
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.lock import FolderError, FolderInUseError, claim_folder
from playstyle.storage.models import ModelStore
from playstyle.storage.users import UserStore, stored_shard
from support.engine import Event, table
from support.service import wait_for


@pytest.fixture
def parts(tmp_path):
    database = Database(tmp_path)
    return Archive(database), ModelStore(database), SessionSettings()


@pytest.fixture
def transport(parts):
    transport = EmbeddedTransport(*parts, lambda commit: None)
    yield transport
    transport.stop()


def test_requests_that_share_a_commit_each_get_their_own_counts(transport):
    one, two = Event("u", 0, "a", event_id="1"), Event("u", 1, "a", event_id="2")
    futures = [
        transport.submit(Decoded(table([one, one]), filtered=3)),
        transport.submit(Decoded(rejects=[Reject("bad", "bad", "{")])),
        transport.submit(Decoded(table([two, one, two]))),
    ]
    transport.start()
    assert [future.result() for future in futures] == [Counts(1, 1, 3), Counts(rejected=1), Counts(1, 2)]
    assert transport.player("u").answer(Model()).actions == 2


def test_a_full_queue_refuses_and_takes_nothing(transport, monkeypatch):
    monkeypatch.setattr(requests, "MAX_QUEUED_EVENTS", 1)
    first = transport.submit(Decoded(table([Event("u", 0, "a")])))
    with pytest.raises(UnavailableError):
        transport.submit(Decoded(table([Event("v", 0, "a")])))
    transport.start()
    first.result()
    assert not transport.player("v").known


def stored(archive, models, settings):
    """What a kill would leave now: actions, archived sessions and rejects, and the marks."""
    shard = stored_shard(UserStore(archive.database), 0, settings, models.get)
    rows = archive.totals().appended
    marks = [key for (key,) in archive.database.connection.execute("SELECT key FROM file_marks ORDER BY 1")]
    return shard.totals.actions, rows["sessions"], rows["rejects"], marks


def played(user):
    return Decoded(table([Event(user, 0, "a"), Event(user, 1, "session_end")]), [Reject("bad", "bad", "{")])


def test_bulk_input_reaches_the_disk_with_its_marks_or_not_at_all(parts, monkeypatch):
    monkeypatch.setattr(shard_module, "_REPLAY_DELTAS", 2)
    with BulkEngine(*parts) as engine:
        seen = []
        for user in "abcd":
            engine.commit(played(user), {user: b"mark"})
            seen.append(stored(*parts))
        engine.commit(Decoded(rejects=[Reject("bad", "bad", "}")]), {"e": b"mark"})
    assert seen == [(0, 0, 0, [])] * 2 + [(3, 3, 3, list("abc"))] * 2
    assert stored(*parts) == (4, 4, 5, list("abcde"))


def test_bulk_rejects_do_not_pile_up_in_memory(parts, monkeypatch):
    monkeypatch.setattr(engine_module, "_UNWRITTEN_BYTES", 100_000)
    rejects = [Reject("bad", "bad", random.Random(0).randbytes(100_000).hex())]
    with BulkEngine(*parts) as engine:
        engine.commit(played("a"), {"a": b"mark"})
        engine.commit(Decoded(rejects=rejects), {"b": b"mark"})
        assert stored(*parts) == (1, 1, 2, ["a", "b"])


def test_an_erasure_covers_bulk_rows_that_were_still_in_memory(parts):
    archive = parts[0]
    with BulkEngine(*parts) as engine:
        engine.commit(Decoded.join([played("gone"), played("kept")]))
        engine.commit(Decoded(erasure("gone")))
        with archive.view("sessions") as view:
            assert [rows["user_id"].to_pylist() for rows in view.tables("sessions")] == [["kept"]]


@pytest.mark.parametrize(("user", "known"), [("earlier", True), ("now", True), ("nobody", False)])
def test_forget_knows_the_users_that_an_ingest_has_not_stored_yet(parts, user, known):
    asked = "SELECT 1 FROM erasure_requests"
    with ThreadPoolExecutor(1) as pool, BulkEngine(*parts) as engine:
        engine.commit(played("earlier"))
        answer = pool.submit(forget, *parts, user)
        wait_for(lambda: parts[0].database.connection.execute(asked).fetchall())
        engine.commit(played("now"))
        assert answer.result() is (Found.STORED if known else Found.NOWHERE)
        assert not engine.shard.player(user).known


def test_a_failed_commit_leaves_nothing_and_can_be_repeated(parts):
    archive = parts[0]
    connection = archive.database.connection
    events = Decoded(table([Event(f"u{n}", n, f"a{n}", event_id=str(n)) for n in range(20_000)]))
    with EmbeddedEngine(*parts) as engine:
        (pages,) = connection.execute("PRAGMA page_count").fetchone()
        connection.execute(f"PRAGMA max_page_count = {pages + 2}")
        with pytest.raises(Exception, match="disk is full"):
            engine.commit(events, {"file": b"mark"})
        with pytest.raises(Exception, match="disk is full"):
            engine.probe()
        assert not engine.marks()
        connection.execute("PRAGMA max_page_count = 1000000")
        assert engine.commit(events, {"file": b"mark"}).counts == Counts(20_000, overflow=10_000)
        engine.close_sessions()
    with EmbeddedEngine(*parts) as engine:
        assert (engine.shard.totals.sessions, engine.marks()) == (20_000, {"file": b"mark"})
    assert archive.totals().appended["sessions"] == 20_000


def test_a_folder_has_one_engine_and_one_transport(parts):
    with EmbeddedEngine(*parts), pytest.raises(FolderInUseError, match="Another Playstyle engine"):
        EmbeddedEngine(*parts, wait_seconds=0)
    with pytest.raises(FolderError, match="embedded data"):
        claim_folder(parts[0].database, "kafka")


@pytest.mark.parametrize("running", [False, True])
def test_forget_leaves_no_byte_of_the_user(parts, tmp_path, running):
    transport = EmbeddedTransport(*parts, lambda commit: None)
    transport.start()
    events = [Event(user, 4000 * n, "a") for user in ("to-be-erased", "kept") for n in range(3)]
    transport.submit(Decoded(table(events))).result()
    if not running:
        transport.stop()
    forget(*parts, "to-be-erased")
    if running:
        wait_for(lambda: not transport.player("to-be-erased").known)
        transport.stop()
    with EmbeddedEngine(*parts) as engine:
        assert (engine.shard.player("kept").known, engine.shard.totals.users) == (True, 1)
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"to-be-erased" in path.read_bytes()
    ]
