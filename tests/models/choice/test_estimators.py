import numpy as np
import pytest

from playstyle.models.choice import METHODS, MNL, ChoicePredictor, NestedMNL, model
from playstyle.models.choice.synthetic import slides_process
from support.shops import as_events

ROWS = as_events(slides_process(0, users=60, items=8))
ESTIMATORS = [MNL(), NestedMNL({"first": ["item0", "item1"]}), ChoicePredictor()]


def clone(estimator):
    return type(estimator)(**estimator.get_params())


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_fit_predict_and_score_agree(estimator):
    fitted = clone(estimator).fit(ROWS)
    apart = clone(estimator).fit([row | {"item": None} for row in ROWS], [row["item"] for row in ROWS])
    asked = [ROWS[0], ROWS[-1] | {"user_id": "new"}, ROWS[5] | {"offered": [ROWS[5]["item"], "unseen"]}]
    answers = fitted.predict_proba(asked)
    assert answers == apart.predict_proba(iter(asked))
    assert fitted.predict(asked) == [max(answer, key=answer.get) for answer in answers]
    logs = [np.log(answer[row["item"]]) for answer, row in zip(answers, asked, strict=True)]
    assert fitted.score(asked) == pytest.approx(np.mean(logs))
    assert set(fitted.weights_) == {f"item{number}" for number in range(8)}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_misuse_is_explained(estimator):
    assert clone(estimator).set_params(penalty=2.0).get_params()["penalty"] == 2.0
    for misuse, message in (
        (lambda e: e.predict([["a"]]), "not fitted"),
        (lambda e: e.set_params(depth=1), "no parameter 'depth'"),
        (lambda e: e.fit([["a", "b"]]), "no purchase to fit"),
        (lambda e: e.fit([["a", "b"]], ["a", "b"]), "X has 1 rows and y has 2"),
        (lambda e: e.fit(["a", "b"], ["a", "b"]), "each row of X"),
        (lambda e: e.fit([{"item": "hat", "offered": "hat"}]), "offered must be a list"),
    ):
        with pytest.raises(ValueError, match=message):
            misuse(clone(estimator))


def test_observed_purchases_move_only_their_user():
    predictor = ChoicePredictor().fit(ROWS)
    asked = [{"user_id": user, "offered": ["item0", "item1"]} for user in ("ann", "bob")]
    before = predictor.predict_proba(asked)
    after = predictor.observe([asked[0] | {"item": "item1"}]).predict_proba(asked)
    assert after[0]["item1"] > before[0]["item1"]
    assert after[1] == before[1]


def test_strategies_are_given_by_user_or_in_the_row():
    rows = [{"user_id": user, "item": "ab"[user % 2], "offered": ["a", "b"]} for user in range(100)]
    predictor = ChoicePredictor().fit(rows, strategies={user: {f"s{user % 2}": 1.0} for user in range(100)})
    assert predictor.predict([{"offered": ["a", "b"], "strategies": {key: 1.0}} for key in ("s0", "s1")]) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("method", METHODS)
def test_rows_asked_together_get_the_answers_that_they_get_alone(method, monkeypatch):
    monkeypatch.setattr(model, "BATCH_PURCHASES", 40)
    predictor = ChoicePredictor(method).fit(ROWS)
    asked = [ROWS[index] for index in np.random.default_rng(0).permutation(40)]
    asked += [["item1", "unseen"], ROWS[0] | {"strategies": {"s1": 1.0}, "category": "new"}, ["item2"]]
    for row, together in zip(asked, predictor.predict_proba(asked), strict=True):
        assert together == pytest.approx(predictor.predict_proba([row])[0], abs=1e-12)
    assert predictor.predict_proba([]) == []


def test_refunds_and_spending_on_no_item_are_neither_learnt_nor_scored():
    first = ROWS[0]
    money = [first | {"amount": -2.0}, first | {"item": None, "amount": 5.0}] * 20
    paid = [row | {"amount": [None, 0, 1.99, float("nan")][n % 4]} for n, row in enumerate(ROWS)]
    plain, mixed = ChoicePredictor().fit(ROWS), ChoicePredictor().fit(iter(paid + money)).observe(money)
    assert mixed.histories_ == plain.histories_ and mixed.weights_ == plain.weights_
    assert mixed.score([*money, first]) == plain.score([first])
    assert len(mixed.predict(money)) == len(money)
    assert None in MNL().fit([*ROWS, first | {"item": None, "amount": 0}]).weights_
    assert set(MNL().fit([{"offered": ["a", "b"], "amount": 1}], ["a"]).weights_) == {"a", "b"}
