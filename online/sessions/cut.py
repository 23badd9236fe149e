"""Cuts sorted events into spans, which take over the identities of the sessions that they replace."""

from typing import NamedTuple

import numpy as np

from ...models.compiled import inner, kernel
from ..latest import NO_ATTRIBUTES
from ..ragged import Array, Ragged, Records
from .state import END, HELD, MAX_SESSION_EVENTS, SPAN, START
from .timing import Timing

AHEAD_US = 60_000_000  # A device's clock may be this far ahead of ours, and be believed.

# Where a span's parts are during one step. `source` is as in EVENT. A span that was not cut afresh has -1
# for `event_at` and `code_at`.
PLACE = np.dtype([("source", "<i8"), ("event_at", "<i8"), ("code_at", "<i8"), ("change", "<i8")])
UNCHANGED, CHANGED, EXTENDED = range(
    3
)  # EXTENDED: a session that was revised before now ends in a new event.


class Cut(NamedTuple):
    spans: Records
    offsets: Array
    places: Records  # One for each span.
    codes: Array  # The actions of the spans that were cut afresh.
    inherited: Array  # A mask of the old spans whose identity lives on in one of those.


def cut_spans(heads: Array, old: Ragged, chosen: Array, events: Ragged, timing: Timing) -> Cut:
    """Each user's old spans, with runs of their sorted events in place of the chosen ones."""
    most = len(old.values) + len(events.values)
    room = Cut(
        np.empty(most, SPAN),
        np.zeros_like(old.offsets),
        np.empty(most, PLACE),
        np.empty(len(events.values), np.int32),
        np.zeros_like(chosen),
    )
    codes, count = _cut(heads, old, chosen, events, timing, room), room.offsets[-1]
    return room._replace(spans=room.spans[:count], places=room.places[:count], codes=room.codes[:codes])


@kernel
def _cut(
    heads: Records, before: Ragged, chosen: Array, sorted_events: Ragged, timing: Timing, out: Cut
) -> int:
    old: Records = before.values
    events: Records = sorted_events.values
    spans, places, codes = out.spans, out.places, out.codes
    at = code_count = 0
    for user in range(len(heads)):
        head = heads[user]
        s, old_end = before.offsets[user], before.offsets[user + 1]
        first, end = sorted_events.offsets[user], sorted_events.offsets[user + 1]
        while s < old_end or first < end:
            if s < old_end and chosen[s]:
                head.actions -= old[s].actions
                head.sessions -= old[s].actions > 0
                s += 1
                continue
            place = places[at]
            if first == end or (
                s < old_end and (old[s].key, old[s].first_us) <= (events[first].key, events[first].time_us)
            ):
                spans[at] = old[s]
                place.source, place.event_at, place.code_at, place.change = s, -1, -1, UNCHANGED
                s += 1
            else:
                run = events[first : _run_end(events, first, end, timing.gap_us)]
                place.source, place.event_at, place.code_at = run[0].source, first, code_count
                place.change = _make_span(spans[at:], run, old, out.inherited, timing)
                for i in range(len(run)):
                    if run[i].code >= 0:
                        codes[code_count] = run[i].code
                        code_count += 1
                head.actions += spans[at].actions
                head.sessions += spans[at].actions > 0
                first += len(run)
            at += 1
        out.offsets[user + 1] = at
    return code_count


@inner
def _run_end(events: Records, first: int, end: int, gap_us: int) -> int:
    """The definition of a session."""
    last, end = first + 1, min(end, first + MAX_SESSION_EVENTS)
    while (
        last < end
        and events[last].key == events[last - 1].key
        and events[last].time_us - events[last - 1].time_us < gap_us
        and events[last].code != START
        and events[last - 1].code != END
    ):
        last += 1
    return last


@inner
def _make_span(out: Records, run: Records, old: Records, inherited: Array, timing: Timing) -> int:
    """Fill `out[0]`, and say how it changed.

    A run's *heir* is the first old session in it that no earlier run took. It keeps that one's id.
    """
    source, heir = run[0].source, -1
    actions = from_source = from_heir = 0
    for i in range(len(run)):
        event = run[i]
        if heir < 0 and event.code >= 0 and event.source >= 0 and not inherited[event.source]:
            heir = event.source
            inherited[heir] = True
        actions += event.code >= 0
        from_source += event.source == source
        from_heir += heir >= 0 and event.code >= 0 and event.source == heir
    if source >= 0 and from_source == len(run) == old[source].rows:
        out[0] = old[source]
        return UNCHANGED

    span, change = out[0], CHANGED
    if heir >= 0:
        out[0] = old[heir]
        if span.revision > 1 and run[-1].source < 0:
            change = EXTENDED
    else:
        span.serial, span.revision, span.in_past = 0, 0, False
    # A marker alone is no news, unless it brings attributes or takes some away.
    if heir < 0 or not actions == from_heir == span.actions or _attributes_moved(run, span, heir):
        span.open, span.unpublished, span.touched_ms, span.stored_s = True, actions > 0, timing.clock_ms, 0
    span.key, span.position = run[0].key, HELD
    span.first_us, span.last_us = run[0].time_us, run[-1].time_us
    span.rows, span.actions, span.ended = len(run), actions, run[-1].code == END
    span.ahead = timing.doubts_clocks and span.first_us > timing.now_us + AHEAD_US
    return change


@inner
def _attributes_moved(run: Records, before: np.record, heir: int) -> bool:
    kept = 0
    for i in range(len(run)):
        if run[i].source == heir:
            kept += 1
        elif run[i].attributes != NO_ATTRIBUTES:
            return True
    return kept < before.rows < before.size
