import copy
import doctest
import importlib
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playstyle.models.choice import (
    MAX_HISTORY,
    METHODS,
    ChoiceModel,
    Choices,
    Purchase,
    fit,
    graph_probabilities,
    held_out_log_likelihood,
    preference_edges,
)
from playstyle.models.choice.synthetic import slides_process, strategy_shoppers
from playstyle.online.schema import Basket
from support.shops import histories_of

NAMES = st.sampled_from(["item0", "item1", "item2", "item3", "new", "newer"])
NUMBERS = st.floats(-1e300, 1e300) | st.floats(0, 5)


@st.composite
def baskets(draw):
    offered = draw(st.none() | st.lists(NAMES, max_size=4))
    prices = st.none() | st.lists(NUMBERS, min_size=len(offered or ()), max_size=len(offered or ()))
    category = draw(st.sampled_from([None, "rare", "common", "odd"]))
    return Basket(
        draw(st.none() | NAMES), offered, category, draw(prices), {"glow": [1.0] * len(offered or ())}
    )


@pytest.fixture(scope="module")
def shop():
    """A model with categories, prices, declines in one category, and strategy effects."""
    rng, shoppers = np.random.default_rng(0), strategy_shoppers(0, 2.0, users=400, items=8)
    category = rng.integers(2, size=len(shoppers), dtype=np.int32)
    return fit(
        replace(
            shoppers,
            chosen=np.where((category == 0) & (rng.random(len(shoppers)) < 0.3), -1, shoppers.chosen),
            categories=("rare", "common"),
            category=category,
            feature_names=("price",),
            features=rng.uniform(1, 5, (len(shoppers.offered), 1)),
        )
    )


def shares_of(answer):
    return [*answer.probabilities.values(), *([] if answer.no_purchase is None else [answer.no_purchase])]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(baskets(), max_size=12), st.lists(NAMES, min_size=1, unique=True), st.data())
def test_every_method_gives_a_distribution_and_auto_never_gives_zero(shop, history, offered, data):
    question = {
        "history": history,
        "prices": data.draw(st.none() | st.lists(NUMBERS, min_size=len(offered), max_size=len(offered))),
        "category": data.draw(st.sampled_from([None, "rare", "common", "odd"])),
        "strategies": {"s1": 0.7, "retired": 0.3},
    }
    untouched = copy.deepcopy(question)
    for model in shop, ChoiceModel.empty():
        for method in METHODS:
            answer = model.predict(offered, method=method, **question)
            assert [*answer.probabilities] == offered
            assert sum(shares_of(answer)) == pytest.approx(1)
            assert min(shares_of(answer)) >= (1e-6 if method == "auto" else 0)
    assert question == untouched


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(baskets(), max_size=8), max_size=5))
def test_any_few_purchases_can_be_fitted_and_scored(histories):
    choices = Choices.from_histories(histories)
    model = fit(choices)
    assert min(shares_of(model.predict(["item0", "new"], history=histories[0] if histories else ()))) > 0
    for each in model, ChoiceModel.empty():
        sums, counts = held_out_log_likelihood(each, choices)
        assert np.isfinite(sums).all() and (sums <= 1e-9).all() and len(counts) == len(histories)


def test_a_saved_model_answers_alike(shop):
    header, arrays = shop.to_arrays()
    assert shop.effects.found and all(array.dtype != object for array in arrays.values())
    loaded = ChoiceModel.from_arrays(json.loads(json.dumps(header)), arrays)
    question = {"history": [Purchase("item1")], "category": "rare", "strategies": {"s2": 1.0}}
    for method in METHODS:
        expected = shop.predict(["item1", "item2"], method=method, **question)
        assert loaded.predict(["item1", "item2"], method=method, **question) == expected
    with pytest.raises(ValueError, match="format 2"):
        ChoiceModel.from_arrays(header | {"format": 2}, arrays)


def test_no_purchase_is_given_where_declines_were_seen(shop):
    offered = ["item0", "item1", "item2", "item3"]
    assert shop.predict(offered, category="common").no_purchase is None
    usual = shop.predict(offered, category="rare").no_purchase
    assert usual == pytest.approx(0.3, abs=0.15)
    assert (
        shop.predict(offered, category="rare", history=[Purchase(None, offered, "rare")] * 30).no_purchase
        > usual
    )


def test_before_any_fit_only_the_users_own_purchases_matter():
    model = ChoiceModel.empty()
    assert model.predict(["a", "b"]).probabilities == pytest.approx({"a": 0.5, "b": 0.5})
    assert 0.6 < model.predict(["a", "b"], history=[Purchase("a", ["a", "b"])]).probabilities["a"] < 0.95
    assert model.popularity() == {}


@pytest.mark.parametrize("method", ["exact", "graph", "tree", "mnl"])
def test_graph_methods_are_the_librarys_on_the_users_graph(method):
    choices = slides_process(0, users=150, items=15)
    model, history = fit(choices), max(histories_of(choices), key=len)
    weights = {item: np.log(share) for item, share in model.popularity().items()}
    offered = list(choices.items[:6])
    expected = graph_probabilities(weights, preference_edges(history), offered, method)
    np.testing.assert_allclose(shares_of(model.predict(offered, history=history, method=method)), expected)


@pytest.mark.parametrize("method", ["auto", "taste", "repeat", "exact"])
def test_scoring_in_bulk_equals_one_request_at_a_time(shop, method):
    choices = slides_process(1, users=12, items=8, most=15)
    sums, counts = held_out_log_likelihood(shop, choices, method=method)
    for history, cut, total, count in zip(histories_of(choices), choices.split(), sums, counts, strict=True):
        answers = [
            shop.predict(p.offered, history=history[:cut], method=method).probabilities[p.item]
            for p in history[cut:]
        ]
        assert (np.log(answers).sum(), len(answers)) == pytest.approx((total, count))


def test_only_the_last_500_purchases_count(shop):
    recent = [Purchase("item1", ["item1", "item2"])] * MAX_HISTORY
    history = [*[Purchase("item3", ["item3", "item4"])] * 50, *recent]
    question = Purchase("item3", ["item3", "item4"])
    expected = shop.predict(question.offered, history=recent)
    assert shop.predict(question.offered, history=history) == expected
    sums, _ = held_out_log_likelihood(shop, Choices.from_histories([[*history, question]]), np.array([550]))
    assert sums[0] == pytest.approx(np.log(expected.probabilities["item3"]))


def test_an_offer_may_be_huge(shop):
    offered = [f"item{number}" for number in range(3000)]
    history = [Purchase(item, offered[:300]) for item in offered[:80]]
    assert min(shares_of(shop.predict(offered, history=history))) > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offered": []}, "at least one item"),
        ({"offered": ["a", "a"]}, "twice"),
        ({"prices": [1.0]}, "'prices' has 1 values for an offer of 2"),
        ({"features": {"glow": [1.0, float("inf")]}}, "'glow' must hold finite"),
        ({"strategies": {"s1": float("nan")}}, "strategy weights"),
        ({"method": "magic"}, "unknown method 'magic': use one of auto"),
    ],
)
def test_bad_requests_name_their_fault(shop, change, message):
    with pytest.raises(ValueError, match=message):
        shop.predict(**{"offered": ["a", "b"]} | change)


def test_serving_does_not_load_the_optimiser():
    code = (
        "import sys, playstyle.models.choice as c; c.ChoiceModel; assert 'scipy.optimize' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["estimators", "graph", "model", "preferences"])
def test_the_examples_in_docstrings_run(name):
    result = doctest.testmod(importlib.import_module(f"playstyle.models.choice.{name}"))
    assert result.attempted and not result.failed
