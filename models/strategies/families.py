"""Families: the few groups that a model's strategies fall into."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np

from .local import Floats, Offsets

MAX_FAMILIES = 8


@dataclass(frozen=True)
class Change:
    """What a refit did to the id of one strategy or family."""

    kind: Literal["birth", "merge", "retirement"]
    id: str
    into: str | None = None  # Of a merge: the id that carries on.


@dataclass(frozen=True, eq=False)
class Families:
    ids: tuple[str, ...]
    names: tuple[str, ...]
    of_strategy: Offsets  # [K]: the index of each strategy's family.
    # [F]: the mean overlap (Jaccard) of a family's sessions with its closest match, when the families are
    # found again from a resample of the users. NaN if that is not known.
    stability: Floats
    merged: Mapping[str, str] = field(default_factory=dict)  # Every id merged so far, to its heir.
    changes: tuple[Change, ...] = ()  # Since the previous model.
    basis: Mapping[str, float] | None = None  # What the data were like when they were chosen: see `basis`.
    asked: bool = False  # Whether their count was given.

    def __post_init__(self) -> None:
        object.__setattr__(self, "of_strategy", np.require(self.of_strategy, np.int64, ["C", "W"]))
        object.__setattr__(self, "stability", np.asarray(self.stability, np.float64))
        count = len(self.ids)
        if len(set(self.ids)) != count or len(self.names) != count or self.stability.shape != (count,):
            raise ValueError("each family needs its own id, a name and a stability")
        if set(self.of_strategy.tolist()) != set(range(count)):
            raise ValueError("each strategy needs a family, and each family a strategy")

    @classmethod
    def unnamed(cls, of_strategy: Offsets, stability: Floats) -> Self:
        ids = tuple(map(str, range(len(stability))))
        return cls(ids, ids, of_strategy, stability)

    def members(self, family: int) -> Offsets:
        """The indices of a family's strategies."""
        return np.flatnonzero(self.of_strategy == family)

    def total(self, values: Floats) -> Floats:
        """[..., K] to [..., F]: the sum over each family's strategies."""
        return values @ np.eye(len(self.ids))[self.of_strategy]

    def resolve(self, family_id: str) -> int | None:
        """The index of the family that an id of any age means now; None if it is retired or unknown."""
        heir = self.merged.get(family_id, family_id)
        return self.ids.index(heir) if heir in self.ids else None

    def to_header(self) -> dict[str, Any]:
        return {
            "ids": list(self.ids),
            "names": list(self.names),
            "of_strategy": self.of_strategy.tolist(),
            "stability": [None if np.isnan(value) else value for value in self.stability.tolist()],
            "merged": dict(self.merged),
            "changes": [asdict(change) for change in self.changes],
            "basis": self.basis and dict(self.basis),
            "asked": self.asked,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        return cls(
            tuple(header["ids"]),
            tuple(header["names"]),
            np.array(header["of_strategy"]),
            np.array(header["stability"], np.float64),
            dict(header["merged"]),
            tuple(Change(**change) for change in header["changes"]),
            header["basis"],
            header["asked"],
        )
