"""The population's models: multinomial logit, nested logit, and weights that follow playing strategy."""

from dataclasses import dataclass

import numpy as np

from ..ragged import below_best, softmax
from .catalogue import Catalogue
from .offers import Offers

ALONE = -1  # The nest of an item that is in none.


@dataclass(frozen=True, eq=False)
class Logit:
    """An option's utility is its item's weight plus its features times their coefficients, by category."""

    weights: np.ndarray  # float[M + 2], pooled over categories
    keys: np.ndarray  # int64, rising: category * (M + 2) + item, for weights within a category
    category_weights: np.ndarray  # float, beside `keys`
    coefficients: np.ndarray  # float[C + 1, F]
    nests: np.ndarray  # int64[M + 2]
    nest_scales: np.ndarray  # float[C + 1, nests], each 1 or more; 1 is plain MNL

    @classmethod
    def flat(cls, catalogue: Catalogue) -> "Logit":
        coefficients = np.zeros((len(catalogue.categories) + 1, len(catalogue.feature_names)))
        weights, nests = np.zeros(catalogue.n_rows), np.full(catalogue.n_rows, ALONE)
        scales = np.ones((len(coefficients), 0))
        return cls(weights, np.zeros(0, np.int64), np.zeros(0), coefficients, nests, scales)

    def utilities(self, rows: np.ndarray, groups: np.ndarray, features: np.ndarray) -> np.ndarray:
        """For options given by catalogue row, category and standardised features."""
        weights = self.weights[rows]
        if len(self.keys):
            keys = groups.astype(np.int64) * len(self.weights) + rows
            places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            weights = np.where(self.keys[places] == keys, self.category_weights[places], weights)
        return weights + np.einsum("ef,ef->e", features, self.coefficients[groups])

    def probabilities(self, catalogue: Catalogue, offers: Offers) -> np.ndarray:
        rows, groups = catalogue.rows(offers.items), catalogue.groups(offers.category)
        utilities = self.utilities(rows, offers.spread(groups), offers.features)
        if not self.nest_scales.size:
            return softmax(utilities, offers.offsets)
        branches = Branches(offers, self.nests[rows])
        scales = self.nest_scales[np.repeat(groups, np.diff(branches.offsets)), branches.nest]
        return branches.evaluate(utilities, scales).probabilities


@dataclass(frozen=True, eq=False)
class StrategyEffects:
    """What each of K playing strategies adds to the weights of the commonest items, and to coefficients."""

    average: np.ndarray  # float[K], the strategy weights of the average buyer
    weights: np.ndarray  # float[R, K]; the last row is zero, for all rarer items
    coefficients: np.ndarray  # float[F, K]

    @classmethod
    def flat(cls, catalogue: Catalogue) -> "StrategyEffects":
        count = len(catalogue.strategy_ids)
        return cls(np.zeros(count), np.zeros((1, count)), np.zeros((len(catalogue.feature_names), count)))

    @property
    def found(self) -> bool:
        return len(self.weights) > 1

    def loadings(self, strategies: np.ndarray) -> np.ndarray:
        """How far each user is from the average. Weight that no known strategy holds counts as average."""
        return strategies - strategies.sum(axis=1, keepdims=True) * self.average

    def utilities(
        self, items: np.ndarray, features: np.ndarray, strategies: np.ndarray, users: np.ndarray
    ) -> np.ndarray:
        """For options that are each shown to one of the rows of `strategies`."""
        if not self.found:
            return np.zeros(len(items))
        effects = self.weights[np.minimum(items, len(self.weights) - 1)] + features @ self.coefficients
        return np.einsum("ek,ek->e", effects, self.loadings(strategies)[users])


@dataclass(frozen=True)
class NestedChoice:
    utilities: np.ndarray  # By option, less the offer's best.
    within: np.ndarray  # By option: its probability, given its branch.
    probabilities: np.ndarray  # By option.
    scales: np.ndarray  # By branch.
    inclusive: np.ndarray  # By branch: its utility as a whole.
    shares: np.ndarray  # By branch: its probability.


class Branches:
    """The options of each offer, grouped by nest. An option in no nest is a branch to itself."""

    def __init__(self, offers: Offers, nests: np.ndarray) -> None:
        self.offers = offers
        width = int(nests.max(initial=0) + 1 + offers.sizes.max(initial=0))
        position = np.arange(len(nests)) - offers.spread(offers.offsets[:-1])
        keys = offers.spread(np.arange(len(offers)) * width)
        keys += np.where(nests == ALONE, width - 1 - position, nests)
        keys, first, self.branch = np.unique(keys, return_index=True, return_inverse=True)
        self.nest = nests[first]
        self.offsets = np.searchsorted(keys, np.arange(len(offers) + 1) * width)

    def evaluate(self, utilities: np.ndarray, scales: np.ndarray) -> NestedChoice:
        """`scales` has one value for each branch; that of an option in no nest is ignored."""
        scales = np.where(self.nest == ALONE, 1.0, scales)
        utilities = below_best(utilities, self.offers.offsets)
        powers = np.exp(np.maximum(utilities * scales[self.branch], -600.0))
        totals = np.bincount(self.branch, powers)
        within, inclusive = powers / totals[self.branch], np.log(totals) / scales
        shares = softmax(inclusive, self.offsets)
        return NestedChoice(utilities, within, within * shares[self.branch], scales, inclusive, shares)
