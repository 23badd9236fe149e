"""The default fit's mathematics, against brute force."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import entr, gammaln, logsumexp

from playstyle.models.strategies import Sessions
from playstyle.models.strategies.counts import Cells, Counts, occurring_keys
from playstyle.models.strategies.newcomers import held_out_scores
from playstyle.models.strategies.rows import RowPrior, first_order_posterior, first_order_prior
from playstyle.models.strategies.state import Corpus, Guess, step
from playstyle.models.strategies.sweep import Chains, membership_terms, sweep
from support.strategies import fit, planted


def tabulate(sessions, step_cap=np.inf):
    cells = Cells(occurring_keys(sessions), len(sessions.actions))
    return cells, Counts.of(sessions, cells, step_cap)


def polya(mass, counts):
    """The log-probability of a sequence with these counts, by row."""
    total = mass.sum(axis=-1)
    return (gammaln(mass + counts) - gammaln(mass)).sum() - (
        gammaln(total + counts.sum(axis=-1)) - gammaln(total)
    ).sum()


def exact_evidence(sessions, prior):
    width, terms = len(sessions.actions), []
    for labels in product(range(len(prior)), repeat=sessions.n_sessions):
        steps, picks = np.zeros((len(prior), width, width)), np.zeros((sessions.n_users, len(prior)))
        for label, owner, (start, end) in zip(
            labels, sessions.owners, pairwise(sessions.session_offsets), strict=True
        ):
            picks[owner, label] += 1
            for source, target in pairwise(sessions.codes[start:end]):
                steps[label, source, target] += 1
        terms.append(polya(np.ones_like(steps), steps) + polya(np.tile(prior, (len(picks), 1)), picks))
    return logsumexp(terms)


def bound_after_steps(sessions, prior, phi):
    cells, data = tabulate(sessions)
    rows, counts = RowPrior.flat(cells), data.matrix.T @ phi
    for _ in range(20):
        summary = step(Corpus.whole(data), rows, Guess(counts, prior)).summary
        counts = summary.counts
    return summary.local_bound + rows.evidence(counts).sum()


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_below_the_exact_evidence(seed):
    rng = np.random.default_rng(seed)
    sessions = Sessions.from_users([rng.choice(list("abc"), 7) for _ in range(count)] for count in (4, 2, 1))
    prior = rng.gamma(1, 1, 2)
    exact = exact_evidence(sessions, prior)
    assert exact - 6 < bound_after_steps(sessions, prior, rng.dirichlet([1, 1], 7)) < exact


def test_the_bound_is_tight_when_sessions_are_certain():
    one, two = list("ab" * 30), list("aabb" * 15)
    sessions = Sessions.from_users([[one, one, two], [two, two], [one]])
    bound = bound_after_steps(sessions, np.array([0.5, 0.5]), np.eye(2)[[0, 0, 1, 1, 1, 0]])
    assert bound + np.log(2) == pytest.approx(
        exact_evidence(sessions, np.array([0.5, 0.5])), abs=1e-3
    )  # Two numberings.


@pytest.mark.parametrize("learn", [False, True])
def test_the_bound_is_the_documented_formula(learn):
    _, sessions, labels = planted(3, users=40, actions=25, median_length=12)
    cells, data = tabulate(sessions, 60)
    prior, w = np.array([0.6, 0.3, 0.2]), data.user_weights
    guess = Guess(data.matrix.T @ np.eye(3)[labels], prior)
    state = step(Corpus.whole(data), first_order_prior(cells, learn), guess)
    assert w.min() < 1 and state.phi.max(axis=1).min() < 0.9 and len(cells) < 25 * 25

    beta, bound = prior.sum(), 0.0
    for user in range(40):
        phi = state.phi[data.owners == user]
        expected, any_ = phi.sum(axis=0), 1 - (1 - phi).prod(axis=0)
        picks = any_ @ (gammaln(prior + expected / np.maximum(any_, 1e-300)) - gammaln(prior))
        bound += w[user] * (entr(phi).sum() + gammaln(beta) - gammaln(beta + len(phi)) + picks)
    n = cells.square(data.matrix.T @ (state.phi * data.weights[:, None]))
    m, occurs = first_order_posterior(state.rows, 0 * guess.counts)[0], n.sum(axis=0) > 0
    base = (1 + occurs.sum(axis=0)) / (25 + occurs.sum())
    for s in np.flatnonzero(occurs.any(axis=1)):
        bound += polya(m[s], n[:, s])
        merged = [*np.flatnonzero(occurs[s]), *([~occurs[s]] if not occurs[s].all() else [])]
        bound += learn * sum(20 * base[t].sum() * np.log(m[s, t].sum()) - 0.1 * m[s, t].sum() for t in merged)
    bound += np.log(beta) - beta - 3 * (2 + np.log(1 + w.sum()) / 2)
    assert state.bound == pytest.approx(bound, rel=1e-9)


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_plain_steps_raise_the_bound_with_no_guard(seed, learn):
    cells, data = tabulate(planted(4, seed, users=100)[1])
    corpus, rows = Corpus.whole(data), first_order_prior(cells, learn)
    guess = Guess(
        data.matrix.T @ np.random.default_rng(seed).dirichlet(np.full(4, 0.1), data.n_sessions), np.ones(4)
    )
    bounds = []
    for _ in range(25):
        state = step(corpus, rows, guess)
        guess, rows = state.guess, state.rows
        bounds.append(state.bound)
    # The local step does not maximise this bound exactly. The search refuses the slight dips that follow.
    assert np.diff(bounds).min() > -1e-3 * (bounds[-1] - bounds[0])
    assert bounds[-1] > bounds[0] + 1000


@pytest.mark.parametrize("sample_sessions", [40_000, 500])
def test_the_bound_of_a_fit_never_falls(sample_sessions):
    bounds = fit(planted(8)[1], sample_sessions=sample_sessions).bounds
    assert len(bounds) > 2
    assert (np.diff(bounds) > 0).all()


def test_summaries_of_shards_add_up_and_moves_see_the_same_bound():
    sessions, rng = planted(3, users=200, median_length=15)[1], np.random.default_rng(0)
    cells, data = tabulate(sessions, 200)
    chains = Chains(
        rng.normal(-2, 0.5, (len(cells), 3)), np.full((len(cells), 3), -2.0), np.array([0.5, 0.3, 0.1])
    )
    whole, phi = sweep(data, chains)
    first, second = (
        sweep(Counts.of(sessions.take_users(range(n, 200, 2)), cells, 200), chains)[0] for n in (0, 1)
    )
    both = first + second
    assert data.user_weights.min() < 1
    assert whole.counts == pytest.approx(data.matrix.T @ (phi * data.weights[:, None]))
    for name in "counts", "sessions", "steps", "top_user_steps", "tables", "losses", "local_bound":
        assert getattr(both, name) == pytest.approx(getattr(whole, name))
    assert np.sort(both.misfits.surprise) == pytest.approx(np.sort(whole.misfits.surprise))
    terms = sum(
        membership_terms(phi[:, k], data.owners, data.user_weights, np.full(200, chains.prior[k]))
        for k in range(3)
    )
    shared = data.user_weights * (gammaln(0.9) - gammaln(0.9 + sessions.sessions_per_user))
    assert (terms + shared).sum() == pytest.approx(whole.local_bound)


def test_the_learnt_prior_climbs_to_a_maximum_and_its_evidence_is_the_dense_one():
    _, sessions, labels = planted(5, users=60, actions=40)
    cells, data = tabulate(sessions)
    counts, rows, values = data.matrix.T @ np.eye(5)[labels], first_order_prior(cells, True), []
    for _ in range(12):
        rows = rows.learn(counts)
        values.append(rows.evidence(counts).sum() + rows.log_density())
    assert len(cells) < 40 * 40
    assert np.diff(values).min() > -1e-6
    for scale in 0.97, 1.03:
        nudged = RowPrior(cells, rows.mass * scale, rows.total * scale, rows.base)
        assert nudged.evidence(counts).sum() + nudged.log_density() < values[-1]
    square = cells.square(counts)
    assert rows.evidence(counts).sum() == pytest.approx(
        polya(first_order_posterior(rows, counts) - square, square)
    )


def test_held_out_scores_are_those_of_chains_without_the_user():
    _, sessions, labels = planted(2, users=12, median_length=200)
    cells, data = tabulate(sessions)
    state = step(
        Corpus.whole(data),
        first_order_prior(cells, True),
        Guess(data.matrix.T @ np.eye(2)[labels], np.ones(2)),
    )
    scores = held_out_scores(state, 0.1)
    for user in range(12):
        own = data.owners == user
        eta = first_order_posterior(state.rows, data.matrix.T @ (state.phi * ~own[:, None]), 0.1)
        logs = np.log(eta / eta.sum(axis=2, keepdims=True))[:, cells.contexts, cells.columns]
        assert scores[own] == pytest.approx((data.matrix @ logs.T)[own], abs=0.05)
