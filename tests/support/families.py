"""Models whose families are set by hand, so that a test does not depend on how a fit groups strategies."""

import shutil
from dataclasses import replace

import numpy as np

from playstyle.batch.insights.summary import summarize
from playstyle.models.strategies.families import Families
from playstyle.online.user_keys import KEY_SPACE
from playstyle.storage.archive.archive import Archive
from playstyle.storage.database import Database
from playstyle.storage.models import ModelStore
from playstyle.storage.reports import Report


def grouped(model, of_strategy, stability=None, merged=None):
    """The families are f1, f2 and so on, named "Clan 1", "Clan 2"."""
    numbers = range(1, max(of_strategy) + 2)
    ids, names = tuple(f"f{n}" for n in numbers), tuple(f"Clan {n}" for n in numbers)
    stability = np.array(stability or [np.nan] * len(ids))
    return replace(model, families=Families(ids, names, np.array(of_strategy), stability, merged or {}))


def in_two(model):
    """The rarest strategy is f2, of unknown stability. All the others are f1."""
    assert len(model.ids) > 2
    return grouped(model, (np.arange(len(model.ids)) == model.shares.argmin()).astype(int), [0.912, np.nan])


def in_one(model):
    return grouped(model, [0] * len(model.ids))


def regrouped_copy(source, folder, regroup):
    """Copy a data folder, and publish `regroup` of its strategies there, with a summary. Gives the store."""
    database = Database(shutil.copytree(source, folder))
    store = ModelStore(database)
    model = store.serving()
    model = replace(model, version=model.version + 1, strategies=regroup(model.strategies))
    with Archive(database).view("sessions", "purchases") as view:
        tables = tuple(view.between(kind, 0, KEY_SPACE - 1).read() for kind in ("sessions", "purchases"))
    report = Report(outcome="promoted", trigger="manual", started_ms=1, seconds=0, version=model.version)
    store.publish(model, report, 1, insights=summarize([tables], model))
    return store
