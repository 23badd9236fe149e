"""From each model's runs on the splits to the paper's tables, tests and figures."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from ...models.strategies.local import Floats, Offsets
from ...models.strategies.paper import DPMM, SMMC, Baseline, Forecast, GlobalChain, PaperHDP
from ...models.strategies.sessions import Sessions
from .strategies_results import BayesFactor, Comparison, Curve, Evaluation, ModelResult, Population, Score

BASELINES: dict[str, type[Baseline]] = {"paper": PaperHDP, "smmc": SMMC, "dpmm": DPMM, "global": GlobalChain}
RULES = Forecast._fields
CHECKPOINTS = tuple(int(n) for n in np.unique(np.geomspace(1, 1000, 40).round()))


class Run(NamedTuple):
    """One model on one split."""

    perplexities: dict[str, float]  # By rule.
    strategies: int
    bound: float | None = None
    curve: list[float] | None = None  # Training perplexity at the checkpoints.
    converged: bool = True


def describe_population(sessions: Sessions, labels: Offsets) -> Population:
    """A subpopulation is the users who have followed the same set of strategies."""
    users = [own for own in np.split(labels, sessions.user_offsets[1:-1]) if len(own)]
    sets = [frozenset(own.tolist()) for own in users]
    subpopulations, followers = Counter(sets), Counter(strategy for own in sets for strategy in own)
    points = Counter((len(own), len(used)) for own, used in zip(users, sets, strict=True))
    return Population(
        strategies=len(followers),
        single_user_strategies=sum(count == 1 for count in followers.values()),
        subpopulations=len(subpopulations),
        largest_subpopulation=max(subpopulations.values()),
        users_by_sessions_and_strategies=sorted((*point, count) for point, count in points.items()),
    )


def summarise(
    sessions: Sessions, runs: dict[str, list[Run]], populations: dict[str, Population], order: int, seed: int
) -> Evaluation:
    def perplexities(name: str, rule: str) -> Floats:
        return np.array([run.perplexities[rule] for run in runs[name]])

    def score(name: str, rule: str) -> Score:
        own = perplexities(name, rule)
        gain = float(np.mean(1 - own / perplexities("global", rule)))
        return Score(float(own.mean()), _deviation(own), gain, own.tolist())

    def compare(first: str, second: str) -> Comparison:
        differences = {rule: perplexities(first, rule) - perplexities(second, rule) for rule in RULES}
        return Comparison(first, second, {rule: _p_value(values) for rule, values in differences.items()})

    def bayes_factor(other: str) -> BayesFactor:
        bounds = np.array([[run.bound for run in runs[name]] for name in ("paper", other)], float)
        return BayesFactor(
            "paper", other, float(np.mean(bounds[0] - bounds[1])), _deviation(bounds[0] - bounds[1])
        )

    longer = [f"default_order_{order}", f"smoothed_order_{order}"]
    names = [name for name in ("default", *BASELINES, "smoothed", *longer) if name in runs]
    pairs = [("default", other) for other in (*BASELINES, "smoothed")]
    pairs += [("paper", "smmc"), ("paper", "dpmm"), ("paper", "global"), ("smmc", "dpmm"), ("dpmm", "global")]
    pairs += [(longer[0], longer[1]), (longer[0], "default")]
    return Evaluation(
        users=sessions.n_users,
        sessions=sessions.n_sessions,
        actions=len(sessions.actions),
        splits=len(runs["default"]),
        seed=seed,
        models={
            name: ModelResult(
                {rule: score(name, rule) for rule in RULES},
                [run.strategies for run in runs[name]],
                sum(not run.converged for run in runs[name]),
            )
            for name in names
        },
        comparisons=[compare(*pair) for pair in pairs if set(pair) <= set(runs)],
        bayes_factors=[bayes_factor(other) for other in runs if other in BASELINES and other != "paper"],
        curves={
            name: Curve(
                list(CHECKPOINTS),
                *np.quantile([run.curve or [] for run in runs[name]], (0.25, 0.5, 0.75), axis=0).tolist(),
            )
            for name in runs
            if name in BASELINES
        },
        populations=populations,
    )


def _p_value(differences: Floats) -> float:
    """Of the paired one-sided Wilcoxon test that the differences are below zero."""
    differences = differences[np.abs(differences) > 1e-12]
    return float(np.asarray(wilcoxon(differences, alternative="less"))[1]) if len(differences) else 1.0


def _deviation(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0
