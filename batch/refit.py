"""One refit: read the archive, fit both models, judge each against the serving one, and publish."""

import logging
import operator
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from filelock import FileLock

from ..models import choice
from ..models.choice import ChoiceModel, Choices
from ..models.strategies.fit import Fit, fit_strategies
from ..models.strategies.model import StrategyModel
from ..models.strategies.sessions import Sessions
from ..models.strategies.settings import StrategySettings
from ..online.model import Model
from ..storage.archive.archive import Archive, View
from ..storage.archive.parts import Part, RowKind
from ..storage.database import Database
from ..storage.models import ModelError, ModelStore
from ..storage.reports import Report, Trigger, Verdict
from . import held_out, shards
from .executors import Executor, executor
from .insights.summary import summarize
from .job import Job, NothingToFitError, RefitError
from .promotion import Holdout
from .shards import Integers

log = logging.getLogger(__name__)

Progress = Callable[[float, float | None], None]


class _Strategies(NamedTuple):
    model: StrategyModel | None  # What is to serve: the candidate if it is promoted.
    fit: Fit | None  # The candidate's, if it is promoted.
    verdict: Verdict | None
    users: Integers
    sessions: int
    shards: Sequence[Any]


class _Asked(NamedTuple):
    """How many families there are to be, as in `Report`."""

    families: int | None
    by_hand: bool


class _Choices(NamedTuple):
    model: ChoiceModel
    verdict: Verdict | None
    users: Integers
    purchases: int


def refit(job: Job, progress: Progress = lambda *_: None, trigger: Trigger = "manual") -> Report:
    """Wait for any other refit on the data folder, then run one. A failure is recorded, and raised."""
    database = Database(job.folder)
    archive, store = Archive(database, job.archive), ModelStore(database)
    with FileLock(job.folder / "refit.lock"):
        started = time.time()
        try:
            appended = archive.totals().appended
            with archive.view("sessions", "purchases") as view, executor(job.refit) as workers:
                serving = store.serving_as_fitted()
                run = _Refit(job, trigger, store, view, appended, workers, serving, progress)
                return run.run(started)
        except (NothingToFitError, ModelError):
            raise
        except Exception as error:
            with suppress(Exception):  # What stopped the refit, such as a full disk, may stop this too.
                store.record(
                    Report.failure(trigger, started, time.time() - started, str(error) or repr(error))
                )
            raise


@dataclass(frozen=True)
class _Refit:
    job: Job
    trigger: Trigger
    store: ModelStore
    view: View
    appended: dict[RowKind, int]
    workers: Executor
    serving: Model
    progress: Progress

    def run(self, started: float) -> Report:
        version = max(self.store.versions(), default=0) + 1
        origin = self.store.report(self.serving.version)
        before = _Asked(origin.families_asked, origin.asked_by_hand) if origin else _Asked(None, False)
        asked = self._families_asked(before)
        strategies = self._fit_strategies(version, asked.families)
        self.progress(2, 4)
        choices = self._fit_choices(version, strategies)
        self.progress(3, 4)
        if strategies.verdict is None and choices.verdict is None:
            raise NothingToFitError
        fit, families = strategies.fit, strategies.model and strategies.model.families
        asked = asked if fit else before
        promoted = fit is not None or choices.model is not self.serving.choice
        model = Model(version, strategies.model, choices.model) if promoted else self.serving
        insights = self._summarize(self.serving if self.store.pinned() else model)
        report = Report(
            outcome="promoted" if promoted else "rejected",
            trigger=self.trigger,
            started_ms=int(started * 1000),
            seconds=time.time() - started,
            version=version if promoted else None,
            seed=self.job.refit.seed,
            users=len(np.union1d(strategies.users, choices.users)),
            sessions=strategies.sessions,
            purchases=choices.purchases,
            strategy_count=len(model.strategies.ids) if model.strategies else 0,
            changes=fit.model.changes if fit else (),
            family_count=len(families.ids) if families else 0,
            family_changes=families.changes if fit and families else (),
            families_asked=asked.families,
            asked_by_hand=asked.by_hand,
            strategies=strategies.verdict,
            choices=choices.verdict,
            trained_through_ms=max(self.view.newest_ms("sessions"), self.view.newest_ms("purchases")),
            appended=(self.appended["sessions"], self.appended["purchases"]),
        )
        if promoted:
            next_id, next_family_id = (fit.next_id, fit.next_family_id) if fit else (1, 1)
            self.store.publish(model, report, next_id, next_family_id, insights)
        else:
            self.store.record(report, insights)
        return report

    def _families_asked(self, before: _Asked) -> _Asked:
        """A service must not undo, within the hour, the families that someone asked for and named."""
        count, manual = self.job.strategies.families, self.trigger == "manual"
        if count is None and before.by_hand and not manual:
            return before
        return _Asked(count, manual and count is not None)

    def _fit_strategies(self, version: int, families: int | None) -> _Strategies:
        serving = self.serving.strategies
        holdout = Holdout() if serving is None else self._holdout("sessions", version)
        load = partial(shards.load_sessions, serving.actions if serving else (), holdout)
        held = self.workers.hold(load, self._parts("sessions"))
        described = list(self.workers.map(shards.describe, held))
        self.progress(1, 4)
        training = [shard for shard, (_, count, _) in zip(held, described, strict=True) if count]
        if not training:
            return _Strategies(serving, None, None, np.empty(0, np.int64), 0, [])
        fit = self._fit(training, families)
        test = Sessions.concatenate([sessions for _, _, sessions in described])
        verdict = Verdict(promoted=True)
        if test.n_sessions:
            verdict = held_out.try_strategies(fit.model, serving, test)
        elif serving is None and self._rehearses("sessions"):
            everything = Sessions.concatenate(list(self.workers.map(operator.call, training)))
            # Families would take most of the time, and fewer users may not bear those asked for.
            job = msgspec.structs.replace(self.job, strategies=self._settings(families=1))
            verdict = held_out.rehearse_strategies(job, everything)
        return _Strategies(
            fit.model if verdict.promoted else serving,
            fit if verdict.promoted else None,
            verdict,
            np.concatenate([keys for keys, _, _ in described]),
            sum(count for _, count, _ in described) + test.n_sessions,
            training,
        )

    def _fit(self, training: Sequence[Any], families: int | None) -> Fit:
        try:
            return fit_strategies(
                training,
                settings=self._settings(families),
                previous=self.serving.strategies,
                next_id=self.store.next_id(),
                next_family_id=self.store.next_family_id(),
                seed=self.job.refit.seed,
                map=self.workers.map,
            )
        except ValueError as error:
            if families is None:
                raise
            raise RefitError(str(error)) from error

    def _settings(self, families: int | None) -> StrategySettings:
        return msgspec.structs.replace(self.job.strategies, families=families)

    def _fit_choices(self, version: int, strategies: _Strategies) -> _Choices:
        serving = self.serving.choice
        holdout = self._holdout("purchases", version) if serving.purchases else Holdout()
        parts = list(self.workers.map(partial(shards.load_purchases, holdout), self._parts("purchases")))
        if not any(part.cut.any() for part in parts):
            return _Choices(serving, None, np.empty(0, np.int64), 0)
        keys, cut = (
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.cut for part in parts]),
        )
        choices = Choices.join([part.choices for part in parts])
        del parts
        pa.default_memory_pool().release_unused()  # The reading threads' heaps are of no use to the fit.
        if strategies.model is not None:
            weights = np.zeros((len(keys), len(strategies.model.ids)), np.float32)
            preferences = partial(shards.preferences, strategies.model, keys)
            for users, theta in self.workers.map(preferences, strategies.shards):
                weights[users] = theta
            choices = replace(choices, strategy_ids=strategies.model.ids, strategies=weights)
        model = choice.fit(choices.before(cut).take_users(cut > 0), self.job.choices, self.job.refit.seed)
        if not serving.purchases and self._rehearses("purchases"):
            verdict = held_out.rehearse_choices(self.job, choices)
        else:
            verdict = held_out.try_choices(model, serving, choices, cut)
        return _Choices(model if verdict.promoted else serving, verdict, keys, len(choices))

    def _rehearses(self, kind: RowKind) -> bool:
        """A service's first model is wanted at once, and its next refit is tested anyway."""
        return self.trigger == "manual" and self.view.rows(kind) <= held_out.REHEARSAL_ROWS

    def _fraction(self, kind: RowKind) -> float:
        limit = self.job.refit.max_sessions if kind == "sessions" else self.job.refit.max_purchases
        return min(1.0, limit / max(self.view.rows(kind), 1))

    def _parts(self, kind: RowKind) -> list[Part]:
        return self.view.parts(kind, fraction=self._fraction(kind))

    def _holdout(self, kind: RowKind, version: int) -> Holdout:
        origin = self.store.report(self.serving.version)
        if origin is None:
            return Holdout()
        new_rows = self.appended[kind] - origin.appended[kind == "purchases"]
        return Holdout.of(origin.trained_through_ms, new_rows * self._fraction(kind), version)

    def _summarize(self, model: Model) -> bytes | None:
        """The web page's summaries. A model is worth serving without them."""
        larger = max(("sessions", "purchases"), key=self.view.rows)
        pairs = (
            (
                self.view.between("sessions", part.low, part.high).read(),
                self.view.between("purchases", part.low, part.high).read(),
            )
            for part in self.view.parts(larger)
        )
        try:
            return summarize(pairs, model)
        except Exception:
            log.exception("The summaries for the web page could not be made")
            return None
