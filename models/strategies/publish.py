"""From a fit's variables, which cover only the steps that occur, to a model that can score any session."""

from dataclasses import replace

import numpy as np

from .components import Components
from .counts import Cells, Counts
from .family_fit import MIX_STRENGTH, FamilyFit
from .finding import Found
from .inference import session_scores
from .local import Floats, Offsets
from .model import StrategyModel
from .newcomers import check_on_newcomers
from .recency import learn_decay
from .rows import first_order_posterior
from .settings import StrategySettings

# A strategy's chain has counted each action once already. In full, the mix would make beliefs too sure.
STRATEGY_MIX_WEIGHT = 0.2
MIX_ROUNDS = 4
# A strategy that the sample hardly shows takes its mix from its steps, as if by this many draws.
FROM_STEPS = 20.0


def strategy_model(found: Found, settings: StrategySettings) -> tuple[StrategyModel, Offsets]:
    """Without families yet; and each strategy's home."""
    state, sample = found.state, found.state.corpus.sample
    blend, kept = check_on_newcomers(state)
    ids, steps = tuple(map(str, kept)), sample.table.square(state.summary.taken[:, kept])
    mix, taken = _mix(found, kept, steps), steps >= 0.5 * sample.user_weights.min()
    # Shared out by the mix, so that one endless loop does not pass for what the whole strategy does.
    visits = mix * taken.any(axis=2) + 1e-300
    model = StrategyModel(
        ids=ids,
        names=ids,
        actions=found.sessions.actions,
        eta=first_order_posterior(state.rows, state.guess.counts[:, kept], blend),
        prior=state.guess.prior[kept],
        shares=state.summary.sessions[kept] / state.summary.sessions[kept].sum(),
        visits=visits * (steps.sum(axis=(1, 2)) / visits.sum(axis=1))[:, None],
        taken=taken,
        variation=_variation(sample.table, state.firmness),
        mix=mix,
        mix_weight=STRATEGY_MIX_WEIGHT,
        spent=_spent(found, kept, mix),
    )
    decay = settings.decay or learn_decay(sample, session_scores(model, found.sessions), model.prior)
    return replace(model, decay=decay), state.chains.homes[kept]


def family_model(fit: FamilyFit, order: Offsets, actions: tuple[str, ...]) -> StrategyModel:
    ids, steps = tuple(map(str, order)), fit.steps
    return StrategyModel(
        ids=ids,
        names=ids,
        actions=actions,
        eta=first_order_posterior(steps.rows, steps.counts[:, order]),
        prior=fit.shares[order],
        shares=fit.shares[order],
        variation=_variation(steps.data.table, steps.firmness),
        mix=fit.mix.masses.T[order],
        mix_weight=1.0,
    )


def _variation(cells: Cells, firmness: Floats) -> Floats:
    """[S]. An action that no step has left is given the typical row's."""
    variation = np.full(cells.width, np.exp(-np.log(firmness).mean()))
    variation[cells.contexts[cells.starts]] = 1 / firmness
    return variation


def _mix(found: Found, kept: Offsets, steps: Floats) -> Floats:
    mix = Components.pooled(Counts.of_actions(found.sessions, found.weighing), MIX_STRENGTH).take(
        [0] * len(kept)
    )
    for _ in range(MIX_ROUNDS):
        mix = mix.fitted(found.state.phi[:, kept], firmness_rounds=1)
    arrivals = steps.sum(axis=1).T
    return replace(
        mix, counts=mix.counts + FROM_STEPS * arrivals / (arrivals.sum(axis=0) + FROM_STEPS)
    ).masses.T


def _spent(found: Found, kept: Offsets, mix: Floats) -> Floats:
    """Each session counts once, however long. The mix stands in for a strategy that the sample lacks."""
    weights = found.state.phi[:, kept] / np.maximum(found.sessions.lengths, 1)[:, None]
    counted = (Counts.of_actions(found.sessions).matrix.T @ weights).T
    shares = counted + 0.01 * mix / mix.sum(axis=1, keepdims=True)
    return shares * (found.state.summary.sessions[kept] / shares.sum(axis=1) + 1e-9)[:, None]
