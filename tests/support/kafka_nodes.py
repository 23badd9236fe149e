"""Kafka transports that run in the test's own process, and a few users to play on them."""

import itertools
import json
import threading
from contextlib import closing

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.kafka.client.group import Membership
from playstyle.consumers.kafka.topics import Topics
from playstyle.consumers.kafka.transport import KafkaTransport
from playstyle.consumers.transport import UnavailableError
from playstyle.online.counts import Counts
from playstyle.online.model import Model
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from support.service import wait_for

USERS = ["ada", "bob", "cyd", "dee", "eve", "fay"]
clock = itertools.count(1_700_000_000)


class Node(KafkaTransport):
    def __init__(self, settings, sessions, folder, role, observer=lambda commit: None):
        self.folder, self.counts, self.followed = folder, Counts(), []
        self.observer, database = observer, Database(folder)
        super().__init__(
            settings,
            sessions,
            database,
            ModelStore(database),
            Decoder(),
            self.count,
            role,
            self.followed.append,
        )
        self.start()

    def count(self, commit):
        self.counts += commit.counts
        self.observer(commit)

    @property
    def lag_sample(self):
        return self._watch.sample

    def actions(self, users=USERS):
        """Each user's count, or None while any is being restored."""
        try:
            return [self.player(user).answer(Model()).actions for user in users]
        except UnavailableError:
            return None

    def shows(self, count):
        wait_for(lambda: self.actions() == [count] * len(USERS), what=f"{count} actions each")

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("playstyle.db*"))


def actions(users=USERS, name="jump"):
    return [{"user_id": user, "timestamp": next(clock), "event": name} for user in users]


def decoded(events):
    return Decoder().decode_body(json.dumps(events).encode())


def idle_member(settings):
    """Takes its share of the partitions, and does nothing with them."""
    topics = Topics(settings)
    member = Membership(
        settings, topics.group, {topics.input: [], topics.routed: []}, "idle", threading.Event()
    )
    wait_for(lambda: member.poll() or member.assignment)
    return closing(member)
