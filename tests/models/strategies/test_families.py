"""What the default fit finds where sessions vary, and the families that it makes."""

from dataclasses import replace

import numpy as np
import pytest

from playstyle.models.strategies import Sessions, StrategyMixture, infer
from playstyle.models.strategies.grouping import groupings
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population
from support.strategies import fit, leading, planted

ACTIVITIES = [["dig", "sell"], ["fish", "cook", "eat"], ["raid", "heal"], ["chat", "gift"], ["race", "tune"]]
ACTIONS = [action for own in ACTIVITIES for action in own]


def family_ids(model, sessions):
    return np.array(model.families.ids)[model.families.total(infer(model, sessions).phi).argmax(axis=1)]


def agreement(labels, model, sessions):
    return adjusted_rand(labels, np.unique(family_ids(model, sessions), return_inverse=True)[1])


def shading(users, seed=0, kinds=3):
    """Players who each lean towards one activity by an amount of their own, and whose order is random."""
    rng = np.random.default_rng(seed)
    labels, played = rng.integers(kinds, size=users), []
    actions = [action for own in ACTIVITIES[:kinds] for action in own]
    for kind in labels:
        chances = rng.dirichlet([4.0 if action in ACTIVITIES[kind] else 0.5 for action in actions])
        played.append([rng.choice(actions, 40, p=chances).tolist() for _ in range(2)])
    return Sessions.from_users(played), labels.repeat(2)


@pytest.mark.parametrize("varies", ["session", "user"])
@pytest.mark.parametrize("total", [6, 30])
@pytest.mark.parametrize("strategies", [1, 5, 12])
def test_variation_is_not_taken_for_strategies(strategies, total, varies):
    rng = np.random.default_rng([strategies, total])
    population = replace(Population.plant(strategies, rng, actions=14), firmness=total, varies=varies)
    sessions, labels = population.draw(600, rng)
    model = fit(sessions).model
    assert abs(len(model.ids) - strategies) <= (strategies > 1)
    assert adjusted_rand(labels, leading(model, sessions)) >= 0.85
    assert np.median(1 / model.variation) == pytest.approx(total, rel=0.25)


def test_users_habits_make_no_families():
    rng = np.random.default_rng(0)
    population = replace(Population.plant(1, rng, actions=14), firmness=3, varies="user")
    model = fit(population.draw(600, rng)[0]).model
    assert (len(model.ids), len(model.families.ids)) == (1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_kinds_among_few_users_are_not_put_down_to_habit(seed):
    sessions, labels = shading(40, seed, kinds=5)
    assert agreement(labels, fit(sessions).model, sessions) > 0.75


@pytest.mark.parametrize("styles", [2, 3, 4, 5])
def test_styles_with_no_action_in_common_are_found_through_strays(styles):
    rng, labels = np.random.default_rng(styles), np.arange(150) % styles
    played = [
        [[rng.choice(ACTIONS if rng.random() < 0.01 else ACTIVITIES[kind]) for _ in range(20)]]
        for kind in labels
    ]
    sessions = Sessions.from_users(played)
    model = fit(sessions).model
    assert len(model.ids) == len(model.families.ids) == styles
    assert agreement(labels, model, sessions) == 1


def test_one_stray_event_does_not_join_two_styles_and_names_say_what_they_do():
    miners, anglers = [["dig", "sell"] * 8] * 20, [["fish", "cook"] * 8] * 20
    miners[0] = [*miners[0][:7], "fish", *miners[0][8:]]
    names = StrategyMixture().fit(miners + anglers).families_.names
    assert {frozenset(name.removeprefix("Mostly ").split(" and ")) for name in names} == {
        frozenset(["dig", "sell"]),
        frozenset(["fish", "cook"]),
    }


def test_players_who_shade_into_each_other_get_families_that_others_reproduce():
    (sessions, labels), (others, _) = shading(600), shading(600, seed=1)
    model, again = fit(sessions).model, fit(others, seed=1).model
    assert len(model.families.ids) == 3 and model.family_chains is not None
    assert model.families.stability.min() > 0.9
    assert min(agreement(labels, each, sessions) for each in (model, again)) > 0.9


@pytest.mark.parametrize("options", [{}, {"sample_sessions": 500}], ids=["in memory", "streamed"])
def test_a_warm_refit_keeps_the_families_ids_and_names(options):
    old, more = shading(600)[0], shading(120, seed=1)[0]
    first = fit(old, **options)
    named = replace(first.model.families, names=("Ours", *first.model.families.names[1:]))
    first = replace(first, model=replace(first.model, families=named))
    second = fit(old, more, after=first, seed=7, **options).model
    assert np.mean(family_ids(first.model, old) == family_ids(second, old)) >= 0.95
    assert second.families.names[second.families.resolve("f1")] == "Ours"
    assert second.families.changes == ()


def test_a_new_way_to_play_becomes_a_new_family_and_the_old_keep_their_ids():
    old, more = shading(600)[0], shading(600, seed=1, kinds=4)[0]
    first = fit(old)
    second = fit(old, more, after=first).model
    assert set(second.families.ids) == {"f1", "f2", "f3", "f4"}
    assert np.mean(family_ids(first.model, old) == family_ids(second, old)) >= 0.95


@pytest.mark.parametrize("count", [1, 2, 4, 8])
@pytest.mark.parametrize("kind", ["distinct", "shading"])
def test_as_many_families_as_are_asked_for(kind, count):
    sessions = planted(5)[1] if kind == "distinct" else shading(300)[0]
    model = fit(sessions, families=count).model
    assert len(model.families.ids) == len(set(family_ids(model, sessions))) == count
    assert len(set(model.families.names)) == count


def test_families_that_were_asked_for_are_judged_again_once_the_data_have_doubled():
    few, many = shading(30)[0], shading(600, seed=1)[0]
    first = fit(few, families=4)
    same, grown = fit(few, after=first, families=4), fit(few, many, after=first, families=4)
    stabilities = [sorted(np.nan_to_num(each.model.families.stability)) for each in (first, same, grown)]
    assert stabilities[0] == stabilities[1] != stabilities[2]
    assert len(fit(few, many, after=grown).model.families.ids) == 3


def test_parts_of_one_way_to_play_have_unknown_stability():
    assert np.isnan(fit(planted(1)[1], families=2).model.families.stability).all()
    assert np.isnan(fit(planted(3)[1], families=4).model.families.stability).sum() == 2


def test_a_family_that_swallows_another_gets_a_new_default_name():
    sessions = shading(300)[0]
    first = fit(sessions)
    named = replace(first.model.families, names=("one", "two", "three"))
    merged = fit(sessions, after=replace(first, model=replace(first.model, families=named)), families=2).model
    larger = merged.by_family.shares.argmax()
    assert merged.families.names[larger] not in named.names
    assert merged.families.names[1 - larger] in named.names


@pytest.mark.parametrize("sessions_each", [1, 4])
def test_players_of_one_action_sessions_are_not_lost_among_the_rest(sessions_each):
    rng = np.random.default_rng(0)
    miners = [[rng.choice(["dig", "sell"], 25).tolist() for _ in range(3)] for _ in range(20)]
    users = miners + [[["spin"]] * sessions_each] * 90
    assert "Mostly spin" in fit(Sessions.from_users(users)).model.families.names
    brief = [[[rng.choice(["dig", "sell"])] for _ in range(sessions_each)] for _ in range(90)]
    assert len(fit(Sessions.from_users(miners + brief)).model.ids) == 1


def test_a_step_that_others_never_take_is_given_so_and_a_stray_one_is_left_out():
    miners, anglers = [["dig", "sell"] * 8] * 20, [["fish", "cook"] * 8] * 20
    miners[0] = [*miners[0][:7], "fish", *miners[0][8:]]
    mixture = StrategyMixture().fit(miners + anglers)
    steps = [step for id_ in mixture.families_.ids for step in mixture.describe(id_)]
    assert sorted((step.source, step.target, step.elsewhere) for step in steps) == [
        ("cook", "fish", 0),
        ("dig", "sell", 0),
        ("fish", "cook", 0),
        ("sell", "dig", 0),
    ]


def test_default_names_differ_by_more_than_the_order_of_their_words():
    rng = np.random.default_rng(0)
    model = fit(Population.plant(12, rng, actions=5, shared=0.2).draw(600, rng)[0]).model
    lone = {model.families.names[f] for f in range(8) if list(model.families.of_strategy).count(f) == 1}
    names = [*model.names, *(set(model.families.names) - lone)]
    assert len(names) > 12
    assert len({tuple(sorted(name.split()[1:])) for name in names}) == len(names)


def test_shares_of_actions_are_those_counted_however_much_sessions_vary():
    rng = np.random.default_rng(0)
    played = [rng.choice(ACTIONS, 60, p=rng.dirichlet([1.5, *[0.1] * 10])).tolist() for _ in range(300)]
    model = fit(Sessions.from_users([[session] for session in played]), max_strategies=1).model
    counted = [np.mean([session.count(action) / 60 for session in played]) for action in model.actions]
    for each in model, model.by_family, type(model).from_arrays(*model.to_arrays()):
        assert each.action_shares[0] == pytest.approx(counted, abs=1e-3)


def test_too_many_families_for_the_data_are_refused():
    with pytest.raises(ValueError, match="too much alike, to make 3 families"):
        fit(Sessions.from_users([[["dig", "sell"] * 5]] * 30), families=3)
    with pytest.raises(ValueError, match="max_strategies is 2"):
        fit(planted(5)[1], families=3, max_strategies=2)


def test_many_distinct_strategies_are_grouped_by_likeness():
    rng = np.random.default_rng(0)
    parents = Population.plant(3, rng, shared=0.0).transitions.repeat(4, axis=0)
    chains = 0.6 * parents + 0.4 * Population.plant(12, rng, shared=0.0).transitions
    sessions, labels = Population(chains, np.full(12, 1 / 12)).draw(600, rng)
    model = fit(sessions, families=3).model
    assert len(model.ids) == 12
    assert agreement(labels // 4, model, sessions) > 0.99
    assert 3 <= len(fit(sessions).model.families.ids) <= 8


def test_each_join_loses_the_least_information():
    steps = np.random.default_rng(0).gamma(0.5, 20, (6, 9)).round()

    def log_likelihood(groups):
        sums = [steps[groups == group].sum(axis=0) for group in set(groups)]
        return sum(n * np.log(n / row.sum()) for row in sums for n in row if n)

    found = groupings(steps.copy())
    for count in range(1, 6):
        before = found[count + 1]
        joins = [np.where(before == a, b, before) for a in range(count + 1) for b in range(a)]
        assert log_likelihood(found[count]) == pytest.approx(max(map(log_likelihood, joins)))


def test_the_estimator_answers_by_family():
    sessions = shading(300)[0]
    mixture = StrategyMixture().fit(sessions)
    asked = [["dig", "sell", "dig"] * 4, ["raid", "heal"] * 6]
    assert mixture.predict_family_proba(asked).sum(axis=1) == pytest.approx(1)
    names = [mixture.families_.names[mixture.families_.resolve(id_)] for id_ in mixture.predict_family(asked)]
    assert "dig" in names[0] and "raid" in names[1]
    assert mixture.describe("f1")
