"""Single values as people write them: numbers, lists, and words that stand for nothing."""

import math
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from .paths import PARSE_ERRORS
from .rows import MISSING
from .settings import Mapping

LARGEST = 1e15  # Far above any price, and far below where squares overflow.
# A spreadsheet turns long numbers into 9.00720E+15, which would make different ids one.
ROUNDED = re.compile(r"\d[.,]\d+[eE]\+?\d+", re.ASCII)
# Three digits after a lone comma may be thousands, or not.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?\d+,(\d\d?|\d{4,})", re.ASCII)
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,. '\xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII)
_NEGATIVE = re.compile(r"\u2212(\d.*)|\((\d.*)\)|(\d.*)-", re.ASCII)  # As accounts write it.
_decode = msgspec.json.Decoder(float_hook=float).decode  # 1e999 spoils itself alone.


def number_of(value: Any) -> float | None:
    """None unless it is a finite number, as such or as text. True is 1."""
    if type(value) is str:
        value = _plain(value)
    if type(value) not in (str, int, float, bool):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def _plain(text: str) -> str | None:
    """A number as `float` reads it, unless the text could mean two."""
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + negative[negative.lastindex or 0]
    if _NUMBER.fullmatch(text):
        return text.replace(",", ".")
    if grouped := _GROUPED.fullmatch(text):
        whole, mark, fraction = grouped.groups()
        if fraction or mark != "," or whole.count(mark) > 1:
            return f"{whole.replace(mark, '')}.{fraction or 0}"
    return None


def text_of(value: Any) -> str | None:
    """Text as it is, and a number in digits: 7.0 is 7. None for anything else."""
    if type(value) is str:
        return value
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return msgspec.json.encode(value).decode().removesuffix(".0")
    return None


def from_json(text: str | bytes) -> Any:
    """MISSING if it does not parse."""
    try:
        # A data frame writes its lists with single quotes.
        return _decode(text.replace("'", '"') if type(text) is str and '"' not in text else text)
    except PARSE_ERRORS:
        return MISSING


class Nothing:
    """The values that stand for none: null, empty text, and some words."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = {"", *words}

    def __contains__(self, value: object) -> bool:
        return value in self._words if type(value) is str else value is None or value is MISSING


def gaps(mapping: Mapping) -> Nothing:
    """What stands where a number is not known."""
    return Nothing(word for word in mapping.placeholders if number_of(word) is None)


def too_long(text: str, most_bytes: int) -> bool:
    return len(text) * 4 > most_bytes and len(text.encode()) > most_bytes
