"""A fitted strategy model: what a refit publishes and the live engine reads."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .families import Change, Families
from .local import Codes, Floats
from .scoring import Scorer, chain_scorer, with_families, with_mix

FORMAT = 2
OTHER = "other"
FAMILY_CHAINS = "family_chains"


@dataclass(frozen=True, eq=False)
class StrategyModel:
    """K first-order Markov chains over S actions, and how players choose among them."""

    ids: tuple[str, ...]
    names: tuple[str, ...]
    actions: tuple[str, ...]
    eta: Floats  # [K, S, S]: the Dirichlet posterior of each strategy's transition rows.
    prior: Floats  # [K]: the Dirichlet prior of a user's preference; the paper's beta * p.
    shares: Floats  # [K]: the fraction of sessions that follow each strategy.
    decay: float = 1.0  # A session counts decay ** age, where the user's newest has age 0.
    merged: Mapping[str, str] = field(default_factory=dict)  # Every id merged so far, to its heir.
    changes: tuple[Change, ...] = ()  # Since the previous model.
    visits: Floats | None = None  # [K, S]: the steps that each strategy took from each action.
    taken: NDArray[np.bool_] | None = None  # [K, S, S]: the steps that its sessions really took.
    families: Families | None = None  # None in a model of format 1.
    # [S]: 1 / c, how far a session's own row strays from its strategy's. None if it never does.
    variation: Floats | None = None
    mix: Floats | None = None  # [K, S]: the Dirichlet from which a session's mix of actions is drawn.
    mix_weight: float = 0.0  # How much the mix counts in assigning a session, beside the steps.
    # [K, S]: the sessions' worth of time on each action, as counted. A mix's mean is flatter than that.
    spent: Floats | None = None
    # Where families were fitted first: a chain and a mix for each, which alone decide a session's family.
    family_chains: "StrategyModel | None" = None

    def __post_init__(self) -> None:
        strategies, actions = len(self.ids), len(self.actions)
        shapes = {"eta": (strategies, actions, actions), "prior": (strategies,), "shares": (strategies,)}
        if self.mix is not None:
            shapes["mix"] = strategies, actions
        if self.variation is not None:
            shapes["variation"] = (actions,)
        for name, shape in shapes.items():
            array = np.require(getattr(self, name), np.float64, ["C", "W"])  # One signature for kernels.
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, but the ids and actions need {shape}")
            if not np.isfinite(array).all() or (array < 0).any() or (name != "shares" and not array.all()):
                raise ValueError(f"{name} must be finite and positive")
            object.__setattr__(self, name, array)
        if strategies == 0 or len(set(self.ids)) != strategies or len(self.names) != strategies:
            raise ValueError("a model needs at least one strategy, each with its own id and a name")
        if not 0 < self.decay <= 1:
            raise ValueError(f"decay must be above 0 and at most 1, not {self.decay}")

    @classmethod
    def uniform(cls, actions: tuple[str, ...]) -> Self:
        """One strategy, which has seen no step and so takes them all alike."""
        eta, one = np.ones((1, len(actions), len(actions))), np.ones(1)
        return cls(("s1",), ("",), actions, eta, one, one, visits=np.zeros((1, len(actions))))

    @property
    def row_counts(self) -> Floats:
        """[K, S]: `visits`, or where those are not known, the rows' totals with their prior."""
        return self.eta.sum(axis=2) if self.visits is None else self.visits

    @cached_property
    def transitions(self) -> Floats:
        """[K, S, S]: the mean probability of a step from the row's action to the column's."""
        return self.eta / self.eta.sum(axis=2, keepdims=True)

    @cached_property
    def forecaster(self) -> Scorer:
        """The strategies' chains alone, which make a probability distribution over what comes next.

        New sessions are scored by the mean E[T]. The fit's E[ln T] would let one step that a strategy has
        never shown outweigh the rest of a session.
        """
        return chain_scorer(self.transitions, self.variation)

    @cached_property
    def scorer(self) -> Scorer:
        """All that counts in assigning a session."""
        own = self.forecaster if self.mix is None else with_mix(self.forecaster, self.mix, self.mix_weight)
        if self.family_chains is None or self.families is None:
            return own
        return with_families(own, self.family_chains.scorer, self.families.of_strategy, self.prior)

    @cached_property
    def flows(self) -> Floats:
        """[K, S, S]: the fraction of each strategy's steps that go from one action to another."""
        visits = self.row_counts + 1e-9
        return self.transitions * (visits / visits.sum(axis=1, keepdims=True))[:, :, None]

    @cached_property
    def seen_flows(self) -> Floats:
        """`flows` without the steps that only the prior allows, which must not be named as habits."""
        return self.flows if self.taken is None else self.flows * self.taken

    @cached_property
    def action_shares(self) -> Floats:
        """[K, S]: the fraction of each strategy's actions that each is."""
        weights = self.mix if self.spent is None else self.spent
        if weights is None:
            weights = self.flows.sum(axis=1) + self.flows.sum(axis=2)
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def by_family(self) -> "StrategyModel":
        """A model with one chain for each family, under the family's id and name."""
        families = self.families
        if families is None:
            raise ValueError("this model was fitted before there were families; refit it")

        def total(values: NDArray[Any]) -> Floats:
            return families.total(values.T).T

        return StrategyModel(
            families.ids,
            families.names,
            self.actions,
            total(self.transitions * (self.row_counts + 1e-3)[:, :, None]),
            total(self.prior),
            total(self.shares),
            self.decay,
            families.merged,
            families.changes,
            total(self.row_counts),
            None if self.taken is None else total(self.taken) > 0,
            variation=self.variation,
            spent=None if self.spent is None else total(self.spent),
            mix=None
            if self.mix is None
            else total(self.mix * (self.shares + 1e-9)[:, None]) / (total(self.shares) + 1e-9)[:, None],
        )

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {action: code for code, action in enumerate(self.actions)}

    def encode(self, names: Iterable[str]) -> Codes:
        """The code of each action. An unknown one is `other` if the model has that, and -1 if not."""
        codes, unknown = self._codes, self._codes.get(OTHER, -1)
        return np.array([codes.get(name, unknown) for name in names], dtype=np.int32)

    def resolve(self, strategy_id: str) -> int | None:
        """The index of the strategy that an id of any age means now; None if it is retired or unknown."""
        heir = self.merged.get(strategy_id, strategy_id)
        return self.ids.index(heir) if heir in self.ids else None

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The model as a JSON-able header and named arrays, which `from_arrays` reads back."""
        header = {
            "format": FORMAT,
            "ids": list(self.ids),
            "names": list(self.names),
            "actions": list(self.actions),
            "decay": float(self.decay),
            "merged": dict(self.merged),
            "changes": [asdict(change) for change in self.changes],
            "families": self.families and self.families.to_header(),
            "mix_weight": float(self.mix_weight),
        }
        arrays = {"eta": self.eta, "prior": self.prior, "shares": self.shares}
        optional = {"visits": self.visits, "taken": self.taken, "variation": self.variation, "mix": self.mix}
        optional["spent"] = self.spent
        if self.family_chains is not None:
            header[FAMILY_CHAINS], own = self.family_chains.to_arrays()
            arrays |= {f"{FAMILY_CHAINS}.{name}": array for name, array in own.items()}
        return header, arrays | {name: array for name, array in optional.items() if array is not None}

    @classmethod
    def from_arrays(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        if header.get("format") not in range(1, FORMAT + 1):
            raise ValueError(
                f"the strategy model has format {header.get('format')}, and this release reads up to {FORMAT}"
            )
        family_chains, prefix = None, f"{FAMILY_CHAINS}."
        if FAMILY_CHAINS in header:
            own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
            family_chains = cls.from_arrays(header[FAMILY_CHAINS], own)
        return cls(
            ids=tuple(header["ids"]),
            names=tuple(header["names"]),
            actions=tuple(header["actions"]),
            eta=arrays["eta"],
            prior=arrays["prior"],
            shares=arrays["shares"],
            decay=header["decay"],
            merged=dict(header["merged"]),
            changes=tuple(Change(**change) for change in header["changes"]),
            visits=arrays.get("visits"),
            taken=arrays.get("taken"),
            families=Families.from_header(header["families"]) if header.get("families") else None,
            variation=arrays.get("variation"),
            mix=arrays.get("mix"),
            spent=arrays.get("spent"),
            mix_weight=header.get("mix_weight", 0.0),
            family_chains=family_chains,
        )
