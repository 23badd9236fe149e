"""Table 1 of Virtanen et al. (2015), on any sessions.

A fifth of the users are held out, again and again. Each of their sessions is cut 4/5 : 1/5. A model infers
the strategy from the first parts and is scored on the last.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ...models.ragged import offsets_of, ranges
from ...models.strategies.fit import fit_strategies
from ...models.strategies.higher_order import fit_higher_order
from ...models.strategies.inference import beliefs_from_scores, in_vocabulary, infer, log_likelihoods
from ...models.strategies.local import Floats, Offsets
from ...models.strategies.paper import Forecast, PaperHDP, forecast
from ...models.strategies.sessions import Sessions
from ...models.strategies.settings import StrategySettings
from ...models.strategies.vocabulary import choose_vocabulary, users_of_actions
from .errors import EvaluationError
from .strategies_results import Evaluation, Population
from .strategies_summary import BASELINES, CHECKPOINTS, RULES, Run, describe_population, summarise

TEST_SHARE = 5  # One user in this many is held out, and one step in this many of their sessions.
MIN_USERS = 5


class Split(NamedTuple):
    train: Sessions
    whole: Sessions  # The test users'.
    heads: Sessions
    tails: Sessions  # Each begins with its head's last action.
    seed: int

    def perplexities(self, predicted: Forecast) -> dict[str, float]:
        steps = self.tails.steps.sum()
        return {rule: float(np.exp(-value / steps)) for rule, value in zip(RULES, predicted, strict=True)}

    def run(self, scores: Callable[[Sessions], Floats], prior: Floats, decay: float) -> Run:
        first = scores(self.heads)
        phi = beliefs_from_scores(first, self.heads, prior, decay).phi
        return Run(self.perplexities(forecast(phi, scores(self.whole) - first)), len(prior))


def evaluate_strategies(
    sessions: Sessions,
    settings: StrategySettings | None = None,
    *,
    splits: int = 10,
    order: int = 2,
    seed: int = 0,
    baselines: tuple[str, ...] = tuple(BASELINES),
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Evaluation:
    """Compare the default fit with the paper's models. An `order` above 1 adds chains of that order."""
    settings = msgspec.structs.replace(settings or StrategySettings(), algorithm="search")
    scorable = np.bincount(sessions.owners, sessions.steps >= 2, sessions.n_users) > 0
    if scorable.sum() < MIN_USERS:
        raise EvaluationError(
            f"Comparing strategy models needs {MIN_USERS} users with a session of three or more actions, "
            f"and these events have {scorable.sum()}."
        )
    # One vocabulary for all models and splits, so that every model is scored on the same steps.
    sessions = in_vocabulary(sessions, choose_vocabulary(users_of_actions(sessions), settings.max_actions))
    fits = [partial(_run_default, settings, order), *(partial(_run_baseline, name) for name in baselines)]

    def run(index: int, fit: Callable[[Split], dict[str, Run]]) -> dict[str, Run]:
        return fit(draw_split(sessions, scorable, seed + index))

    runs: dict[str, list[Run]] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        futures = [pool.submit(run, index, fit) for index in range(splits) for fit in fits]
        populations = pool.submit(_populations, sessions, settings, seed)
        for done, future in enumerate(futures):
            progress(done, len(futures) + 1)
            for name, result in future.result().items():
                runs.setdefault(name, []).append(result)
        return summarise(sessions, runs, populations.result(), order, seed)
    finally:
        pool.shutdown(cancel_futures=True)


def draw_split(sessions: Sessions, scorable: np.ndarray, seed: int) -> Split:
    """Hold out a fifth of the users who have something to predict, and a fifth of the rest."""
    rng, held_out = np.random.default_rng(seed), np.zeros(sessions.n_users, bool)
    for kind in scorable, ~scorable:
        held_out[rng.permutation(np.flatnonzero(kind))[: kind.sum() // TEST_SHARE]] = True
    test = sessions.take_users(held_out)
    steps, starts = test.steps, test.session_offsets[:-1]
    later = np.where(steps >= 2, np.maximum((steps / TEST_SHARE).round(), 1), 0).astype(np.int64)

    def part(starts: Offsets, lengths: Offsets) -> Sessions:
        return Sessions(
            test.codes[ranges(starts, lengths)], offsets_of(lengths), test.user_offsets, test.actions
        )

    heads, tails = (
        part(starts, test.lengths - later),
        part(starts + steps - later, later + (test.lengths > 0)),
    )
    return Split(sessions.take_users(~held_out), test, heads, tails, seed)


def _run_default(settings: StrategySettings, order: int, split: Split) -> dict[str, Run]:
    """The default fit, and the same held to one strategy, which shows what smoothing alone gives."""
    runs, seed = {}, split.seed
    for name, own in ("default", settings), ("smoothed", msgspec.structs.replace(settings, max_strategies=1)):
        fit = fit_strategies([lambda: split.train], settings=own, seed=seed, actions=split.train.actions)
        run = split.run(partial(log_likelihoods, fit.model), fit.model.prior, fit.model.decay)
        runs[name] = run._replace(converged=fit.converged)
        if order > 1:
            longer = fit_higher_order(split.train, fit.model, order, own, seed)
            runs[f"{name}_order_{order}"] = split.run(longer.scores, longer.prior, longer.decay)
    return runs


def _run_baseline(name: str, split: Split) -> dict[str, Run]:
    model, steps, curve = BASELINES[name](split.train, split.seed), split.train.steps.sum(), []

    def perplexity() -> float:
        return float(np.exp(-model.training_log_likelihood() / steps))

    converged = model.run(lambda iteration: curve.append(perplexity()) if iteration in CHECKPOINTS else None)
    curve += [perplexity()] * (len(CHECKPOINTS) - len(curve))
    perplexities = split.perplexities(model.predict(split.heads, split.tails))
    return {name: Run(perplexities, model.n_strategies, model.bounds[-1], curve, converged)}


def _populations(sessions: Sessions, settings: StrategySettings, seed: int) -> dict[str, Population]:
    """Figure 3 and the subpopulations, from fits to all users."""
    paper = PaperHDP(sessions, seed)
    paper.run()
    model = fit_strategies([lambda: sessions], settings=settings, seed=seed).model
    return {
        "default": describe_population(sessions, infer(model, sessions).phi.argmax(axis=1)),
        "paper": describe_population(sessions, paper.phi.argmax(axis=1)),
    }
