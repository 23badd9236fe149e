"""Files, HTTP and Kafka behind one interface, so that one test runs on all three."""

import itertools
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress

from playstyle.service import ingestion
from playstyle.service.exports import Exporter
from playstyle.service.metrics import OUTCOMES
from playstyle.service.settings import load
from playstyle.storage.database import Database
from support import kafka
from support.service import Service, wait_for
from support.service_games import NO_REFITS
from support.telemetry import lines

INLETS = ["files", "http", "kafka"]


class Files:
    """Each upload is a file, and each `send` a run of `ingest`."""

    def __init__(self, folder, env):
        self.folder = folder
        self.env = NO_REFITS | env
        self.settings = load(None, self.env, {"data": str(folder / "data")})
        self._numbers = itertools.count()

    def send(self, *uploads):
        """Each upload is a list of records. Returns what became of them, once they are committed."""
        paths = [self.folder / f"{next(self._numbers)}.jsonl" for _ in uploads]
        for path, upload in zip(paths, uploads, strict=True):
            path.write_bytes(lines(upload))
        return self.ingest(paths)

    def ingest(self, paths):
        result = ingestion.ingest(paths, self.settings, lambda *_: None)
        assert result.error is None
        counts = Counter({outcome: getattr(result.counts, outcome) for outcome in OUTCOMES})
        # A file whose bytes were read before does not reach the engine.
        return +(counts + Counter(duplicate=result.skipped))

    def restart(self):
        """Each run starts from the disk anyway."""

    def export(self, kind, *users):
        exporter = Exporter(Database(self.settings.folder), self.settings, lambda *_: None)
        rows = [row for table in getattr(exporter, kind)().tables for row in table.to_pylist()]
        return [row for row in rows if not users or row["user_id"] in users]

    def settled(self, read, expected):
        """What `read` gives once the archive has had time to follow."""
        return read()


class Http(Files):
    """Each upload is a request."""

    def __init__(self, folder, env):
        super().__init__(folder, env)
        self.service = Service(self.settings.folder, env=self.env)

    def send(self, *uploads):
        counts = Counter()
        for upload in uploads:
            answer = self.service.http.post("/v1/events", content=lines(upload)).raise_for_status().json()
            counts += Counter({outcome: answer[outcome] for outcome in OUTCOMES})
        return counts

    def restart(self):
        self.service.kill()
        self.service.start()


class Kafka(Http):
    """Each upload is a record with no key, and they go to the topic's partitions in turn."""

    def __init__(self, folder, env, broker, partitions):
        self.kafka = kafka.quick_settings(broker, folder.name.replace("_", "-"))
        kafka.create_topic(self.kafka, partitions=partitions)
        super().__init__(folder, env | kafka.environment(self.kafka))

    def counts(self):
        return Counter(
            {o: int(self.service.metric("playstyle_events_total", outcome=o) or 0) for o in OUTCOMES}
        )

    def send(self, *uploads):
        before = self.counts()
        kafka.produce(self.kafka, map(lines, uploads))
        self.service.wait_for(lambda: (self.counts() - before).total() >= sum(map(len, uploads)))
        return self.counts() - before

    def settled(self, read, expected):
        with suppress(AssertionError):
            wait_for(lambda: read() == expected, 30)
        return read()


def make_inlet(name, request, env=None, partitions=3):
    folder = request.getfixturevalue("tmp_path_factory").mktemp(f"inlet-{name}")
    if name == "kafka":
        return Kafka(folder, env or {}, request.getfixturevalue("broker"), partitions)
    return (Files if name == "files" else Http)(folder, env or {})


@contextmanager
def running(inlet):
    with inlet.service if isinstance(inlet, Http) else nullcontext():
        yield inlet
