"""Every method's probabilities for users' later offers, with history frozen at a cut.

A live request is one user with one later offer, so serving, fitting and evaluation share this code.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..ragged import normalize, softmax
from .blend import CONSISTENT, CONTRADICTED, NO_HISTORY, PARTS, UNIFORM_SHARE
from .choices import MAX_HISTORY, Choices
from .graph import GRAPH_METHODS
from .offers import DECLINE, Offers
from .parameters import Parameters
from .taste import Taste, taste_probabilities
from .user_graphs import UserGraph, probabilities_from_graphs, user_graphs

METHODS = ("auto", "mnl", "nested", "strategy", "taste", "repeat", *GRAPH_METHODS, "naive")
FLOOR = 1e-6  # What a probability of zero counts as in a log-likelihood.


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}: use one of {', '.join(METHODS)}")


class Scorer:
    """Arrays are by option of `offers`, and mean something only for the offers marked in `later`."""

    def __init__(self, model: Parameters, offers: Offers, cut: np.ndarray) -> None:
        self.model, self.offers = model, offers
        self.cut = np.minimum(cut, np.diff(offers.user_offsets)).astype(np.int64)
        self.later = offers.held_out(self.cut)

    def probabilities(self, method: str) -> np.ndarray:
        model, offers = self.model, self.offers
        match method:
            case "auto":
                return self._blend()
            case "mnl":
                return model.mnl.probabilities(model.catalogue, offers)
            case "nested":
                return model.nested.probabilities(model.catalogue, offers)
            case "strategy":
                return softmax(self._utilities, offers.offsets)
            case "taste":
                return self.with_taste(model.taste)
            case "repeat":
                pull = model.repeat_rate * offers.spread(np.add.reduceat(self.repeats, offers.offsets[:-1]))
                return model.repeat_rate * self.repeats + (1 - pull) * self.probabilities("mnl")
            case "naive":
                return offers.spread(1.0 / offers.sizes)
            case _:
                check_method(method)
                return self._from_graphs(method, self._graphs)

    def with_taste(self, taste: Taste) -> np.ndarray:
        standing = self._standing
        return taste_probabilities(taste, self.offers, self.cut, standing, self._utilities - standing)

    @cached_property
    def repeats(self) -> np.ndarray:
        """1 for an option that is the user's last purchase before the cut, and 0 for the others."""
        offers = self.offers
        bought = np.flatnonzero(~self.later & (offers.chosen >= 0) & (offers.items[offers.picked] != DECLINE))
        latest = np.full(offers.n_users, -1)
        np.maximum.at(latest, offers.users[bought], bought)
        recent = (latest >= 0) & (latest >= offers.user_offsets[:-1] + self.cut - MAX_HISTORY)
        last = np.full(offers.n_users, -1)
        last[recent] = offers.items[offers.picked[latest[recent]]]
        return (offers.items == offers.spread(last[offers.users])).astype(np.float64)

    @cached_property
    def histories(self) -> np.ndarray:
        """The kind of history behind each offer."""
        kinds = np.where(self.cut[self.offers.users] > 0, CONSISTENT, NO_HISTORY)
        for graph in self._graphs:
            if graph.edges.contradictions:
                kinds[graph.rows] = CONTRADICTED
        return kinds

    def _blend(self) -> np.ndarray:
        weights = self.model.blend[self.histories]
        mixed = UNIFORM_SHARE * self.probabilities("naive")
        for part, column in zip(PARTS, weights.T, strict=True):
            if not column[self.later].any():
                continue
            if part == "graph":
                shares = self._from_graphs(part, [graph for graph in self._graphs if column[graph.rows[0]]])
            else:
                shares = self.probabilities(part)
            mixed += self.offers.spread(column) * shares
        return normalize(mixed, self.offers.offsets)

    @cached_property
    def _utilities(self) -> np.ndarray:
        return self._of_options(self.offers.features)

    @cached_property
    def _standing(self) -> np.ndarray:
        """Utilities at each item's usual price and features."""
        catalogue = self.model.catalogue
        return self._of_options(catalogue.typical[catalogue.rows(self.offers.items)])

    def _of_options(self, features: np.ndarray) -> np.ndarray:
        offers = self.offers
        category, users = offers.spread(offers.category), offers.spread(offers.users)
        return self.model.utilities(offers.items, category, features, offers.strategies, users)

    @cached_property
    def _graphs(self) -> list[UserGraph]:
        return list(user_graphs(self.offers, self.cut, self.model.standing))

    def _from_graphs(self, method: str, graphs: Iterable[UserGraph]) -> np.ndarray:
        return probabilities_from_graphs(method, graphs, self._utilities, self.offers.offsets)


class RequestScorer(Scorer):
    """Gives each offer the effort that it would get alone, where `Scorer` shares it among a user's offers."""

    def _from_graphs(self, method: str, graphs: Iterable[UserGraph]) -> np.ndarray:
        alone = (replace(graph, rows=row) for graph in graphs for row in graph.rows[:, None])
        return super()._from_graphs(method, alone)


def log_likelihoods(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.where(probabilities > 0, probabilities, FLOOR))


def held_out_log_likelihood(
    model: Parameters, choices: Choices, cut: np.ndarray | None = None, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's total log-likelihood of their purchases from `cut` on, and how many those are.

    History is frozen at the cut, by default four fifths of the way through. The model may be of any shop.
    """
    offers = model.catalogue.encode(choices)
    scorer = Scorer(model, offers, choices.split() if cut is None else cut)
    likelihoods = np.where(offers.chosen >= 0, scorer.probabilities(method)[offers.picked], 0.0)
    # With no offer logged, a purchase from a shop that the model does not know would look certain.
    unknown = offers.assumed & (offers.items[offers.picked] > len(model.catalogue.items))
    likelihoods[unknown] = np.minimum(likelihoods[unknown], 1.0 / max(len(choices.items), 1))
    rows = np.flatnonzero(scorer.later & ~(offers.assumed & (choices.chosen < 0)))
    users, logs = offers.users[rows], log_likelihoods(likelihoods[rows])
    return np.bincount(users, logs, offers.n_users), np.bincount(users, minlength=offers.n_users)
