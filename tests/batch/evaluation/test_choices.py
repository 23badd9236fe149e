import numpy as np
import pytest

from playstyle.batch.evaluation.choices import BETTER, NO_BETTER, evaluate_choices, score
from playstyle.batch.evaluation.errors import EvaluationError
from playstyle.models.choice import Choices, Purchase
from playstyle.models.choice.catalogue import Catalogue
from playstyle.models.choice.synthetic import logit_shoppers, slides_process


def test_the_scores_by_hand():
    choices = Choices.from_histories([[Purchase("a", "abc"), Purchase("b", "ab"), Purchase("b", "ab")]])
    probabilities = np.array([0.45, 0.45, 0.1, 1.0, 0.0, 0.25, 0.75])
    found = score(Catalogue.learn(choices).encode(choices), probabilities, np.full(3, -1.0), np.arange(3))
    logs = np.log([0.45, 1e-6, 0.75])
    assert found.accuracy == pytest.approx((0.5 + 0 + 1) / 3)
    assert found.brier == pytest.approx((0.55**2 + 0.45**2 + 0.1**2 + 2 + 2 * 0.25**2) / 3)
    assert (found.log_likelihood, found.zeros) == pytest.approx((logs.mean(), 1 / 3))
    margin = 4.3027 * logs.std(ddof=1) / np.sqrt(3)
    assert found.gain_interval == pytest.approx(logs.mean() + 1 + np.array([-margin, margin]), abs=1e-3)
    assert [(b.predicted, b.observed, b.options) for b in found.calibration if b.options > 1] == [
        (0.45, 0.5, 2)
    ]


def test_the_slides_table_comes_out_in_their_order():
    evaluation = evaluate_choices(slides_process(0, users=200, items=30, most=20))
    scores = {name: each.log_likelihood for name, each in evaluation.methods.items()}
    assert min(scores["conncomp"], scores["trickle_up"]) > scores["tree"] > scores["mnl"] > scores["naive"]
    naive = evaluation.methods["naive"]
    assert (naive.accuracy, naive.brier, naive.log_likelihood) == pytest.approx((0.25, 0.75, -np.log(4)))
    assert (evaluation.verdict, naive.verdict) == (BETTER, NO_BETTER)
    assert evaluation.training_purchases + evaluation.test_purchases == evaluation.purchases


def test_it_says_so_when_history_does_not_help():
    rng = np.random.default_rng(0)
    choices = logit_shoppers(rng.normal(size=10), np.full(200, 10), 3, rng)
    assert evaluate_choices(choices, methods=("auto", "mnl")).verdict == NO_BETTER


def test_nothing_is_learnt_from_the_test_part():
    history = [Purchase("a", "ab")] * 40 + [Purchase("b", "ab")] * 10
    evaluation = evaluate_choices(Choices.from_histories([history] * 5))
    assert all(each.accuracy == 0 for name, each in evaluation.methods.items() if name != "naive")
    steady = Choices.from_histories([[Purchase("a", "ab")] * 50] * 5)
    assert evaluate_choices(steady).blend == evaluation.blend


def test_odd_purchases_are_counted():
    history = [Purchase("z", "ab"), Purchase("a"), *[Purchase("a", "ab")] * 10]
    history += [Purchase("a", "a"), Purchase(None, "ab"), Purchase("b", "ab")]
    found = evaluate_choices(Choices.from_histories([history]))
    assert (found.outside_offers, found.assumed_offers, found.declines) == (1, 1, 1)
    assert (found.unscored, found.test_purchases) == (2, 1)
    assert found.methods["auto"].gain_interval is None and found.verdict == NO_BETTER


@pytest.mark.parametrize(
    ("histories", "message"),
    [
        ([], "no purchase"),
        ([[Purchase("a", "ab")]], "two purchases"),
        ([[Purchase("a", "a")] * 5], "two or more"),
    ],
)
def test_too_little_data_is_explained(histories, message):
    with pytest.raises(EvaluationError, match=message):
        evaluate_choices(Choices.from_histories(histories))
