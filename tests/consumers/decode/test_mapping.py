import json

import pytest

from playstyle.online.schema import Basket, EventKind
from support.telemetry import TEN, baskets, column, decode, decoder, event, reasons


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("a.b.c", {"a": {"b": {"c": "x"}}}),
        ("a.'b.c'", {"a": {"b.c": "x"}}),
        ("a[1].b", {"a": [0, {"b": "x"}]}),
        ("a[key=who].value", {"a": [3, {"key": "what", "value": "y"}, {"key": "who", "value": "x"}]}),
        ("a.b.c", {"a": json.dumps({"b": json.dumps({"c": "x"})})}),
        ("a ~ user:(\\w+)", {"a": "user:x;level:2"}),
        (["a", "b.c", "d"], {"a": "", "b": {"c": "x"}, "d": "y"}),
    ],
)
def test_paths(path, fields):
    misfits = [event(a=value) for value in (None, [], "{oops", 5, {"b": []})]
    decoded = decode(*misfits[:1], event(**fields), *misfits[1:], user_id=path)
    assert column(decoded, "user_id")[0] == "x"
    assert len(decoded.events) + len(decoded.rejects) == 6


def test_events_take_fields_from_their_envelope():
    def upload(user, *names):
        events = [{"timestamp": TEN, "event": name, "item": "hat"} for name in names]
        return {"head": {"user": user, "shop": f"{user}'s"}, "body": {"list": events}}

    decoded = decode(
        upload("A", "a", "b"),
        event("c"),
        [upload("B", "purchase")],
        envelope="body.list",
        user_id=["^head.user", "user_id"],
        category="^head.shop",
    )
    assert column(decoded, "user_id") == ["A", "A", "u1", "B"]
    assert baskets(decoded) == [Basket("hat", category="B's")]


def test_a_long_field_of_an_envelope_is_not_copied_for_each_event():
    decoded = decode(
        {"user": "u" * 2_000_000, "events": [{"timestamp": 1, "event": "a"}] * 5000}, user_id="^user"
    )
    assert reasons(decoded) == ["too_large"] * 5000


def test_names_from_several_fields():
    records = [event("cast", p={"spell": 3}), event("cast", p={"spell": True}), event("jump")]
    assert column(decode(*records, event=["{event}:{p.spell}", "event"]), "action") == [
        "cast:3",
        "cast:true",
        "jump",
    ]


def test_include_exclude_and_rename():
    names = ["kill:orc:1", "Kill:elf:22", "kill:test:1", "[ui] open", "ping", "buy", "session_end"]
    decoded = decode(
        *(event(name, item="a") for name in names),
        event("kill:orc:2", build={"debug": True}, os="ios"),
        event("kill:orc:3", build={"debug": True}, os="web"),
        include=["kill:*", "[ui] ????"],
        exclude=["*:test:*", {"build.debug": "true", "os": ["ios", "android"]}],
        rename={"kill:*:*": "kill_$1", "buy": "purchase"},
    )
    assert column(decoded, "action") == [
        "kill_orc",
        "kill_elf",
        "[ui] open",
        "purchase",
        "session_end",
        "kill_orc",
    ]
    assert column(decoded, "kind")[3:5] == [EventKind.PURCHASE, EventKind.SESSION_END]
    assert (decoded.filtered, reasons(decoded)) == (3, [])


def test_a_filtered_event_need_not_be_valid():
    assert decode({"event": "ping"}, exclude=["ping"]).filtered == 1


def test_a_pattern_with_many_stars_ends():
    assert len(decode(event("a" * 250), exclude=["*a" * 30 + "*b"]).events) == 1


def test_a_shop_from_a_list_of_objects():
    slots = [{"id": "a", "cost": 1, "size": 5}, {"id": "b", "cost": 2, "size": 6}]
    decoded = decode(
        event("shop_closed", pick="b", slots=slots),
        purchase=["shop_closed"],
        item="pick",
        offered="slots[].id",
        prices="slots[].cost",
        features={"size": "slots[].size"},
    )
    assert baskets(decoded) == [Basket("b", ["a", "b"], None, [1, 2], {"size": [5, 6]})]


def test_identity():
    records = [event(user=None, device_id="d"), event(user="A", device_id="d"), event(user="B")]
    assert column(decode(*records), "user_id") == ["d", "A", "B"]
    assert column(decode(*records, identity="device"), "user_id") == ["d", "d", "B"]


@pytest.mark.parametrize(
    ("mapping", "named"),
    [
        ({"userid": "a"}, "userid"),
        ({"user_id": "a..b"}, "a..b"),
        ({"user_id": "a[b"}, r"a\[b"),
        ({"user_id": "a ~ ("}, "regular expression"),
        ({"user_id": 'a"b'}, "quote"),
        ({"timestamp": ""}, "timestamp"),
        ({"time_zone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"time_unit": "minutes"}, "minutes"),
        ({"time_format": "%Y %Y"}, "time_format"),
        ({"exclude": [{}]}, "exclude"),
    ],
)
def test_a_wrong_mapping_is_named(mapping, named):
    with pytest.raises(ValueError, match=named):
        decoder(**mapping)
