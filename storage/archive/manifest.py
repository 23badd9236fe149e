"""A copy of the list of files, kept beside them, from which a refit role with an empty disk starts.

The refit roles of a cluster may share one `archive.url`. Each writes under a folder of its own there.
"""

import sqlite3
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ...online.formats import check_format
from .location import Location
from .parts import File

FORMAT_VERSION = 1
_NAME = "manifest.json"

TABLES = "CREATE TABLE IF NOT EXISTS archive_member (cluster TEXT NOT NULL, folder TEXT NOT NULL);"


class Member(NamedTuple):
    cluster: str
    folder: str


class _Format(msgspec.Struct):
    format: int


class Manifest(_Format):
    member: Member
    files: list[File]


def member(connection: sqlite3.Connection) -> Member | None:
    row = connection.execute("SELECT * FROM archive_member").fetchone()
    return row and Member(*row)


def enrol(connection: sqlite3.Connection, cluster: str) -> None:
    if not connection.execute("UPDATE archive_member SET cluster = ?", (cluster,)).rowcount:
        connection.execute("INSERT INTO archive_member VALUES (?, ?)", (cluster, uuid.uuid4().hex[:12]))


def write(location: Location, owner: Member, files: Sequence[File]) -> None:
    manifest = Manifest(FORMAT_VERSION, owner, list(files))
    location.put(f"{owner.folder}/{_NAME}", msgspec.json.encode(manifest))


def freshest(location: Location, cluster: str) -> Manifest | None:
    """Of the cluster's manifests, the one with the newest rows."""
    manifests = []
    for data in location.get_from_folders(_NAME):
        check_format("The archive's manifest", msgspec.json.decode(data, type=_Format).format, FORMAT_VERSION)
        manifests.append(msgspec.json.decode(data, type=Manifest))
    ours = [each for each in manifests if each.member.cluster == cluster and each.files]
    return max(ours, key=lambda each: max(file.newest_ms for file in each.files), default=None)
