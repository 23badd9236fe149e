"""Batch inference against a fixed model: strategies of sessions and users, and held-out likelihood."""

from typing import NamedTuple

import numpy as np

from ..compiled import kernel
from .counts import step_keys
from .local import NEGLIGIBLE, Codes, Floats, Offsets, local_step, session_weights
from .model import OTHER, StrategyModel
from .scoring import Scorer, score_session, scratch_for
from .sessions import Sessions


class Beliefs(NamedTuple):
    phi: Floats  # [sessions, K]: the probability that the session follows each strategy.
    theta: Floats  # [users, K]: the user's preference, with recent sessions counting for more.


class HeldOut(NamedTuple):
    log_likelihood: Floats  # [users]
    transitions: Floats  # [users]: how many steps that covers. It does not depend on the model.


class Forecasts(NamedTuple):
    """From each session and the same user's earlier ones."""

    log_probability: Floats  # [sessions]
    phi: Floats  # [sessions, K]


def infer(model: StrategyModel, sessions: Sessions) -> Beliefs:
    """Run the live engine's local step for every user. Costs O(actions * K)."""
    return beliefs_from_scores(session_scores(model, sessions), sessions, model.prior, model.decay)


def session_scores(model: StrategyModel, sessions: Sessions) -> Floats:
    """[sessions, K]: the evidence for each strategy, in nats, up to a term that a session has in all."""
    return _scores(model, model.scorer, in_vocabulary(sessions, model.actions))


def likeliest(model: StrategyModel, sessions: Sessions) -> Offsets:
    """[sessions]: the most probable strategy of each, taken by itself."""
    return (session_scores(model, sessions) + np.log(model.prior)).argmax(axis=1)


def log_likelihoods(model: StrategyModel, sessions: Sessions) -> Floats:
    """[sessions, K]: the log-probability of each session under each strategy, given its first action."""
    coded = in_vocabulary(sessions, model.actions)
    scores = _scores(model, model.forecaster, coded)
    if model.variation is not None:
        _normalise(coded.codes, coded.session_offsets, model.variation, scores)
    return scores


def next_actions(model: StrategyModel, sessions: Sessions) -> Floats:
    """[sessions, S]: the probability of each action coming next, given the user's sessions up to this one.

    With no known last action to go on from, it is the strategies' mix of actions.
    """
    coded = in_vocabulary(sessions, model.actions)
    phi = forecast_sessions(log_likelihoods(model, coded), coded.user_offsets, model.prior, model.decay).phi
    last = np.where(coded.lengths > 0, np.append(coded.codes, -1)[coded.session_offsets[1:] - 1], -1)
    chances = phi @ model.action_shares
    for action in np.unique(last[last >= 0]):
        chances[last == action] = phi[last == action] @ model.transitions[:, action]
    if model.variation is not None:
        keys, width = step_keys(coded), len(model.actions)
        session = np.repeat(np.arange(coded.n_sessions), coded.lengths)
        from_last = (keys >= 0) & (keys // width == last[session])
        np.add.at(
            chances, (session[from_last], keys[from_last] % width), model.variation[keys[from_last] // width]
        )
    return chances / chances.sum(axis=1, keepdims=True)


def held_out_log_likelihood(model: StrategyModel, sessions: Sessions) -> HeldOut:
    """Each user's log-probability of every step, predicted from that user's earlier steps alone.

    Two models with different vocabularies can be compared on it. A step that a model cannot score is
    a uniform guess among the data's actions, and `other` is shared evenly by the actions that it pools.
    """
    coded = in_vocabulary(sessions, model.actions)
    scores = log_likelihoods(model, coded)
    per_session = forecast_sessions(scores, coded.user_offsets, model.prior, model.decay).log_probability

    is_step = np.ones(len(coded.codes), bool)
    is_step[coded.session_offsets[:-1][coded.lengths > 0]] = False
    unscored = is_step & ((coded.codes < 0) | (np.roll(coded.codes, 1) < 0))
    charges = unscored * np.log(max(len(sessions.actions), 2))
    if OTHER in model.actions:
        pooled = int((model.encode(sessions.actions) == model.actions.index(OTHER)).sum())
        charges += (is_step & ~unscored & (coded.codes == model.actions.index(OTHER))) * np.log(pooled or 1)
    per_session -= np.diff(np.concatenate([[0.0], np.cumsum(charges)])[coded.session_offsets])

    owners, users = coded.owners, coded.n_users
    return HeldOut(
        np.bincount(owners, per_session, users).astype(float),
        np.bincount(owners, coded.steps, users).astype(float),
    )


def in_vocabulary(sessions: Sessions, actions: tuple[str, ...]) -> Sessions:
    """The sessions coded as a model with these actions codes them."""
    return sessions.recode(actions, actions.index(OTHER) if OTHER in actions else -1)


def beliefs_from_scores(scores: Floats, sessions: Sessions, prior: Floats, decay: float) -> Beliefs:
    phi, a = np.empty_like(scores), np.empty((sessions.n_users, len(prior)))
    _local_steps(scores, sessions.lengths, sessions.user_offsets, prior, float(decay), phi, a)
    return Beliefs(phi, a / a.sum(axis=1, keepdims=True))


def forecast_sessions(scores: Floats, users: Offsets, prior: Floats, decay: float) -> Forecasts:
    found = Forecasts(np.empty(len(scores)), np.empty_like(scores))
    _forecast_sessions(scores, users, prior, float(decay), *found)
    return found


def _scores(model: StrategyModel, scorer: Scorer, coded: Sessions) -> Floats:
    scores = np.empty((coded.n_sessions, len(model.ids)))
    _score_sessions(coded.codes, coded.session_offsets, scorer, scores)
    return scores


@kernel
def _score_sessions(codes: Codes, offsets: Offsets, scorer: Scorer, out: Floats) -> None:
    scratch = scratch_for(scorer)
    for j in range(out.shape[0]):
        score_session(codes[offsets[j] : offsets[j + 1]], scorer, scratch, out[j])


@kernel
def _normalise(codes: Codes, offsets: Offsets, variation: Floats, scores: Floats) -> None:
    """Take off the term that all strategies share."""
    visits = np.zeros(len(variation))
    for j in range(scores.shape[0]):
        shared = 0.0
        for n in range(offsets[j] + 1, offsets[j + 1]):
            if codes[n - 1] >= 0 and codes[n] >= 0:
                shared += np.log1p(visits[codes[n - 1]] * variation[codes[n - 1]])
                visits[codes[n - 1]] += 1.0
        for n in range(offsets[j], offsets[j + 1]):
            visits[codes[n]] = 0.0
        for k in range(scores.shape[1]):
            scores[j, k] -= shared


@kernel
def _local_steps(
    scores: Floats, lengths: Offsets, users: Offsets, prior: Floats, decay: float, phi: Floats, a: Floats
) -> None:
    weights = np.empty(lengths.shape[0])
    for u in range(a.shape[0]):
        first, end = users[u], users[u + 1]
        session_weights(lengths[first:end], decay, weights[first:end])
        local_step(scores[first:end], weights[first:end], prior, phi[first:end], a[u])


@kernel
def _forecast_sessions(
    scores: Floats, users: Offsets, prior: Floats, decay: float, out: Floats, phi: Floats
) -> None:
    strategies = prior.shape[0]
    seen, joint = np.empty(strategies), np.empty(strategies)
    for u in range(users.shape[0] - 1):
        for k in range(strategies):
            seen[k] = 0.0
        for j in range(users[u], users[u + 1]):
            best = scores[j, 0]
            for k in range(1, strategies):
                if scores[j, k] > best:
                    best = scores[j, k]
            mass, total = 0.0, 0.0
            for k in range(strategies):
                seen[k] *= decay
                mass += prior[k] + seen[k]
                gap = scores[j, k] - best
                joint[k] = (prior[k] + seen[k]) * np.exp(gap) if gap > NEGLIGIBLE else 0.0
                total += joint[k]
            out[j] = best + np.log(total / mass)
            for k in range(strategies):
                phi[j, k] = joint[k] / total
                seen[k] += phi[j, k]
