"""What an offer or a purchase says: the item, the offer, its prices and features, and what was paid."""

from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ...online.schema import Basket
from .errors import STRIPPED, Reason, Refusal, past_limit, shown
from .mapping import Fields, listed
from .money import Amounts, Money, MoneyReader, Said
from .names import tidy_name
from .rows import MISSING, Rows, first_values
from .settings import Limits, Mapping
from .values import LARGEST, from_json, gaps, number_of, too_long

_encode = msgspec.msgpack.Encoder().encode


class Baskets(NamedTuple):
    """Of one event."""

    encoded: list[bytes]  # In MessagePack: one, or one for each item of a larger order.
    cause: str | None = None  # Why some part was left out.


class _Values(NamedTuple):
    """One event's, as they came."""

    bought: bool
    refund: bool
    item: Any
    category: Any
    prices: Any
    offered: Any
    features: Any
    money: Said | None


class BasketReader:
    def __init__(self, mapping: Mapping, fields: Fields, limits: Limits) -> None:
        self._fields, self._limits, self._separator = fields, limits, mapping.list_separator
        self._paths = fields.basket
        self._money = MoneyReader(mapping, fields, limits)
        self._gaps = gaps(mapping)
        self._tidy_name = lru_cache(1 << 14)(tidy_name)  # A shop has few names.
        self._declines = mapping.declines
        self._nothing = {"", "null", "NULL", "\\N", "(not set)"} & {"", *mapping.placeholders}
        # Vendors put what was bought and what was shown under one key: the event's kind tells which.
        self._offered_alone = [path for path in self._paths["offered"] if path not in self._paths["item"]]

    def read(self, rows: Rows, bought: list[bool], refunds: list[bool]) -> list[Baskets | Refusal]:
        paths = self._paths
        offered = first_values(rows, paths["offered"])
        if len(self._offered_alone) < len(paths["offered"]):
            alone = first_values(rows, self._offered_alone)
            offered = [a if b else o for o, a, b in zip(offered, alone, bought, strict=True)]
        features = first_values(rows, paths["features"])
        if self._fields.named_features:
            named = {name: first_values(rows, each) for name, each in self._fields.named_features.items()}
            features = [{name: column[row] for name, column in named.items()} for row in range(rows.size)]
        columns = (first_values(rows, paths[key]) for key in ("item", "category", "prices"))
        events = map(_Values, bought, refunds, *columns, offered, features, self._money.gather(rows))
        results: list[Baskets | Refusal] = []
        for row, event in enumerate(events):
            try:
                results.append(
                    rows.unreadable.get(row)
                    or (self._purchase(event, rows.omits_nulls) if event.bought else self._showing(event))
                )
            except Refusal as why:
                results.append(why.with_traceback(None))
        for row in rows.stripped:
            if isinstance(result := results[row], Baskets):
                results[row] = Baskets(result.encoded, STRIPPED)
        return results

    def _showing(self, event: _Values) -> Baskets:
        basket = self._offer(event.offered, event.prices, event.features, event.item)
        if not basket.offered:
            raise Refusal(Reason.BAD_OFFER, f"the offer has no items in {listed(self._paths['offered'])}")
        shared = set(self._each(event.category, len(basket.offered), "category"))
        basket.category = shared.pop() if len(shared) == 1 else None
        money = self._money.of_offer(event.money) if event.money else Money([])
        basket.currency = money.currency
        return Baskets([_encode(basket)], money.cause)

    def _purchase(self, event: _Values, omits_nulls: bool) -> Baskets:
        basket = self._offer(event.offered, event.prices, event.features, event.item)
        item = _written_list(event.item)
        order = type(item) is list
        items = self._names(item or [None], "item") if order else [self._name(item, "item")]
        if basket.offered:
            items = [_as_offered(name, basket.offered) for name in items]
        # A decline is a null item, which some writers leave out. With no offer either, that is a mistake.
        declined = self._declines and not order and (item is not MISSING or (omits_nulls and basket.offered))
        amounts: Amounts = [None] * len(items)
        cause = None
        if event.money:
            prices = self._prices_of(items, basket, event.prices)
            amounts, basket.currency, basket.order_id, cause = self._money.of_order(event.money, prices)
        if event.refund:
            if not any(amounts):
                raise Refusal(Reason.NO_ITEM, "the refund has no amount")
            amounts = [amount and -abs(amount) for amount in amounts]
        if not (any(items) or any(amounts) or declined):
            raise Refusal(Reason.NO_ITEM, f"the purchase has nothing in {listed(self._paths['item'])}")
        categories = self._each(
            _written_list(event.category) if order else event.category, len(items), "category"
        )
        if order:
            return Baskets(self._order(basket, items, categories, amounts), cause)
        basket.item, basket.category, basket.amount = items[0], categories[0], amounts[0]
        return Baskets([_encode(basket)], cause)

    def _order(
        self, basket: Basket, items: list[str | None], categories: list[str | None], amounts: Amounts
    ) -> list[bytes]:
        """An entry with no name is kept for its amount. Those go last, and so move no item's event id."""
        lines = [line for line in zip(items, categories, amounts, strict=True) if line[0] or line[2]]
        copies: Counter[str | None] = Counter()
        encoded = []
        for basket.item, basket.category, basket.amount in sorted(lines, key=lambda line: not line[0]):
            choice = basket.item, basket.offered, basket.category, basket.prices, basket.features
            if len(_encode(choice)) * len(items) > self._limits.record_bytes:
                raise past_limit(self._limits, "record_bytes", "the order, with its offer for each item,")
            basket.copy = copies[basket.item]
            copies[basket.item] += 1
            encoded.append(_encode(basket))
        return encoded

    def _prices_of(self, items: list[str | None], basket: Basket, prices: Any) -> Amounts:
        """From the offer. With no offer, the event's prices are those of its items."""
        if len(items) > 1:
            if basket.offered and basket.prices:
                known: dict[Any, float] = dict(zip(basket.offered, basket.prices, strict=True))
                return list(map(known.get, items))
            with suppress(Refusal):
                if numbers := not basket.offered and self._numbers(prices, len(items), "prices"):
                    return list(numbers)
        return [None] * len(items)

    def _offer(self, offered: Any, prices: Any, features: Any, item: Any) -> Basket:
        unsplit = type(offered) is str and offered != item and self._separator not in offered
        if unsplit and not offered.startswith("[") and ("," in offered or ";" in offered):
            detail = f"offered is {shown(offered)}: if that is a list, set intake.mapping.list_separator"
            raise Refusal(Reason.BAD_OFFER, detail)
        listing = self._list(offered, "offered")
        if not listing:
            return Basket()
        names: Any = self._names(listing, "offered")
        if None in names:
            raise Refusal(Reason.BAD_OFFER, "an item of the offer has no name")
        basket = Basket(None, names, None, self._numbers(prices, len(names), "prices"))
        if type(features) is str:
            features = None if features in self._nothing else _from_json(features, "features")
        if features is not MISSING and features:
            if type(features) is not dict:
                raise Refusal(Reason.BAD_OFFER, "features must map names to lists of numbers")
            if len(features) > self._limits.features:
                raise past_limit(self._limits, "features", "the number of features")
            basket.features = {
                key: numbers
                for key, values in features.items()
                if self._name(key, "a feature's name")
                and (numbers := self._numbers(values, len(names), f"the feature {shown(key)}"))
            } or None
        return basket if len(set(names)) == len(names) else _without_repeats(basket, names)

    def _list(self, value: Any, field: str) -> list[Any] | None:
        if type(value) is list:
            return value
        if value is None or value is MISSING:
            return None
        if type(value) is not str:
            return [value]
        if value in self._nothing:
            return None
        if value[0] == "[" and value[-1] == "]":
            return _from_json(value, field)
        return [part.strip() for part in value.split(self._separator)]

    def _names(self, values: list[Any], field: str) -> list[str | None]:
        if len(values) > self._limits.offer_items:
            raise past_limit(self._limits, "offer_items", f"the number of entries in {field}")
        return [self._name(value, field) for value in values]

    def _each(self, value: Any, count: int, field: str) -> list[str | None]:
        """One value for all the items, or one each."""
        if type(value) is not list:
            return [self._name(value, field)] * count
        names = self._names(value, field)
        return names if len(names) == count else [names[0] if len(set(names)) == 1 else None] * count

    def _name(self, value: Any, field: str) -> str | None:
        if type(value) is not str:
            if value is None or value is MISSING:
                return None
            if type(value) not in (int, float):
                raise Refusal(Reason.BAD_OFFER, f"{field} must be text or a number")
            value = str(value).removesuffix(".0")
        value = self._tidy_name(value) if len(value) <= self._limits.id_bytes else tidy_name(value)
        if too_long(value, self._limits.id_bytes):
            raise past_limit(self._limits, "id_bytes", f"the length of {field}")
        return None if value in self._nothing else value

    def _numbers(self, value: Any, count: int, field: str) -> list[float] | None:
        """A list with gaps is dropped, and the choice kept: it cannot be compared across the items."""
        values = self._list(value, field)
        if not values:
            return None
        if (
            len(values) == count
            and set(map(type, values)) <= {int, float}
            and max(map(abs, values)) <= LARGEST
        ):
            return list(map(float, values))
        if any(each in self._gaps for each in values):
            return None
        if len(values) != count:
            raise Refusal(Reason.BAD_OFFER, f"{field} has {len(values)} values for {count} offered items")
        numbers = []
        for each in values:
            number = number_of(each)
            if number is None or abs(number) > LARGEST:
                what = shown(each) if type(each) in (str, float) else "a value"
                raise Refusal(Reason.BAD_OFFER, f"{field} holds {what}, which is not a plain number")
            numbers.append(number)
        return numbers


def _as_offered(item: str | None, offered: list[str]) -> str | None:
    """The offer's spelling of an item that differs from it only in letter case."""
    if not item or item in offered:
        return item
    return next((name for name in offered if name.casefold() == item.casefold()), item)


def _written_list(value: Any) -> Any:
    """A table has a list of names as JSON. Any other text is one name, whatever it looks like."""
    if type(value) is str and value.startswith("["):
        names = from_json(value)
        if type(names) is list and names and all(type(name) in (str, int) and name != "" for name in names):
            return names
    return value


def _from_json(text: str, field: str) -> Any:
    if (value := from_json(text)) is MISSING:
        raise Refusal(Reason.BAD_OFFER, f"{field} is {shown(text)}, which is not valid JSON")
    return value


def _without_repeats(basket: Basket, names: list[str]) -> Basket:
    """An item that is shown twice is one alternative, as it was first shown."""
    places = sorted({name: place for place, name in reversed(list(enumerate(names)))}.values())
    prices = basket.prices and [basket.prices[place] for place in places]
    features = basket.features and {key: [v[place] for place in places] for key, v in basket.features.items()}
    return Basket(None, [names[place] for place in places], None, prices, features)
