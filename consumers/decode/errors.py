"""Why a record is turned away, and the error for what stops a whole file."""

import enum
from dataclasses import dataclass

import msgspec

from .settings import Limits

STRIPPED = "an optional field is not UTF-8, or is a number out of range"


class IntakeError(ValueError):
    """Settings or a file that cannot be used. The message is written for the user."""


class Reason(enum.StrEnum):
    BAD_JSON = "bad_json"
    BAD_ENCODING = "bad_encoding"
    BAD_ROW = "bad_row"
    NOT_AN_OBJECT = "not_an_object"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    BAD_FIELD = "bad_field"
    NO_USER = "no_user"
    NO_EVENT = "no_event"
    NO_TIME = "no_time"
    BAD_TIME = "bad_time"
    AMBIGUOUS_TIME = "ambiguous_time"
    FUTURE_TIME = "future_time"
    BAD_OFFER = "bad_offer"
    NO_ITEM = "no_item"


class Refusal(Exception):
    """One record cannot be used."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


@dataclass(frozen=True)
class Refused:
    origin: int  # Which of a call's values the record came in.
    raw: bytes
    why: Refusal


def past_limit(limits: Limits, limit: str, what: str, reason: Reason = Reason.TOO_LARGE) -> Refusal:
    return Refusal(reason, f"{what} is past the limit of {getattr(limits, limit):,} (intake.limits.{limit})")


def unparsable(error: Exception, record: bytes) -> Refusal:
    try:
        record.decode()
    except UnicodeDecodeError as bad:
        detail = f"not UTF-8 at byte {bad.start} (for a file in another encoding, set intake.encoding)"
        return Refusal(Reason.BAD_ENCODING, detail)
    if isinstance(error, RecursionError):
        return Refusal(Reason.TOO_DEEP, "the record's depth is far past the limit (intake.limits.nesting)")
    if isinstance(error, msgspec.ValidationError) and str(error).startswith("Expected `object | array`"):
        return Refusal(Reason.NOT_AN_OBJECT, "an event must be a JSON object")
    return Refusal(Reason.BAD_JSON, str(error))


def shown(value: object) -> str:
    """A value from a record, quoted and short enough for a message."""
    text = repr(value[:100] if isinstance(value, str) else value)
    return text if len(text) <= 80 else text[:77] + "..."
