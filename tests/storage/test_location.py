import re

import httpx
import pytest

from playstyle.storage.archive.archive import Archive
from playstyle.storage.archive.location import Location
from playstyle.storage.archive.settings import ArchiveSettings
from playstyle.storage.database import Database
from support.archive import append, purchase, read, session


def test_a_bucket_is_written_compacted_and_purged(tmp_path, bucket_settings):
    archive = Archive(Database(tmp_path), bucket_settings)

    def objects():
        bucket = bucket_settings.url.split("/")[2]
        listing = httpx.get(f"{bucket_settings.endpoint}/{bucket}", trust_env=False).text
        return re.findall(r"<Key>(studio/.*?\.parquet)</Key>", listing)

    for number in range(8):
        append(archive, [session("u1", number), session("u2", number)])
        archive.maintain(force=True)
    (compacted,) = objects()
    archive.erase(["u1"], 2)
    archive.maintain()
    assert len(objects()) == 1 and objects() != [compacted]
    assert [row["id"] for row in read(archive, "sessions")] == [f"u2-{number}" for number in range(8)]
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("where", ["bucket", "folder"])
def test_a_refit_role_with_an_empty_disk_starts_from_its_own_clusters_files(tmp_path, request, where):
    shared = ArchiveSettings(url=str(tmp_path / "shared"))
    settings = request.getfixturevalue("bucket_settings") if where == "bucket" else shared

    def role(name, cluster="ours"):
        archive = Archive(Database(tmp_path / name), settings)
        archive.join(cluster)
        return archive

    def ids(archive):
        return sorted(row["id"] for row in read(archive, "sessions"))

    first = role("first")
    append(first, [session("u1"), session("u2")], [purchase("u1")])
    first.maintain(force=True)
    second = role("second")
    append(second, [session("u2"), session("u3")])  # What Kafka still holds.
    assert ids(second) == ["u1-0", "u2-0", "u3-0"] and len(read(second, "purchases")) == 1
    second.erase(["u1"], 2)
    second.maintain(force=True)
    assert ids(role("second")) == ["u2-0", "u3-0"]
    assert ids(first) == ["u1-0", "u2-0"]  # Neither touches the other's files.
    assert ids(role("stranger", "theirs")) == []


def test_a_location_is_shown_without_credentials(tmp_path):
    settings = ArchiveSettings(url="gs://name:secret@bucket/path?token=secret", secret_key="secret")
    assert repr(Location.of(tmp_path, settings)) == "gs://bucket/path"
