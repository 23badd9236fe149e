"""A user's offers and purchases: the history from which their preference graph and taste are derived."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from .schema import Basket

FORMAT = 2
MAX_PURCHASES = 500
MAX_OFFERS = 200
MAX_ORDERS = 5000  # Items of orders, remembered by a hash.
MAX_RECORD_BYTES = 900_000


class Visit(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """An offer or a purchase, in its place in the user's history. Stored by position."""

    time_us: int
    sequence: int
    basket: Basket  # Of a purchase: with what it has taken from a logged offer.
    serial: int = 0  # The rest is for purchases.
    revision: int = 0
    own: Basket | None = None  # What the event said, if it named no offer and so takes a logged one.
    session_id: str | None = None
    attributes: bytes = b""


class Shop(msgspec.Struct, array_like=True):
    """Oldest first. Stored as MessagePack, by position."""

    format: int = FORMAT
    purchases: list[Visit] = []
    offers: list[Visit] = []
    orders: list[int] = []


_when = attrgetter("time_us", "sequence")
read_basket = msgspec.msgpack.Decoder(Basket).decode
_read_shop = msgspec.msgpack.Decoder(Shop).decode


def read_shop(record: bytes | None) -> Shop:
    return _read_shop(record) if record else Shop()


def advance_shop(
    record: bytes | None, offers: Iterable[Visit], purchases: Iterable[Visit], serial: int
) -> tuple[bytes, list[Visit]]:
    """Take in a user's new offers and purchases, numbering the purchases after `serial`.

    One that repeats an order gets no number. Returns the new record, and the purchases to publish: the new
    ones, and any whose offer has only now come.
    """
    shop = read_shop(record)
    known_offers = len(shop.offers)
    shop.offers.extend(offers)
    shop.offers.sort(key=_when)
    changed = []
    if len(shop.offers) > known_offers:
        changed = [purchase for purchase in shop.purchases if _take_offer(purchase, shop.offers)]
    orders = dict.fromkeys(shop.orders)
    for purchase in purchases:
        basket = purchase.basket
        if basket.order_id is not None:
            if (key := _order_key(basket)) in orders:
                continue
            orders[key] = None
        purchase.serial = serial = serial + 1
        if basket.offered is None and basket.is_choice:
            purchase.own = basket
            _take_offer(purchase, shop.offers)
        else:
            fill_amount(basket)
        shop.purchases.append(purchase)
        changed.append(purchase)
    for purchase in changed:
        purchase.revision += 1
    shop.purchases.sort(key=_when)
    shop.orders = list(orders)[-MAX_ORDERS:]
    del shop.purchases[:-MAX_PURCHASES], shop.offers[:-MAX_OFFERS]
    while len(record := msgspec.msgpack.encode(shop)) > MAX_RECORD_BYTES:
        del shop.purchases[: len(shop.purchases) // 4 + 1], shop.offers[: len(shop.offers) // 4 + 1]
    return record, changed


def fill_amount(basket: Basket) -> None:
    """A purchase that does not say what was paid has paid its item's price."""
    if basket.amount is None and basket.prices and basket.offered and basket.item in basket.offered:
        basket.amount = max(basket.prices[basket.offered.index(basket.item)], 0.0)


def _order_key(basket: Basket) -> int:
    """An order's items may come in events of their own, and its refunds have its id too."""
    refund = min(basket.amount or 0.0, 0.0)
    line = msgspec.msgpack.encode((basket.order_id, basket.item, basket.copy, refund))
    return int.from_bytes(hashlib.blake2b(line, digest_size=8).digest())


def _take_offer(purchase: Visit, offers: list[Visit]) -> bool:
    """Give a purchase with no offer the latest earlier one that holds its item. True if that is news."""
    if (own := purchase.own) is None:
        return False
    for index in range(bisect_right(offers, _when(purchase), key=_when) - 1, -1, -1):
        offer = offers[index].basket
        if offer.offered and (own.item is None or own.item in offer.offered):
            currency = own.currency or offer.currency
            before, purchase.basket = (
                purchase.basket,
                msgspec.structs.replace(
                    own,
                    offered=offer.offered,
                    category=own.category or offer.category,
                    prices=offer.prices if offer.currency in (None, currency) else None,
                    features=offer.features,
                    currency=currency,
                ),
            )
            fill_amount(purchase.basket)
            return purchase.basket != before
    return False
