"""Both transports, run in the test's own process, with one way to see what they have published."""

import itertools
import json
import sqlite3
from contextlib import closing
from unittest import mock

import msgspec

from playstyle.consumers.embedded.transport import EmbeddedTransport
from playstyle.consumers.kafka.client.reader import read_all
from playstyle.consumers.kafka.json_rows import to_json
from playstyle.consumers.kafka.outputs import read_erasures
from playstyle.consumers.kafka.topics import Topics
from playstyle.consumers.kafka.worker import Worker
from playstyle.online.counts import Counts
from playstyle.online.engine.settings import SessionSettings
from playstyle.online.user_keys import user_key
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import FILE_NAME, Database
from playstyle.storage.models import ModelStore
from support.kafka import outputs, records
from support.kafka_cluster import latest
from support.kafka_nodes import Node, decoded
from support.service import wait_for


class Harness:
    """`transport` and `models` are those of the latest start, and `commits` those of every start."""

    def __init__(self, folder, **sessions):
        self.sessions, self.commits = SessionSettings(**sessions), []
        self._folders = (folder / str(number) for number in itertools.count())

    def start(self, folder=None):
        self.folder = folder or next(self._folders)
        self.transport = self._started()
        self.models = ModelStore(Database(self.folder))
        wait_for(lambda: self.transport.status().ready)

    def restart(self):
        self.transport.stop()
        self.start(self.folder)

    @property
    def counts(self):
        return sum((commit.counts for commit in self.commits), Counts())

    def send(self, *events):
        """Gives the acknowledgement, once the engine has also run the events."""
        before = self.counts.received
        acknowledged = self.transport.submit(decoded(events)).result()
        wait_for(lambda: self.counts.received >= before + acknowledged.received)
        return acknowledged

    def answer(self, user):
        return self.transport.player(user).answer(self.models.serving())

    def published(self, kind, count):
        """The latest revisions as JSON, by user and time, once there are at least `count`."""
        wait_for(lambda: len(self.rows(kind)) >= count, what=f"{count} {kind}")
        return sorted(
            self.rows(kind), key=lambda row: (row["user_id"], row.get("start", row.get("timestamp")))
        )


class Embedded(Harness):
    def _started(self):
        database = Database(self.folder)
        self._archive = Archive(database)
        transport = EmbeddedTransport(self._archive, ModelStore(database), self.sessions, self.commits.append)
        transport.start()
        return transport

    def crash(self):
        """Go on from what is on the disk now, without what stopping would add."""
        folder = next(self._folders)
        folder.mkdir()
        with (
            closing(sqlite3.connect(self.folder / FILE_NAME)) as source,
            closing(sqlite3.connect(folder / FILE_NAME)) as copy,
        ):
            source.backup(copy)
        self.transport.stop()
        self.start(folder)

    def rows(self, kind):
        with self._archive.snapshot(kind) as view:
            return [json.loads(row) for table in view.tables(kind) for row in to_json(table).to_pylist()]

    def assignments(self):
        """Each user's last."""
        found = {}
        for step in (step for commit in self.commits for step in commit.steps):
            for user in step.erased:
                found.pop(user, None)
            for group in step.standings:
                found |= {answer.user_id: msgspec.to_builtins(answer) for answer in group.answers()}
        return found


class Kafka(Harness):
    def __init__(self, folder, settings, **sessions):
        super().__init__(folder, **sessions)
        self._settings, self._topics = settings, Topics(settings)

    def _started(self):
        return Node(self._settings, self.sessions, self.folder, "all", self.commits.append)

    def crash(self):
        """Go on with an empty disk, and without the last commit and checkpoint."""
        with mock.patch.object(Worker, "finish"):
            self.transport.stop()
        self.start()

    def rows(self, kind):
        """As a reader of the topic holds them, who applies revisions and the ledger of erasures."""
        ledger = read_all(self._settings, self._topics.erasures)
        cutoffs = dict(entry for batch in ledger for entry in read_erasures(batch))
        rows = [
            row
            for row in outputs(self._settings, kind)
            if row["user_id"] is None or row["recorded_ms"] >= cutoffs.get(user_key(row["user_id"]), 0)
        ]
        return rows if kind == "rejects" else latest(rows, kind)

    def assignments(self):
        """Each user's last."""
        last = dict(records(self._settings, self._topics.assignments))
        return {user.decode(): json.loads(answer) for user, answer in last.items() if answer}
