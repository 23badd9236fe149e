"""A user's offers and purchases: the history from which their preference graph and taste are derived."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from .schema import Basket

MAX_PURCHASES = 500
MAX_OFFERS = 200
MAX_RECORD_BYTES = 900_000


class Visit(Basket):
    """An offer or a purchase, in its place in the user's history."""

    time_us: int = 0
    sequence: int = 0
    serial: int = 0  # The rest is for purchases.
    revision: int = 0
    borrows: bool = False  # The event named no offer, so it takes a logged one.
    own_category: str | None = None


class Shop(msgspec.Struct, array_like=True):
    """Oldest first. Stored as MessagePack, by position."""

    purchases: list[Visit] = []
    offers: list[Visit] = []


_when = attrgetter("time_us", "sequence")
read_visit = msgspec.msgpack.Decoder(Visit).decode
_read_shop = msgspec.msgpack.Decoder(Shop).decode


def read_shop(record: bytes | None) -> Shop:
    return _read_shop(record) if record else Shop()


def advance_shop(
    record: bytes | None, offers: Iterable[Visit], purchases: Iterable[Visit], serial: int
) -> tuple[bytes, list[Visit]]:
    """Take in a user's new offers and purchases, numbering the purchases after `serial`.

    Returns the new record, and the purchases to publish: the new ones, and any whose offer has only now come.
    """
    shop = read_shop(record)
    known_offers = len(shop.offers)
    shop.offers.extend(offers)
    shop.offers.sort(key=_when)
    changed = []
    if len(shop.offers) > known_offers:
        changed = [purchase for purchase in shop.purchases if _take_offer(purchase, shop.offers)]
    for purchase in purchases:
        serial += 1
        purchase.serial = serial
        if purchase.offered is None:
            purchase.borrows, purchase.own_category = True, purchase.category
            _take_offer(purchase, shop.offers)
        shop.purchases.append(purchase)
        changed.append(purchase)
    for purchase in changed:
        purchase.revision += 1
    shop.purchases.sort(key=_when)
    del shop.purchases[:-MAX_PURCHASES], shop.offers[:-MAX_OFFERS]
    while len(record := msgspec.msgpack.encode(shop)) > MAX_RECORD_BYTES:
        del shop.purchases[: len(shop.purchases) // 4 + 1], shop.offers[: len(shop.offers) // 4 + 1]
    return record, changed


def _take_offer(purchase: Visit, offers: list[Visit]) -> bool:
    """Give a purchase with no offer the latest earlier one that holds its item. True if that is news."""
    if not purchase.borrows:
        return False
    for index in range(bisect_right(offers, _when(purchase), key=_when) - 1, -1, -1):
        offer = offers[index]
        if offer.offered and (purchase.item is None or purchase.item in offer.offered):
            found = (offer.offered, purchase.own_category or offer.category, offer.prices, offer.features)
            news = found != (purchase.offered, purchase.category, purchase.prices, purchase.features)
            purchase.offered, purchase.category, purchase.prices, purchase.features = found
            return news
    return False
