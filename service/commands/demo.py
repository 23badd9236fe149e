"""`playstyle demo`: the service, with a simulated game playing against it."""

from __future__ import annotations

import logging
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .common import CommandError, ConfigOption, HostOption, PortOption, console, load_settings, printable

if TYPE_CHECKING:
    from ..runtime import Runtime
    from ..settings import Settings
    from ..web.activity import Assignment
    from ..web.leaders import Leader

REFIT_SECONDS = 60
MARKER = "demo"  # A file that says that a data folder holds simulated players.


def demo(
    data: Annotated[
        Path | None,
        Option("--data", metavar="DIR", help="Keep the demo's data here.  [default: a temporary folder]"),
    ] = None,
    host: HostOption = None,
    port: PortOption = None,
    users: Annotated[int, Option(min=10, max=5000, help="Simulated players.")] = 600,
    seed: Annotated[int, Option(min=0, help="Seed of the simulation.")] = 0,
    config: ConfigOption = None,
) -> None:
    """Run the service on a simulated game: three weeks of history with a patch, then live play.

    It needs no broker. Ctrl-C stops it.
    """
    import msgspec

    console(stderr=True).print(
        "Starting. The first run compiles the models, so it takes longer than later ones."
    )
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="playstyle-demo-")))
        given = load_settings(config, folder, options={"http.host": host, "http.port": port})
        replace = msgspec.structs.replace
        # The simulator speaks the native format to an embedded engine, whatever is set for a real game.
        own = {name: type(getattr(given, name))() for name in ("intake", "kafka", "archive")}
        http = given.http if port is not None or _is_free(given) else replace(given.http, port=0)
        refit = replace(given.refit, period_seconds=min(given.refit.period_seconds, REFIT_SECONDS))
        _run(replace(given, role="all", http=http, refit=refit, **own), users, seed)


def _is_free(settings: Settings) -> bool:
    from ..http.server import listen
    from ..settings import SettingsError

    with suppress(SettingsError), listen(settings.http):
        return True
    return False


def _run(settings: Settings, users: int, seed: int) -> None:
    from ...storage.database import FILE_NAME
    from ..http.server import serve

    marker = settings.folder / MARKER
    if (settings.folder / FILE_NAME).exists() and not marker.exists():
        raise CommandError(f"{settings.folder} holds data that the demo did not make. Choose another --data.")
    settings.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    marker.touch()
    failures: list[Exception] = []

    def play(runtime: Runtime, url: str) -> None:
        try:
            _play(runtime, url, users, seed)
        except Exception as error:
            failures.append(error)
            signal.raise_signal(signal.SIGTERM)

    serve(settings, play)
    if failures:
        raise failures[0]


def _play(runtime: Runtime, url: str, users: int, seed: int) -> None:
    from ...consumers.decoded import Decoded
    from ...consumers.transport import UnavailableError
    from ..families import list_families
    from ..simulator.showcase import HISTORY_DAYS, Showcase

    out = console()
    resumed = runtime.transport.status().totals.users > 0
    game = Showcase(users, seed, resumed)
    out.print(f"\nOpen {url}\n", style="bold")
    version = printed = 0
    try:
        if not resumed:
            # One commit, so that the first model sees all of the history.
            history = Decoded.join([runtime.decoder.decode_body(body) for body in game.history()])
            accepted = runtime.transport.submit(history).result().accepted
            out.print(
                f"Played {HISTORY_DAYS} days of {users:,} players: {accepted:,} events. Fitting a model."
            )
        for body in game.live():
            runtime.transport.submit(runtime.decoder.decode_body(body, "demo")).result()
            if runtime.model.version != version:
                version = runtime.model.version
                names = ", ".join(map(printable, _name_strategies(runtime)))
                families = len(list_families(runtime.model))
                grouped = f", in {families} families" if families > 1 else ""
                out.print(
                    f"\nModel {version} found: {names}{grouped}.\n"
                    f"Watch them at {url}, or stop with Ctrl-C.\n",
                    style="bold",
                )
            latest = runtime.activity.assignments()[:1]
            if version and latest and latest[0].serial > printed:
                printed = latest[0].serial
                out.print(_in_words(latest[0], runtime), soft_wrap=True)
    except UnavailableError as error:
        logging.getLogger(__name__).info("The game has stopped: %s", error)


def _name_strategies(runtime: Runtime) -> tuple[str, ...]:
    """Do as a designer would: name the strategies that have no name yet."""
    from ..simulator.showcase import true_names

    if runtime.model.strategies:
        given = runtime.models.names()
        for strategy_id, name in true_names(runtime.model.strategies).items():
            if strategy_id not in given and name not in runtime.model.strategies.names:
                runtime.rename(strategy_id, name)
    return runtime.model.strategies.names if runtime.model.strategies else ()


def _in_words(change: Assignment, runtime: Runtime) -> str:
    from ...storage.models import names_in_use

    names = names_in_use(runtime.model)

    def belief(leader: Leader | None) -> str:
        if leader is None:
            return "unknown"
        return f"{printable(names.get(leader.id, leader.id))} ({leader.probability:.0%})"

    now = f"is playing as {belief(change.now.strategy)}" if change.now else "ended a session"
    return f"{printable(change.user_id):>6} {now:<34} usually {belief(change.usually.strategy)}"
