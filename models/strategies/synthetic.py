"""Players with known strategies, for tests and benchmarks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..compiled import kernel
from ..ragged import offsets_of, owners
from .local import Codes, Floats, Offsets
from .model import StrategyModel
from .sessions import Sessions


@dataclass(frozen=True, eq=False)
class Population:
    """Strategies that share part of their transition mass, with popularity 1 / rank."""

    transitions: Floats  # [K, S, S]
    prior: Floats  # [K]
    firmness: float | None = None  # The total of the Dirichlet that varies each row; None for no variation.
    varies: Literal["session", "user"] = "session"  # What has rows of its own.

    @classmethod
    def plant(
        cls,
        strategies: int,
        rng: np.random.Generator,
        *,
        actions: int = 11,
        shared: float = 0.6,
        concentration: float = 1.0,
    ) -> "Population":
        rows = rng.dirichlet(np.full(actions, 5.5 / actions), (strategies + 1, actions))
        popularity = 1 / np.arange(1, strategies + 1)
        return cls(shared * rows[0] + (1 - shared) * rows[1:], concentration * popularity / popularity.sum())

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(f"a{index}" for index in range(self.transitions.shape[1]))

    @property
    def model(self) -> StrategyModel:
        """The true parameters."""
        ids = tuple(f"true{k}" for k in range(len(self.prior)))
        eta = 1e9 * self.transitions + 1e-9
        variation = None if self.firmness is None else np.full(len(self.actions), 1 / self.firmness)
        shares = self.prior / self.prior.sum()
        return StrategyModel(ids, ids, self.actions, eta, self.prior, shares, variation=variation)

    def draw(
        self, users: int, rng: np.random.Generator, *, mean_sessions: float = 8.0, median_length: float = 56
    ) -> tuple[Sessions, Offsets]:
        """Sessions from the model's own process, and the strategy of each."""
        per_user = rng.geometric(1 / mean_sessions, users)
        preferences = np.repeat(rng.dirichlet(self.prior, users).cumsum(axis=1), per_user, axis=0)
        labels = (preferences[:, :-1] < rng.random((len(preferences), 1))).sum(axis=1)
        return self.play(labels, per_user, rng, median_length=median_length), labels

    def play(
        self, labels: Offsets, per_user: Offsets, rng: np.random.Generator, *, median_length: float = 56
    ) -> Sessions:
        """Sessions that follow the given strategies, with log-normal lengths."""
        lengths = np.maximum(rng.lognormal(np.log(median_length), 0.6, len(labels)).round(), 2)
        offsets = offsets_of(lengths.astype(np.int64))
        chains, which = self.transitions, labels
        if self.firmness is not None:
            units = owners(offsets_of(per_user)) if self.varies == "user" else np.arange(len(labels))
            pairs, which = np.unique(units * len(chains) + labels, return_inverse=True)
            chains = rng.gamma(self.firmness * chains[pairs % len(chains)]) + 1e-300
            chains /= chains.sum(axis=2, keepdims=True)
        codes = np.empty(offsets[-1], np.int32)
        _walk(chains.cumsum(axis=2), which, offsets, rng.random(len(codes)), codes)
        return Sessions(codes, offsets, offsets_of(per_user), self.actions)


@kernel
def _walk(cumulative: Floats, labels: Offsets, offsets: Offsets, uniforms: Floats, codes: Codes) -> None:
    actions = cumulative.shape[1]
    for j in range(labels.shape[0]):
        codes[offsets[j]] = int(uniforms[offsets[j]] * actions)
        for n in range(offsets[j] + 1, offsets[j + 1]):
            action = 0
            while action < actions - 1 and cumulative[labels[j], codes[n - 1], action] < uniforms[n]:
                action += 1
            codes[n] = action
