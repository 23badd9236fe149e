import pyarrow as pa
import pytest
from kafka import TopicPartition

from playstyle.consumers.kafka.archiver import Archiver
from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.writer import Records, Writer
from playstyle.consumers.kafka.json_rows import to_json
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from playstyle.online.user_keys import user_key
from playstyle.storage.archive.archive import Archive
from playstyle.storage.archive.parts import SCHEMAS
from playstyle.storage.archive.settings import ArchiveSettings
from playstyle.storage.database import Database
from support.archive import purchase, read, reject, session
from support.service import wait_for


@pytest.fixture
def role(kafka_settings, tmp_path):
    """Starts an archiver on a named folder."""
    archivers = []

    def start(name, observer=None):
        archive = Archive(Database(tmp_path / name), ArchiveSettings(reject_retention_days=0))
        archivers.append(Archiver(kafka_settings, archive, observer))
        archivers[-1].start()
        return archivers[-1], archive

    yield start
    for archiver in archivers:
        archiver.stop()


@pytest.fixture
def writer(kafka_settings):
    ensure_topics(kafka_settings)
    with Writer(kafka_settings, kafka_settings.prefix) as writer:
        yield writer


def rows(settings, kind, some):
    table = pa.Table.from_pylist(some, schema=SCHEMAS[kind])
    return Records(f"{settings.prefix}.{kind}", table["user_id"], to_json(table))


def test_each_record_is_archived_once_through_a_failed_commit_and_a_restart(role, writer, kafka_settings):
    bought, seen = purchase("u1", category="rare", prices=[1.0, 2.0], features=[("size", [3.0, 4.0])]), []
    archiver, archive = role("refit", lambda sessions, _: seen.append(len(sessions or ())))
    failures, erase_keys = [OSError("the disk is full")], archive.erase_keys

    def failing(entries):  # Comes after the rows and before the positions.
        if failures and archive.totals().appended["sessions"]:
            raise failures.pop()
        erase_keys(entries)

    archive.erase_keys = failing
    writer.write(
        [
            rows(kafka_settings, "sessions", [session(f"u{n}") for n in range(10)]),
            Records.of(Topics(kafka_settings).sessions, [(b"u1", b"not ours"), (b"u2", b"{}")]),
            rows(kafka_settings, "purchases", [bought]),
            rows(kafka_settings, "rejects", [reject("first")]),
        ]
    )
    wait_for(lambda: sum(archive.totals().appended.values()) == 12)
    archiver.stop()
    assert not failures and sum(seen) == 10

    writer.write([rows(kafka_settings, "rejects", [reject("second", "u3")])])
    archiver, archive = role("refit")
    wait_for(lambda: archiver.status().ready and archive.totals().appended["rejects"] > 1)
    assert archive.totals().appended == {"sessions": 10, "purchases": 1, "rejects": 2}
    assert read(archive, "purchases") == [bought]

    writer.write([Records.of(Topics(kafka_settings).erasures, [(user_key("u3").to_bytes(8), b"2")])])
    standby, rebuilt = role("empty")
    wait_for(lambda: standby.status().ready and archive.totals().last_erasure_ms)
    for each in archive, rebuilt:
        assert {row["user_id"] for row in read(each, "sessions")} == {f"u{n}" for n in range(10)} - {"u3"}
        assert [row["raw"] for row in read(each, "rejects")] == ["first"]


def test_records_that_expired_unread_are_counted_and_the_rest_archived(role, writer, kafka_settings):
    writer.write([rows(kafka_settings, "rejects", [reject("read")])])
    archiver, archive = role("refit")
    wait_for(lambda: read(archive, "rejects"))
    archiver.stop()
    partition = TopicPartition(Topics(kafka_settings).rejects, 0)
    ends = writer.write([rows(kafka_settings, "rejects", [reject("expired")])])
    writer.write([rows(kafka_settings, "rejects", [reject("kept")])])
    with clients.admin(kafka_settings) as admin:
        admin.delete_records({partition: ends[partition]})
    archiver, archive = role("refit")
    wait_for(lambda: len(read(archive, "rejects")) > 1)
    assert [row["raw"] for row in read(archive, "rejects")] == [
        "read",
        "kept",
    ] and archiver.status().gaps == 1


def test_one_role_leads_and_another_takes_over(role, kafka_settings):
    archivers = [role(name)[0] for name in ("first", "second")]

    def members():
        with clients.admin(kafka_settings) as admin:
            (group,) = admin.describe_groups([f"{kafka_settings.prefix}.refit"]).values()
        return len(group["members"]) if group["group_state"] == "Stable" else 0

    wait_for(lambda: all(archiver.status().ready for archiver in archivers) and members() == 2)
    wait_for(lambda: sum(archiver.leading() for archiver in archivers) == 1)
    standby, leader = sorted(archivers, key=Archiver.leading)
    leader.stop()
    wait_for(standby.leading)
    assert not leader.leading()
