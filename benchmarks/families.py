"""Whether families on real players can be repeated, and are worth knowing.

python -m benchmarks.families [--quick] [stability] [labels] [unseen] --data FOLDER

The protocol. Settings are the defaults, and a session's family is its most probable one.

- Seeds: SEEDS fits, each with its own seed and its own order of the users. The figure is the adjusted Rand
  of each pair, over all sessions. The target for its mean is 0.9.
- 80%: DRAWS fits to a random 80% of the users, each against the fit to all, over all sessions. The target
  for the mean is 0.75.
- Warm: DRAWS times, a fit to a random five sixths of the users, then a refit from it to all. The figure is
  the share of the first fit's sessions that keep their family's id. The target for its mean is 95%.
- `labels` judges the fit to all users by labels that it never sees: R² for a score, and otherwise adjusted
  mutual information. k-means has as many clusters as there are families, and the best of ten starts.
- `unseen` is `stability` on logs that played no part in choosing any constant of the model.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_mutual_info_score, r2_score

from playstyle.models.strategies import Sessions, StrategyMixture
from playstyle.models.strategies.counts import Cells, Counts, occurring_keys
from playstyle.models.strategies.stability import adjusted_rand

from .public_sessions import read_labels, read_sessions

SEEDS, DRAWS = 5, 10
SEEN = "hanabi", "pisa_climate", "sc2_build_orders", "sc2_hotkeys", "travian", "dodge_the_mud"
UNSEEN = "ga4_shop", "ogd_waves", "sts_players", "sts_streamers"
LABELS = {
    "hanabi": ("score", 0.40),
    "pisa_climate": ("correct", 0.10),
    "sc2_build_orders": ("race", 0.80),
    "sc2_hotkeys": ("race", 0.08),
}


def stability(folder: Path, names: tuple[str, ...], seeds: int, draws: int) -> None:
    print("\n| Data | Families | Strategies | Between seeds | 80% and all | Keep their id |")
    print("|---" * 6 + "|")
    for name in names:
        sessions = read_sessions(folder / name)
        users = sessions.n_users
        whole = StrategyMixture().fit(sessions)
        seeded = [
            StrategyMixture(random_state=seed).fit(sessions.take_users(shuffled(users, seed)))
            for seed in range(1, seeds)
        ]
        families = [groups(each, sessions) for each in (whole, *seeded)]
        between = [adjusted_rand(*pair) for pair in combinations(families, 2)]
        part, kept = [], []
        for draw in range(draws):
            order = shuffled(users, 100 + draw)
            most = sessions.take_users(np.sort(order[: users * 4 // 5]))
            part.append(adjusted_rand(families[0], groups(StrategyMixture().fit(most), sessions)))
            early = sessions.take_users(np.sort(order[users // 6 :]))
            mixture = StrategyMixture(warm_start=True).fit(early)
            before = mixture.predict_family(early)
            kept.append(np.mean(before == mixture.fit(sessions).predict_family(early)))
        counts = f"{len(whole.families_.ids)} | {whole.n_strategies_}"
        print(f"| `{name}` | {counts} | {mean(between)} | {mean(part)} | {mean(kept, '.1%')} |", flush=True)


def labels(folder: Path) -> None:
    print("\n| Data | Label | Target | Families | k-means on bigram tf-idf |\n" + "|---" * 5 + "|")
    for name, (column, target) in LABELS.items():
        sessions, truth = read_sessions(folder / name), read_labels(folder / name, column)
        mixture = StrategyMixture().fit(sessions)
        bigrams = Counts.of(sessions, Cells(occurring_keys(sessions), len(sessions.actions))).matrix
        features = TfidfTransformer().fit_transform(bigrams).toarray()
        clusters = KMeans(len(mixture.families_.ids), n_init=10, random_state=0).fit_predict(features)
        judge = explained if column == "score" else adjusted_mutual_info_score
        ours, theirs = judge(truth, groups(mixture, sessions)), judge(truth, clusters)
        print(f"| `{name}` | {column} | {target:.2f} | {ours:.3f} | {theirs:.3f} |", flush=True)


def explained(scores: np.ndarray, clusters: np.ndarray) -> float:
    means = np.bincount(clusters, scores) / np.maximum(np.bincount(clusters), 1)
    return float(r2_score(scores, means[clusters]))


def groups(mixture: StrategyMixture, sessions: Sessions) -> np.ndarray:
    return mixture.predict_family_proba(sessions).argmax(axis=1)


def shuffled(users: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(users)


def mean(values: list, style: str = ".2f") -> str:
    return f"{np.mean(values):{style}} (least {min(values):{style}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--quick", action="store_true", help="two seeds and one draw")
    parser.add_argument("--data", type=Path, required=True, help=f"holds {', '.join(SEEN + UNSEEN)}")
    options = parser.parse_args()
    sizes = (2, 1) if options.quick else (SEEDS, DRAWS)
    parts = {
        "stability": lambda: stability(options.data, SEEN, *sizes),
        "labels": lambda: labels(options.data),
        "unseen": lambda: stability(options.data, UNSEEN, *sizes),
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}; they are {', '.join(parts)}")
    for part in options.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
