"""Families in answers, assignments and sessions."""

from dataclasses import replace

import numpy as np
import pytest

from playstyle.models.strategies.families import Families
from playstyle.models.strategies.model import StrategyModel
from playstyle.online.model import Model
from support.engine import Event, Rig

# Each strategy favours one action. The first is the commonest, but rarer than the other two together.
SHARES = np.array([0.4, 0.3, 0.3])
LONE = StrategyModel(
    ("s1", "s2", "s3"),
    ("", "", ""),
    ("a", "b", "c"),
    10 + 200 * np.eye(3)[:, None].repeat(3, 1),
    SHARES * 100,
    SHARES,
)


def grouped(ids, of_strategy):
    return replace(LONE, families=Families(ids, ids, np.array(of_strategy), np.ones(len(ids))))


MODEL = Model(1, grouped(("f2", "f7"), [0, 1, 1]))


def play(actions):
    return [Event("u", n * n, action) for n, action in enumerate(actions)]


def test_the_leading_family_has_the_largest_sum_and_need_not_hold_the_leading_strategy(tmp_path):
    rig = Rig(tmp_path, MODEL)
    rig.send(play("d"))
    answer = rig.answer("u")
    for mix in answer, answer.current_session, rig.answer("nobody"):
        s1, s2, s3 = mix.strategies.values()
        assert mix.families == pytest.approx({"f2": s1, "f7": s2 + s3})
        assert (mix.strategy, mix.family) == ("s1", "f7")
    assert rig.assignments == [answer]
    rig.close_sessions()
    assert [(row["strategy"], row["family"]) for row in rig.published.values()] == [("s1", "f7")]


def test_a_new_leading_family_is_news_though_the_strategy_stays(tmp_path):
    rig, events = Rig(tmp_path, MODEL), play("daaaa")
    rig.send(events[:1])
    rig.send(events[1:4])
    rig.send(events[4:])
    sessions = [answer.current_session for answer in rig.assignments]
    assert [(now.strategy, now.family) for now in sessions] == [("s1", "f7"), ("s1", "f2")]


def test_a_model_without_families_gives_none_and_the_first_with_them_is_news_for_dormant_users(tmp_path):
    rig = Rig(tmp_path, Model(1, LONE))
    rig.send(play("bbbb"), closing=True)
    assert [row["family"] for row in rig.published.values()] == [None]
    for version in 2, 3:
        rig.model = replace(MODEL, version=version)
        rig.idle(60)
    assert [(answer.family, list(answer.families)) for answer in rig.assignments] == [
        (None, []),
        ("f7", ["f2", "f7"]),
    ]
