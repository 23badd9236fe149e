"""An id has leaked into an action's name, so that most names occur once."""

import itertools
import pickle

import numpy as np
import pyarrow as pa
import pytest

from playstyle.batch import shards
from playstyle.batch.evaluation import choices_data
from playstyle.batch.insights import summary
from playstyle.batch.promotion import Holdout
from playstyle.batch.refit import refit
from playstyle.models.strategies import StrategySettings, infer
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population
from playstyle.online import model_inputs
from playstyle.online.model_inputs import MAX_NAMES, to_pooled_sessions, to_sessions
from playstyle.online.monitor.quality import Quality
from playstyle.online.schema import SESSIONS
from playstyle.service.commands.evaluate_strategies import _read_sessions
from playstyle.storage.archive.settings import ArchiveSettings
from support.archive import session
from support.refit import STRATEGIES, WEIGHTS, Folder, bought, played

POPULATION = Population.plant(3, np.random.default_rng(1))
ids = itertools.count()


def leaked(count):
    return [f"match_{next(ids)}" for _ in range(count)]


def with_actions(table, more):
    rows = [row | {"actions": row["actions"] + more()} for row in table.to_pylist()]
    return pa.Table.from_pylist(rows, schema=SESSIONS)


def table_of(users):
    rows = [session(f"u{user}", 0, actions) for user, actions in enumerate(users)]
    return pa.Table.from_pylist(rows, schema=SESSIONS)


@pytest.fixture
def flooded(tmp_path):
    """An archive of 300,000 names in several parts, with its first model."""
    folder = Folder(tmp_path, archive=ArchiveSettings(part_megabytes=1))
    clean, folder.labels = played(POPULATION, 300, 1, strategies=[0, 1, 2])
    folder.sessions = with_actions(clean, lambda: leaked(250))
    folder.archive.append(folder.sessions, bought(WEIGHTS, 300, 1))
    folder.archive.maintain(force=True)
    refit(folder.job)
    return folder


def test_up_to_the_limit_nothing_is_pooled():
    table = table_of([leaked(MAX_NAMES - 1), ["a", "a"]])
    pooled, whole = to_pooled_sessions(table, ["a", "b"]), to_sessions(table)
    assert pooled.actions == whole.actions and pooled.to_users() == whole.to_users()


def test_users_count_before_repeats_and_ties_at_the_cut_all_go(monkeypatch):
    table = table_of([["bot"] * 9 + ["twice"] * 2 + ["real", "x", "y"], ["other", "real", "z", "other"]])
    for limit, kept in (1, {"real"}), (3, {"real", "bot"}), (5, {"real", "bot", "twice"}):
        monkeypatch.setattr(model_inputs, "MAX_NAMES", limit)
        pooled = to_pooled_sessions(table)
        assert sorted(pooled.actions) == sorted({*kept, "other"})
        assert pooled.to_users() == [
            [[name if name in kept else "other" for name in actions]]
            for actions in table["actions"].to_pylist()
        ]


def test_a_model_infers_the_same_even_where_its_actions_are_as_rare_as_the_flood():
    table = table_of([["a", "b", *leaked(MAX_NAMES)]])
    exact = infer(STRATEGIES, to_sessions(table)).phi
    assert np.array_equal(infer(STRATEGIES, to_pooled_sessions(table, STRATEGIES.actions)).phi, exact)
    assert not np.allclose(infer(STRATEGIES, to_pooled_sessions(table)).phi, exact)


def test_what_a_refit_holds_and_sends_is_a_byte_an_action(flooded):
    with flooded.archive.view("sessions") as view:
        held = [shards.load_sessions((), Holdout(share=0.2), part) for part in view.parts("sessions")]
    assert len(held) > 3
    actions = sum(len(shard.codes) + 4 * len(shard.held_out.codes) for shard in held)
    assert len(pickle.dumps(held)) < 1.2 * actions


def test_no_reader_of_a_flood_holds_its_names(flooded, monkeypatch):
    sizes, build = [], model_inputs.Sessions
    monkeypatch.setattr(model_inputs, "Sessions", lambda *given: sizes.append(len(given[3])) or build(*given))
    model, quality = flooded.models.serving(), Quality(flooded.models)
    quality.observe(with_actions(played(POPULATION, 50, 2, recorded_ms=9)[0], lambda: leaked(50)), None)
    with flooded.archive.view("sessions", "purchases") as view:
        for read in (
            quality.score,
            lambda: summary.summarize([(flooded.sessions, bought(WEIGHTS, 300, 1))], model),
            lambda: _read_sessions(view, 20_000),
            lambda: choices_data.read_choices(view, 20_000, StrategySettings(max_strategies=1), 0),
        ):
            sizes.clear()
            read()
            assert set(sizes) == {len(POPULATION.actions) + 1}


def test_strategies_are_found_in_a_flood_and_a_name_that_comes_after_it_is_learnt(flooded):
    first = flooded.models.serving().strategies
    assert set(first.actions) == {*POPULATION.actions, "other"}
    found = infer(first, to_sessions(flooded.sessions)).phi.argmax(axis=1)
    assert adjusted_rand(found, flooded.labels) > 0.9

    later = played(POPULATION, 40, 2, recorded_ms=2, strategies=[0, 1, 2])[0]
    flooded.archive.append(with_actions(later, lambda: ["ride_kart", *leaked(250)]))
    assert refit(flooded.job).strategies.promoted
    assert set(flooded.models.serving().strategies.actions) == {*first.actions, "ride_kart"}


def test_a_log_of_nothing_but_one_off_names_gives_a_model(tmp_path):
    folder = Folder(tmp_path)
    folder.archive.append(table_of(leaked(200) for _ in range(30)))
    assert [refit(folder.job).version for _ in range(2)] == [1, 2]
    assert folder.models.serving().strategies.actions == ("other",)
