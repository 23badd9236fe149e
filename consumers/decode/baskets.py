"""What an offer or a purchase says: the item, the offer, its prices and features."""

import re
from typing import Any

import msgspec

from ...online.schema import Basket
from .errors import Reason, Refusal, past_limit, shown
from .mapping import Fields, listed
from .names import tidy_name
from .paths import PARSE_ERRORS, Path
from .rows import MISSING, Rows, extract
from .settings import Limits, Mapping

_LARGEST = 1e15  # Far above any price, and far below where squares overflow.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?\d+,(\d\d?|\d{4,})", re.ASCII)
_encode = msgspec.msgpack.Encoder().encode


class BasketReader:
    def __init__(self, mapping: Mapping, fields: Fields, limits: Limits) -> None:
        self._fields, self._limits, self._separator = fields, limits, mapping.list_separator
        self._gaps = ("", *(word for word in mapping.placeholders if not _NUMBER.fullmatch(word)))
        self._declines = mapping.declines
        self._nothing = {"", "null", "NULL", "\\N", "(not set)"} & {"", *mapping.placeholders}
        # Vendors put what was bought and what was shown under one key: the event's kind tells which.
        self._offered_alone = [path for path in fields.offered if path not in fields.item]

    def read(self, rows: Rows, bought: list[bool]) -> list[list[bytes] | Refusal]:
        """For each row, its baskets in MessagePack: one, or one for each item of a larger order."""
        fields = self._fields
        offered = _column(rows, fields.offered)
        if len(self._offered_alone) < len(fields.offered):
            alone = _column(rows, self._offered_alone)
            offered = [a if b else o for o, a, b in zip(offered, alone, bought, strict=True)]
        features = _column(rows, fields.features)
        if fields.named_features:
            named = {name: _column(rows, paths) for name, paths in fields.named_features.items()}
            features = [{name: column[row] for name, column in named.items()} for row in range(rows.size)]
        columns = (_column(rows, paths) for paths in (fields.item, fields.category, fields.prices))
        results: list[list[bytes] | Refusal] = []
        for row, values in enumerate(zip(bought, *columns, offered, features, strict=True)):
            try:
                results.append(rows.unreadable.get(row) or self._baskets(rows.omits_nulls, *values))
            except Refusal as why:
                results.append(why.with_traceback(None))
        return results

    def _baskets(
        self,
        omits_nulls: bool,
        bought: bool,
        item: Any,
        category: Any,
        prices: Any,
        offered: Any,
        features: Any,
    ) -> list[bytes]:
        basket = self._offer(offered, prices, features, item)
        if not bought:
            if not basket.offered:
                raise Refusal(Reason.BAD_OFFER, f"the offer has no items in {listed(self._fields.offered)}")
            shared = set(self._each(category, len(basket.offered), "category"))
            basket.category = shared.pop() if len(shared) == 1 else None
            return [_encode(basket)]
        order = type(item) is list
        items = self._names(item, "item") if order else [self._name(item, "item")]
        # A decline is a null item, which some writers leave out. With no offer either, that is a mistake.
        declined = self._declines and not order and (item is not MISSING or (omits_nulls and basket.offered))
        if not any(items) and not declined:
            raise Refusal(Reason.NO_ITEM, f"the purchase has nothing in {listed(self._fields.item)}")
        encoded = []
        for name, kind in zip(items, self._each(category, len(items), "category"), strict=True):
            if name or not order:
                basket.item, basket.category = _as_offered(name, basket.offered), kind
                encoded.append(_encode(basket))
                if order and len(encoded[-1]) * len(items) > self._limits.record_bytes:
                    raise past_limit(self._limits, "record_bytes", "the order, with its offer for each item,")
        return encoded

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
        value = tidy_name(value)
        if len(value) * 4 > self._limits.id_bytes and len(value.encode()) > self._limits.id_bytes:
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
            and max(map(abs, values)) <= _LARGEST
        ):
            return list(map(float, values))
        if any(each is None or each is MISSING or each in self._gaps for each in values):
            return None
        if len(values) != count:
            raise Refusal(Reason.BAD_OFFER, f"{field} has {len(values)} values for {count} offered items")
        numbers = []
        for each in values:
            number: Any = (
                float(each.replace(",", ".")) if type(each) is str and _NUMBER.fullmatch(each) else each
            )
            if type(number) not in (int, float, bool) or not abs(number) <= _LARGEST:
                what = shown(each) if type(each) in (str, float) else "a value"
                raise Refusal(Reason.BAD_OFFER, f"{field} holds {what}, which is not a plain number")
            numbers.append(float(number))
        return numbers


def _as_offered(item: str | None, offered: list[str] | None) -> str | None:
    """The offer's spelling of an item that differs from it only in letter case."""
    if not item or not offered or item in offered:
        return item
    return next((name for name in offered if name.casefold() == item.casefold()), item)


def _column(rows: Rows, paths: list[Path]) -> list[Any]:
    """Each row's value at the first of the paths that has one."""
    found: list[Any] | None = None
    for path in paths:
        values = rows.values(path)
        if values is None:
            continue
        if path.pattern:
            values = [_extracted(path.pattern, value) for value in values]
        if found is not None:
            values = [
                new if old is MISSING or (new is not MISSING and _blank(old)) else old
                for old, new in zip(found, values, strict=True)
            ]
        found = values
    return found or [MISSING] * rows.size


def _blank(value: Any) -> bool:
    if type(value) is list:
        return all(each is None or each is MISSING or each in ("", "(not set)") for each in value)
    return value is None or value == ""


def _extracted(pattern: re.Pattern[str], value: Any) -> Any:
    if type(value) is list:
        return [extract(pattern, each) if type(each) is str else each for each in value]
    return (extract(pattern, value) or MISSING) if type(value) is str else value


def _from_json(text: str, field: str) -> Any:
    try:
        # A data frame writes its lists with single quotes.
        return msgspec.json.decode(text if '"' in text else text.replace("'", '"'))
    except PARSE_ERRORS:
        raise Refusal(Reason.BAD_OFFER, f"{field} is {shown(text)}, which is not valid JSON") from None


def _without_repeats(basket: Basket, names: list[str]) -> Basket:
    """An item that is shown twice is one alternative, as it was first shown."""
    places = sorted({name: place for place, name in reversed(list(enumerate(names)))}.values())
    prices = basket.prices and [basket.prices[place] for place in places]
    features = basket.features and {key: [v[place] for place in places] for key, v in basket.features.items()}
    return Basket(None, [names[place] for place in places], None, prices, features)
