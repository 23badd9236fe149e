"""What `analyze` says in the terminal about the families, the strategies and the shop."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...batch.insights.records import Insights, Profile, Shop, decode
from ...models.strategies.explain import distinctive_transitions
from ...models.strategies.model import OTHER, StrategyModel
from ...storage.database import Database
from ...storage.models import ModelStore
from ...storage.reports import Report
from ..families import Family, list_families, stability_word, why_ungrouped
from ..settings import Settings
from .common import count, printable

_STRATEGIES_SHOWN = 15
_MEMBERS_SHOWN = 4
_ITEMS_SHOWN = 5
_BAR = 12


def print_findings(console: Console, settings: Settings, fit: Report) -> None:
    store = ModelStore(Database(settings.folder))
    model, stored = store.serving(), store.insights()
    insights = decode(stored) if stored else None
    if model.version != fit.version:
        why = "is pinned" if store.pinned() else "predicts better than the new fit"
        console.print(f"What follows is model version {model.version}, which {why}.")
    if insights and insights.sampled:
        console.print(f"Session lengths and sales are those of a sample of {insights.users:,} users.")
    if model.strategies is None:
        console.print("\nThere are no actions in these events, so there are no strategies to find.")
    elif ungrouped := why_ungrouped(model, store.report(model.version)):
        console.print(f"\n{ungrouped}", soft_wrap=True)
        _print_strategies(console, model.strategies, insights.strategies if insights else {})
    else:
        _print_families(console, model.strategies, list_families(model), insights)
    if insights and insights.automated:
        among = count(insights.overall.sessions, "sampled session" if insights.sampled else "session")
        console.print(
            f"{insights.automated:,} of {among} ({_percent(insights.automated / insights.overall.sessions)})"
            " look automated, by their pace, and are left out above.",
            soft_wrap=True,
        )
    if model.strategies and OTHER in model.strategies.actions:
        console.print(f"The rarest actions are pooled as `{OTHER}`. See the setting strategies.max_actions.")
    if insights and (insights.overall.shop.purchases or insights.overall.shop.declines):
        _print_shop(console, insights.overall.shop, model.choice.assumed_offers)


def stability_text(stability: float | None) -> str:
    return stability_word(stability) + ("" if stability is None else f" ({stability:.2f})")


def _print_families(
    console: Console, model: StrategyModel, families: list[Family], insights: Insights | None
) -> None:
    console.print(f"\n{len(families)} families of {len(model.ids)} strategies", style="bold")
    pooled, table = model.by_family, _table("What sets it apart")
    for family in families:
        f = pooled.ids.index(family.id)
        share = _share(pooled, f, insights.families.get(family.id) if insights else None)
        word = "stability unknown" if family.stability is None else stability_text(family.stability)
        share.append(f"\n{word}")
        table.add_row(family.id, share, _signature(pooled, f) + _members(model, family))
    console.print(table)
    console.print("Stability, from 0 to 1, is how well a family is found again among resampled users.")


def _members(model: StrategyModel, family: Family) -> Text:
    if len(family.strategies) == 1:
        return Text(f"\nOne strategy, {family.strategies[0]}", "dim")
    text = Text()
    text.append(f"\n{len(family.strategies)} strategies", "dim")
    members = [model.ids.index(id_) for id_ in family.strategies]
    for k in members[:_MEMBERS_SHOWN]:
        text.append(f"\n  {model.ids[k]:<3} {_percent(model.shares[k]):>3}  {printable(model.names[k])}")
    if rest := members[_MEMBERS_SHOWN:]:
        text.append(f"\n  and {len(rest)} more, with {_percent(model.shares[rest].sum())}", "dim")
    return text


def _print_strategies(console: Console, model: StrategyModel, profiles: dict[str, Profile]) -> None:
    console.print(f"\n{count(len(model.ids), 'strategy', 'strategies')}", style="bold")
    table = _table("What sets it apart" if len(model.ids) > 1 else "Its commonest steps")
    order = sorted(range(len(model.ids)), key=lambda k: -model.shares[k])
    for k in order[:_STRATEGIES_SHOWN]:
        table.add_row(model.ids[k], _share(model, k, profiles.get(model.ids[k])), _signature(model, k))
    console.print(table)
    if rest := order[_STRATEGIES_SHOWN:]:
        console.print(
            f"{len(rest)} more, with {_percent(model.shares[rest].sum())} of sessions, are in the report."
        )


def _table(heading: str) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, show_lines=True, pad_edge=False)
    table.add_column("Id", style="bold", no_wrap=True)
    table.add_column("Sessions", no_wrap=True)
    table.add_column(f"{heading} (chance of that next step)", overflow="fold")
    return table


def _share(model: StrategyModel, k: int, profile: Profile | None) -> Text:
    text = Text(f"{_percent(model.shares[k]):>4} ")
    text.append("█" * max(1, round(_BAR * model.shares[k] / model.shares.max())), "cyan")
    if profile:
        text.append(_habits(profile), "dim")
    return text


def _signature(model: StrategyModel, k: int) -> Text:
    text = Text()
    text.append(printable(model.names[k]), "bold")
    for step in distinctive_transitions(model, k, 3):
        text.append(f"\n  {printable(step.source)} → {printable(step.target)}  {_percent(step.probability)}")
        if len(model.ids) > 1:
            text.append(f" (others {_percent(step.elsewhere) if step.elsewhere else 'never'})", "dim")
    return text


def _habits(profile: Profile) -> str:
    typical = f"\n{count(round(profile.median_actions), 'action')} each" if profile.median_actions else ""
    return f"\n{count(profile.users, 'user')}{typical}"


def _print_shop(console: Console, shop: Shop, assumed_offers: int) -> None:
    declines = f", {shop.declines:,} of them declines" if shop.declines else ""
    console.print(f"\n{count(shop.purchases + shop.declines, 'purchase')}{declines}", style="bold")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Best sellers", overflow="fold")
    table.add_column("Bought", justify="right")
    table.add_column("Taken when offered", justify="right")
    for item in sorted(shop.items, key=lambda item: -item.purchases)[:_ITEMS_SHOWN]:
        taken = _percent(item.taken / item.offers) if item.offers else ""
        table.add_row(Text(printable(item.name)), f"{item.purchases:,}", taken)
    if table.row_count:
        console.print(table)
    if assumed_offers:
        console.print(
            f"No offer was logged for {assumed_offers:,}; their category's known items were assumed."
        )


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"
