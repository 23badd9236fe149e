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
    assert [(p.item, p.offered) for p in rig.shard.player("u").choices] == expected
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
    assert [p.item for p in rig.shard.player("u").choices] == [f"i{n}" for n in range(100, count)]
    rig.send([buy(count + n, "a", [f"{i:0200}" for i in range(500)]) for n in range(30)])
    assert len(rig.shard.player("u").shop_record()) <= MAX_RECORD_BYTES


def test_erasure_empties_the_shop(tmp_path):
    rig = Rig(tmp_path)
    rig.send([buy(0, "a", ["a", "b"])])
    rig.send([Event("u", 0, "erase"), buy(1, "b", ["a", "b"])])
    assert [p.item for p in rig.shard.player("u").choices] == ["b"]
    assert rig.shard.totals.purchases == 1


def pay(seconds, item, **basket):
    return Event("u", seconds, "purchase", "s7", basket=Basket(item, **basket))


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({}, (2.0, "gems", [1.0, 2.0])),
        ({"amount": 1.5}, (1.5, "gems", [1.0, 2.0])),
        ({"amount": 0.0}, (0.0, "gems", [1.0, 2.0])),
        ({"amount": 0.99, "currency": "USD"}, (0.99, "USD", None)),
        ({"currency": "USD"}, (None, "USD", None)),
        ({"offered": ["b", "c"], "prices": [5.0, 6.0]}, (5.0, None, [5.0, 6.0])),
        ({"amount": -2.0, "currency": "gems"}, (-2.0, "gems", None)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_amount_is_what_was_said_or_else_the_price_in_the_same_currency(tmp_path, said, expected, order):
    rig = Rig(tmp_path)
    for event in [offer(0, ["a", "b"], prices=[1.0, 2.0], currency="gems"), pay(1, "b", **said)][::order]:
        rig.send([event])
    (row,) = rig.purchases.values()
    assert (row["amount"], row["currency"], row["prices"], row["session_id"]) == (*expected, "s7")


def test_a_repeated_order_is_a_duplicate_at_any_time_but_its_other_lines_and_refunds_are_not(tmp_path):
    rig = Rig(tmp_path)
    order = [pay(0, "a", order_id="o"), pay(0, "a", order_id="o", copy=1), pay(1, "b", order_id="o")]
    order += [pay(2, "a", order_id="o", amount=-1.0), pay(3, "a", order_id="o", amount=-2.0)]
    assert rig.send([*order, order[0], order[0]._replace(user="v")]).duplicate.tolist() == [False] * 5 + [
        True,
        False,
    ]
    rig.send([pay(4 + n, "a") for n in range(MAX_PURCHASES)])
    rig.idle(10**6)
    before, resent = rig.answer("u"), [event._replace(seconds=10**6) for event in order]
    assert (rig.send(resent).counts.duplicate, rig.answer("u")) == (5, before)
    assert len(rig.purchases) == before.purchases + 1 == MAX_PURCHASES + 6


def test_refunds_and_spending_on_no_item_are_no_part_of_a_users_choices(tmp_path):
    rig = Rig(tmp_path)
    rig.send(
        [offer(0, ["a", "b"]), pay(1, "a", amount=-1.0), pay(2, None, amount=5.0), pay(3, None), pay(4, "b")]
    )
    assert [row["offered"] for row in rig.purchases.values()] == [None, None, ["a", "b"], ["a", "b"]]
    assert [choice.item for choice in rig.shard.player("u").choices] == [None, "b"]


def test_a_purchase_keeps_its_attributes_through_a_revision_and_gives_its_user_the_dimensions(tmp_path):
    rig = Rig(tmp_path)
    rig.send([buy(1, "a", dimensions={"arm": "b"}, measures={"gold": 3}), buy(2, "z")])
    rig.send([offer(0, ["a", "b"])])
    found = [(row["revision"], row["dimensions"], row["measures"]) for row in rig.purchases.values()]
    assert found == [(2, [("arm", "b")], [("gold", 3.0)]), (1, [], [])]
    assert rig.answer("u").dimensions == {"arm": "b"}


def test_a_shop_never_changes_without_its_user(tmp_path):
    """A user of format 1 takes their first and last time from the shop, which must then be as old."""
    rig = Rig(tmp_path)
    rig.send([Event("u", 0, "a"), Event("u", 9, "a")])
    step = rig.send([Event("u", 5, "offer", basket=Basket(None, offered=["hat"]))])
    assert {b"pu", b"su"} <= step.changes.keys()
