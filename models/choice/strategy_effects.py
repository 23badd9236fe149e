"""Learning how playing strategy shifts taste, and whether it does at all."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..ragged import select_lists, softmax
from .catalogue import Catalogue
from .evidence import is_clear
from .logit import Logit, StrategyEffects
from .offers import Offers
from .optimize import maximize

MAX_ITEMS = 2000
PENALTIES = (16.0, 4.0, 1.0, 0.25, 0.06)
FOLDS = 3


class _Problem:
    """The effects as a linear model on top of fixed MNL utilities."""

    def __init__(self, catalogue: Catalogue, logit: Logit, offers: Offers) -> None:
        self.offers = offers
        groups = offers.spread(catalogue.groups(offers.category))
        self.base = logit.utilities(catalogue.rows(offers.items), groups, offers.features)
        totals = offers.strategies.T.astype(np.float64) @ np.diff(offers.user_offsets)
        self.flat = replace(StrategyEffects.flat(catalogue), average=totals / max(totals.sum(), 1e-9))
        self.n_items = min(catalogue.n_rows - 1, MAX_ITEMS)
        loadings = self.flat.loadings(offers.strategies)[offers.spread(offers.users)]
        entries = np.flatnonzero(offers.items < self.n_items)
        items = sparse.csr_array(
            (np.ones(len(entries)), (entries, offers.items[entries])), (len(self.base), self.n_items)
        )
        self.terms = sparse.csr_array(sparse.hstack([items, sparse.csr_array(offers.features)]))
        self.loadings = np.ascontiguousarray(loadings)
        self.shape = (self.n_items + offers.features.shape[1], loadings.shape[1])

    def utilities(self, parameters: np.ndarray) -> np.ndarray:
        return self.base + np.einsum("ek,ek->e", self.terms @ parameters.reshape(self.shape), self.loadings)

    def solve(self, rows: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
        offers, entries = self.offers.take(rows), select_lists(self.offers.offsets, rows)[0]
        base, terms, loadings = self.base[entries], self.terms[entries], self.loadings[entries]
        transposed = terms.T

        def likelihood(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            effects = np.einsum("ek,ek->e", terms @ parameters.reshape(self.shape), loadings)
            slopes = -softmax(base + effects, offers.offsets)
            value = np.log(-slopes[offers.picked]).sum()
            slopes[offers.picked] += 1.0
            return value, (transposed @ (slopes[:, None] * loadings)).ravel()

        shares = softmax(base, offers.offsets)
        curvature = (transposed.power(2) @ ((shares * (1 - shares))[:, None] * loadings**2)).ravel()
        return maximize(likelihood, start, 0 * start, np.full(len(start), penalty), curvature, 0.03)


def choose_penalty(catalogue: Catalogue, logit: Logit, offers: Offers) -> float | None:
    """The penalty that best predicts users left out of the fit, or None if strategy does not clearly help.

    Whole users are left out. Otherwise the effects would learn a few heavy buyers' own tastes, and pass
    those on to newcomers who play like them.
    """
    if offers.strategies.shape[1] < 2 or offers.n_users < 3 * FOLDS or not len(offers):
        return None
    problem = _Problem(catalogue, logit, offers)
    folds = [offers.users % FOLDS == fold for fold in range(FOLDS)]
    if any(fold.all() for fold in folds):
        return None
    fits = [np.zeros(np.prod(problem.shape))] * FOLDS
    plain = np.log(softmax(problem.base, offers.offsets)[offers.picked])
    chosen, best = None, 0.0
    for penalty in PENALTIES:
        gains = np.zeros(len(offers))
        for index, fold in enumerate(folds):
            fits[index] = problem.solve(np.flatnonzero(~fold), penalty, fits[index])
            shares = softmax(problem.utilities(fits[index]), offers.offsets)
            gains[fold] = (np.log(shares[offers.picked]) - plain)[fold]
        if gains.sum() <= best:
            break
        best = gains.sum()
        if is_clear(gains, offers.users):
            chosen = penalty
    return chosen


def fit_strategy_effects(
    catalogue: Catalogue, logit: Logit, offers: Offers, penalty: float | None
) -> StrategyEffects:
    if penalty is None:
        return StrategyEffects.flat(catalogue)
    problem = _Problem(catalogue, logit, offers)
    fitted = problem.solve(np.arange(len(offers)), penalty, np.zeros(np.prod(problem.shape)))
    weights, coefficients = np.split(fitted.reshape(problem.shape), [problem.n_items])
    return replace(problem.flat, weights=np.vstack([weights, 0 * weights[0]]), coefficients=coefficients)
