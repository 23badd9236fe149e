from dataclasses import replace

import numpy as np
import pytest

from playstyle.storage import models
from playstyle.storage.database import Database
from playstyle.storage.model_entries import SupersededError, UnconfirmedError
from playstyle.storage.models import ModelError, ModelStore
from support.families import grouped
from support.refit import STRATEGIES, publish


@pytest.fixture
def store(tmp_path):
    return ModelStore(Database(tmp_path))


def test_version_zero_serves_until_another_process_publishes(store, tmp_path):
    assert store.serving().version == 0 and store.serving().strategies is None and store.get(1) is None
    publish(ModelStore(Database(tmp_path)), 1)
    model = store.serving()
    assert model.version == 1 and np.array_equal(model.strategies.eta, STRATEGIES.eta)
    store.record(store.history()[0])
    assert store.serving() is model


def test_a_version_number_is_given_once(store):
    publish(store, 1, next_id=4)
    with pytest.raises(SupersededError):
        publish(store, 1, next_id=9)
    assert store.next_id() == 4


def test_pins_and_rollbacks(store):
    for version in 1, 2, 3:
        publish(store, version)
    assert store.rollback() == store.serving().version == 2
    publish(store, 4)
    assert store.serving().version == 4
    assert store.rollback() == 2
    store.pin(3)
    publish(store, 5)
    assert store.serving().version == 3
    assert store.rollback() == store.pinned() == 2
    store.unpin()
    assert store.serving().version == 2
    store.rollback()
    for refused in store.rollback, lambda: store.pin(9):
        with pytest.raises(ModelError):
            refused()


def test_old_versions_go_but_not_the_pinned_one(store, monkeypatch):
    monkeypatch.setattr(models, "KEPT_VERSIONS", 3)
    monkeypatch.setattr(models, "KEPT_REPORTS", 4)
    publish(store, 1)
    store.pin(1)
    for version in range(2, 8):
        publish(store, version)
    assert store.versions() == [1, 5, 6, 7] and store.report(1).version == 1
    assert [report.version for report in store.history()] == [7, 6, 5, 4]


def test_a_name_follows_its_strategy_through_a_merge_and_a_rollback(store):
    publish(store, 1)
    store.rename("s2", "  <b>Big\tspenders</b> ")
    assert store.serving().strategies.names == ("first", "<b>Big spenders</b>")
    publish(store, 2, replace(STRATEGIES, ids=("s1", "s3"), merged={"s2": "s1"}))
    assert store.serving().strategies.names == ("<b>Big spenders</b>", "second")
    store.rename("s1", "Everyone")
    store.rollback()
    assert store.serving().strategies.names == ("Everyone", "<b>Big spenders</b>")
    store.pin(2)
    store.rename("s1", "")
    assert store.serving().strategies.names == ("first", "second")


def test_a_familys_name_passes_to_no_other_and_returns_with_a_rollback(store):
    publish(store, 1, grouped(STRATEGIES, [0, 1]), next_family_id=3)
    store.rename("f2", "Builders")
    assert store.serving().strategies.families.names == ("Clan 1", "Builders")
    assert store.serving().strategies.names == STRATEGIES.names
    publish(store, 2, grouped(STRATEGIES, [0, 0], merged={"f2": "f1"}), next_family_id=5)
    assert store.serving().strategies.by_family.names == ("Clan 1",)
    store.rollback()
    assert store.serving().strategies.families.names == ("Clan 1", "Builders")
    publish(store, 3, grouped(STRATEGIES, [0, 0], merged={"f2": "f1"}), next_family_id=3)
    assert store.next_family_id() == 5


def test_a_family_of_one_strategy_goes_by_its_name_until_it_has_its_own(store):
    publish(store, 1, grouped(STRATEGIES, [0, 0]))
    store.rename("s1", "Farmers")
    assert store.serving().strategies.families.names == ("Clan 1",)
    publish(store, 2, grouped(STRATEGIES, [1, 0]))
    assert store.serving().strategies.families.names == ("Clan 1", "Farmers")
    store.rename("f2", "Growers")
    assert store.serving().strategies.families.names == ("Clan 1", "Growers")


@pytest.mark.parametrize(
    ("strategy", "name"), [("s9", "x"), ("s1", "x" * 81), ("s1", "\x1b[2J"), ("s1", "\ud800")]
)
def test_bad_names_are_refused(store, strategy, name):
    publish(store, 1)
    with pytest.raises(ModelError):
        store.rename(strategy, name)


def test_in_a_stopped_cluster_folder_a_change_is_only_queued(store):
    publish(store, 1)
    store.entries.expect_source()
    with pytest.raises(UnconfirmedError, match="queued"):
        store.rename("s1", "Later")
    assert store.names() == {} and store.entries.next_queued()[1] == {"name/s1": b"Later"}
