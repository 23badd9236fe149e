"""Which of a user's sessions new events can change, and those sessions' events beside the new ones."""

import numpy as np

from ...models.compiled import kernel
from ..ragged import Array, Records
from .state import MAX_SESSION_EVENTS, SEALED


@kernel
def choose_spans(
    heads: Records,
    spans: Records,
    span_offsets: Array,
    new: Records,
    new_offsets: Array,
    gap_us: int,
    floor: int,
    chosen: Array,
) -> int:
    """Mark in `chosen` the spans to cut afresh, given sorted new entries. Returns how many came late.

    Spans whose rows lie below the trail's `floor` have left the lateness window, and are sealed.
    """
    late = 0
    for user in range(len(heads)):
        head, end = heads[user], span_offsets[user + 1]
        e, new_end = new_offsets[user], new_offsets[user + 1]
        for s in range(span_offsets[user], end):
            if 0 <= spans[s].position < floor:
                seal(head, spans[s], gap_us)
        for i in range(e, new_end):
            late += new[i].time_us < head.sealed_until_us

        previous = -1
        for s in range(span_offsets[user], end):
            span = spans[s]
            if span.position == SEALED:
                continue
            while e < new_end and (
                new[e].key < span.key or (new[e].key == span.key and new[e].time_us <= span.first_us - gap_us)
            ):
                e += 1
            near = e < new_end and new[e].key == span.key and new[e].time_us < span.last_us + gap_us
            if near and s + 1 < end and spans[s + 1].key == span.key and spans[s + 1].position != SEALED:
                near = new[e].time_us <= spans[s + 1].first_us  # Past that, it is the next span's affair.
            adjoins = (
                previous >= 0
                and spans[previous].key == span.key
                and span.first_us - spans[previous].last_us < gap_us
            )
            # A cut at the length cap moves when the span before it changes.
            if near or span.open or (adjoins and spans[previous].rows == MAX_SESSION_EVENTS):
                # Without the spans in between, and their markers, two that adjoin would be joined.
                for between in range(previous + 1 if adjoins else s, s + 1):
                    chosen[between] = spans[between].position != SEALED
                previous = s
    return late


@kernel
def seal(head: np.record, span: np.record, gap_us: int) -> None:
    span.position = SEALED
    if span.last_us + gap_us > head.sealed_until_us:
        head.sealed_until_us = span.last_us + gap_us


@kernel
def collect_events(
    spans: Records,
    span_offsets: Array,
    chosen: Array,
    open_rows: Records,
    closed_rows: Records,
    new: Records,
    new_offsets: Array,
    entries: Records,
    entry_offsets: Array,
) -> None:
    """Fill `entries` with each user's rows from the chosen spans, and then that user's new entries."""
    at = next_open = next_closed = 0
    for user in range(len(span_offsets) - 1):
        for s in range(span_offsets[user], span_offsets[user + 1]):
            if not chosen[s]:
                continue
            span = spans[s]
            for _ in range(span.rows):
                if span.open:
                    row = open_rows[next_open]
                    next_open += 1
                else:
                    row = closed_rows[next_closed]
                    next_closed += 1
                entry = entries[at]
                entry.key, entry.source = span.key, s
                entry.time_us, entry.sequence, entry.code = row.time_us, row.sequence, row.code
                at += 1
        for e in range(new_offsets[user], new_offsets[user + 1]):
            entries[at] = new[e]
            at += 1
        entry_offsets[user + 1] = at
