"""The paper's prior on popularity: stick-breaking weights, and users' normalised gamma variables."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln, log_expit

from ..compiled import kernel
from .local import Floats

RATE = 1.0  # The paper's c: alpha and beta are Gamma(1, c).
BOX = 25.0  # On the logit of a stick, and the logarithm of beta.
SMALLEST = 1e-200


class Preferences:
    """Point estimates of V, alpha and beta, and q(Z) = Gamma(a, b) for each user."""

    def __init__(self, draws: Floats, truncation: int) -> None:
        """`draws[users]` is how many times each user picks a strategy."""
        self.draws = draws
        # The logits of V_1 .. V_(K-1), starting where all strategies are equally popular; then ln beta.
        self.point = np.append(-np.log(np.arange(truncation - 1, 0, -1)), 0.0)
        self.alpha = 1.0
        self.a = self.prior + draws[:, None] / truncation
        self.b = 1 + draws / self.prior.sum()
        self.expected_logs = digamma(self.a) - np.log(self.b)[:, None]  # E[ln Z]

    @property
    def prior(self) -> Floats:
        """[K]: beta * p."""
        return _prior(self.point)

    def update_users(self, picks: Floats) -> float:
        """Update a and b from expected picks [users, K]. Returns the bound, less its terms in phi and T."""
        prior = self.prior
        self.b = 1 + self.draws / (self.a.sum(axis=1) / self.b)
        self.a = prior + picks
        # Most users never pick most strategies, and there a is the prior.
        user, strategy = np.nonzero(self.a > prior)
        moved = self.a[user, strategy]
        self.expected_logs = np.tile(digamma(prior), (len(picks), 1))
        self.expected_logs[user, strategy] = digamma(moved)
        self.expected_logs -= np.log(self.b)[:, None]

        total = self.a.sum(axis=1)
        users = total * (1 - np.log(self.b) - 1 / self.b) - self.draws * np.log(total / self.b)
        sticks = (len(prior) - 1) * np.log(self.alpha) + (self.alpha - 1) * log_expit(-self.point[:-1]).sum()
        concentrations = 2 * np.log(RATE) - RATE * (self.alpha + prior.sum())
        return float(
            (gammaln(moved) - gammaln(prior)[strategy]).sum() + users.sum() + sticks + concentrations
        )

    def update_population(self) -> None:
        """V and beta by L-BFGS-B, then alpha in closed form."""
        arguments = self.expected_logs.mean(axis=0), len(self.draws), self.alpha
        box = [(-BOX, BOX)] * len(self.point)
        result = minimize(stick_loss, self.point, arguments, "L-BFGS-B", jac=True, bounds=box)
        if result.fun < stick_loss(self.point, *arguments)[0]:
            self.point = result.x
        self.alpha = max(len(self.point) - 1, 1) / (RATE - log_expit(-self.point[:-1]).sum())


def stick_loss(point: Floats, mean_logs: Floats, users: int, alpha: float) -> tuple[float, Floats]:
    """The paper's -L_p with beta's prior, per user, and its gradient. `mean_logs[K]` is the mean E[ln Z]."""
    prior = _prior(point)
    return _stick_loss(point, prior, digamma(prior), mean_logs, users, alpha)


# The optimiser calls these two some ten thousand times in a fit, on arrays too short for numpy.
@kernel
def _stick_loss(
    point: Floats, prior: Floats, digammas: Floats, mean_logs: Floats, users: int, alpha: float
) -> tuple[float, Floats]:
    loss, later, gradient = 0.0, 0.0, np.empty(len(point))
    for k in range(len(point) - 1, -1, -1):
        loss += math.lgamma(prior[k]) - prior[k] * (mean_logs[k] - RATE / users)
        pull = prior[k] * (mean_logs[k] - digammas[k])  # The derivative by ln(beta p_k).
        if k < len(point) - 1:
            stick = 1 / (1 + math.exp(-point[k]))
            loss += (alpha - 1) / users * math.log1p(math.exp(point[k]))
            gradient[k] = (later + (alpha - 1) / users) * stick - pull * (1 - stick)
        later += pull
    gradient[-1] = RATE * prior.sum() / users - later
    return loss, gradient


@kernel
def _prior(point: Floats) -> Floats:
    prior, left = np.empty(len(point)), point[-1]  # The logarithm of what is left of beta.
    for k in range(len(point) - 1):
        prior[k] = max(math.exp(left - math.log1p(math.exp(-point[k]))), SMALLEST)
        left -= math.log1p(math.exp(point[k]))
    prior[-1] = max(math.exp(left), SMALLEST)
    return prior
