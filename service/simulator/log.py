"""Simulated events as a table, as JSON, and as files with the truth beside them."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import outcomes, shop
from .game import ACTIONS, STRATEGIES
from .scripts import HUMAN, SCRIPTS
from .truth import recording_truth

PURCHASE, END = len(ACTIONS), len(ACTIONS) + 1
NEVER = np.iinfo(np.int64).max  # As a time.

_EVENTS = pa.array([*ACTIONS, "purchase", "session_end"])
_STRATEGIES = pa.array([strategy.name for strategy in STRATEGIES] + ["script"])
_SCRIPTS = pa.array([script.name for script in SCRIPTS])
_SKINS = pa.array([skin.name for skin in shop.SKINS])
_CATEGORIES = pa.array([skin.category for skin in shop.SKINS])
_PLATFORMS = pa.array([platform.name for platform in outcomes.PLATFORMS])
_ARMS = pa.array([arm.name for arm in outcomes.ARMS])


class Steps(NamedTuple):
    """Events as arrays of numbers."""

    user: np.ndarray
    time_ms: np.ndarray
    event: np.ndarray  # An index of ACTIONS, or PURCHASE, or END.
    session: np.ndarray  # Counted for each user, from 1.
    serial: np.ndarray  # Likewise.
    opens: np.ndarray
    strategy: np.ndarray
    favourite: np.ndarray
    platform: np.ndarray
    arm: np.ndarray
    script: np.ndarray
    left_ms: np.ndarray  # When the user leaves, if this is their last event; otherwise NEVER.

    @staticmethod
    def in_time_order(parts: list["Steps"]) -> "Steps":
        if not parts:
            return Steps(*(np.zeros(0, int) for _ in Steps._fields))
        joined = Steps(*(np.concatenate(column) for column in zip(*parts, strict=True)))
        order = np.argsort(joined.time_ms, kind="stable")
        return Steps(*(column[order] for column in joined))


def _join(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _text(numbers: Any) -> Any:
    return pc.cast(numbers, pa.string())


def _rows_of(chosen: np.ndarray) -> pa.Array:
    """For each event, its place among the chosen ones; null for the others."""
    return pa.array(np.cumsum(chosen) - 1, mask=~chosen)


def event_table(steps: Steps, visits: shop.Visits, results: outcomes.Results) -> pa.Table:
    """What the events say, then the truth. `visits` go with the purchases and `results` with the ends.

    Times are in Unix milliseconds. Of the truth, `strategy` is the session's, `favourite` is its user's at
    the time, `opens` marks a session's first action, and `left` is on the last event of a user who leaves.
    `script` is null for a person.
    """
    buying, human = steps.event == PURCHASE, steps.script == HUMAN
    visit, result = _rows_of(buying), _rows_of(steps.event == END)
    offsets = pa.array(np.arange(len(visits.taken) + 1, dtype=np.int32) * shop.OFFER_SIZE)
    taken = np.arange(len(visits.taken)), visits.taken % shop.OFFER_SIZE
    declined = visits.taken == shop.OFFER_SIZE
    paid = np.round(visits.prices[taken] * outcomes.MARKUPS[steps.platform[buying]], 2)
    return pa.table(
        {
            "user_id": _join("u", _text(steps.user + 1)),
            "timestamp": steps.time_ms,
            "event": _EVENTS.take(steps.event),
            "session_id": _text(steps.session),
            "event_id": _text(steps.serial),
            "item": _SKINS.take(pa.array(visits.offered[taken], mask=declined)).take(visit),
            "offered": pa.ListArray.from_arrays(offsets, _SKINS.take(visits.offered.ravel())).take(visit),
            "category": _CATEGORIES.take(visits.offered[:, 0]).take(visit),
            "prices": pa.ListArray.from_arrays(offsets, pa.array(visits.prices.ravel())).take(visit),
            "amount": pa.array(paid, mask=declined).take(visit),
            "platform": _PLATFORMS.take(steps.platform),
            "arm": _ARMS.take(steps.arm),
            "won": pa.array(results.won).take(result),
            "score": pa.array(results.score).take(result),
            "strategy": _STRATEGIES.take(np.where(human, steps.strategy, len(STRATEGIES))),
            "favourite": _STRATEGIES.take(steps.favourite),
            "script": _SCRIPTS.take(pa.array(steps.script, mask=human)),
            "opens": steps.opens.astype(bool),
            "left": pa.array(steps.left_ms, mask=steps.left_ms == NEVER),
        }
    )


def json_records(
    events: pa.Table, *, event_ids: bool = False, repeat_dimensions: bool = False
) -> pa.StringArray:
    """Each event as a line of JSON, without the truth. No simulated name needs escaping.

    The dimensions are on each session's first event, or with `repeat_dimensions` on every event.
    """
    column: dict[str, Any] = {name: events[name].combine_chunks() for name in events.column_names}
    # Few events have more than the first fields, so the rest is written for those alone.
    longer = pc.or_(
        column["opens"].fill_null(False), pc.or_(column["offered"].is_valid(), column["won"].is_valid())
    )
    few = {name: values.filter(longer) for name, values in column.items()}
    opening = "" if repeat_dimensions else pc.if_else(few["opens"], _dimensions(few), "")
    rest = _join(_offer(few), _measures(few), opening)
    return _join(
        *('{"user_id":"', column["user_id"], '","timestamp":', _text(column["timestamp"])),
        *(',"event":"', column["event"], '","session_id":"', column["session_id"]),
        *(('","event_id":"', column["event_id"]) if event_ids else ()),
        *('"', rest.take(_rows_of(longer.to_numpy(zero_copy_only=False))).fill_null("")),
        *(_dimensions(column) if repeat_dimensions else "", "}\n"),
    )


def _part(*pieces: Any) -> Any:
    """Empty for an event that lacks one of the pieces."""
    return _join(*pieces).fill_null("")


def _dimensions(column: dict[str, Any]) -> Any:
    return _part(',"dimensions":{"platform":"', column["platform"], '","arm":"', column["arm"], '"}')


def _measures(column: dict[str, Any]) -> Any:
    return _part(',"measures":{"won":', _text(column["won"]), ',"score":', _text(column["score"]), "}")


def _offer(column: dict[str, Any]) -> Any:
    order = _part(
        *(',"amount":', _text(column["amount"])),
        *(',"order_id":"', column["user_id"], "-", column["session_id"], '"'),
    )
    return _part(
        *(',"item":', _join('"', column["item"], '"').fill_null("null")),
        *(',"offered":["', pc.binary_join(column["offered"], '","'), '"],"category":"', column["category"]),
        *('","prices":[', pc.binary_join(column["prices"].cast(pa.list_(pa.string())), ",")),
        *(f'],"currency":"{outcomes.CURRENCY}"', order),
    )


def json_lines(events: pa.Table, *, event_ids: bool = False, repeat_dimensions: bool = False) -> bytes:
    """The events as JSON Lines: the body of a request, or a piece of a file."""
    lines = json_records(events, event_ids=event_ids, repeat_dimensions=repeat_dimensions)
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer().to_pybytes()


def write(
    path: Path,
    scenario: Any,
    tables: Iterable[pa.Table],
    *,
    event_ids: bool = False,
    repeat_dimensions: bool = False,
) -> int:
    """Write JSON Lines, gzipped if the name ends in .gz, and the truth. Returns the number of events."""
    count = 0
    with gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb") as file:
        for events in recording_truth(path, scenario, tables):
            file.write(json_lines(events, event_ids=event_ids, repeat_dimensions=repeat_dimensions))
            count += len(events)
    return count
