"""`playstyle simulate`: events of a game whose truth is known."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .common import (
    Advance,
    CommandError,
    ConfigOption,
    KafkaOption,
    TopicOption,
    console,
    load_settings,
    progress_bar,
)
from .send import UrlOption, delivering

DEFAULT_DAYS = 14
LIVE_ACTIVE = 100


def simulate(
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="A .jsonl or .jsonl.gz file; the truth is written beside it."),
    ] = None,
    users: Annotated[int, Option(help="Players in all.")] = 1000,
    active: Annotated[
        float | None,
        Option(
            help=f"Players in a session at a time.  [default: a session a day each; {LIVE_ACTIVE} if live]"
        ),
    ] = None,
    events: Annotated[int | None, Option(min=1, help="Stop after this many events.")] = None,
    days: Annotated[
        float | None, Option(min=0, help=f"Stop after this many days.  [default: {DEFAULT_DAYS}]")
    ] = None,
    strategies: Annotated[int, Option(help="Strategies before the patch, from 1 to 5.")] = 5,
    switch_rate: Annotated[float, Option(help="The chance at each session of a new favourite.")] = 0.01,
    patch_day: Annotated[float | None, Option(help="The day on which a patch brings a new strategy.")] = None,
    churn: Annotated[bool, Option("--churn", help="Let players join and leave.")] = False,
    join_days: Annotated[
        float | None, Option(help="With --churn, the days over which players join.  [default: as --days]")
    ] = None,
    scripted: Annotated[float, Option(help="The share of players that are scripts, from 0 to 1.")] = 0,
    event_ids: Annotated[bool, Option("--event-ids", help="Give each event an event_id.")] = False,
    repeat_dimensions: Annotated[
        bool,
        Option("--repeat-dimensions", help="Put the dimensions on every event, not only a session's first."),
    ] = False,
    live: Annotated[bool, Option("--live", help="Play in real time, from now until stopped.")] = False,
    seed: Annotated[int, Option(min=0, help="The same seed and options give the same events.")] = 0,
    url: UrlOption = None,
    kafka: KafkaOption = None,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Make events of a game with known strategies, a skin shop and an A/B test.

    They go to standard output, unless --out, --url or --kafka says otherwise.
    """
    from ..simulator import Scenario, Simulation, json_lines, json_records, truth_paths, write
    from ..simulator.simulation import DAY_MS

    if out and (url or kafka):
        raise CommandError("Give --out or a destination, not both. `playstyle send` sends a file.")
    if out and not out.name.endswith((".jsonl", ".jsonl.gz")):
        raise CommandError(f"{out}: the file's name must end in .jsonl or .jsonl.gz.")
    if live and (events or days is not None):
        raise CommandError("--live plays until it is stopped, so it takes neither --events nor --days.")
    if join_days is not None and not churn:
        raise CommandError("--join-days needs --churn. Without it, every player is there from the start.")
    if days and Scenario.start_ms + days * DAY_MS > time.time() * 1000:
        raise CommandError(f"The game begins on 2025-01-01, so {days:g} days would end in the future.")
    try:
        scenario = Scenario(
            users=users,
            active=min(users, LIVE_ACTIVE) if live and active is None else active,
            strategies=strategies,
            switch_rate=switch_rate,
            patch_day=patch_day,
            start_ms=int(time.time() * 1000) if live else Scenario.start_ms,
            seed=seed,
            churn=churn,
            scripted=scripted,
            join_days=max(1, days or DEFAULT_DAYS) if join_days is None else join_days,
        )
    except ValueError as error:
        raise CommandError(str(error)) from None
    simulation = Simulation(scenario)
    days = DEFAULT_DAYS if days is None and events is None else days
    tables = simulation.live() if live else simulation.run(events=events, days=days)

    def followed(advance: Advance) -> Iterator[Any]:
        done = 0
        for table in tables:
            yield table
            done += len(table)
            elapsed_days = (simulation.now_ms - scenario.start_ms) / DAY_MS
            advance(*((done, events) if events else (elapsed_days, None if live else days)))

    if out:
        with progress_bar("Simulating") as advance:
            count = write(
                out, scenario, followed(advance), event_ids=event_ids, repeat_dimensions=repeat_dimensions
            )
        parameters, sessions, players = truth_paths(out)
        console().print(
            f"Wrote {count:,} events to {out}, and the truth to {parameters}, {sessions} and {players}."
        )
    elif url or kafka or topic:
        settings = load_settings(config, options={"kafka.brokers": kafka, "kafka.topic": topic})
        with delivering(settings, url, kafka) as deliver:
            for table in tables:
                deliver(json_records(table, event_ids=event_ids, repeat_dimensions=repeat_dimensions))
    else:
        for table in tables:
            sys.stdout.buffer.write(
                json_lines(table, event_ids=event_ids, repeat_dimensions=repeat_dimensions)
            )
            sys.stdout.buffer.flush()
