"""`playstyle refit`: one refit, now."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .common import (
    ConfigOption,
    DataOption,
    FamiliesOption,
    SeedOption,
    console,
    load_settings,
    open_existing,
    printable,
    progress_bar,
)

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...models.strategies.families import Change
    from ...storage.reports import Report, Verdict
    from ..settings import Settings


def refit(
    data: DataOption = None,
    families: FamiliesOption = None,
    seed: SeedOption = None,
    config: ConfigOption = None,
) -> None:
    """Fit the models to the archive now. A running service takes up the result by itself."""
    from ...storage.models import ModelStore

    settings = load_settings(config, data, options={"refit.seed": seed, "strategies.families": families})
    models = ModelStore(open_existing(settings))
    report = refit_now(settings)
    for line in describe(report):
        console().print(line, soft_wrap=True)
    if report.version and (pinned := models.pinned()):
        console().print(f"Version {pinned} is pinned, and serves until `playstyle models unpin`.")


def refit_now(settings: Settings) -> Report:
    """Run a refit in this process, with a progress bar."""
    from ...batch.refit import refit
    from ...storage.models import ModelStore, names_in_use

    models = ModelStore(open_existing(settings))
    before, names = models.report(models.serving_version()), names_in_use(models.serving())
    with progress_bar("Fitting") as advance:
        report = refit(settings.refit_job, advance)
    if report.version and before and before.families_asked and not report.families_asked:
        console(stderr=True).print(
            f"The model before this one was fitted with --families {before.families_asked}. This time the fit"
            " chose; to keep a count, give the option each time or set strategies.families.",
            style="yellow",
            soft_wrap=True,
        )
    for notice in _moved_names(models.names(), names, names_in_use(models.serving())):
        console(stderr=True).print(printable(notice), style="yellow", soft_wrap=True)
    return report


def _moved_names(given: dict[str, str], before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for id_, name in before.items():
        if name in given.values() and after.get(id_) != name:
            heirs = [heir for heir, own in after.items() if own == name]
            if not heirs:
                yield f'Your name "{name}" is no longer in use: it was that of {id_}.'
            elif id_ not in after and (kin := [heir for heir in heirs if heir[0] == id_[0]]):
                yield f'Your name "{name}" has passed from {id_} to {kin[0]}.'


def describe(report: Report) -> list[str]:
    made = f"Model version {report.version}" if report.version else "No new version"
    lines = [
        f"{made}: {report.sessions:,} sessions and {report.purchases:,} purchases "
        f"of {report.users:,} users, in {report.seconds:.1f} s."
    ]
    if report.strategies and report.strategies.promoted:
        how = "as asked" if report.families_asked else "chosen by the fit"
        lines += [f"Families ({report.family_count}): {how}.", *_changes(report.family_changes)]
    if report.strategies:
        lines.append(f"Strategies ({report.strategy_count}): {_judgement(report.strategies)}")
        lines += _changes(report.changes)
    if report.choices:
        lines.append(f"Choices: {_judgement(report.choices)}")
    return lines


def _changes(changes: tuple[Change, ...]) -> list[str]:
    lines = []
    for kind, title in ("birth", "New"), ("merge", "Merged"), ("retirement", "Retired"):
        if ids := [f"{c.id} into {c.into}" if c.into else c.id for c in changes if c.kind == kind]:
            lines.append(f"  {title}: {', '.join(ids)}")
    return lines


def _judgement(verdict: Verdict) -> str:
    outcome = "promoted" if verdict.promoted else "clearly worse, so the serving model stays"
    if verdict.candidate_loss is None:
        return f"{outcome}."
    if verdict.serving_loss is None:
        return f"{outcome}. Held-out loss {verdict.candidate_loss:.4f}, on {verdict.users:,} users."
    return (
        f"{outcome}. Held-out loss {verdict.candidate_loss:.4f}, against {verdict.serving_loss:.4f} "
        f"for the serving model, on {verdict.users:,} users."
    )
