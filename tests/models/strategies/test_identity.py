from dataclasses import replace

import numpy as np
import pytest

from playstyle.models.strategies import Sessions
from playstyle.models.strategies.families import Change
from playstyle.models.strategies.synthetic import Population
from support.strategies import fit, followers, leading_ids, planted


def id_of(model, sessions):
    ids, counts = np.unique(leading_ids(model, sessions), return_counts=True)
    assert counts.max() > 0.9 * counts.sum()
    return ids[counts.argmax()]


@pytest.fixture(scope="module")
def groups():
    """The sessions of five groups of users, each with its own strategy."""
    return [followers(planted(5)[0], strategy, 80 - 10 * strategy, 5, seed=strategy) for strategy in range(5)]


@pytest.mark.parametrize("options", [{}, {"sample_sessions": 2000}], ids=["in memory", "streamed"])
@pytest.mark.parametrize("seed", range(2))
def test_ids_and_names_survive_more_data_and_a_new_strategy_gets_a_new_id(seed, options):
    population, rng = planted(13, seed)[0], np.random.default_rng(seed)
    before = Population(population.transitions[:12], population.prior[:12])
    old, more, novel = before.draw(745, rng)[0], before.draw(120, rng)[0], followers(population, 12, 30, 8)
    first = fit(old, **options)
    first = replace(first, model=replace(first.model, names=("Farmers", *first.model.names[1:])), next_id=40)
    second = fit(old, more, novel, after=first, seed=99, **options)
    assert np.mean(leading_ids(first.model, old) == leading_ids(second.model, old)) >= 0.98
    assert (id_of(second.model, novel), second.next_id) == ("s40", 41)
    assert second.model.changes == (Change("birth", "s40"),)
    assert [second.model.names[second.model.resolve(id_)] for id_ in first.model.ids] == list(
        first.model.names
    )


def test_a_newcomer_takes_no_old_id_however_popular(groups):
    first = fit(*groups[3:])
    second = fit(groups[0], *groups[3:], after=first).model
    assert [id_of(second, group) for group in (groups[3], groups[4], groups[0])] == ["s1", "s2", "s3"]


def test_a_vanished_strategy_is_retired_and_its_id_is_never_reused(groups):
    first = fit(*groups[:3])
    second = fit(groups[0], groups[1], groups[3], after=first)
    assert set(second.model.changes) == {Change("retirement", "s3"), Change("birth", "s4")}
    assert second.model.resolve("s3") is None
    assert id_of(fit(*groups[:4], after=second).model, groups[2]) == "s5"


def test_merges_are_recorded_and_followed_through_later_ones(groups):
    result = fit(*groups[:3])
    result = fit(*groups[:3], after=result, max_strategies=2)
    (change,) = result.model.changes
    assert change.kind == "merge"
    assert result.model.ids[result.model.resolve(change.id)] == change.into
    last = fit(*groups[:3], after=result, max_strategies=1).model
    assert [last.resolve(id_) for id_ in ("s1", "s2", "s3", "s4")] == [0, 0, 0, None]


def test_at_the_limit_a_large_new_strategy_displaces_a_small_one(groups):
    few = [group.take_users(range(8)) for group in groups[1:3]]
    first = fit(groups[0], *few, max_strategies=3)
    second = fit(groups[0], *few, groups[3], after=first, max_strategies=3).model
    assert (id_of(second, groups[0]), id_of(second, groups[3]), len(second.ids)) == ("s1", "s4", 3)


def test_a_game_whose_actions_all_change_starts_afresh(groups):
    second = fit(Sessions.from_users([[list("xyxy")]] * 9), after=fit(*groups[:2])).model
    assert second.ids == ("s3",)
    assert {change.id for change in second.changes if change.kind == "retirement"} == {"s1", "s2"}


def test_a_new_mode_gets_a_strategy_of_its_own(groups):
    karts = Sessions.from_users([[["drive", "drift"] * 10]] * 30)
    second = fit(*groups[:2], karts, after=fit(*groups[:2])).model
    assert [id_of(second, group) for group in (*groups[:2], karts)] == ["s1", "s2", "s3"]
