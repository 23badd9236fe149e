"""The `playstyle` command."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from .commands import models
from .commands.common import CommandError
from .commands.demo import demo
from .commands.evaluate_choices import evaluate_choices
from .commands.evaluate_strategies import evaluate_strategies
from .commands.export import export
from .commands.forget import forget
from .commands.ingest import analyze, ingest
from .commands.refit import refit
from .commands.run import run
from .commands.send import send
from .commands.simulate import simulate

# Plain help: Rich's takes longer to import than everything else here together.
app = typer.Typer(
    name="playstyle",
    help="Live playing strategies and choice predictions from a game's telemetry.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
evaluate = typer.Typer(help="Compare the models on your own data.", no_args_is_help=True)

for command in (demo, run, analyze, ingest, refit, export, forget, simulate, send):
    app.command()(command)
app.add_typer(models.app, name="models")
evaluate.command("strategies")(evaluate_strategies)
evaluate.command("choices")(evaluate_choices)
app.add_typer(evaluate, name="evaluate")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"playstyle {version('playstyle')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("playstyle").setLevel(logging.INFO)


def _expected_errors() -> tuple[type[Exception], ...]:
    """Errors whose message is all that a user needs. Any other is a defect, and keeps its traceback."""
    import sqlite3

    from ..batch.job import RefitError
    from ..consumers.decode.errors import IntakeError
    from ..consumers.kafka.client.clients import SetupError
    from ..consumers.transport import UnavailableError
    from ..online.formats import FormatError
    from ..storage.lock import FolderError
    from ..storage.models import ModelError
    from .settings import SettingsError

    ours = (SettingsError, IntakeError, FolderError, FormatError, RefitError, ModelError, SetupError)
    return *ours, UnavailableError, sqlite3.DatabaseError


def main() -> None:
    # Arrow's own allocator holds on to what it frees, where numpy and Python cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The work is spread over our own threads and processes; BLAS's idle threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many lasting objects. Searching them for cycles, on the way and at exit, is waste.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        if not isinstance(error, CommandError | OSError) and not isinstance(error, _expected_errors()):
            raise
        about_a_file = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        typer.echo(f"Error: {about_a_file or error}", err=True)
        sys.exit(1)
