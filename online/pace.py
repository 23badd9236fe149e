"""Whether a script played a session, told from the times of its actions alone.

The engine and the refit both call `is_automated`, on the `offsets_ms` that a session is published with.
docs/automation.md gives the rule in words, with its limits.
"""

import math
from typing import NamedTuple

import numpy as np

from ..models.compiled import inner, kernel
from .ragged import Array

_FEWEST_BEATS = 20
FEWEST_ACTIONS = _FEWEST_BEATS + 2  # The first and the last beat are not judged.
_BEAT_MS = 50  # Actions this close to the first of them are one beat: a mailing, or a cause and its effects.
_SHORTEST_MS = 4000

# A script may be interrupted. But a person's burst of clicks is steady too, so the rest must then be long.
_PAUSE_FACTOR, _SHORTEST_PAUSE_MS = 3, 500
_BEATS_A_BREAK = 20
_SHORTEST_BROKEN_MS = 30_000
_PASSES = 6

_INHUMAN_MS = 100  # Between beats. Only a held key gets a person there.
_QUICK_MS, _TIRELESS_MS = 400, 60_000  # An expert is as quick, but pauses several times as often.

# Spread is the standard deviation over the mean. Short sessions are steady by chance, hence the margin.
_HUMAN_SPREAD, _MARGIN, _MOST_SPREAD = 0.43, 1.1, 0.35

# A log that knows only the order of actions often puts them a second apart.
_COUNTED_MS, _FEWEST_COUNTED = 1500, 100

_FEWEST_SPLITS, _TIMER_SKEW = 3, -0.75


class _Beats(NamedTuple):
    """Those that no pause follows. A beat's *pace* is the time to the next, for each of its actions."""

    beats: int
    actions: int
    total_ms: int
    longest_ms: int
    pauses: int
    breaks: int  # Runs of pauses.
    splits: int  # Beats that took less than half of the usual time.
    paces: float
    squares: float
    cubes: float


@inner
def is_automated(offsets_ms: Array) -> bool:
    """For one session's rising times."""
    if len(offsets_ms) < FEWEST_ACTIONS:
        return False
    found = _without_pauses(offsets_ms)
    if _too_broken(found) or found.total_ms < (_SHORTEST_BROKEN_MS if found.breaks else _SHORTEST_MS):
        return False
    if found.total_ms < _INHUMAN_MS * found.beats:
        return found.total_ms >= _SHORTEST_BROKEN_MS * found.breaks  # A key is let go sooner.
    if found.total_ms < _QUICK_MS * found.beats and found.total_ms >= _TIRELESS_MS * (found.breaks + 1):
        return True
    if found.total_ms < _COUNTED_MS * found.beats and found.actions < _FEWEST_COUNTED:
        return _is_steady(found) and not _in_whole_seconds(offsets_ms)
    return _is_steady(found)


@kernel
def flag_sessions(offsets_ms: Array, bounds: Array) -> Array:
    """A mask of the automated ones. Session i has the times from `bounds[i]` to `bounds[i + 1]`."""
    flags = np.empty(len(bounds) - 1, np.bool_)
    for s in range(len(flags)):
        flags[s] = is_automated(offsets_ms[bounds[s] : bounds[s + 1]])
    return flags


@inner
def _without_pauses(offsets_ms: Array) -> _Beats:
    """A long pause raises the mean and hides shorter ones, so it takes a few passes to find them all."""
    found = _beats(offsets_ms, math.inf)
    for _ in range(_PASSES):
        if _too_broken(found) or found.longest_ms <= _pause_ms(found.total_ms / found.beats):
            break
        found = _beats(offsets_ms, found.total_ms / found.beats)
    return found


@inner
def _pause_ms(usual_ms: float) -> float:
    return max(_PAUSE_FACTOR * usual_ms, _SHORTEST_PAUSE_MS)


@inner
def _beats(offsets_ms: Array, usual_ms: float) -> _Beats:
    beats = actions = total_ms = longest_ms = pauses = breaks = splits = first = 0
    paces = squares = cubes = 0.0
    paused, pause_ms = False, _pause_ms(usual_ms)
    for i in range(1, len(offsets_ms)):
        gap_ms = offsets_ms[i] - offsets_ms[first]
        if gap_ms < _BEAT_MS:
            continue
        if gap_ms > pause_ms:
            pauses, breaks = pauses + 1, breaks + (not paused)
        elif first:  # A coarse clock's first tick holds only a part of its actions.
            pace = gap_ms / (i - first)
            splits += 2 * gap_ms * beats < total_ms
            beats, actions, total_ms = beats + 1, actions + i - first, total_ms + gap_ms
            longest_ms = max(longest_ms, gap_ms)
            paces, squares, cubes = paces + pace, squares + pace * pace, cubes + pace * pace * pace
        first, paused = i, gap_ms > pause_ms
    return _Beats(beats, actions, total_ms, longest_ms, pauses, breaks, splits, paces, squares, cubes)


@inner
def _too_broken(found: _Beats) -> bool:
    return found.beats < max(_FEWEST_BEATS, found.pauses, _BEATS_A_BREAK * found.breaks)


@inner
def _is_steady(found: _Beats) -> bool:
    mean = found.paces / found.beats
    variance = max(found.squares / found.beats - mean * mean, 0.0)
    deviation = math.sqrt(variance)
    # A timer's gaps are cut short by what a person does between its ticks, and are never drawn out.
    third = found.cubes / found.beats - mean * (3 * variance + mean * mean)
    if found.splits >= _FEWEST_SPLITS and third < _TIMER_SKEW * variance * deviation:
        return False
    limit = min(_HUMAN_SPREAD - _MARGIN / math.sqrt(found.beats), _MOST_SPREAD)
    # A coarse clock averages over the actions of a beat, which makes anybody look steadier.
    return deviation * math.sqrt(found.actions / found.beats) < limit * mean


@inner
def _in_whole_seconds(offsets_ms: Array) -> bool:
    whole = True
    for offset_ms in offsets_ms:
        whole &= offset_ms % 1000 == 0
    return whole
