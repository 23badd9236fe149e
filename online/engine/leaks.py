"""Finds the action names that an erased user's id has leaked into, so that the vocabulary can drop them."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from ...models.compiled import kernel
from ...models.ragged import offsets_of, owners
from ..past import Past, read_codes
from ..ragged import Array, gather
from ..sessions.held import unpack_held
from ..sessions.state import HELD, NOT_RETAINED, PlayState, unpack
from .entries import PAST, PLAY, Entries
from .step import Step
from .stepper import GROUP_USERS
from .trail import TrailEdit


def leaked_codes(names: Sequence[str], step: Step, entries: Entries, trail: TrailEdit) -> list[int]:
    """Those whose names hold an id that the step erases, and that no session has after it.

    An id such as "2" is in real names too, which other users' sessions still need. Finding that a name is
    nobody's takes a pass over the shard's users, once.
    """
    if not step.erased:
        return []
    ids = [user_id.casefold() for user_id in step.erased]
    texts = [name.casefold() for name in names]
    codes = np.array([code for code, text in enumerate(texts) if any(map(text.__contains__, ids))], np.int32)
    if not len(codes):
        return []

    def records(keys: list[bytes]) -> list[bytes | None]:
        return list(map(step.changes.get, keys, entries.get_many(keys)))

    users = chain([key for key in step.changes if key[:1] == PLAY], entries.users())
    while len(codes) and (keys := list(islice(users, GROUP_USERS))):
        if found := {key[1:]: record for key, record in zip(keys, records(keys), strict=True) if record}:
            state, past = unpack(list(found.values())), Past.unpack(records([PAST + name for name in found]))
            past_codes = _read_all(past.codes.values, int(past.sessions.values["actions"].sum()))
            for used in state.codes.values, past_codes, _other_codes(state, past, trail):
                codes = codes[~np.isin(codes, used)]
    return codes.tolist()


@kernel
def _read_all(data: Array, count: int) -> Array:
    codes = np.empty(count, np.int32)
    read_codes(data, 0, codes)
    return codes


def _other_codes(state: PlayState, past: Past, trail: TrailEdit) -> Array:
    """Of the sessions that can be revised, though they are neither retained nor in the past."""
    spans, held = state.spans.values, state.spans.values["position"] == HELD
    in_past = np.isin(
        owners(state.spans.offsets) << 32 | spans["serial"],
        owners(past.sessions.offsets) << 32 | past.sessions.values["serial"],
    )
    other = (spans["age"] == NOT_RETAINED) & (spans["actions"] > 0) & ~in_past
    starts = offsets_of(spans["size"] * held)[:-1]
    own = gather(unpack_held(spans, state.bodies.values), starts, spans["rows"] * (other & held))
    aside = spans[other & (spans["position"] >= trail.floor)]
    return np.concatenate([own.values["code"], trail.read(aside["position"], aside["rows"])["code"]])
