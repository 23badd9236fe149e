from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from playstyle.batch import refit as refit_module
from playstyle.batch.job import NothingToFitError, RefitError
from playstyle.batch.refit import refit
from playstyle.batch.settings import RefitSettings
from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.settings import StrategySettings
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population
from playstyle.online.model_inputs import to_sessions
from playstyle.storage.archive.settings import ArchiveSettings
from playstyle.storage.models import names_in_use
from support.archive import append, purchase, session
from support.refit import WEIGHTS, Folder, bought, played

POPULATION = Population.plant(4, np.random.default_rng(1))


def ids_of(model, table):
    return np.array(model.strategies.ids)[infer(model.strategies, to_sessions(table)).phi.argmax(axis=1)]


@pytest.fixture
def fitted(tmp_path, request):
    folder = Folder(tmp_path, archive=ArchiveSettings(part_megabytes=0.2))
    folder.sessions, folder.labels = played(POPULATION, 300, 1, strategies=[0, 1, 2])
    folder.archive.append(folder.sessions, bought(WEIGHTS, 300, 1))
    folder.archive.maintain(force=True)
    folder.first = refit(folder.job, trigger=getattr(request, "param", "first"))
    return folder


def add_more(folder, strategies=(0, 1, 2), users=150):
    sessions, labels = played(POPULATION, users, 2, recorded_ms=2, strategies=strategies)
    folder.archive.append(sessions, bought(WEIGHTS, users, 2, recorded_ms=2))
    return sessions, labels


@pytest.mark.parametrize("fitted", ["manual"], indirect=True)
def test_the_first_refit_finds_what_was_planted(fitted):
    report, model = fitted.first, fitted.models.serving()
    assert (report.version, report.users, report.sessions, report.purchases) == (1, 300, 1200, 1500)
    found = np.unique(ids_of(model, fitted.sessions), return_inverse=True)[1]
    assert len(model.strategies.ids) == 3 and adjusted_rand(found, fitted.labels) > 0.9
    assert model.choice.predict(["hat", "boots"]).probabilities["hat"] == pytest.approx(0.88, abs=0.05)
    for verdict in report.strategies, report.choices:
        assert verdict.users == 60 and verdict.candidate_loss < verdict.baseline_loss
    assert report.choices.baseline_loss == pytest.approx(np.log(3))
    assert fitted.models.history() == [report] and fitted.models.insights()


def test_ids_and_names_last_and_a_new_strategy_gets_a_new_id(fitted):
    before = fitted.models.serving()
    fitted.models.rename("s2", "Explorers")
    new, labels = add_more(fitted, strategies=[0, 1, 2, 3], users=60)
    report = refit(Folder(fitted.job.folder, refit=RefitSettings(seed=7)).job)
    after = fitted.models.serving()
    assert np.mean(ids_of(before, fitted.sessions) == ids_of(after, fitted.sessions)) >= 0.98
    assert np.mean(ids_of(after, new)[labels == 3] == "s4") > 0.9
    assert after.strategies.names[after.strategies.ids.index("s2")] == "Explorers"
    assert [(change.kind, change.id) for change in report.changes] == [("birth", "s4")]
    assert report.strategies.candidate_loss < report.strategies.serving_loss

    fitted.models.rollback()
    refit(fitted.job)
    assert set(fitted.models.serving().strategies.ids) == {"s1", "s2", "s3", "s5"}


def asking(folder, families):
    return Folder(folder.job.folder, strategies=StrategySettings(families=families)).job


def test_automatic_refits_keep_a_count_of_families_that_a_command_asked_for(fitted):
    refit(asking(fitted, 1))
    for _ in range(2):
        report = refit(fitted.job, trigger="period")
        assert (report.family_count, report.families_asked, report.family_changes) == (1, 1, ())
    assert refit(fitted.job).families_asked is None
    assert refit(fitted.job, trigger="period").families_asked is None


def test_a_count_from_the_services_settings_goes_with_the_setting(fitted):
    assert refit(asking(fitted, 2), trigger="period").family_count == 2
    assert refit(fitted.job, trigger="period").families_asked is None


def test_family_ids_are_not_reused_after_a_rollback(fitted):
    def born():
        return {change.id for change in refit(asking(fitted, 3)).family_changes if change.kind == "birth"}

    refit(asking(fitted, 1))
    first = born()
    fitted.models.rollback()
    second = born()
    assert len(first) >= 2 and len(second) >= 2 and not first & second


def test_a_count_that_the_data_cannot_bear_is_a_plain_failure(fitted, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Too few sessions for 8 families.")

    monkeypatch.setattr(refit_module, "fit_strategies", refuse)
    with pytest.raises(RefitError, match="Too few"):
        refit(asking(fitted, 8))
    assert fitted.models.history()[0].error.startswith("Too few") and fitted.models.serving().version == 1


def test_a_default_name_can_be_restored_after_a_refit(fitted):
    for id_ in "s1", "f1":
        fitted.models.rename(id_, "Explorers")
    refit(fitted.job)
    assert list(names_in_use(fitted.models.serving()).values()).count("Explorers") >= 2
    for id_ in "s1", "f1":
        fitted.models.rename(id_, "")
    assert "Explorers" not in names_in_use(fitted.models.serving()).values()


def test_the_test_rows_are_new_and_the_candidate_does_not_see_them(fitted, monkeypatch):
    seen = []
    fit = refit_module.fit_strategies

    def watched(shards, **options):
        seen.append(sum(shard().n_sessions for shard in shards))
        return fit(shards, **options)

    monkeypatch.setattr(refit_module, "fit_strategies", watched)
    assert refit(fitted.job).strategies.users == 0  # Nothing new: the serving model saw it all.
    add_more(fitted)
    report = refit(fitted.job)
    assert 15 < report.strategies.users < 50
    assert report.users == 450
    assert seen == [1200, 1800 - 4 * report.strategies.users]
    assert fitted.models.serving().choice.purchases == 2250 - report.choices.observations < 2250
    assert report.strategies.candidate_loss < report.strategies.baseline_loss
    assert report.choices.candidate_loss < report.choices.baseline_loss


def spoil_strategies(monkeypatch):
    fit = refit_module.fit_strategies

    def spoilt(*arguments, **options):
        good = fit(*arguments, **options)
        return replace(good, model=replace(good.model, eta=good.model.eta**0.5))

    monkeypatch.setattr(refit_module, "fit_strategies", spoilt)


def spoil_choices(monkeypatch):
    fit = refit_module.choice.fit
    backwards = refit_module.shards.to_choices(bought({k: -w for k, w in WEIGHTS.items()}, 100, 3))
    monkeypatch.setattr(refit_module.choice, "fit", lambda _, *options: fit(backwards, *options))


def test_a_worse_candidate_is_dropped_and_each_model_is_judged_alone(fitted, monkeypatch):
    first = fitted.models.serving()
    add_more(fitted)
    spoil_strategies(monkeypatch)
    with monkeypatch.context() as both:
        spoil_choices(both)
        report = refit(fitted.job)
    assert (report.outcome, report.version, fitted.models.versions()) == ("rejected", None, [1])

    report = refit(fitted.job)
    second = fitted.models.serving()
    assert not report.strategies.promoted and report.choices.promoted and second.version == 2
    assert np.array_equal(second.strategies.eta, first.strategies.eta)
    assert second.choice.purchases > first.choice.purchases


def test_a_failure_is_recorded_and_the_old_model_serves(fitted):
    next(fitted.job.folder.glob("archive/sessions/*")).unlink()
    with pytest.raises(OSError, match="archive file"):
        refit(fitted.job)
    assert fitted.models.history()[0].outcome == "failed" and fitted.models.serving().version == 1


@pytest.mark.parametrize(
    ("sessions", "purchases"),
    [
        ([session("u1", actions=["only"])], []),
        ([], [purchase("u1")]),
        ([], [purchase("u1", item=None)]),
        ([], [purchase("u1", offered=None)]),
        ([session("u1")], [purchase("u2", item=None, offered=None)]),
    ],
)
def test_the_smallest_logs_give_a_model(tmp_path, sessions, purchases):
    folder = Folder(tmp_path)
    append(folder.archive, sessions, purchases)
    assert [refit(folder.job).version for _ in range(2)] == [1, 2]
    model = folder.models.serving()
    assert (model.strategies is not None) == bool(sessions)
    prediction = model.choice.predict(["hat", "cape"])
    assert sum(prediction.probabilities.values()) + (prediction.no_purchase or 0) == pytest.approx(1)


def test_an_archive_with_only_erased_users_has_nothing_to_fit(tmp_path):
    folder = Folder(tmp_path)
    append(folder.archive, [session("u1")], [purchase("u1")])
    folder.archive.erase(["u1"], 2)
    with pytest.raises(NothingToFitError):
        refit(folder.job)
    assert folder.models.history() == []


def test_the_blind_guess_counts_declining_as_an_option(tmp_path):
    folder = Folder(tmp_path)
    append(
        folder.archive,
        purchases=[purchase(f"u{u}", n, "hat" if n % 2 else None) for u in range(30) for n in range(5)],
    )
    assert refit(folder.job).choices.baseline_loss == pytest.approx(np.log(3))


def test_past_the_limit_a_refit_takes_a_sample(fitted):
    report = refit(Folder(fitted.job.folder, refit=RefitSettings(max_sessions=400, max_purchases=300)).job)
    assert 300 < report.sessions < 500 and 200 < report.purchases < 400


def test_purchases_are_fitted_with_their_buyers_strategies(tmp_path):
    folder = Folder(tmp_path, archive=ArchiveSettings(part_megabytes=0.1))
    tables = [played(POPULATION, 150, seed, strategies=[seed])[0] for seed in (0, 1)]
    tastes = [WEIGHTS, {item: -weight for item, weight in WEIGHTS.items()}]
    folder.archive.append(
        pa.concat_tables(tables), pa.concat_tables(bought(tastes[k], 150, k) for k in (0, 1))
    )
    refit(folder.job)
    model = folder.models.serving()
    hats = [
        model.choice.predict(["hat", "scarf"], strategies={ids_of(model, table)[0]: 1.0}).probabilities["hat"]
        for table in tables
    ]
    assert hats[0] > 0.8 and hats[1] < 0.2
