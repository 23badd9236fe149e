"""What `ingest` and `analyze` say in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...batch.insights.records import Insights, Profile, Shop, decode
from ...models.strategies.explain import distinctive_transitions
from ...models.strategies.model import OTHER, StrategyModel
from ...online.engine.step import ShardTotals
from ...online.vocabulary import MAX_NAMES
from ...storage.database import Database
from ...storage.models import ModelStore
from ...storage.reports import Report
from ..ingestion import Ingested
from ..settings import Settings
from .common import outcomes_in_words, printable

_STRATEGIES_SHOWN = 15
_ITEMS_SHOWN = 5
_BAR = 12


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def print_intake(console: Console, result: Ingested) -> None:
    counts = result.counts
    if counts.received or not result.skipped:
        read = count(counts.received, "event")
        console.print(f"Read {read}: {outcomes_in_words(counts)}.", soft_wrap=True)
    if result.skipped:
        console.print(f"Skipped {count(result.skipped, 'record')} that an earlier run had read.")
    if counts.late:
        console.print(f"{count(counts.late, 'event')} came too late to join the sessions around them.")
    for reason, number in result.reasons.most_common():
        example = result.examples[reason]
        line = f"  {number:,} {reason}, first at {example.source}: {example.detail}"
        console.print(printable(line), style="yellow", soft_wrap=True)
    if counts.rejected:
        console.print("  `playstyle export rejects` lists them all.")
    if counts.trimmed:
        were = count(counts.trimmed, "event was", "events were")
        console.print(f"{were} kept without a dimension, a measure or an amount.", soft_wrap=True)
    for cause, number in result.trimmed.most_common():
        console.print(printable(f"  {number:,}: {cause}"), style="yellow", soft_wrap=True)
    if counts.overflow:
        console.print(
            f"{count(counts.overflow, 'action')} had a name beyond the first {MAX_NAMES:,}, so action names"
            " seem to hold ids. Nothing is lost, but the ids cost space and speed, and teach no strategy."
            " Give them one name with the setting intake.mapping.rename, as in"
            ' { "open_chest_*" = "open_chest" }, and read the files into a new data folder.',
            style="yellow",
            soft_wrap=True,
        )


def print_holdings(console: Console, settings: Settings, totals: ShardTotals) -> None:
    held = [
        count(totals.users, "user"),
        count(totals.sessions, "session"),
        count(totals.actions, "action"),
        count(totals.purchases, "purchase"),
    ]
    console.print(
        f"{settings.folder} holds {', '.join(held[:-1])} and {held[-1]}.", style="bold", soft_wrap=True
    )


def print_findings(console: Console, settings: Settings, fit: Report) -> None:
    store = ModelStore(Database(settings.folder))
    model, stored = store.serving(), store.insights()
    insights = decode(stored) if stored else None
    if model.version != fit.version:
        why = "is pinned" if store.pinned() else "predicts better than the new fit"
        console.print(f"What follows is model version {model.version}, which {why}.")
    if insights and insights.sampled:
        console.print(f"Session lengths and sales are those of a sample of {insights.users:,} users.")
    if model.strategies:
        _print_strategies(console, model.strategies, insights)
    else:
        console.print("\nThere are no actions in these events, so there are no strategies to find.")
    if insights and (insights.overall.shop.purchases or insights.overall.shop.declines):
        _print_shop(console, insights.overall.shop, model.choice.assumed_offers)


def _print_strategies(console: Console, model: StrategyModel, insights: Insights | None) -> None:
    console.print(f"\n{count(len(model.ids), 'strategy', 'strategies')}", style="bold")
    table = Table(box=box.HORIZONTALS, show_edge=False, show_lines=True, pad_edge=False)
    table.add_column("Id", style="bold", no_wrap=True)
    table.add_column("Sessions", no_wrap=True)
    heading = "What sets it apart" if len(model.ids) > 1 else "Its commonest steps"
    table.add_column(f"{heading} (chance of that next step)", overflow="fold")
    order = sorted(range(len(model.ids)), key=lambda k: -model.shares[k])
    for k in order[:_STRATEGIES_SHOWN]:
        share = Text(f"{_percent(model.shares[k]):>4} ")
        share.append("█" * max(1, round(_BAR * model.shares[k] / model.shares.max())), "cyan")
        if insights and (profile := insights.strategies.get(model.ids[k])):
            share.append(_habits(profile), "dim")
        table.add_row(model.ids[k], share, _signature(model, k))
    console.print(table)
    if rest := order[_STRATEGIES_SHOWN:]:
        console.print(
            f"{len(rest)} more, with {_percent(model.shares[rest].sum())} of sessions, are in the report."
        )
    if OTHER in model.actions:
        console.print(f"The rarest actions are pooled as `{OTHER}`. See the setting strategies.max_actions.")


def _signature(model: StrategyModel, k: int) -> Text:
    text = Text()
    text.append(printable(model.names[k]), "bold")
    for step in distinctive_transitions(model, k, 3):
        text.append(f"\n  {printable(step.source)} → {printable(step.target)}  {_percent(step.probability)}")
        if len(model.ids) > 1:
            text.append(f" (others {_percent(step.elsewhere)})", "dim")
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
