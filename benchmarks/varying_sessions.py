"""Planted strategies that sessions follow only loosely: is the count right, and the probabilities?

python -m benchmarks.varying_sessions [--quick] [counts] [styles] [calibration]

The protocol, with ten seeds and default settings:

- `counts` plants 1, 5 and 12 strategies. Each session, or each user, draws rows of its own from a Dirichlet
  around the strategy's, with each of TOTALS, at each of USERS. The targets are the exact count for 1 and
  within 1 otherwise, and an adjusted Rand of 0.85. "True model" is the Rand of the planted parameters.
- `styles` plants 2 to 5 styles of 2 to 4 actions each, with none in common, in sessions of 20 actions. Then
  1% of the events are replaced by any action. They are found if the families match with Rand 0.95.
- `calibration` fits 5 and 12 loosely planted strategies, and answers for new users in mid-session. Of the
  answers whose leading strategy has a probability of 0.75 to 0.85, the target is that 75-85% are right. A
  fitted strategy stands for the planted one that most of its training sessions follow. Few answers are
  still in doubt after 50 actions, so there are many new users, with two sessions each on average.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np

from playstyle.models.ragged import offsets_of, ranges
from playstyle.models.strategies import Sessions, StrategyMixture, infer
from playstyle.models.strategies.stability import adjusted_rand, crossed
from playstyle.models.strategies.synthetic import Population

from .strategies_accuracy import leading, span

TOTALS, USERS = (6, 12, 30), (400, 1500, 4000)
STRAYS = 0.01
AFTER, NEW_USERS = (5, 20, 50), 40_000


def loose(strategies: int, total: float, varies: str, rng: np.random.Generator) -> Population:
    return replace(Population.plant(strategies, rng, actions=14), firmness=total, varies=varies)


def counts(seeds: int) -> None:
    print("\n| Planted | Varies by | Total | Users | Found | Fits off | Adjusted Rand | True model |")
    print("|---" * 8 + "|")
    for strategies, varies, total, users in product((1, 5, 12), ("session", "user"), TOTALS, USERS):
        found, rand, best = [], [], []
        for seed in range(seeds):
            rng = np.random.default_rng([strategies, total, users, seed])
            population = loose(strategies, total, varies, rng)
            sessions, labels = population.draw(users, rng)
            model = StrategyMixture(random_state=seed).fit(sessions).model_
            found.append(len(model.ids))
            rand.append(adjusted_rand(labels, leading(model, sessions)))
            best.append(adjusted_rand(labels, leading(population.model, sessions)))
        off = sum(abs(count - strategies) > (strategies > 1) for count in found)
        cells = strategies, varies, total, users, span(found, "d"), off, span(rand, ".2f"), span(best, ".2f")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def styles(seeds: int) -> None:
    print("\n| Styles | Users | Families | Strategies | Found | Adjusted Rand |\n" + "|---" * 6 + "|")
    for count, users in product(range(2, 6), (100, 1000)):
        rows = []
        for seed in range(seeds):
            sessions, labels = with_strays(count, users, np.random.default_rng([count, users, seed]))
            mixture = StrategyMixture(random_state=seed).fit(sessions)
            rand = adjusted_rand(labels, mixture.predict_family_proba(sessions).argmax(axis=1))
            rows.append((len(mixture.families_.ids), mixture.n_strategies_, rand))
        families, strategies, rands = zip(*rows, strict=True)
        found = f"{sum(rand >= 0.95 for rand in rands)} of {seeds}"
        cells = count, users, span(families, "d"), span(strategies, "d"), found, span(rands, ".2f")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def with_strays(count: int, users: int, rng: np.random.Generator) -> tuple[Sessions, np.ndarray]:
    sizes, per_user = rng.integers(2, 5, count), rng.integers(1, 5, users)
    labels, starts = rng.integers(count, size=users).repeat(per_user), offsets_of(sizes)
    codes = starts[labels, None] + rng.integers(sizes[labels, None], size=(len(labels), 20))
    codes = np.where(rng.random(codes.shape) < STRAYS, rng.integers(starts[-1], size=codes.shape), codes)
    actions = tuple(f"a{code}" for code in range(starts[-1]))
    return Sessions(codes.ravel(), np.arange(len(labels) + 1) * 20, offsets_of(per_user), actions), labels


def calibration(seeds: int) -> None:
    print(f"\n| Planted | Varies by | Total | {' | '.join(f'After {length}' for length in AFTER)} |")
    print("|---" * (3 + len(AFTER)) + "|")
    for strategies, varies, total in product((5, 12), ("session", "user"), TOTALS):
        rights = [near_four_in_five(strategies, total, varies, seed) for seed in range(seeds)]
        pooled = [np.concatenate(each) for each in zip(*rights, strict=True)]
        cells = strategies, varies, total, *(f"{each.mean():.1%} of {len(each):,}" for each in pooled)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def near_four_in_five(strategies: int, total: int, varies: str, seed: int) -> list[np.ndarray]:
    """For each of AFTER, whether each such answer is right. The open session is the user's last."""
    rng = np.random.default_rng([strategies, total, seed])
    population = loose(strategies, total, varies, rng)
    train, labels = population.draw(1500, rng)
    model = StrategyMixture(random_state=seed).fit(train).model_
    stands_for = crossed(leading(model, train), labels, len(model.ids)).argmax(axis=1)
    sessions, labels = population.draw(NEW_USERS, rng, mean_sessions=2)
    last, rights = sessions.user_offsets[1:] - 1, []
    for length in AFTER:
        lengths = sessions.lengths
        lengths[last] = np.minimum(lengths[last], length)
        codes = sessions.codes[ranges(sessions.session_offsets[:-1], lengths)]
        phi = infer(model, replace(sessions, codes=codes, session_offsets=offsets_of(lengths))).phi[last]
        near = (lengths[last] == length) & (np.abs(phi.max(axis=1) - 0.8) <= 0.05)
        rights.append((stands_for[phi.argmax(axis=1)] == labels[last])[near])
    return rights


def main() -> None:
    parts = {"counts": counts, "styles": styles, "calibration": calibration}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--quick", action="store_true", help="one seed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}; they are {', '.join(parts)}")
    for part in options.parts or parts:
        parts[part](1 if options.quick else 10)


if __name__ == "__main__":
    main()
