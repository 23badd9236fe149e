import random

import pytest

from playstyle.online.schema import Basket
from playstyle.online.shop import MAX_PURCHASES, MAX_RECORD_BYTES
from support.engine import Event, Rig


def buy(seconds, item, offered=None, **more):
    return Event("u", seconds, "purchase", basket=Basket(item, offered), **more)


def offer(seconds, offered, **more):
    return Event("u", seconds, "offer", basket=Basket(offered=offered, **more))


@pytest.mark.parametrize("seed", range(20))
def test_a_purchase_takes_the_latest_earlier_offer_that_holds_its_item_in_any_arrival_order(tmp_path, seed):
    rng, rig = random.Random(seed), Rig(tmp_path)
    events = [
        offer(n, rng.sample("abcde", 2)) if rng.random() < 0.5 else buy(n, rng.choice([*"abcde", None]))
        for n in range(24)
    ]
    expected = []
    for n, event in enumerate(events):
        if event.name == "purchase":
            shown = [e.basket.offered for e in events[:n] if e.name == "offer"]
            fitting = [offered for offered in shown if event.basket.item in (None, *offered)]
            expected.append((event.basket.item, fitting[-1] if fitting else None))
    rng.shuffle(events)
    for start in range(0, len(events), 3):
        rig.send(events[start : start + 3])
    published = sorted(rig.purchases.values(), key=lambda row: row["timestamp"])
    assert [(row["item"], row["offered"]) for row in published] == expected
    assert [(p.item, p.offered) for p in rig.shard.player("u").purchases] == expected
    assert (rig.answer("u").purchases, rig.answer("u").sessions) == (len(expected), 0)


def test_an_offer_lends_its_category_prices_and_features(tmp_path):
    rig = Rig(tmp_path)
    rig.send(
        [offer(0, ["a", "b"], category="rare", prices=[1.0, 2.0], features={"x": [0.0, 1.0]}), buy(1, "b")]
    )
    (row,) = rig.purchases.values()
    assert (row["category"], row["prices"], row["features"]) == ("rare", [1.0, 2.0], [("x", [0.0, 1.0])])


def test_history_is_bounded_but_every_purchase_is_published_once(tmp_path):
    rig, count = Rig(tmp_path), MAX_PURCHASES + 100
    events = [buy(n, f"i{n}", [f"i{n}", "z"], event_id=str(n)) for n in range(count)]
    rig.send(events)
    rig.send(events[:10])
    assert len(rig.purchases) == rig.answer("u").purchases == count
    assert [p.item for p in rig.shard.player("u").purchases] == [f"i{n}" for n in range(100, count)]
    rig.send([buy(count + n, "a", [f"{i:0200}" for i in range(500)]) for n in range(30)])
    assert len(rig.shard.player("u").shop_record()) <= MAX_RECORD_BYTES


def test_erasure_empties_the_shop(tmp_path):
    rig = Rig(tmp_path)
    rig.send([buy(0, "a", ["a", "b"])])
    rig.send([Event("u", 0, "erase"), buy(1, "b", ["a", "b"])])
    assert [p.item for p in rig.shard.player("u").purchases] == ["b"]
    assert rig.shard.totals.purchases == 1
