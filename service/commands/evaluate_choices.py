"""`playstyle evaluate choices`: every method of predicting a purchase, on the user's own events."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, FilesArgument, FormatOption, SeedOption, console, load_settings
from .evaluation import JsonOption, Output, archived, comparing, table

if TYPE_CHECKING:
    from ...batch.evaluation.choices import Evaluation

DEFAULT_PLOTS = Path("choice-calibration.svg")


def evaluate_choices(
    files: FilesArgument,
    max_purchases: Annotated[
        int, typer.Option(min=100, help="Sample users down to about this many purchases.")
    ] = 500_000,
    plots: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=f"The calibration plot, in SVG.  [default: {DEFAULT_PLOTS}; none with --json]",
        ),
    ] = None,
    json: JsonOption = False,
    seed: SeedOption = None,
    format: FormatOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare choice models by how well they predict each user's last fifth of purchases."""
    from ...batch.evaluation import choices, choices_data, choices_plots

    settings = load_settings(config, format=format, options={"refit.seed": seed})
    output, seed = Output.of(json, plots, DEFAULT_PLOTS), settings.refit.seed
    with archived(files, settings, "sessions", "purchases") as view:
        purchases = choices_data.read_choices(view, max_purchases, settings.strategies, seed)
        if view.rows("purchases") > max_purchases:
            console(stderr=True).print(f"Using a sample of {purchases.n_users:,} users; see --max-purchases.")
    with comparing() as advance:
        evaluation = choices.evaluate_choices(purchases, settings.choices, seed=seed, progress=advance)
    output.write(evaluation, _show, choices_plots.calibration_plot, "The calibration plot is")


def _show(evaluation: Evaluation) -> None:
    out = console()
    out.print(
        f"{evaluation.purchases:,} purchases ({evaluation.declines:,} declines), {evaluation.items:,} items, "
        f"{evaluation.users:,} users.\n"
        f"Tested on {evaluation.test_purchases:,} purchases by {evaluation.test_users:,} users."
    )
    for count, note in (
        (evaluation.assumed_offers, "had no logged offer, so the category's known items were assumed"),
        (evaluation.outside_offers, "took an item that was not in the offer, so it was added"),
        (evaluation.unscored, "were held out but not scored: one option, or a category's first declines"),
    ):
        if count:
            out.print(f"{count:,} {note}.")
    scores = table(
        "Held-out purchases, with history frozen at the split",
        *("Method", "Accuracy", "Brier", "Log-likelihood", "Gain over MNL", "Zeros", "Calibration"),
    )
    for name, score in evaluation.methods.items():
        margin = f" ± {score.gain_interval[1] - score.gain:.3f}" if score.gain_interval else ""
        scores.add_row(
            name,
            *(f"{value:.3f}" for value in (score.accuracy, score.brier, score.log_likelihood)),
            "" if name == "mnl" else f"{score.gain:+.3f}{margin}",
            f"{score.zeros:.1%}",
            f"{score.calibration_error:.3f}",
        )
    out.print(scores)
    out.print("\n± is a 95% interval. Zeros are choices called impossible, scored as 1e-6.")
    found = "changes" if evaluation.strategy_matters else "was not found to change"
    out.print(
        f"Playing strategy {found} what users choose.\nThe best single method is {evaluation.best_single}."
    )
    out.print(f"The default, auto, is {evaluation.verdict}.", style="bold")
