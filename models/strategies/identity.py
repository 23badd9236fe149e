"""Which of a new fit's strategies are the old ones, so that ids and names last."""

from dataclasses import replace

import numpy as np

from .families import Change
from .local import Floats
from .model import StrategyModel
from .names import default_names

SLACK = 0.02  # Nats a step by which a strategy may trail the average and still be a match.
OUTGROWN = 1.5


def assign_ids(
    fresh: StrategyModel, previous: StrategyModel | None, next_id: int, next_family_id: int = 1
) -> tuple[StrategyModel, int, int]:
    """Give a fit's strategies and families their ids and names.

    Returns the model, and the next unused number of each kind of id.
    """
    model, next_id, names = _identified(fresh, previous, "s", next_id)
    if fresh.families is None:
        return replace(model, names=default_names(model, names)), next_id, next_family_id
    before = previous.by_family if previous and previous.families else None
    level, next_family_id, kept = _identified(fresh.by_family, before, "f", next_family_id)
    if before and level.changes:
        kept = {id_: name for id_, name in kept.items() if _much_the_same(id_, before, level)}
    families = replace(
        fresh.families,
        ids=level.ids,
        names=default_names(level, kept),
        merged=level.merged,
        changes=level.changes,
    )
    for family, name in enumerate(families.names):
        if len(members := families.members(family)) == 1 and name not in names.values():
            names.setdefault(model.ids[members[0]], name)
    model = replace(model, names=default_names(model, names, taken=families.names), families=families)
    return model, next_id, next_family_id


def _much_the_same(id_: str, before: StrategyModel, after: StrategyModel) -> bool:
    """A family that has swallowed another, or been cut in two, has outgrown its default name."""
    shares = [float(model.shares[model.ids.index(id_)]) for model in (before, after)]
    return max(shares) < OUTGROWN * min(shares)


def _identified(
    fresh: StrategyModel, previous: StrategyModel | None, prefix: str, next_id: int
) -> tuple[StrategyModel, int, dict[str, str]]:
    """The model with its ids, the next unused number, and the names that carry on."""
    heirs: dict[str, int] = {}
    inherited: dict[int, str] = {}
    if previous is not None:
        inherited, heirs = _match(previous, fresh)
        used = [int(id_[1:]) for id_ in (*previous.ids, *previous.merged) if id_[1:].isdecimal()]
        next_id = max(next_id, max(used, default=0) + 1)

    ids, changes = [], []
    for strategy in range(len(fresh.ids)):
        if strategy in inherited:
            ids.append(inherited[strategy])
        else:
            ids.append(f"{prefix}{next_id}")
            changes.append(Change("birth", ids[-1]))
            next_id += 1

    merged = {old: ids[strategy] for old, strategy in heirs.items()}
    names: dict[str, str] = {}
    if previous is not None:
        for old in previous.ids:
            if old not in ids:
                changes.append(Change("merge" if old in merged else "retirement", old, merged.get(old)))
        earlier = {old: merged.get(heir, heir) for old, heir in previous.merged.items()}
        merged |= {old: heir for old, heir in earlier.items() if heir in ids}
        names = {id_: name for id_, name in zip(previous.ids, previous.names, strict=True) if id_ in ids}
    return replace(fresh, ids=tuple(ids), merged=merged, changes=tuple(changes)), next_id, names


def _match(old: StrategyModel, new: StrategyModel) -> tuple[dict[int, str], dict[str, int]]:
    """The old id that each new strategy carries on, and the new strategy that each merged id joined.

    Chains are compared, not the sessions assigned to them: the old model had to put a brand-new
    strategy's sessions somewhere, and that must not hand it an old id.
    """
    common = sorted(set(old.actions) & set(new.actions))
    if not common:
        return {}, {}
    old_flows, new_flows = _flows_over(old, common), _flows_over(new, common)
    average = old_flows.mean(axis=0, keepdims=True)
    forward, backward = _divergence(old_flows, new_flows), _divergence(new_flows, old_flows).T
    # A pair is related if either explains the other's steps about as well as the mean old strategy does.
    absorbed = forward <= 1.25 * _divergence(old_flows, average) + SLACK
    descended = backward <= _divergence(new_flows, average).T + SLACK
    # With next to no steps in the common vocabulary, a strategy is beyond comparing.
    comparable = np.outer(old_flows.sum(axis=(1, 2)) > 0.05, new_flows.sum(axis=(1, 2)) > 0.05)
    distance = np.where((absorbed | descended) & comparable, forward + backward, np.inf)

    inherited: dict[int, str] = {}
    for pair in np.argsort(distance, axis=None):
        before, after = divmod(int(pair), len(new.ids))
        if np.isinf(distance[before, after]):
            break
        if after not in inherited and old.ids[before] not in inherited.values():
            inherited[after] = old.ids[before]
    nearest = np.where(absorbed & comparable, forward, np.inf)
    heirs = {
        id_: int(nearest[before].argmin())
        for before, id_ in enumerate(old.ids)
        if id_ not in inherited.values() and np.isfinite(nearest[before].min())
    }
    return inherited, heirs


def _flows_over(model: StrategyModel, actions: list[str]) -> Floats:
    codes = model.encode(actions)
    return model.flows[:, codes[:, None], codes]


def _divergence(first: Floats, second: Floats) -> Floats:
    """[A, B]: nats a step that each chain of `second` loses on the steps of each of `first`."""
    own, other = (np.log(flows / flows.sum(axis=2, keepdims=True)) for flows in (first, second))
    steps = first / first.sum(axis=(1, 2), keepdims=True)
    return (steps * own).sum(axis=(1, 2))[:, None] - np.tensordot(steps, other, axes=([1, 2], [1, 2]))
