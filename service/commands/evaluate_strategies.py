"""`playstyle evaluate strategies`: the paper's comparison of strategy models, on the user's own events."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, FilesArgument, FormatOption, SeedOption, console, load_settings
from .evaluation import JsonOption, Output, archived, comparing, table

if TYPE_CHECKING:
    from ...batch.evaluation.strategies_results import Evaluation
    from ...models.strategies.sessions import Sessions
    from ...storage.archive.archive import View

DEFAULT_PLOTS = Path("strategy-plots.svg")


def evaluate_strategies(
    files: FilesArgument,
    splits: Annotated[
        int, typer.Option(min=1, max=1000, help="Random splits of the users. The paper has 50.")
    ] = 10,
    order: Annotated[int, typer.Option(min=1, max=4, help="Also compare chains of this order.")] = 2,
    max_sessions: Annotated[
        int, typer.Option(min=100, help="Sample users down to about this many sessions.")
    ] = 20_000,
    plots: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"The figures, in SVG.  [default: {DEFAULT_PLOTS}; none with --json]"
        ),
    ] = None,
    json: JsonOption = False,
    seed: SeedOption = None,
    format: FormatOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare strategy models by how well they predict held-out users."""
    from ...batch.evaluation import strategies, strategies_plots

    settings = load_settings(config, format=format, options={"refit.seed": seed})
    output, seed = Output.of(json, plots, DEFAULT_PLOTS), settings.refit.seed
    with archived(files, settings, "sessions") as view:
        sessions = _read_sessions(view, max_sessions)
    with comparing() as advance:
        evaluation = strategies.evaluate_strategies(
            sessions, settings.strategies, splits=splits, order=order, seed=seed, progress=advance
        )
    output.write(evaluation, _show, strategies_plots.plots, "The figures are")


def _read_sessions(view: View, limit: int) -> Sessions:
    from ...models.strategies.sessions import Sessions
    from ...online.automated import PACE_COLUMNS, shapes_strategies
    from ...online.model_inputs import to_pooled_sessions

    total = view.rows("sessions")
    parts = view.parts("sessions", fraction=limit / max(total, 1))
    tables = (part.read(["actions", *PACE_COLUMNS]) for part in parts)
    sessions = Sessions.concatenate(
        [to_pooled_sessions(each.filter(shapes_strategies(each))) for each in tables]
    )
    if total > limit:
        console(stderr=True).print(f"Using a sample of {sessions.n_users:,} users; see --max-sessions.")
    return sessions


def _show(evaluation: Evaluation) -> None:
    from statistics import median

    from ...batch.evaluation.strategies_results import title

    out = console()
    out.print(
        f"{evaluation.users:,} users, {evaluation.sessions:,} sessions, "
        f"{evaluation.actions:,} distinct actions; {evaluation.splits} splits."
    )
    rows = table(
        "Held-out perplexity (lower is better), and gain over the global chain",
        *("Model", "Strategies", "Paper's rule", "Mixture", "Gain"),
    )
    for name, model in evaluation.models.items():
        scores = [f"{score.perplexity:.3f} ± {score.deviation:.3f}" for score in model.scores.values()]
        rows.add_row(
            title(name), f"{median(model.strategies):g}", *scores, f"{model.scores['mixture'].gain:.1%}"
        )
    out.print(rows)
    for name, model in evaluation.models.items():
        if model.unconverged:
            out.print(f"{title(name)} reached its limit of iterations on {model.unconverged} of the splits.")

    rows = table(
        "Paired one-sided Wilcoxon tests: p that the first is no better", "Models", "Paper's rule", "Mixture"
    )
    for test in evaluation.comparisons:
        rows.add_row(
            f"{title(test.model)} / {title(test.against)}", *(f"{p:.2g}" for p in test.p_values.values())
        )
    out.print(rows)

    rows = table("Log Bayes factors: differences of bounds, above 0 for the first", "Models", "Nats")
    for factor in evaluation.bayes_factors:
        rows.add_row(
            f"{title(factor.model)} / {title(factor.against)}",
            f"{factor.log_factor:,.0f} ± {factor.deviation:,.0f}",
        )
    out.print(rows)

    rows = table("Fitted to all users", "Model", "Strategies", "Of one user", "Subpopulations", "Largest")
    for name, found in evaluation.populations.items():
        counts = (
            found.strategies,
            found.single_user_strategies,
            found.subpopulations,
            found.largest_subpopulation,
        )
        rows.add_row(title(name), *(f"{count:,}" for count in counts))
    out.print(rows)
