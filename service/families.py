"""A family as the API and the export give it, and what the summary and the page say about families."""

import math

import msgspec
import numpy as np

from ..online.model import Model
from ..storage.reports import Report

# The least stability that earns each word.
_STABILITY_WORDS = ((0.85, "very stable"), (0.75, "stable"), (0.6, "loose"), (0.0, "unstable"))
_FEW_USERS = 50


class Family(msgspec.Struct):
    """A group of strategies. `share` is of sessions. `stability` runs from 0 to 1, and is null if unknown."""

    id: str
    name: str
    share: float
    strategies: list[str]
    stability: float | None


def list_families(model: Model) -> list[Family]:
    """Commonest first, as are the strategies of each."""
    if (found := model.strategies) is None or (families := found.families) is None:
        return []
    shares, order = families.total(found.shares), np.argsort(-found.shares, kind="stable")
    return [
        Family(
            families.ids[f],
            families.names[f],
            float(shares[f]),
            [found.ids[k] for k in order if families.of_strategy[k] == f],
            None if math.isnan(families.stability[f]) else float(families.stability[f]),
        )
        for f in np.argsort(-shares, kind="stable").tolist()
    ]


def stability_word(stability: float | None) -> str:
    """It goes by the two decimals that are shown beside it."""
    if stability is None:
        return "unknown"
    return next(word for least, word in _STABILITY_WORDS if round(stability, 2) >= least)


def why_ungrouped(model: Model, origin: Report | None) -> str | None:
    """What to say in place of families, if there are strategies but not two families of them.

    `origin` is the refit that made the model.
    """
    if (found := model.strategies) is None:
        return None
    if found.families is None:
        return "This model is from a release without families. The next refit will find them."
    if not found.seen_flows.any():
        return "No session has a second action, so ways to play cannot be told apart."
    if len(found.ids) == 1:
        doubt = " So few users may not show the others." if origin and origin.users < _FEW_USERS else ""
        return f"The data show only one way to play.{doubt}"
    if len(found.families.ids) > 1:
        return None
    if origin and origin.families_asked:
        return "One family was asked for, so it holds every strategy."
    return "No grouping of the strategies was reproduced on resampled players, so they form one family."
