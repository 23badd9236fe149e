"""Candidates, the serving models and a baseline for each, scored on held-out data."""

import numpy as np
from numpy.typing import NDArray

from ..models import choice
from ..models.choice import ChoiceModel, Choices
from ..models.strategies.fit import fit_strategies
from ..models.strategies.inference import held_out_log_likelihood
from ..models.strategies.model import StrategyModel
from ..models.strategies.sessions import Sessions
from ..storage.reports import Verdict
from .job import Job
from .promotion import judge

# A first model has no rival and trains on everything. Its quality is told by a second fit without
# every fifth user, if there are users enough and that is quick.
_FOLD = 5
_FEWEST_USERS = 25
REHEARSAL_ROWS = 20_000


def try_strategies(candidate: StrategyModel, serving: StrategyModel | None, test: Sessions) -> Verdict:
    scores, counts = held_out_log_likelihood(candidate, test)
    rival = None if serving is None else held_out_log_likelihood(serving, test).log_likelihood
    return judge(scores, rival, held_out_log_likelihood(_one_chain(candidate), test).log_likelihood, counts)


def try_choices(
    candidate: ChoiceModel, serving: ChoiceModel | None, choices: Choices, cut: NDArray[np.int64]
) -> Verdict:
    """On each user's purchases after their first `cut`."""
    tested = cut < np.diff(choices.user_offsets)
    if not tested.any():
        return Verdict(promoted=True)
    test, cut = choices.take_users(tested), cut[tested]
    scores, counts = choice.held_out_log_likelihood(candidate, test, cut)
    rival = None if serving is None else choice.held_out_log_likelihood(serving, test, cut)[0]
    return judge(scores, rival, choice.held_out_log_likelihood(candidate, test, cut, "naive")[0], counts)


def rehearse_strategies(job: Job, sessions: Sessions) -> Verdict:
    if sessions.n_users < _FEWEST_USERS:
        return Verdict(promoted=True)
    held = np.arange(sessions.n_users) % _FOLD == 0
    fit = fit_strategies([lambda: sessions.take_users(~held)], settings=job.strategies, seed=job.refit.seed)
    return try_strategies(fit.model, None, sessions.take_users(held))


def rehearse_choices(job: Job, choices: Choices) -> Verdict:
    """The users left out keep their earlier purchases, as history."""
    if choices.n_users < _FEWEST_USERS:
        return Verdict(promoted=True)
    cut = np.where(np.arange(choices.n_users) % _FOLD == 0, choices.split(), np.diff(choices.user_offsets))
    return try_choices(choice.fit(choices.before(cut), job.choices, job.refit.seed), None, choices, cut)


def _one_chain(model: StrategyModel) -> StrategyModel:
    """The steps of all strategies, pooled."""
    eta = np.einsum("ks,kst->st", model.row_counts + 1, model.transitions)[None]
    return StrategyModel(
        ("all",), ("all",), model.actions, eta, np.ones(1), np.ones(1), variation=model.variation
    )
