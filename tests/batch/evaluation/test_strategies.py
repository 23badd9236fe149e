from xml.etree import ElementTree

import numpy as np
import pytest

from playstyle.batch.evaluation.errors import EvaluationError
from playstyle.batch.evaluation.strategies import draw_split, evaluate_strategies
from playstyle.batch.evaluation.strategies_plots import plots
from playstyle.batch.evaluation.strategies_summary import describe_population
from playstyle.models.strategies import Sessions
from support.strategies import planted


@pytest.fixture(scope="module")
def evaluation():
    return evaluate_strategies(planted(3, users=60, actions=6)[1], splits=5)


def test_a_split_parts_the_users_and_cuts_each_test_session_four_to_one():
    sessions = Sessions.from_users(
        [[f"{user}:{n}" for n in range(length)] for length in (1, 2, 3, 11)] for user in range(10)
    )
    split = draw_split(sessions, np.ones(10, bool), seed=0)
    assert sorted(split.train.to_users() + split.whole.to_users()) == sessions.to_users()
    assert split.whole.n_users == 2
    assert split.heads.lengths.tolist() == [1, 2, 2, 9] * 2
    for whole, head, tail in zip(
        *(part.to_users()[0] for part in (split.whole, split.heads, split.tails)), strict=True
    ):
        assert (head + tail[1:], tail[0]) == (whole, head[-1])


def test_on_data_from_the_model_the_ranking_is_the_papers(evaluation):
    perplexity = {name: model.scores["mixture"].perplexity for name, model in evaluation.models.items()}
    assert perplexity["default"] <= perplexity["paper"] < perplexity["dpmm"] < perplexity["global"]
    assert perplexity["paper"] < perplexity["smmc"] < perplexity["global"]
    assert perplexity["default_order_2"] < perplexity["smoothed_order_2"]
    assert evaluation.models["default"].strategies == [3] * 5
    tests = {(test.model, test.against): test.p_values for test in evaluation.comparisons}
    assert tests["default", "global"] == {"best_strategy": 1 / 32, "mixture": 1 / 32}
    assert {factor.against: factor.log_factor > 0 for factor in evaluation.bayes_factors} == {
        "smmc": True,
        "dpmm": True,
        "global": True,
    }
    assert evaluation.curves["paper"].median[-1] < evaluation.curves["paper"].median[0]


def test_the_plots_are_well_formed(evaluation):
    panels = ElementTree.fromstring(plots(evaluation)).findall("{*}g")
    assert len(panels[0].findall("{*}polyline")) == 3 * 4
    assert sum(int(dot[0].text.split()[0]) for dot in panels[1].findall("{*}circle")) == 60


def test_subpopulations_are_sets_of_strategies():
    sessions = Sessions.from_users([["a"]] * count for count in (2, 3, 1, 1))
    found = describe_population(sessions, np.array([0, 1, 1, 0, 0, 0, 2]))
    assert (found.strategies, found.single_user_strategies) == (3, 1)
    assert (found.subpopulations, found.largest_subpopulation) == (3, 2)
    assert found.users_by_sessions_and_strategies == [(1, 1, 2), (2, 2, 1), (3, 2, 1)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("session", ["aaa", "abc"])
def test_degenerate_data_give_finite_figures(session):
    result = evaluate_strategies(Sessions.from_users([[list(session)]] * 5 + [[["a"]]]), splits=1)
    assert np.isfinite(
        [score.perplexity for model in result.models.values() for score in model.scores.values()]
    ).all()
    assert "nan" not in plots(result)


def test_too_few_users_is_a_clear_error():
    with pytest.raises(EvaluationError, match=r"needs 5 users .* have 4"):
        evaluate_strategies(Sessions.from_users([[list("abc")]] * 4 + [[list("ab")]] * 9))
