"""The slides' comparison of choice models: each user's last fifth of purchases, from the first four."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np
from scipy.special import stdtrit

from ...models.choice.choices import Choices
from ...models.choice.dag import TooLargeError
from ...models.choice.evidence import blocks_of, standard_error
from ...models.choice.fitting import fit
from ...models.choice.offers import Offers
from ...models.choice.scoring import METHODS, Scorer, log_likelihoods
from ...models.choice.settings import ChoiceSettings
from ...models.ragged import below_best
from .errors import EvaluationError

# `graph` is exact wherever that is affordable for a whole data set.
COMPARED = tuple(method for method in METHODS if method != "exact")
BETTER, NO_BETTER = "better than MNL", "no better than MNL"
MAX_TEST_USERS = 3000
BINS = 10


class Bin(msgspec.Struct):
    predicted: float
    observed: float
    options: int


class Score(msgspec.Struct):
    """Means over the test purchases."""

    accuracy: float  # A tie earns its share.
    brier: float
    log_likelihood: float
    zeros: float  # The share of choices that were called impossible; each counts as 1e-6 above.
    gain: float  # In log-likelihood, over MNL.
    gain_interval: tuple[float, float] | None  # 95%.
    verdict: str
    calibration_error: float
    calibration: list[Bin]


class Evaluation(msgspec.Struct):
    users: int
    items: int
    purchases: int
    declines: int
    assumed_offers: int  # Purchases whose offer was not logged.
    outside_offers: int  # Purchases of an item that their offer lacked.
    training_purchases: int
    test_users: int
    test_purchases: int
    unscored: int  # Of the test part: offers of one option, and declines where training had none.
    strategy_matters: bool
    methods: dict[str, Score]  # Without the samplers, if a user's graph is too large for them.
    best_single: str
    verdict: str  # Of `auto`.
    blend: dict[str, dict[str, float]]


def evaluate_choices(
    choices: Choices,
    settings: ChoiceSettings | None = None,
    *,
    seed: int = 0,
    methods: tuple[str, ...] = COMPARED,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Evaluation:
    """Fit on the earlier purchases and score the later, with history frozen at the split.

    Users with one purchase only train. Any strategy weights must come from before the split too.
    """
    if not len(choices):
        raise EvaluationError("The events hold no purchase.")
    cut = choices.split()
    tested = np.flatnonzero(cut < np.diff(choices.user_offsets))
    if not len(tested):
        raise EvaluationError("No user has two purchases, so there is nothing to hold out.")
    model = fit(choices.before(cut), settings, seed)
    tested = np.sort(np.random.default_rng(seed).permutation(tested)[:MAX_TEST_USERS])
    scorer = Scorer(model, model.catalogue.encode(choices.take_users(tested)), cut[tested])
    rows = np.flatnonzero(scorer.later & scorer.offers.informative)
    if not len(rows):
        raise EvaluationError("No held-out purchase was a choice between two or more known options.")
    test, users = scorer.offers.take(rows), scorer.offers.users[rows]
    options = scorer.offers.spread(scorer.later & scorer.offers.informative)
    blocks = blocks_of(users)
    baseline = log_likelihoods(scorer.probabilities("mnl")[options][test.picked])
    scores = {}
    for done, method in enumerate(methods, 1):
        progress(done, len(methods) + 1)
        with suppress(TooLargeError):
            scores[method] = score(test, scorer.probabilities(method)[options], baseline, blocks)
    return Evaluation(
        users=choices.n_users,
        items=len(choices.items),
        purchases=len(choices),
        declines=int((choices.chosen < 0).sum()),
        assumed_offers=int(((np.diff(choices.offer_offsets) == 0) & (choices.chosen >= 0)).sum()),
        outside_offers=_outside_offers(choices),
        training_purchases=model.purchases,
        test_users=len(np.unique(users)),
        test_purchases=len(rows),
        unscored=int(scorer.later.sum()) - len(rows),
        strategy_matters=model.effects.found,
        methods=scores,
        best_single=max((name for name in scores if name != "auto"), key=lambda n: scores[n].log_likelihood),
        verdict=scores["auto"].verdict,
        blend=model.blend_weights(),
    )


def score(test: Offers, probabilities: np.ndarray, baseline: np.ndarray, blocks: np.ndarray) -> Score:
    """`baseline` is MNL's log-likelihood of each purchase, and `blocks` numbers independent groups."""
    happened = np.zeros(len(probabilities))
    happened[test.picked] = 1.0
    leading = below_best(probabilities, test.offsets) > -1e-12
    ties = np.add.reduceat(leading, test.offsets[:-1], dtype=np.int64)
    logs = log_likelihoods(probabilities[test.picked])
    interval = _interval(logs - baseline, blocks)
    bins = np.minimum((probabilities * BINS).astype(np.int64), BINS - 1)
    counts, predicted, observed = (
        np.bincount(bins, values, BINS) for values in (None, probabilities, happened)
    )
    return Score(
        accuracy=float((leading[test.picked] / ties).mean()),
        brier=float(((probabilities - happened) ** 2).sum() / len(test)),
        log_likelihood=float(logs.mean()),
        zeros=float((probabilities[test.picked] == 0).mean()),
        gain=float((logs - baseline).mean()),
        gain_interval=interval,
        verdict=BETTER if interval and interval[0] > 1e-4 else NO_BETTER,
        calibration_error=float(np.abs(predicted - observed).sum() / len(probabilities)),
        calibration=[
            Bin(float(predicted[n] / counts[n]), float(observed[n] / counts[n]), int(counts[n]))
            for n in np.flatnonzero(counts)
        ],
    )


def _interval(gains: np.ndarray, blocks: np.ndarray) -> tuple[float, float] | None:
    if blocks[-1] == 0:
        return None
    margin = stdtrit(blocks[-1], 0.975) * standard_error(gains, blocks)
    return float(gains.mean() - margin), float(gains.mean() + margin)


def _outside_offers(choices: Choices) -> int:
    sizes = np.diff(choices.offer_offsets)
    matches = np.append(0, np.cumsum(choices.offered == np.repeat(choices.chosen, sizes)))
    return int(((np.diff(matches[choices.offer_offsets]) == 0) & (sizes > 0) & (choices.chosen >= 0)).sum())
