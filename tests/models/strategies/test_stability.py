from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest

from playstyle.models.strategies.stability import Agreement, adjusted_rand


@pytest.mark.parametrize("seed", range(5))
def test_adjusted_rand_is_what_counting_pairs_gives(seed):
    rng = np.random.default_rng(seed)
    first = rng.choice([0, 1, 4], 40)
    second = np.where(rng.random(40) < seed / 5, first, rng.integers(0, 6, 40))
    pairs = Counter((first[i] == first[j], second[i] == second[j]) for i, j in combinations(range(40), 2))
    both, left, right, neither = (
        pairs[True, True],
        pairs[True, False],
        pairs[False, True],
        pairs[False, False],
    )
    scale = (both + left) * (left + neither) + (both + right) * (right + neither)
    assert adjusted_rand(first, second) == pytest.approx(2 * (both * neither - left * right) / scale)


def test_adjusted_rand_averages_zero_over_all_shuffles():
    first, shuffles = np.array([0, 0, 0, 1, 1, 2]), permutations([0, 0, 1, 1, 1, 1])
    assert np.mean([adjusted_rand(first, np.array(second)) for second in shuffles]) == pytest.approx(0)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([0, 0, 1, 2], [5, 5, 0, 1], 1),
        ([0, 0, 0], [1, 1, 1], 1),
        ([0, 1, 2], [2, 0, 1], 1),
        ([0], [3], 1),
        ([], [], 1),
        ([0, 0, 0, 0], [0, 0, 1, 1], 0),
    ],
)
def test_adjusted_rand_ignores_numbering_and_is_defined_for_trivial_labellings(first, second, expected):
    assert adjusted_rand(np.array(first, np.int64), np.array(second, np.int64)) == pytest.approx(expected)


def test_a_groups_overlap_is_its_mean_best_jaccard_index_where_it_has_sessions():
    pairs = [([0, 0, 0, 1, 1], [1, 1, 0, 0, 0]), ([0, 0, 0, 0], [0, 1, 1, 1])]
    found = Agreement.of(3, [(np.array(ours), np.array(theirs)) for ours, theirs in pairs])
    assert found.overlaps == pytest.approx([(2 / 3 + 3 / 4) / 2, 2 / 3, np.nan], nan_ok=True)
    assert found.rand == pytest.approx((1 / 6 + 0) / 2)
