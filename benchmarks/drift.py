"""False alarms on steady simulated streams, and how soon a patch is flagged.

    python -m benchmarks.drift [--quick]

Each stream runs through the engine. A model is fitted once, and every later commit is scored.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from playstyle.batch.job import Job
from playstyle.batch.refit import refit
from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.embedded.engine import EmbeddedEngine
from playstyle.online.engine.settings import SessionSettings
from playstyle.online.monitor.quality import Quality
from playstyle.service.simulator import Scenario, Simulation, json_lines
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore

COMMIT_EVENTS = 20_000  # Few enough that every session is scored.
PATCH_COMMIT_EVENTS = 1_000


class Stream:
    def __init__(self, engine: EmbeddedEngine, quality: Quality) -> None:
        self.engine, self.quality, self.decoder = engine, quality, Decoder()

    def feed(self, tables: Iterator[pa.Table], events: int = COMMIT_EVENTS) -> Iterator[int]:
        """Commit and score, giving the count of sessions in each commit."""
        for table in tables:
            for start in range(0, len(table), events):
                body = json_lines(table.slice(start, events))
                for step in self.engine.commit(self.decoder.decode_body(body)).steps:
                    self.quality.observe(step.sessions, step.purchases)
                    self.quality.score()
                    yield len(step.sessions)


@contextmanager
def fitted(simulation: Simulation, days: float) -> Iterator[Stream]:
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder))
        models = ModelStore(database)
        with EmbeddedEngine(Archive(database), models, SessionSettings()) as engine:
            stream = Stream(engine, Quality(models))
            sum(stream.feed(simulation.run(days=days)))
            refit(Job(database.folder))
            yield stream


def false_alarms(users: int, seed: int, events: int) -> int:
    simulation = Simulation(Scenario(users=users, seed=seed))
    with fitted(simulation, days=3000 / users) as stream:
        sum(stream.feed(simulation.run(events=events)))
        return stream.quality.status().drift_alarms


def sessions_until_alarm(users: int, seed: int) -> int | None:
    """Counted from the patch; None if there was an alarm before it, or none in 10,000 sessions."""
    days = 3000 / users
    simulation = Simulation(Scenario(users=users, seed=seed, patch_day=2 * days))
    with fitted(simulation, days) as stream:
        sum(stream.feed(simulation.run(days=days)))
        if stream.quality.status().drift_alarms:
            return None
        sessions = 0
        for count in stream.feed(simulation.run(days=10_000 / users), PATCH_COMMIT_EVENTS):
            sessions += count
            if stream.quality.status().drift_alarms:
                return sessions
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    seeds, events = (range(1), 200_000) if quick else (range(3), 1_000_000)
    print(f"{'Users':>7}  {f'Alarms in {events:,} steady events':<36}Sessions from the patch to the alarm")
    for users in (2_000,) if quick else (300, 2_000, 20_000):
        alarms = [false_alarms(users, seed, events) for seed in seeds]
        delays = [sessions_until_alarm(users, seed) for seed in seeds]
        print(f"{users:>7,}  {alarms!s:<36}{delays}", flush=True)


if __name__ == "__main__":
    main()
