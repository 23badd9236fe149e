"""Archives of players with known strategies and tastes."""

import numpy as np
import pyarrow as pa

from playstyle.batch.job import Job
from playstyle.models.strategies.model import StrategyModel
from playstyle.online.model import Model
from playstyle.online.schema import PURCHASES, SESSIONS
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from playstyle.storage.reports import Report
from support.archive import purchase, session

WEIGHTS = {"hat": 2.0, "cape": 1.0, "boots": 0.0, "wig": -1.0, "scarf": -2.0}
STRATEGIES = StrategyModel(
    ("s1", "s2"),
    ("first", "second"),
    ("a", "b"),
    np.arange(1.0, 9).reshape(2, 2, 2),
    np.ones(2),
    np.full(2, 0.5),
)


def publish(store, version, strategies=STRATEGIES, next_id=3, next_family_id=1):
    report = Report(outcome="promoted", trigger="manual", started_ms=version, seconds=0, version=version)
    store.publish(Model(version, strategies), report, next_id, next_family_id)


def played(population, users, seed, recorded_ms=1, strategies=None):
    """A table of sessions by new users, and each session's true strategy."""
    rng = np.random.default_rng(seed)
    if strategies is None:
        sessions, labels = population.draw(users, rng, mean_sessions=4)
    else:
        labels = rng.choice(strategies, users * 4)
        sessions = population.play(labels, np.full(users, 4), rng)
    rows = [
        session(f"u{seed}.{user}", number, actions, recorded_ms=recorded_ms)
        for user, own in enumerate(sessions.to_users())
        for number, actions in enumerate(own)
    ]
    return pa.Table.from_pylist(rows, schema=SESSIONS), labels


def bought(weights, users, seed, recorded_ms=1):
    """A table of five purchases each, by logit from offers of three. The users are those of `played`."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        for number in range(5):
            offered = rng.choice(list(weights), 3, replace=False).tolist()
            item = max(offered, key=lambda name: weights[name] + rng.gumbel())
            rows.append(purchase(f"u{seed}.{user}", number, item, offered, recorded_ms=recorded_ms))
    return pa.Table.from_pylist(rows, schema=PURCHASES)


class Folder:
    def __init__(self, path, **settings):
        self.job = Job(path, **settings)
        self.archive = Archive(Database(path), self.job.archive)
        self.models = ModelStore(self.archive.database)
