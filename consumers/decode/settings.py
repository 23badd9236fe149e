"""How telemetry is read: its format, where its fields are, and the limits on its size."""

from typing import Annotated, Any, Literal

import msgspec

Format = Literal["native", "ga4", "gameanalytics", "unity", "playfab", "segment", "amplitude", "mixpanel"]
Positive = Annotated[int, msgspec.Meta(gt=0)]

# One path, or several, of which the first that has a value counts.
Paths = str | tuple[str, ...]
# A pattern for the event's name, or a table of paths and the patterns that their values must all match.
Rule = str | Annotated[dict[str, str | tuple[str, ...]], msgspec.Meta(min_length=1)]

LONGEST_ID = 1024
PLACEHOLDERS = (
    *("null", "Null", "NULL", "(null)", "<null>", "nil", "none", "None", "undefined", "[object Object]"),
    *("nan", "NaN", "NA", "N/A", "n/a", "#N/A", "\\N", "(not set)", "unknown", "anonymous", " ", "-1"),
    *("00000000-0000-0000-0000-000000000000", "00000000000000000000000000000000"),
)


class Mapping(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a record means. The defaults read the native format; docs/telemetry.md explains each key."""

    envelope: Paths = "events"
    wrapper: str | None = None

    user_id: Paths = "user_id"
    device_id: Paths = "device_id"
    identity: Literal["user", "device"] = "user"
    session_id: Paths = "session_id"
    event_id: Paths = "event_id"
    sequence: Paths = "sequence"
    placeholders: tuple[str, ...] = PLACEHOLDERS

    timestamp: Paths = "timestamp"
    time_unit: Literal["auto", "s", "ms", "us", "ns", "spreadsheet"] = "auto"
    time_zone: str = "UTC"
    local_numbers: bool = False
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_format: str | None = None
    untimed: Literal["reject", "arrival"] = "reject"

    event: Paths = "event"
    include: tuple[Rule, ...] = ()
    exclude: tuple[Rule, ...] = ()
    bookkeeping: tuple[Rule, ...] = ()
    rename: dict[str, str] = {}
    session_start: tuple[Rule, ...] = ()
    session_end: tuple[Rule, ...] = ()
    offer: tuple[Rule, ...] = ()
    purchase: tuple[Rule, ...] = ()

    item: Paths = "item"
    declines: bool = True
    offered: Paths = "offered"
    category: Paths = "category"
    prices: Paths = "prices"
    features: str | dict[str, str] = "features"
    list_separator: Annotated[str, msgspec.Meta(min_length=1)] = "|"


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    record_bytes: Positive = 1 << 20  # One event.
    body_bytes: Positive = 16 << 20  # An HTTP body once decompressed, a Kafka value, or a line of a file.
    body_events: Positive = 200_000
    nesting: Annotated[int, msgspec.Meta(ge=4, le=200)] = 64
    # Ids, and the names of actions, items, categories and features.
    id_bytes: Annotated[int, msgspec.Meta(gt=0, le=LONGEST_ID)] = 256
    offer_items: Positive = 1_000
    features: Positive = 64
    future_seconds: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 86_400


class IntakeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Format = "native"
    mapping: dict[str, Any] = {}  # Keys of `Mapping`. Each replaces the format's own.
    limits: Limits = Limits()
    encoding: str = "utf-8-sig"  # Of text files.

    def __post_init__(self) -> None:
        try:
            msgspec.convert(self.mapping, Mapping, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"in the mapping: {error}") from None
