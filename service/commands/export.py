"""`playstyle export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .common import (
    Advance,
    CommandError,
    ConfigOption,
    DataOption,
    console,
    load_settings,
    open_existing,
    progress_bar,
)

# Whoever names one of these expects that format, and would get JSON Lines.
_NOT_WRITTEN = (
    ".xlsx",
    ".xls",
    ".ods",
    ".zip",
    ".html",
    ".xml",
    ".arrow",
    ".feather",
    ".avro",
    ".zst",
    ".bz2",
)


class Subject(StrEnum):
    sessions = "sessions"
    purchases = "purchases"
    users = "users"
    strategies = "strategies"
    families = "families"
    rejects = "rejects"


def export(
    subject: Annotated[Subject, typer.Argument(help="What to export.")],
    data: DataOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Ends in .jsonl, .csv, .tsv (each with .gz) or .parquet."
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write out sessions, purchases, users, strategies, families or rejects.

    Without --out they go to standard output, as JSON Lines. It works beside a running service.
    """
    if out and out.suffix.lower() in _NOT_WRITTEN:
        raise CommandError(
            f"There is no {out.suffix} export. Use .csv, which spreadsheets open, .jsonl or .parquet."
        )
    settings = load_settings(config, data)
    database = open_existing(settings)
    if settings.role_file.exists():
        _check_role(subject, settings.role_file.read_text())
    from ..exports import Export, Exporter
    from ..writers import write_file, write_json_lines

    def exported(advance: Advance) -> Export:
        return getattr(Exporter(database, settings, advance), subject.value)()

    if out and str(out) != "-":
        with progress_bar("Exporting") as advance:
            write_file(out, *exported(advance))
    else:  # A bar would be drawn over rows that reach the terminal, directly or through a pipe.
        write_json_lines(sys.stdout.buffer, exported(lambda done, total: None).tables)
        sys.stdout.buffer.flush()


def _check_role(subject: Subject, role: str) -> None:
    """In a cluster the archive is with the refit role, and users' state with the others."""
    holder = "api" if subject == Subject.users else "refit"
    if subject not in (Subject.strategies, Subject.families) and role not in ("all", holder):
        raise CommandError(
            f"This data folder has the role {role}. Export {subject} from one with the role {holder} or all."
        )
    if subject == Subject.sessions and role == "refit":
        console(stderr=True).print("Open sessions are left out: the refit role holds published ones only.")
