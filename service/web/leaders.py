"""The likeliest family and strategy of a user or a session."""

from collections.abc import Mapping

import msgspec


class Leader(msgspec.Struct, frozen=True):
    id: str
    probability: float


class Leaders(msgspec.Struct, frozen=True):
    """The family need not be that of the strategy. Either is None if the model has none."""

    family: Leader | None
    strategy: Leader | None

    @staticmethod
    def of(families: Mapping[str, float], strategies: Mapping[str, float]) -> "Leaders":
        return Leaders(_leader(families), _leader(strategies))


def _leader(chances: Mapping[str, float]) -> Leader | None:
    return Leader(*max(chances.items(), key=lambda entry: entry[1])) if chances else None
