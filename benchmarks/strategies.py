"""Time of the default strategy fit: beside the paper's algorithm, and on a million sessions.

python -m benchmarks.strategies [--quick]
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from playstyle.models.strategies import Sessions, StrategyModel, StrategySettings, fit_strategies
from playstyle.models.strategies.counts import Cells, Counts, occurring_keys
from playstyle.models.strategies.paper import PaperHDP
from playstyle.models.strategies.polya import FIRMEST
from playstyle.models.strategies.rows import RowPrior
from playstyle.models.strategies.search import Search
from playstyle.models.strategies.state import Corpus, Guess
from playstyle.models.strategies.synthetic import Population

from .harness import spread

SHARDS = 20
MEDIAN_LENGTH = 42  # Gives a mean of 50 actions.


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> tuple[Any, float]:
    start = clock()
    return work(), clock() - start


def common_bound(model: StrategyModel, sessions: Sessions) -> float:
    """One bound for both fits: the flat prior, every user at full weight, and no charge for a strategy.

    The paper's own formula is looser, so comparing each fit's own figure would flatter the default. Here
    each solution gets the same few steps of ascent, with no moves.
    """
    sessions = sessions.recode(model.actions)
    cells = Cells(occurring_keys(sessions), len(model.actions))
    corpus, counts = (
        Corpus.whole(Counts.of(sessions, cells)),
        model.eta[:, cells.contexts, cells.columns].T - 1,
    )
    homes, firmness = np.zeros(len(model.ids), np.int64), np.full(len(cells.starts), FIRMEST)
    start = Guess(counts.clip(0), model.prior, homes, firmness)
    search = Search(corpus, RowPrior.flat(cells), start, passes=6)
    search.ascend(5)
    return search.state.bound + corpus.charge * search.state.size


def against_the_paper(users: int, seeds: int) -> None:
    print(f"{users} users; CPU seconds, median (range) of {seeds} seeds")
    print(
        f"{'Planted':>7}{'Default':>20}{'Paper':>20}{'Ratio':>20}{'Lead of the bound':>24}{'Paper finds':>16}"
    )
    flat = StrategySettings(learn_prior=False, user_cap=1e9)
    for strategies in 5, 12, 23:
        rows = []
        for seed in range(seeds):
            rng = np.random.default_rng([strategies, seed])
            sessions = Population.plant(strategies, rng).draw(users, rng)[0]
            fit = partial(fit_strategies, [lambda sessions=sessions: sessions], seed=seed)
            same_prior = fit(settings=flat).model  # This also compiles the kernels.
            paper = PaperHDP(sessions, seed)
            ours, theirs = timed(fit)[1], timed(paper.run)[1]
            lead = common_bound(same_prior, sessions) - common_bound(paper.model, sessions)
            rows.append((ours, theirs, ours / theirs, lead, paper.n_strategies))
        ours, theirs, ratios, leads, found = zip(*rows, strict=True)
        print(
            f"{strategies:>7}{spread(ours):>20}{spread(theirs):>20}{spread(ratios):>20}"
            f"{spread(leads, ',.0f'):>24}{spread(found, '.0f'):>16}",
            flush=True,
        )


def at_scale(sessions: int, actions: int, repeats: int) -> str:
    """A cold fit, then a warm one with 20% more data. Runs in a process of its own, for its peak memory."""
    rng = np.random.default_rng(0)
    population = Population.plant(23, rng, actions=actions)
    parts = [
        population.draw(sessions // (8 * SHARDS), rng, median_length=MEDIAN_LENGTH)[0]
        for _ in range(SHARDS * 6 // 5)
    ]
    shards, cold, warm = [lambda part=part: part for part in parts], [], []
    with ThreadPoolExecutor(2) as pool:
        for seed in range(repeats):
            fit = partial(fit_strategies, seed=seed, map=pool.map)
            first, seconds = timed(partial(fit, shards[:SHARDS]), time.perf_counter)
            cold.append(seconds)
            second, seconds = timed(partial(fit, shards, previous=first.model), time.perf_counter)
            warm.append(seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    size, found = (
        sum(part.n_sessions for part in parts[:SHARDS]),
        f"{len(first.model.ids)}, {len(second.model.ids)}",
    )
    return f"{size:>10,}{actions:>12}{spread(cold):>22}{spread(warm):>22}{peak:>10.2f}{found:>14}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, one run each")
    quick = parser.parse_args().quick
    against_the_paper(150 if quick else 745, 1 if quick else 3)
    print("\nSessions of 50 actions, 23 planted strategies, two threads; wall seconds")
    print(f"{'Sessions':>10}{'Vocabulary':>12}{'Cold':>22}{'Warm, 20% more':>22}{'Peak GB':>10}{'Found':>14}")
    for actions in 11, 50:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(
                pool.submit(at_scale, 50_000 if quick else 1_000_000, actions, 1 if quick else 3).result(),
                flush=True,
            )


if __name__ == "__main__":
    main()
