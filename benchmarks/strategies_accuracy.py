"""How well the default fit recovers strategies, keeps their ids and follows players who change.

python -m benchmarks.strategies_accuracy [--quick] [planted] [shapes] [refits] [switches]
python -m benchmarks.strategies_accuracy real --data FOLDER
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from playstyle.batch.evaluation.strategies import evaluate_strategies
from playstyle.models.ragged import offsets_of, ranges
from playstyle.models.strategies import Sessions, StrategyModel, fit_strategies, infer
from playstyle.models.strategies.stability import adjusted_rand
from playstyle.models.strategies.synthetic import Population

from .public_sessions import read_sessions

USERS = 745
FINDABLE = 15  # Sessions that a planted strategy needs, to count as one that should be found.
# Splits for each. Two users hold half of hanabi's sessions, so its splits differ more than its models do.
REAL_SETS = {"hanabi": 50, "sc2_hotkeys": 5, "sc2_build_orders": 5, "pisa_climate": 5}
SHAPES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "150 users": ({}, {"users": 150}),
    "20,000 users": ({}, {"users": 20_000}),
    "median length 20": ({}, {"median_length": 20}),
    "median length 400": ({}, {"median_length": 400}),
    "5 actions": ({"actions": 5}, {}),
    "60 actions": ({"actions": 60}, {}),
    "180 actions": ({"actions": 180}, {}),
    "one session a user": ({}, {"users": 6000, "mean_sessions": 1}),
    "80% of mass shared": ({"shared": 0.8}, {}),
}


def recovery(
    title: str, strategies: int, seeds: int, planting: dict[str, Any], drawing: dict[str, Any]
) -> None:
    found, missed, rand, true_rand = [], [], [], []
    for seed in range(seeds):
        rng = np.random.default_rng([strategies, seed])
        population = Population.plant(strategies, rng, **planting)
        sessions, labels = population.draw(rng=rng, **{"users": USERS, **drawing})
        model = fit_strategies([lambda sessions=sessions: sessions], seed=seed).model
        found.append(len(model.ids))
        missed.append(abs(len(model.ids) - int((np.bincount(labels) >= FINDABLE).sum())))
        rand.append(adjusted_rand(labels, leading(model, sessions)))
        true_rand.append(adjusted_rand(labels, leading(population.model, sessions)))
    gap = max(np.subtract(true_rand, rand))
    print(
        f"{title:<20}{strategies:>8}{span(found, 'd'):>8}{max(missed):>12}"
        f"{span(rand):>15}{span(true_rand):>15}{gap:>12.3f}",
        flush=True,
    )


def recovery_heading(seeds: int) -> None:
    print(f"\n{f'{seeds} seeds':<20}{'Planted':>8}{'Found':>8}{'Worst miss':>12}", end="")
    print(f"{'Adjusted Rand':>15}{'True model':>15}{'Worst gap':>12}")


def planted(seeds: int) -> None:
    recovery_heading(seeds)
    for strategies in 1, 5, 12, 23:
        recovery("standard", strategies, seeds, {}, {})


def shapes(seeds: int) -> None:
    recovery_heading(min(seeds, 3))
    for title, (planting, drawing) in SHAPES.items():
        for strategies in 1, 8:
            recovery(title, strategies, min(seeds, 3), planting, drawing)


def refits(seeds: int) -> None:
    """Refit with 20% more users and another seed. A fifth of the new users follow a new strategy."""
    print(
        f"\n{f'{seeds} seeds':<12}{'Sessions that keep their id':>30}{'New strategy has the one new id':>34}"
    )
    for strategies in 5, 12, 23:
        kept, recognised = [], 0
        for seed in range(seeds):
            rng = np.random.default_rng([strategies, seed])
            after = Population.plant(strategies + 1, rng)
            before = Population(after.transitions[:-1], after.prior[:-1])
            old, more = before.draw(USERS, rng)[0], before.draw(USERS * 4 // 25, rng)[0]
            per_user = rng.geometric(1 / 8, USERS // 25)
            novel = after.play(np.full(per_user.sum(), strategies), per_user, rng)
            first = fit_strategies([lambda old=old: old], seed=seed)
            shards = [lambda part=part: part for part in (old, more, novel)]
            second = fit_strategies(
                shards, previous=first.model, next_id=first.next_id, seed=seed + 1000
            ).model
            kept.append(np.mean(leading_ids(first.model, old) == leading_ids(second, old)))
            new_ids = set(second.ids) - set(first.model.ids)
            recognised += len(new_ids) == 1 and np.mean(leading_ids(second, novel) == min(new_ids)) > 0.9
        print(
            f"{f'{strategies} planted':<12}{span(kept, '.1%'):>30}{f'{recognised} of {seeds}':>34}",
            flush=True,
        )


def switches(seeds: int) -> None:
    """Players have 24 sessions, 90% of them in their main strategy. Some change it after 8 to 16."""
    print(f"\n{f'{seeds} seeds':<16}{'Decay':>11}{'Followed in 3':>16}{'with no decay':>16}", end="")
    print(f"{'Steady: right':>16}{'with no decay':>16}")
    for share in 0.0, 0.1, 0.3, 0.6:
        rows = np.array([switching(share, seed) for seed in range(seeds)]).T
        followed = [span(row, ".0%") if share else "" for row in rows[1:3]]
        print(
            f"{f'{share:.0%} switch':<16}{span(rows[0], '.2f'):>11}{followed[0]:>16}{followed[1]:>16}"
            f"{span(rows[3], '.1%'):>16}{span(rows[4], '.1%'):>16}",
            flush=True,
        )


def switching(share: float, seed: int) -> list[float]:
    rng, length = np.random.default_rng(seed), 24
    population = Population.plant(5, rng)
    first = rng.choice(5, USERS, p=population.prior)
    switchers = np.arange(USERS) < share * USERS
    second, turn = (
        np.where(switchers, (first + rng.integers(1, 5, USERS)) % 5, first),
        rng.integers(8, 17, USERS),
    )
    main = np.where(np.arange(length) < turn[:, None], first[:, None], second[:, None])
    labels = np.where(rng.random(main.shape) < 0.9, main, rng.choice(5, main.shape, p=population.prior))
    sessions = population.play(labels.ravel(), np.full(USERS, length), rng)
    model = fit_strategies([lambda: sessions], seed=seed).model
    truth = np.array(
        [np.bincount(labels.ravel()[leading(model, sessions) == k]).argmax() for k in range(len(model.ids))]
    )
    so_far = sessions.take_sessions(ranges(sessions.user_offsets[:-1], turn + 3), offsets_of(turn + 3))
    right = [
        truth[infer(each, so_far).theta.argmax(axis=1)] == second
        for each in (model, replace(model, decay=1.0))
    ]
    followed = [each[switchers].mean() if share else 0.0 for each in right]
    return [model.decay, *followed, *(each[~switchers].mean() for each in right)]


def real(folder: Path, sets: dict[str, int]) -> None:
    columns = "global", "paper", "default", "smoothed", "default_order_2", "smoothed_order_2"
    print("\nGain over the global chain, by the mixture rule (strategies)")
    print(f"{'':<18}" + "".join(f"{name:>18}" for name in columns) + f"{'p: paper, global':>20}")
    gains = []
    for name, splits in sets.items():
        result = evaluate_strategies(
            read_sessions(folder / name), splits=splits, baselines=("paper", "global")
        )
        models = [result.models[column] for column in columns]
        gains.append([model.scores["mixture"].gain for model in models[1:]])
        cells = [f"{g:.1%} ({np.median(m.strategies):g})" for g, m in zip(gains[-1], models[1:], strict=True)]
        tests = ", ".join(f"{test.p_values['mixture']:.1g}" for test in result.comparisons[:2])
        print(f"{name:<18}{models[0].scores['mixture'].perplexity:>18.2f}", end="")
        print("".join(f"{cell:>18}" for cell in cells) + f"{tests:>20}", flush=True)
    means = np.mean(gains, axis=0)
    print(f"{'mean':<36}" + "".join(f"{gain:>18.1%}" for gain in means))
    print(f"The default's mean gain is {means[1] / means[0]:.2f} times the paper's fit's.")


def leading(model: StrategyModel, sessions: Sessions) -> np.ndarray:
    return infer(model, sessions).phi.argmax(axis=1)


def leading_ids(model: StrategyModel, sessions: Sessions) -> np.ndarray:
    return np.array(model.ids)[leading(model, sessions)]


def span(values: Any, style: str = ".3f") -> str:
    return "-".join(dict.fromkeys(format(value, style) for value in (min(values), max(values))))


def main() -> None:
    simulated = {"planted": planted, "shapes": shapes, "refits": refits, "switches": switches}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all but `real` by default")
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--data", type=Path, help=f"a folder that holds {', '.join(REAL_SETS)}")
    options = parser.parse_args()
    for part in options.parts or simulated:
        if part in simulated:
            simulated[part](1 if options.quick else 10)
        elif part == "real" and options.data:
            real(options.data, dict.fromkeys(REAL_SETS, 1) if options.quick else REAL_SETS)
        else:
            parser.error(f"the parts are {', '.join(simulated)}, and real with --data")


if __name__ == "__main__":
    main()
