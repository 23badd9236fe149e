"""Default names, which lead with what is done: "Mostly dig and sell"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from .explain import distinctive_transitions
from .local import Floats
from .model import OTHER, StrategyModel

ALONE = 0.7  # An action with this share is named alone.
MOSTLY = 0.5
OFTEN = 1.2  # Times its share among everyone else.
TELLING = 0.2  # A second action weaker than this, beside the first, is left out.
LONGEST_ACTION = 28  # Characters of an action's name that are shown.


def default_names(
    model: StrategyModel, kept: Mapping[str, str], taken: Iterable[str] = ()
) -> tuple[str, ...]:
    """A distinct name for each id that has none in `kept`. Swapped words make no distinct name."""
    names = {id_: kept[id_] for id_ in model.ids if id_ in kept}
    mains = [_main_actions(model, shares) for shares in model.action_shares]
    claims = Counter(map(frozenset, mains))
    used = [_words(name) for name in (*names.values(), *taken)]
    for strategy, id_ in enumerate(model.ids):
        if id_ not in names:
            options = list(_options(model, strategy, mains[strategy], claims[frozenset(mains[strategy])]))
            names[id_] = next((o for o in options if _words(o) not in used), f"{options[0]} ({id_})")
            used.append(_words(names[id_]))
    return tuple(names[id_] for id_ in model.ids)


def _words(name: str) -> tuple[frozenset[str], str]:
    lead, _, step = name.partition(", ")
    return frozenset(lead.split()) - {"Mostly", "Often"}, step


def _options(model: StrategyModel, strategy: int, main: list[int], claims: int) -> Iterator[str]:
    """Best first. What a strategy does most is a poor name if another does the same."""
    shares, telling = model.action_shares[strategy], _telling_actions(model, strategy)

    def phrase(actions: list[int]) -> str:
        adverb = "Mostly" if shares[actions].sum() >= MOSTLY else "Often"
        return f"{adverb} {' and '.join(_shortened(model.actions[action]) for action in actions)}"

    if claims == 1 and (shares[main].sum() >= MOSTLY or not telling):
        yield phrase(main)
    if telling:
        yield phrase(telling)
    lead, steps = phrase((telling or main)[:1]), distinctive_transitions(model, strategy, 4)
    for step in sorted(steps, key=lambda step: OTHER in (step.source, step.target)):
        source, target = _shortened(step.source), _shortened(step.target)
        yield f"{lead}, repeat {source}" if step.source == step.target else f"{lead}, {source} → {target}"
    yield phrase(telling or main)


def _main_actions(model: StrategyModel, shares: Floats) -> list[int]:
    return _best(model, shares)[: 1 if shares.max() >= ALONE else 2]


def _telling_actions(model: StrategyModel, strategy: int) -> list[int]:
    """One or two that it does more than everyone else does, or none."""
    if len(model.ids) == 1:
        return []
    weights = model.shares + 1e-12
    weights[strategy] = 0.0
    own = model.action_shares[strategy]
    # The floor keeps a rare action that nobody else takes from outweighing a common one.
    ratios = (own + 0.01) / (weights @ model.action_shares / weights.sum() + 0.01)
    weights = own * np.log(ratios) * (ratios >= OFTEN)
    return _best(model, weights)[:2] if weights.any() else []


def _best(model: StrategyModel, weights: Floats) -> list[int]:
    """Strongest first. The pool of rare actions is named only if nothing else is."""
    order = np.argsort(-weights, kind="stable")[:3].tolist()
    strong = [action for action in order if weights[action] >= TELLING * weights.max()]
    return [action for action in strong if model.actions[action] != OTHER] or strong


def _shortened(action: str) -> str:
    """Related names tend to differ at their ends, so the middle goes."""
    half = LONGEST_ACTION // 2
    return action if len(action) <= LONGEST_ACTION else f"{action[: half - 1]}…{action[-half:]}"
