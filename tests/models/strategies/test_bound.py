"""The default fit's mathematics, against brute force."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import digamma, entr, gammaln, logsumexp, softmax

from playstyle.models.strategies import Sessions, StrategySettings, finding, shards
from playstyle.models.strategies.counts import Cells, Counts, Weighing, occurring_keys
from playstyle.models.strategies.newcomers import held_out_scores
from playstyle.models.strategies.polya import SPREAD, START
from playstyle.models.strategies.rows import (
    RATE,
    SHAPE,
    STRENGTH,
    RowPrior,
    first_order_posterior,
    first_order_prior,
)
from playstyle.models.strategies.search import Search
from playstyle.models.strategies.state import Corpus, Guess, step
from playstyle.models.strategies.sweep import FAINT, Chains, membership_terms, sweep
from playstyle.models.strategies.synthetic import Population
from support.strategies import fit, planted


def varied(strategies, users, seed=0, actions=11, **drawing):
    """The population, sessions that each have rows of their own, and their true strategies."""
    rng = np.random.default_rng([strategies, seed])
    population = replace(Population.plant(strategies, rng, actions=actions), firmness=8.0)
    return population, *population.draw(users, rng, **drawing)


def tabulate(sessions, weighing=None):
    cells = Cells(occurring_keys(sessions), len(sessions.actions))
    return cells, Counts.of(sessions, cells, weighing)


def guess_from(data, phi, prior, firmness=START):
    homes = np.zeros(len(prior), np.int64)
    return Guess(data.matrix.T @ phi, prior, homes, np.full(len(data.table.starts), firmness))


def steps_of(sessions):
    """For each session, how often it takes each (source, target)."""
    return [
        Counter(pairwise(sessions.codes[start:end].tolist()))
        for start, end in pairwise(sessions.session_offsets)
    ]


def rising(a, n):
    return gammaln(a + n) - gammaln(a)


def draws(a, n):
    return a * (digamma(a + n) - digamma(a))


def polya(mass, counts):
    """The log-probability of a sequence with these counts, by row."""
    return rising(mass, counts).sum() - rising(mass.sum(axis=-1), counts.sum(axis=-1)).sum()


def by_action(cells, of_row):
    values = np.ones(cells.width)
    values[cells.contexts[cells.starts]] = of_row
    return values


def expected_draws(steps, shares, logs, c):
    """[K, S, S], where `shares[j, k]` is the session's weight in the strategy."""
    n = np.zeros_like(logs)
    for j, k in np.ndindex(shares.shape):
        for (s, t), x in steps[j].items():
            n[k, s, t] += shares[j, k] * draws(c[s] * np.exp(logs[k, s, t]), x)
    return n


def penalties(state):
    """The bound's last three lines: the priors on the firmness and on beta, and the charge."""
    data, beta, logs = state.corpus.sample, state.chains.prior.sum(), np.log(state.firmness)
    with_no_users = Corpus(data, (np.ones(1), np.zeros(1))).charge
    charge = with_no_users + np.log(1 + data.user_weights.sum()) / 2
    return -((logs - logs.mean()) ** 2).sum() / (2 * SPREAD**2) + np.log(beta) - beta - state.size * charge


def documented_bound(sessions, state, logs, learn):
    data, prior, width = state.corpus.sample, state.chains.prior, len(sessions.actions)
    steps, w, c = steps_of(sessions), data.user_weights, by_action(data.table, state.firmness)
    bound = penalties(state)
    for user in range(sessions.n_users):
        phi = state.phi[sessions.owners == user]
        expected, any_ = phi.sum(axis=0), 1 - (1 - phi).prod(axis=0)
        picks = any_ @ rising(prior, expected / np.maximum(any_, 1e-300)) - rising(prior.sum(), len(phi))
        bound += w[user] * (entr(phi).sum() + picks)
    for user, phi, own in zip(sessions.owners, state.phi, steps, strict=True):
        visits = np.zeros(width)
        for (s, t), x in own.items():
            a = c[s] * np.exp(logs[:, s, t])
            bound += w[user] * phi @ (rising(a, x) - draws(a, x) * logs[:, s, t])
            visits[s] += x
        bound -= w[user] * rising(c, visits).sum()

    n = expected_draws(steps, state.phi * w[sessions.owners, None], logs, c)
    m, occurs = first_order_posterior(state.rows, np.zeros((data.n_cells, 1)))[0], n.sum(axis=0) > 0
    base = (1 + occurs.sum(axis=0)) / (width + occurs.sum())
    for s in np.flatnonzero(occurs.any(axis=1)):
        bound += polya(m[s], n[:, s])
        for t in [*np.flatnonzero(occurs[s]), *([~occurs[s]] if not occurs[s].all() else [])]:
            bound += learn * (STRENGTH * base[t].sum() * np.log(m[s, t].sum()) - RATE * m[s, t].sum())
        bound -= learn * (STRENGTH - SHAPE) * np.log(m[s].sum())
    return bound


def exact_evidence(sessions, prior, c):
    """Over every labelling, for two actions and a flat prior.

    A row is then one probability, of which the likelihood is a polynomial that quadrature gets exactly.
    """
    nodes, widths = np.polynomial.legendre.leggauss(len(sessions.codes))
    row, terms = np.array([1 + nodes, 1 - nodes]) / 2, []
    likelihoods = np.zeros((sessions.n_sessions, 2, len(nodes)))
    for j, (start, end) in enumerate(pairwise(sessions.session_offsets)):
        seen = np.zeros((2, 2))
        for s, t in pairwise(sessions.codes[start:end]):
            likelihoods[j, s] += np.log((c[s] * row[t] + seen[s, t]) / (c[s] + seen[s].sum()))
            seen[s, t] += 1
    for labels in product(np.eye(len(prior)), repeat=sessions.n_sessions):
        picks = np.eye(sessions.n_users)[sessions.owners].T @ labels
        steps = logsumexp(np.tensordot(np.transpose(labels), likelihoods, 1), b=widths / 2, axis=2).sum()
        terms.append(steps + polya(np.tile(prior, (len(picks), 1)), picks))
    return logsumexp(terms)


def streamed(data):
    """The same users, as if they were too many to hold. Steps then leave the firmness alone."""
    return replace(Corpus.whole(data), summarise_all=lambda chains: sweep(data, chains)[0])


def gaps_to_the_evidence(sessions, prior, phi, firmness, corpus_of):
    """After a loose step, and after each of the plain ones that follow."""
    cells, data = tabulate(sessions)
    guess, gaps = guess_from(data, phi, prior, firmness), []
    for count in range(12):
        state = step(corpus_of(data), RowPrior.flat(cells), guess, loose=count == 0)
        guess = state.guess._replace(prior=prior)
        exact = exact_evidence(sessions, prior, by_action(cells, state.firmness))
        gaps.append(exact - (state.bound - penalties(state)))
    return gaps


@pytest.mark.parametrize("corpus_of", [Corpus.whole, streamed])
@pytest.mark.parametrize("firmness", [2.0, 20.0, 1e4])
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_is_below_the_exact_evidence(seed, firmness, corpus_of):
    rng = np.random.default_rng(seed)
    sessions = Sessions.from_users([rng.choice(list("ab"), 9) for _ in range(count)] for count in (3, 2, 1))
    gaps = gaps_to_the_evidence(sessions, rng.gamma(1, 1, 2), rng.dirichlet([1, 1], 6), firmness, corpus_of)
    assert min(gaps) > 0
    assert gaps[-1] < 4


@pytest.mark.parametrize(("firmness", "slack"), [(1e8, 1e-3), (30.0, 0.3)])
def test_the_bound_is_tight_when_sessions_are_certain(firmness, slack):
    one, two = list("ab" * 30), list("aaaaaabbbbbb" * 5)
    sessions = Sessions.from_users([[one, one, two], [two, two], [one]])
    phi = np.eye(2)[[0, 0, 1, 1, 1, 0]]
    gap = gaps_to_the_evidence(sessions, np.array([0.5, 0.5]), phi, firmness, streamed)[-1]
    assert -1e-4 < gap - np.log(2) < slack  # Two numberings.


@pytest.mark.parametrize("homes", [(0, 0, 0), (0, 1, 0)], ids=["together", "apart"])
@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("corpus_of", [Corpus.whole, streamed])
def test_the_bound_is_the_documented_formula(corpus_of, learn, homes):
    _, sessions, labels = varied(3, 40, actions=25, median_length=12)
    cells, data = tabulate(sessions, Weighing(60, 0.1))
    data, rows = replace(data, homes=np.array(homes)[labels]), first_order_prior(cells, learn)
    guess = guess_from(data, np.eye(3)[labels], np.array([0.6, 0.3, 0.2]))._replace(
        homes=np.array(homes), firmness=np.linspace(3, 30, len(cells.starts))
    )
    state = step(corpus_of(data), rows, guess)
    assert data.user_weights.min() < 1 and state.phi.max(axis=1).min() < 0.9 and len(cells) < 25 * 25
    assert data.values.max() > 1
    assert not state.phi[data.homes[:, None] != guess.homes].any()

    m = first_order_posterior(rows, 0 * guess.counts)

    def expected_logs(n):
        return digamma(m + n) - digamma((m + n).sum(axis=2, keepdims=True))

    logs = expected_logs(cells.square(guess.counts))
    if corpus_of is not streamed:  # The chains are updated once more, with no second pass.
        shares, c = state.phi * data.weights[:, None], by_action(cells, guess.firmness)
        logs = expected_logs(expected_draws(steps_of(sessions), shares, logs, c))
    assert state.bound == pytest.approx(documented_bound(sessions, state, logs, learn), rel=1e-9)


def test_a_user_weighs_less_for_sessions_that_are_alike_or_for_too_many_steps():
    weights = Weighing(100, 0.25).of(np.array([0, 50, 50, 400, 120]), np.array([0, 1, 5, 5, 1]))
    assert weights == pytest.approx([1, 1, 1 / 2, 100 / 400, 100 / 120])


def test_a_pass_gives_a_lone_session_its_exact_posterior_within_its_home():
    _, sessions, labels = varied(3, 60, mean_sessions=1, median_length=8)
    cells, data = tabulate(sessions)
    homes, rng = np.array([0, 1, 0]), np.random.default_rng(0)
    logs, firmness = rng.normal(-2, 0.5, (len(cells), 3)), rng.uniform(2, 20, len(cells.starts))
    chains = Chains(logs, logs, firmness, np.array([0.5, 0.3, 0.1]), homes)
    masses = np.exp(cells.square(logs)) * by_action(cells, firmness)[:, None]
    scores = np.array(
        [sum(rising(masses[:, s, t], x) for (s, t), x in own.items()) for own in steps_of(sessions)]
    )
    exact = softmax(np.where(homes[labels, None] == homes, scores + np.log(chains.prior), -np.inf), axis=1)
    assert sweep(replace(data, homes=homes[labels]), chains)[1] == pytest.approx(exact, abs=2 * FAINT)


def plain_ascent(data, rows, seed, *, strategies, steps):
    """The bound after each step from a random start."""
    phi = np.random.default_rng(seed).dirichlet(np.full(strategies, 0.1), data.n_sessions)
    corpus, guess, bounds = Corpus.whole(data), guess_from(data, phi, np.ones(strategies)), []
    for _ in range(steps):
        state = step(corpus, rows, guess)
        guess, rows = state.guess, state.rows
        bounds.append(state.bound)
    return bounds


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("plant", [planted, varied])
@pytest.mark.parametrize("seed", range(3))
def test_plain_steps_raise_the_bound_with_no_guard(seed, plant, learn):
    cells, data = tabulate(plant(4, seed=seed, users=100)[1], Weighing(likeness=0.05 * seed))
    bounds = plain_ascent(data, first_order_prior(cells, learn), seed, strategies=4, steps=25)
    # The local step does not maximise this bound exactly. The search refuses the slight dips that follow.
    assert np.diff(bounds).min() > -1e-3 * (bounds[-1] - bounds[0])
    assert bounds[-1] > bounds[0] + 300


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_with_one_session_a_user_no_plain_step_lowers_the_bound_at_all(seed, learn):
    cells, data = tabulate(varied(3, 300, seed, mean_sessions=1)[1], Weighing(80))
    bounds = plain_ascent(data, first_order_prior(cells, learn), seed, strategies=3, steps=40)
    assert np.diff(bounds).min() > -10 * FAINT  # Dropping faint responsibilities can cost this little.
    assert bounds[-1] > bounds[0] + 50


@pytest.mark.parametrize("sample_sessions", [40_000, 500])
def test_the_bound_never_falls_in_any_search_of_a_fit(sample_sessions, monkeypatch):
    searches = []

    def recorded(*args, **kwargs):
        searches.append(Search(*args, **kwargs))
        return searches[-1]

    monkeypatch.setattr(finding, "Search", recorded)
    reported = fit(planted(8)[1], sample_sessions=sample_sessions).bounds
    histories = [tuple(search.bounds) for search in searches]
    assert reported in histories
    assert max(map(len, histories)) > 2
    assert all((np.diff(bounds) > 0).all() for bounds in histories)


def test_summaries_of_shards_add_up_and_moves_see_the_same_bound():
    sessions, rng = varied(3, 200, median_length=15)[1], np.random.default_rng(0)
    weighing = Weighing(200, 0.05)
    cells, data = tabulate(sessions, weighing)
    logs, firmness = rng.normal(-2, 0.5, (len(cells), 3)), rng.uniform(2, 20, len(cells.starts))
    chains = Chains(
        logs, np.full_like(logs, -2.0), firmness, np.array([0.5, 0.3, 0.1]), np.zeros(3, np.int64)
    )
    whole, phi, _ = sweep(data, chains)
    first, second = (
        sweep(Counts.of(sessions.take_users(range(n, 200, 2)), cells, weighing), chains)[0] for n in (0, 1)
    )
    both, shares = first + second, phi * data.weights[:, None]
    assert data.user_weights.min() < 1
    assert whole.taken == pytest.approx(data.matrix.T @ shares)
    assert cells.square(whole.counts) == pytest.approx(
        expected_draws(steps_of(sessions), shares, cells.square(logs), by_action(cells, firmness))
    )
    for name in vars(whole).keys() - {"misfits"}:
        assert getattr(both, name) == pytest.approx(getattr(whole, name)), name
    assert np.sort(both.misfits.surprise) == pytest.approx(np.sort(whole.misfits.surprise))
    terms = sum(
        membership_terms(phi[:, k], data.owners, data.user_weights, np.full(200, chains.prior[k]))
        for k in range(3)
    )
    shared = data.user_weights * (gammaln(0.9) - gammaln(0.9 + sessions.sessions_per_user))
    assert (terms + shared).sum() == pytest.approx(whole.local_bound)


@pytest.mark.parametrize("gated", [False, True])
def test_a_step_over_shards_has_the_bound_that_it_has_in_memory(gated, monkeypatch):
    population, sessions, labels = varied(3, 90, median_length=15)
    monkeypatch.setattr(shards, "BLOCK_SESSIONS", 100)
    loaders = [lambda n=n: sessions.take_users(range(n, n + 30)) for n in (0, 30, 60)]
    reading = shards.read_shards(loaders, StrategySettings(), map, sessions.actions)
    weighing, families = Weighing(150, 0.1), population.model if gated else None
    data = shards.counted(sessions, reading.cells, weighing, families)
    guess = guess_from(data, np.eye(3)[labels][:, [0, 0, 1, 2]], np.array([0.4, 0.2, 0.3, 0.2]), 8.0)
    guess = guess._replace(homes=np.array([0, 0, 1, 2]) * gated)
    rows, corpus = first_order_prior(reading.cells, True), replace(reading, shards=loaders).everything
    ours, theirs = step(corpus(data, weighing, families), rows, guess), step(streamed(data), rows, guess)
    assert len(set(data.homes)) == (3 if gated else 1)
    assert ours.bound == pytest.approx(theirs.bound, rel=1e-10)
    for found, expected in zip(ours.guess, theirs.guess, strict=True):
        assert found == pytest.approx(expected)

    # One term is scaled up from the sample. It shifts the bound, but by the same for every move.
    sample = shards.counted(loaders[0](), reading.cells, weighing, families)
    shifts = [
        step(corpus(sample, weighing, families), rows, move).bound - step(streamed(data), rows, move).bound
        for move in (guess, guess.take(np.arange(1, 4)))
    ]
    assert shifts[0] == pytest.approx(shifts[1], abs=1e-6)
    assert abs(shifts[0]) < 0.2 * abs(theirs.bound)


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
    _, sessions, labels = varied(2, 12, median_length=200)
    cells, data = tabulate(sessions, Weighing(likeness=0.1))
    corpus, rows = Corpus.whole(data), first_order_prior(cells, True)
    guess = guess_from(data, np.eye(2)[labels], np.ones(2))
    for _ in range(30):
        state = step(corpus, rows, guess)
        guess, rows = state.guess, state.rows
    scores, steps, c = held_out_scores(state, 0.1), steps_of(sessions), by_action(cells, state.firmness)
    for user in range(12):
        own = data.owners == user
        shares = state.phi * (data.weights * ~own)[:, None]
        others = expected_draws(steps, shares, cells.square(state.chains.logs), c)
        eta = first_order_posterior(state.rows, others[:, cells.contexts, cells.columns].T, 0.1)
        masses = c[:, None] * eta / eta.sum(axis=2, keepdims=True)
        for j in np.flatnonzero(own):
            expected = sum(rising(masses[:, s, t], x) for (s, t), x in steps[j].items())
            assert scores[j] == pytest.approx(expected, abs=0.05)
