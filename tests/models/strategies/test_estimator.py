import doctest
import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from playstyle.models.strategies import (
    HigherOrderMixture,
    Sessions,
    StrategyMixture,
    StrategyModel,
    estimator,
)
from playstyle.models.strategies.families import Change
from support.strategies import fit, planted

FARM, FEED = ["plant", "pick"] * 10, ["pick", "feed", "feed"] * 7
ESTIMATORS = pytest.mark.parametrize("kind", [StrategyMixture, HigherOrderMixture])


def test_the_examples_in_the_docstring_and_the_docs_run():
    assert tuple(doctest.testmod(estimator)) == (0, 3)
    page = (Path(__file__).parents[3] / "docs/strategies.md").read_text(encoding="utf-8")
    examples = doctest.DocTestParser().get_doctest(
        "".join(re.findall(r"```pycon\n(.*?)```", page, re.S)), {}, "docs", None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@ESTIMATORS
def test_the_common_checks(kind):
    sessions, users = [FARM, FEED] * 20, list(range(10)) * 4
    mixture = kind(random_state=np.int64(3)).fit(sessions, users=users)
    again = kind(**mixture.get_params()).fit(sessions, users=users)
    unseen = [["plant", "ride_kart", "pick"], ["pick"], [], FEED]
    assert np.array_equal(mixture.predict_proba(unseen), again.predict_proba(unseen))
    assert mixture.predict_proba(unseen).sum(axis=1) == pytest.approx(1)
    assert mixture.predict([]).shape == (0,)
    labels = mixture.predict(sessions, users=users).tolist()
    assert mixture.n_strategies_ == len(set(labels)) == 2
    assert labels == labels[:2] * 20  # In the caller's order, though users are interleaved.
    assert mixture.preferences(sessions, users=users)[1][labels[1]] > 0.9
    assert mixture.score([FARM]) > -0.2 > mixture.score([["plant", "feed", "plant"]])


@ESTIMATORS
def test_mistakes_are_named(kind):
    with pytest.raises(ValueError, match="not fitted"):
        kind().predict([FARM])
    with pytest.raises(ValueError, match="max_strategies"):
        kind(max_strategies=0).fit([FARM])
    with pytest.raises(ValueError, match="no parameter 'colour'"):
        kind().set_params(colour=1)
    with pytest.raises(ValueError, match="2 sessions, but `users` has 1"):
        kind().fit([FARM, FEED], users=["ann"])
    with pytest.raises(TypeError, match="list of action names"):
        kind().fit(FARM)


def test_a_warm_start_keeps_ids_when_popularity_flips():
    mixture = StrategyMixture(warm_start=True).fit([FARM] * 30 + [FEED] * 10).fit([FARM] * 10 + [FEED] * 30)
    assert mixture.predict([FARM, FEED]).tolist() == ["s1", "s2"]


def test_names_and_explanations_give_what_sets_a_strategy_apart():
    usual = ["view", "pick"] * 20
    loyal, rash = [*usual, *["feed"] * 8], [*usual, *["feed", "sell"] * 4]
    mixture = StrategyMixture().fit([loyal] * 30 + [rash] * 20)
    assert mixture.model_.names == ("Often feed", "Often sell")
    top = mixture.describe("s2")[0]
    assert (top.source, top.target) == ("feed", "sell")
    assert top.probability > 0.9 > 0.1 > top.elsewhere
    why = mixture.explain([loyal, ["feed", "feed", "ride_kart", "feed"]])[0]
    assert (why.source, why.target, why.count) == ("feed", "feed", 8)
    assert StrategyMixture().fit([loyal] * 9).explain([loyal]) == []


def test_a_second_order_finds_strategies_that_the_first_cannot():
    rng = np.random.default_rng(0)

    def play(offset):
        codes = rng.integers(3, size=2).tolist()
        while len(codes) < 40:
            codes.append((codes[-1] + codes[-2] + offset) % 3 if rng.random() < 0.7 else rng.integers(3))
        return ["abc"[code] for code in codes]

    train, test = ([play(n % 2) for n in range(size)] for size in (300, 100))
    first, second = StrategyMixture().fit(train), HigherOrderMixture().fit(train)
    pooled = HigherOrderMixture(max_strategies=1).fit(train)
    assert second.n_strategies_ == 2
    assert second.score(test) > pooled.score(test) + 0.1 > first.score(test) + 0.2


def test_a_needless_order_backs_off_and_costs_little():
    sessions = planted(3)[1]
    train, test = sessions.take_users(range(200)), sessions.take_users(range(200, 300))
    assert (
        HigherOrderMixture(order=3).fit(train).score(test) > StrategyMixture().fit(train).score(test) - 0.01
    )


def test_higher_order_probabilities_sum_to_one_in_unseen_contexts_too():
    model = HigherOrderMixture(order=3).fit([FARM, FEED] * 10).model_
    futures = Sessions.from_users([[["feed", *rest] for rest in product(model.actions, repeat=4)]])
    assert np.exp(model.scores(futures)).sum(axis=0) == pytest.approx(1)


def test_a_model_survives_saving_and_refuses_another_format():
    model = replace(
        fit(planted(2, users=50)[1]).model,
        merged={"s9": "s2"},
        changes=(Change("merge", "s9", "s2"),),
        decay=0.9,
    )
    header, arrays = model.to_arrays()
    loaded = StrategyModel.from_arrays(json.loads(json.dumps(header)), arrays)
    for name in (
        "ids",
        "names",
        "actions",
        "eta",
        "prior",
        "shares",
        "decay",
        "merged",
        "changes",
        "visits",
        "taken",
    ):
        assert np.array_equal(getattr(loaded, name), getattr(model, name))
    with pytest.raises(ValueError, match="format 3"):
        StrategyModel.from_arrays(header | {"format": 3}, arrays)
    with pytest.raises(ValueError, match="eta has shape"):
        StrategyModel.from_arrays(header | {"actions": ["a"]}, arrays)


@pytest.mark.parametrize(
    ("codes", "sessions", "users"), [([2], [0, 1], [0, 1]), ([0], [0, 2], [0, 1]), ([0], [0, 1], [0, 2])]
)
def test_sessions_that_would_read_out_of_bounds_are_refused(codes, sessions, users):
    with pytest.raises(ValueError, match="must"):
        Sessions(np.array(codes), np.array(sessions), np.array(users), ("a", "b"))


def test_the_settings_import_nothing_slow():
    script = "import sys, playstyle.models.strategies.settings; print({'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
