"""Marks the sessions that a script played, while their events are at hand."""

import numpy as np

from ...models.compiled import kernel
from ..pace import is_automated
from ..ragged import Records
from .cut import Cut
from .state import MAX_SESSION_EVENTS


@kernel
def flag_spans(cut: Cut, events: Records) -> None:
    """Judge each span that was cut afresh, by the offsets that it would be published with."""
    offsets_ms = np.empty(MAX_SESSION_EVENTS, np.int64)
    for s in range(len(cut.spans)):
        span, first = cut.spans[s], cut.places[s].event_at
        if first < 0:
            continue
        count = start_us = 0
        for i in range(first, first + span.rows):
            if events[i].code >= 0:
                start_us = start_us if count else events[i].time_us
                offsets_ms[count] = (events[i].time_us - start_us) // 1000
                count += 1
        span.automated = is_automated(offsets_ms[:count])
