"""`playstyle models`: list the versions, name families and strategies, pin and roll back."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from .common import ConfigOption, DataOption, console, load_settings, open_existing, printable

if TYPE_CHECKING:
    from ...online.model import Model
    from ...storage.models import ModelStore
    from ...storage.reports import Report, Verdict

app = typer.Typer(help="List the model versions, name families and strategies, pin and roll back.")

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class _Outer(NamedTuple):
    """Options may also come before the subcommand."""

    data: Path | None
    config: Path | None
    json: bool


@app.callback(invoke_without_command=True)
def _models(
    context: typer.Context, data: DataOption = None, config: ConfigOption = None, json: JsonOption = False
) -> None:
    context.obj = _Outer(data, config, json)
    if context.invoked_subcommand is None:
        list_models(context, data, config, json)


@app.command("list")
def list_models(
    context: typer.Context, data: DataOption = None, config: ConfigOption = None, json: JsonOption = False
) -> None:
    """The latest refits, and the serving families and strategies. `playstyle models` alone does this."""
    store = _store(context, data, config)
    if json or context.obj.json:
        _print_json(store)
    else:
        _print_tables(store)


@app.command()
def name(
    context: typer.Context,
    id_: Annotated[str, typer.Argument(metavar="ID", help="Such as f1 or s3.")],
    name: Annotated[str, typer.Argument(help='The name; "" restores the default.')],
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Name a family or a strategy. The name outlives refits."""
    from ...storage.models import names_in_use

    store = _store(context, data, config)
    store.rename(id_, name)
    console().print(f"{id_} is now {printable(names_in_use(store.serving())[id_])}.")


@app.command()
def pin(context: typer.Context, version: int, data: DataOption = None, config: ConfigOption = None) -> None:
    """Serve this version, whatever later refits publish."""
    _store(context, data, config).pin(version)
    console().print(f"Version {version} serves until `playstyle models unpin`.")


@app.command()
def unpin(context: typer.Context, data: DataOption = None, config: ConfigOption = None) -> None:
    """Serve the newest version again."""
    store = _store(context, data, config)
    store.unpin()
    console().print(f"Version {store.serving_version()} serves.")


@app.command()
def rollback(context: typer.Context, data: DataOption = None, config: ConfigOption = None) -> None:
    """Serve the previous version. The next promoted refit replaces it, unless it is pinned."""
    store = _store(context, data, config)
    version = store.rollback()
    until = "`playstyle models unpin`" if store.pinned() else "a refit is promoted; pin it to keep it"
    console().print(f"Version {version} serves until {until}.")


def _store(context: typer.Context, data: Path | None, config: Path | None) -> ModelStore:
    from ...storage.models import ModelStore

    outer: _Outer = context.obj
    return ModelStore(open_existing(load_settings(config or outer.config, data or outer.data)))


def _print_json(store: ModelStore) -> None:
    import msgspec

    from ..families import list_families
    from ..strategies import list_strategies

    model = store.serving()
    document = {
        "serving": store.serving_version(),
        "pinned": store.pinned(),
        "versions": store.versions(),
        "rolled_back": sorted(store.rolled_back()),
        "families": list_families(model),
        "strategies": [
            {"id": each.id, "name": each.name, "share": each.share, "family": each.family}
            for each in list_strategies(model)
        ],
        "refits": store.history(),
    }
    typer.echo(msgspec.json.encode(document))


def _print_tables(store: ModelStore) -> None:
    from datetime import UTC, datetime

    from rich.table import Column, Table

    kept = {report.started_ms: report for version in store.versions() if (report := store.report(version))}
    reports = kept | {report.started_ms: report for report in store.history(10)}
    if not reports:
        console().print("There is no model yet. `playstyle refit` fits one.")
        return
    numbers = (Column(title, justify="right") for title in ("Sessions", "Loss", "Purchases", "Loss"))
    refits = Table(
        "Version", "State", "Started (UTC)", "Cause", *numbers, box=None, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for started_ms, report in sorted(reports.items(), reverse=True):
        refits.add_row(
            str(report.version or "-"),
            _state(store, report),
            f"{datetime.fromtimestamp(started_ms / 1000, UTC):%Y-%m-%d %H:%M}",
            report.trigger,
            *(
                f"{report.sessions:,}",
                _loss(report.strategies),
                f"{report.purchases:,}",
                _loss(report.choices),
            ),
        )
    console().print(refits)
    if error := reports[max(reports)].error:
        console().print(f"\nThe last refit failed: {printable(error)}")
    _print_serving(store.serving())


def _print_serving(model: Model) -> None:
    from rich.table import Column, Table

    from ..families import list_families
    from ..strategies import list_strategies
    from .findings import stability_text

    families, strategies = (
        Table(first, Column("Share", justify="right"), third, "Name", box=None, pad_edge=False)
        for first, third in (("Family", "Stability"), ("Strategy", "Family"))
    )
    listed = list_families(model)
    for family in listed:
        stability = stability_text(family.stability) if len(listed) > 1 else "-"
        families.add_row(family.id, f"{family.share:.1%}", stability, printable(family.name))
    for each in list_strategies(model):
        strategies.add_row(each.id, f"{each.share:.1%}", each.family or "-", printable(each.name))
    for table in families, strategies:
        if table.row_count:
            console().print()
            console().print(table)


def _state(store: ModelStore, report: Report) -> str:
    if report.version is None:
        return report.outcome
    if report.version == store.serving_version():
        return "pinned" if store.pinned() else "serving"
    return "rolled back" if report.version in store.rolled_back() else ""


def _loss(verdict: Verdict | None) -> str:
    if verdict is not None and not verdict.promoted:
        return "worse"
    return "-" if verdict is None or verdict.candidate_loss is None else f"{verdict.candidate_loss:.3f}"
