"""Cuts sorted events into sessions, and decides which stay open, which are published and which are kept."""

import numpy as np

from ...models.compiled import kernel
from ..ragged import Array, Records
from .reopen import seal
from .state import (
    END,
    MAX_OPEN_SESSIONS,
    MAX_REVISABLE_SESSIONS,
    MAX_SESSION_EVENTS,
    NOT_RETAINED,
    RETAINED_ACTIONS,
    RETAINED_SESSIONS,
    SEALED,
    START,
    UNWRITTEN,
)

# Where a span's parts are during one step. `source` is as in ENTRY; a span that was not cut afresh has
# no entries, and -1 for `row_at` and `code_at`.
PLACE = np.dtype([("source", "<i8"), ("row_at", "<i8"), ("code_at", "<i8")])


@kernel
def _continues(before: np.record, entry: np.record, gap_us: int) -> bool:
    return (
        entry.key == before.key
        and entry.time_us - before.time_us < gap_us
        and entry.code != START
        and before.code != END
    )


@kernel
def cut_spans(
    heads: Records,
    old: Records,
    old_offsets: Array,
    chosen: Array,
    entries: Records,
    entry_offsets: Array,
    gap_us: int,
    clock_ms: int,
    spans: Records,
    span_offsets: Array,
    places: Records,
    codes: Array,
    inherited: Array,
) -> int:
    """Fill the zeroed `spans` with the old ones that were not chosen, and with runs of the entries.

    A run takes over the identity of the first old session in it that no earlier run took, and marks that
    one in `inherited`. The runs' actions go to `codes`, and their number is returned.
    """
    at = code_count = 0
    for user in range(len(heads)):
        head = heads[user]
        s, old_end = old_offsets[user], old_offsets[user + 1]
        first, end = entry_offsets[user], entry_offsets[user + 1]
        while s < old_end or first < end:
            if s < old_end and chosen[s]:
                head.actions -= old[s].actions
                head.sessions -= old[s].actions > 0
                s += 1
                continue
            span, place = spans[at], places[at]
            if first == end or (
                s < old_end
                and (
                    old[s].key < entries[first].key
                    or (old[s].key == entries[first].key and old[s].first_us <= entries[first].time_us)
                )
            ):
                spans[at] = old[s]
                place.source, place.row_at, place.code_at = s, -1, -1
                s += 1
                at += 1
                continue

            last = first + 1
            while (
                last < end
                and last - first < MAX_SESSION_EVENTS
                and _continues(entries[last - 1], entries[last], gap_us)
            ):
                last += 1
            source = entries[first].source
            place.source, place.row_at, place.code_at = source, first, code_count
            heir, from_heir, from_source = -1, 0, 0
            for i in range(first, last):
                entry = entries[i]
                from_source += entry.source == source
                if entry.code >= 0:
                    codes[code_count] = entry.code
                    code_count += 1
                    if heir < 0 and entry.source >= 0 and not inherited[entry.source]:
                        heir = entry.source
                    from_heir += heir >= 0 and entry.source == heir
            actions = code_count - place.code_at
            if heir >= 0:
                inherited[heir] = True

            if source >= 0 and from_source == last - first == old[source].rows:
                spans[at] = old[source]
            else:
                if heir >= 0:
                    spans[at] = old[heir]
                if heir < 0 or not actions == from_heir == old[heir].actions:  # More than a marker changed.
                    span.open, span.unpublished, span.touched_ms = True, actions > 0, clock_ms
                span.key, span.position = entries[first].key, UNWRITTEN
                span.first_us, span.last_us = entries[first].time_us, entries[last - 1].time_us
                span.rows, span.actions, span.ended = last - first, actions, entries[last - 1].code == END
            head.actions += actions
            head.sessions += actions > 0
            first = last
            at += 1
        span_offsets[user + 1] = at
    return code_count


@kernel
def settle_spans(
    heads: Records,
    spans: Records,
    offsets: Array,
    by_time: Array,
    gap_us: int,
    clock_ms: int,
    closing: bool,
    publish: Array,
) -> None:
    """Number, close, age and seal each user's spans, which `by_time` lists oldest first.

    Marks in `publish` those that have a new revision.
    """
    for user in range(len(heads)):
        head, begin, end = heads[user], offsets[user], offsets[user + 1]
        head.due_ms = head.open = 0
        if begin == end:
            continue
        latest_first = latest_last = spans[by_time[end - 1]].first_us
        for i in range(begin, end):
            span = spans[by_time[i]]
            if span.last_us > latest_last:
                latest_last = span.last_us
            if span.actions > 0 and span.serial == 0:
                head.serial += 1
                span.serial = head.serial

        age = actions = opened = 0
        for i in range(end - 1, begin - 1, -1):
            s = by_time[i]
            span = spans[s]
            due_ms = span.touched_ms + gap_us // 1000
            span.open = span.open and not (
                closing
                or span.ended
                or due_ms <= clock_ms
                or latest_first > span.last_us
                or latest_last - span.last_us >= gap_us
                or (s + 1 < end and spans[s + 1].key == span.key and spans[s + 1].position != SEALED)
                or opened == MAX_OPEN_SESSIONS
            )
            if span.open:
                opened += 1
                head.open += span.actions > 0
                if head.due_ms == 0 or due_ms < head.due_ms:
                    head.due_ms = due_ms
                span.position, span.folded = UNWRITTEN, False
            else:
                if span.unpublished:
                    span.revision += 1
                    span.unpublished, publish[s] = False, True
                if end - i > MAX_REVISABLE_SESSIONS:
                    seal(head, span, gap_us)

            span.age = NOT_RETAINED
            if span.actions > 0 and not span.folded:
                actions += span.actions
                if span.open or (age < RETAINED_SESSIONS and actions <= RETAINED_ACTIONS):
                    span.age = age
                    age += 1
