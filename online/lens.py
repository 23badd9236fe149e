"""A strategy model, set up for the action codes of one shard."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..models.compiled import inner, kernel
from ..models.strategies.model import OTHER, StrategyModel
from ..models.strategies.scoring import Scorer, Scratch, score_session
from .model import Model
from .ragged import Array
from .vocabulary import Vocabulary, overflow_codes


class Lens(NamedTuple):
    """All that kernels need of the model. It has S actions and K strategies."""

    version: int
    actions: Array  # [the vocabulary's names]: each one's index among the model's actions, or -1.
    hashes: Array  # [S], sorted: the codes that the model's actions have where they overflow.
    hashed_actions: Array  # [S]: the index of each of those.
    other: int  # The action that stands for any that the model lacks; -1 if there is none.
    scorer: Scorer
    prior: Array
    shares: Array
    decay: float
    numbers: Array  # [K]: of the strategies' ids.
    family_numbers: Array  # [F]: of the families' ids.
    heirs: Array  # By the number of an id of any age, the strategy that it means now; -1 for none.


class Lenses:
    """Keeps the lens of the model last asked for in step with a vocabulary. Safe from any thread."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._last: tuple[Model, Lens] | None = None

    def of(self, model: Model) -> Lens | None:
        """None if the model has no strategies."""
        if model.strategies is None:
            return None
        last, names = self._last, self.vocabulary.names
        lens = last[1] if last and last[0] is model else _lens(model.version, model.strategies)
        if len(lens.actions) < len(names):
            index = {name: code for code, name in enumerate(model.strategies.actions)}
            more = np.array([index.get(name, -1) for name in names[len(lens.actions) :]], np.int32)
            lens = lens._replace(actions=np.concatenate([lens.actions, more]))
        self._last = model, lens
        return lens


def _lens(version: int, model: StrategyModel) -> Lens:
    """For an empty vocabulary."""
    hashes = overflow_codes(pa.array(model.actions, pa.string()))
    order, ids = np.argsort(hashes).astype(np.int32), [*model.ids, *model.merged]
    heirs = np.full(max(map(_number, ids)) + 1, -1, np.int64)
    for name in ids:
        if (index := model.resolve(name)) is not None:
            heirs[_number(name)] = index
    return Lens(
        version,
        np.empty(0, np.int32),
        hashes[order],
        order,
        int(model.encode([OTHER])[0]),
        model.scorer,
        model.prior,
        model.shares,
        float(model.decay),
        np.array([_number(name) for name in model.ids], np.int32),
        np.array([_number(name) for name in (model.families.ids if model.families else ())], np.int32),
        heirs,
    )


def _number(name: str) -> int:
    """Of the id of a strategy or a family."""
    return int(name.lstrip("sf"))


@inner
def model_actions(lens: Lens, codes: Array, lacking: int, out: Array) -> None:
    """Set `out` to each code's index among the model's actions, or to `lacking`."""
    actions, hashes, hashed_actions = lens.actions, lens.hashes, lens.hashed_actions
    for i in range(len(codes)):
        if codes[i] < len(actions):
            action = actions[codes[i]]
        else:
            place, high = 0, len(hashes) - 1
            while place < high:
                middle = (place + high) // 2
                place, high = (middle + 1, high) if hashes[middle] < codes[i] else (place, middle)
            action = hashed_actions[place] if hashes[place] == codes[i] else -1
        out[i] = action if action >= 0 else lacking


@inner
def score_codes(lens: Lens, codes: Array, room: Array, scratch: Scratch, out: Array) -> None:
    """Set `out[K]` to a session's scores. `room` is scratch space, and may hold the codes."""
    model_actions(lens, codes, lens.other, room)
    score_session(room[: len(codes)], lens.scorer, scratch, out)


@kernel
def lookup(lens: Lens, codes: Array) -> Array:
    """Each code's index among the model's actions, or -1."""
    found = np.empty_like(codes)
    model_actions(lens, codes, -1, found)
    return found
