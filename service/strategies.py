"""A strategy as the API and the export give it."""

import msgspec
import numpy as np

from ..online.model import Model


class Strategy(msgspec.Struct):
    """`share` is of sessions. `transitions[i][j]` is the chance that `actions[j]` follows `actions[i]`."""

    id: str
    name: str
    share: float
    actions: list[str]
    transitions: list[list[float]]
    family: str | None


def list_strategies(model: Model) -> list[Strategy]:
    """Commonest first."""
    if (found := model.strategies) is None:
        return []
    families = found.families
    return [
        Strategy(
            found.ids[k],
            found.names[k],
            float(found.shares[k]),
            list(found.actions),
            found.transitions[k].tolist(),
            families.ids[families.of_strategy[k]] if families else None,
        )
        for k in np.argsort(-found.shares, kind="stable")
    ]
