"""The documents about the models: families and strategies as the page draws them, and past refits."""

from dataclasses import replace

import msgspec
import numpy as np

from ...batch.insights.records import Insights, decode
from ...models.strategies.explain import Transition, distinctive_transitions
from ...models.strategies.model import StrategyModel
from ...storage.models import ModelStore
from ...storage.reports import Report
from ..families import Family, list_families, stability_word, why_ungrouped

MAX_ACTIONS = 30
RARE_ACTION = 0.004  # Of a strategy's steps. Like the paper's Figure 4, the picture leaves out the unvisited.
RARE_TRANSITION = 0.01
DISTINCTIVE = 6


class NextAction(msgspec.Struct, frozen=True):
    action: str
    probability: float


class Action(msgspec.Struct, frozen=True):
    name: str
    share: float  # Of the strategy's steps.
    usual: float  # The same among all strategies.
    next: list[NextAction]  # Likeliest first.


class Contrast(msgspec.Struct, frozen=True):
    """A transition's probability in one strategy, and in all the others together."""

    source: str
    target: str
    probability: float
    elsewhere: float
    count: int  # For a user: how often they took it.

    @staticmethod
    def of(step: Transition) -> "Contrast":
        return Contrast(step.source, step.target, step.probability, step.elsewhere, step.count)


class Portrait(msgspec.Struct, frozen=True):
    id: str
    name: str
    share: float
    actions: list[Action]  # Commonest first.
    distinctive: list[Contrast]


class FamilyPortrait(Portrait, frozen=True):
    strategies: list[str]  # Commonest first.
    members: list[Portrait]  # Those, if several: each with its share of the family, and against the rest.
    stability: float | None
    stability_word: str


class StrategyOverview(msgspec.Struct, frozen=True):
    model_version: int
    families: list[FamilyPortrait]
    ungrouped: str | None  # What to say if there are strategies, but not two families.
    strategies: list[Portrait]
    assumed_offers: int
    insights: Insights | None  # As of the last refit, so after a rollback it may be about another version.


class History(msgspec.Struct, frozen=True):
    serving: int
    pinned: bool
    refits: list[Report]  # Newest first.


def strategy_overview(models: ModelStore) -> StrategyOverview:
    model, stored = models.serving(), models.insights()
    strategies = model.strategies
    portraits = [_portrait(strategies, k) for k in range(len(strategies.ids))] if strategies else []
    insights = msgspec.structs.replace(decode(stored), example_owners={}) if stored else None
    families = [_family_portrait(strategies, each) for each in list_families(model)] if strategies else []
    ungrouped = why_ungrouped(model, models.report(model.version))
    return StrategyOverview(
        model.version, families, ungrouped, portraits, model.choice.assumed_offers, insights
    )


def history(models: ModelStore) -> History:
    return History(models.serving_version(), models.pinned() is not None, models.history())


def _family_portrait(model: StrategyModel, family: Family) -> FamilyPortrait:
    portrait = _portrait(model.by_family, model.by_family.ids.index(family.id))
    shares = model.shares * np.isin(model.ids, family.strategies) + 1e-12
    within = replace(model, shares=shares / shares.sum())
    several = len(family.strategies) > 1
    return FamilyPortrait(
        **msgspec.structs.asdict(portrait),
        strategies=family.strategies,
        members=[_portrait(within, model.ids.index(id_)) for id_ in family.strategies if several],
        stability=None if family.stability is None else round(family.stability, 2),
        stability_word=stability_word(family.stability),
    )


def _portrait(model: StrategyModel, strategy: int) -> Portrait:
    distinctive = distinctive_transitions(model, strategy, DISTINCTIVE)
    shares = model.action_shares[strategy]
    usual = model.shares @ model.action_shares + 1e-9
    telling = np.isin(
        model.actions, [name for step in distinctive[:3] for name in (step.source, step.target)]
    )
    wanted = np.flatnonzero(telling | (shares >= min(RARE_ACTION, shares.max())))
    shown = wanted[np.lexsort((-shares[wanted], ~telling[wanted]))][:MAX_ACTIONS]

    def action(code: int) -> Action:
        row = model.transitions[strategy, code]
        likely = [target for target in np.argsort(-row)[:20] if row[target] >= RARE_TRANSITION]
        following = [NextAction(model.actions[target], round(float(row[target]), 4)) for target in likely]
        return Action(model.actions[code], round(float(shares[code]), 5), float(usual[code]), following)

    return Portrait(
        model.ids[strategy],
        model.names[strategy],
        float(model.shares[strategy]),
        [action(code) for code in shown[np.argsort(-shares[shown], kind="stable")]],
        [Contrast.of(step) for step in distinctive],
    )
