"""Times as people and spreadsheets spell them, rewritten as ISO 8601 or a plain number."""

import re
from datetime import datetime

from .errors import Reason, Refusal, shown
from .settings import Mapping

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, len(name))}
_FLAGS = re.ASCII | re.IGNORECASE | re.VERBOSE

_SPELLED = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?
    (?: (?P<a>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?P<mark>[-/.,\ ]{1,2})
        (?P<b>\d{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\ ]{1,2} (?P<c>\d{1,4}) \.? )
    (?: (?:t|,?\ (?:at\ )?|_) (?P<hour>\d{1,2}) [:.] (?P<minute>\d\d)
        (?:[:.] (?P<second>\d\d) (?:[.,:](?P<fraction>\d{1,9}))? )? (?:\ ?(?P<half>[ap])\.?m\.?)? )?
    \ ?(?P<zone>z|(?:utc|gmt)?(?:[+-]\d\d?(?::?\d\d)?)?) (?:\ \([a-z\ ]+\))?""",
    _FLAGS,
)
_BASIC = re.compile(r"(\d{4})(\d\d)(\d\d)[t\ _](\d\d):?(\d\d):?(\d\d)(.*)", _FLAGS)
_GROUPED = re.compile(r"\d{1,3}([,.'\ ])\d{3}(?:\1\d{3}){2,}(?:(?!\1)[.,](\d+))?", _FLAGS)
_DECIMAL_COMMA = re.compile(r"\d{9,},\d+", _FLAGS)
_EXPONENT = re.compile(r"(\d)[.,](\d+)e\+?(\d\d?)", _FLAGS)


def respell(value: str, mapping: Mapping) -> str:
    """Raises a Refusal for what is not a time, or could be more than one."""
    text = " ".join(value[:100].split())
    if mapping.time_format:
        try:
            return datetime.strptime(text, mapping.time_format).isoformat()
        except ValueError:
            raise Refusal(
                Reason.BAD_TIME, f"{shown(value)} does not fit the time_format {mapping.time_format!r}"
            ) from None
    if match := _BASIC.fullmatch(text):
        return "{}-{}-{}T{}:{}:{}{}".format(*match.groups())
    if match := _GROUPED.fullmatch(text):
        return text.replace(match[1], "").replace(",", ".")
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    if match := _EXPONENT.fullmatch(text):
        digits, whole = match[1] + match[2], int(match[3]) + 1
        if len(digits) < 10:
            raise Refusal(
                Reason.BAD_TIME, f"{shown(value)} has lost digits, as in a spreadsheet's number cell"
            )
        return f"{digits[:whole].ljust(whole, '0')}.{digits[whole:]}0"
    match = _SPELLED.fullmatch(text)
    if not match:
        return text
    year, month, day = _date(value, match["a"], match["b"], match["c"], match["mark"], mapping.date_order)
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "p" else 0) if hour <= 12 else 99
    clock = f"{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}.{match['fraction'] or '0'}"
    zone = re.sub(r"([+-])(\d)(?=$|:|\d\d$)", r"\g<1>0\2", match["zone"].upper())
    return f"{year:04}-{month:02}-{day:02}T{clock}{zone}"


def _date(value: str, a: str, b: str, c: str, mark: str, order: str | None) -> tuple[int, int, int]:
    if a.isalpha():
        order = "mdy"
    elif len(a) == 4:
        order = "ymd"
    elif b.isalpha():
        order = "ymd" if order == "ymd" and len(c) < 4 else "dmy"
    first, second, third = (
        int(part) if part.isdigit() else _MONTHS.get(part.lower(), 0) for part in (a, b, c)
    )
    if order is None:
        if len(c) < 4 and "-" in mark:
            raise _ambiguous(value)
        if "." in mark or first > 12 or first == second:  # Nobody writes the month first with dots.
            order = "dmy"
        elif second > 12:
            order = "mdy"
        else:
            raise _ambiguous(value)
    parts = dict(zip(order, (first, second, third), strict=True))
    return parts["y"] + (2000 if parts["y"] < 100 else 0), parts["m"], parts["d"]


def _ambiguous(value: str) -> Refusal:
    return Refusal(
        Reason.AMBIGUOUS_TIME,
        f'{shown(value)} does not show which number is the day: set intake.mapping.date_order to "dmy", '
        '"mdy" or "ymd"',
    )
