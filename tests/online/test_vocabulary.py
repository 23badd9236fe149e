"""A flood of action names, as when an id has leaked into them."""

import numpy as np
import pytest

from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.model import OTHER, StrategyModel
from playstyle.models.strategies.sessions import Sessions
from playstyle.online.model import Model
from playstyle.online.vocabulary import MAX_NAMES
from support.engine import Event, Rig, plain_sessions


@pytest.mark.parametrize("third", ["swim", OTHER])
def test_names_after_a_flood_are_published_and_believed_and_take_no_room(tmp_path, third):
    rig = Rig(tmp_path)
    events = [Event(f"f{n % 50}", n // 50, f"open_chest_{n}") for n in range(MAX_NAMES + 2000)]
    rig.send(events)
    played = [["dig", "sell", f"é_{day}", "dig", "dig"][day % 2 :] for day in range(40)]
    real = [
        Event("u", 86400 * day + n, name, measures={"n": n})
        for day, names in enumerate(played)
        for n, name in enumerate(names)
    ]
    for batch in (real[::2], real[1::2]):  # The second reopens them all.
        rig.send(batch)
        rig.checkpoint()
        rig.restart()
    assert rig.sessions() == plain_sessions(events + real)
    assert (rig.shard.totals.action_names, rig.counts.overflow) == (MAX_NAMES, 2000 + len(real))

    eta, even = np.random.default_rng(0).gamma(1, size=(2, 3, 3)), np.full(2, 0.5)
    rig.model = Model(1, StrategyModel(("s1", "s2"), ("", ""), ("dig", "sell", third), eta, even, even))
    _, theta = infer(rig.model.strategies, Sessions.from_users([played]))
    assert list(rig.answer("u").strategies.values()) == pytest.approx(theta[0], abs=1e-12)
    assert abs(theta[0, 0] - 0.5) > 0.1
    assert rig.shard.player("u").sessions(rig.model)[-1].actions == ["sell", OTHER, "dig", "dig"]
    assert rig.send([Event("v", 0, "dig"), Event("v", 1, "ride")]).unknown_actions == 1


def test_erasure_drops_the_names_that_hold_the_id_and_they_can_come_again(tmp_path):
    rig = Rig(tmp_path)
    rig.send([Event("bob", n, f"a{n}") for n in range(600)] + [Event("bob", 0, "dig")])
    rig.send([Event("Ada77", 1, "chest_ada77"), Event("Ada77", 2, "dig")])
    rig.send([Event("bob", 10**4 + n, f"b{n}") for n in range(600)])
    assert b"ada77" in rig.stored()
    rig.send([Event("Ada77", 0, "erase")])
    rig.restart()
    assert b"ada77" not in rig.stored().lower()
    for _ in range(2):
        rig.send([Event("Ada77", 0, "erase")])
        rig.send([Event("Ada77", 5, "chest_ada77"), Event("Ada77", 6, "dig")])
        assert rig.sessions()[0] == ("Ada77", "", 5, 6, ["chest_ada77", "dig"])


@pytest.mark.parametrize(
    ("later_sessions", "length"), [(0, 1), (40, 1), (30, 9000)], ids=["retained", "past", "only in the trail"]
)
def test_erasure_leaves_the_names_that_others_have_used(tmp_path, later_sessions, length):
    rig = Rig(tmp_path)
    events = [Event("u", 0, "level_2")]
    events += [Event("u", 86400 * (day + 1), "a") for day in range(later_sessions) for _ in range(length)]
    rig.send([*events, Event("2", 0, "level_2"), Event("2", 1, "chest_2")])
    newcomer = Event("v", 0, "world_2")
    rig.send([Event("2", 0, "erase"), newcomer])
    assert b"chest_2" not in rig.stored()
    rig.restart()
    rig.send(straggler := [Event("u", 1, "b")])
    assert rig.sessions() == plain_sessions([*events, newcomer, *straggler])
