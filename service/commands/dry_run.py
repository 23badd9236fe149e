"""`ingest --dry-run`: what the settings make of a sample of some files. Nothing is kept."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ...consumers.decode.decoder import Decoder
from ...consumers.decoded import Decoded
from ...consumers.embedded.engine import EmbeddedEngine
from ...consumers.files.chunks import read_files
from ...online.counts import Counts
from ...online.schema import PURCHASES, SESSIONS
from ...storage.archive.archive import Archive
from ...storage.database import Database
from ...storage.models import ModelStore
from ..settings import Settings
from .common import CommandError, console, outcomes_in_words, printable

SAMPLE_RECORDS = 100_000
_SHOWN = 15


@dataclass(frozen=True)
class _Outcome:
    counts: Counts
    users: int
    sessions: pa.Table
    purchases: pa.Table


def dry_run(files: Sequence[Path], settings: Settings) -> None:
    """Print the summary. Fails, as `ingest` would, if a file in the sample gives nothing."""
    chunks = read_files(files, Decoder(settings.intake), chunk_events=SAMPLE_RECORDS)
    chunk = next(chunks)
    chunks.close()
    sample = chunk.decoded
    if len(sample.events):
        outcome = _through_engine(sample, settings)
        partial = outcome.counts.received >= SAMPLE_RECORDS or chunk.done < (chunk.total or 0)
        _show_counts(outcome, partial)
        _show_actions(outcome.sessions, settings.strategies.max_actions)
        _show_purchases(outcome.purchases)
        _show_rejects(sample)
    if chunk.failures:
        raise CommandError("\n".join(chunk.failures))


def _through_engine(sample: Decoded, settings: Settings) -> _Outcome:
    with tempfile.TemporaryDirectory(prefix="playstyle-", ignore_cleanup_errors=True) as folder:
        database = Database(Path(folder))
        archive = Archive(database)  # Not the user's settings, which may name a bucket.
        with EmbeddedEngine(archive, ModelStore(database), settings.sessions) as engine:
            counts = engine.commit(sample).counts
            engine.close_sessions()
            users = engine.shard.totals.users
        with archive.snapshot("sessions", "purchases") as view:
            sessions = pa.concat_tables([SESSIONS.empty_table(), *view.tables("sessions")])
            purchases = pa.concat_tables([PURCHASES.empty_table(), *view.tables("purchases")])
    return _Outcome(counts, users, sessions, purchases)


def _show_counts(outcome: _Outcome, partial: bool) -> None:
    counts, out = outcome.counts, console()
    out.print(
        f"Dry run on {'the first' if partial else 'all'} {counts.received:,} events. Nothing was stored."
    )
    out.print(outcomes_in_words(counts))
    out.print(
        f"{outcome.users:,} users, {len(outcome.sessions):,} sessions, {len(outcome.purchases):,} purchases"
    )
    starts = [*outcome.sessions["start"].to_pylist(), *outcome.purchases["timestamp"].to_pylist()]
    ends = [*outcome.sessions["end"].to_pylist(), *outcome.purchases["timestamp"].to_pylist()]
    if times := [time for time in starts + ends if time]:
        out.print(f"From {min(times):%Y-%m-%d %H:%M:%S} to {max(times):%Y-%m-%d %H:%M:%S} UTC")


def _show_actions(sessions: pa.Table, most: int) -> None:
    if not len(sessions):
        return
    plays = [actions or [] for actions in sessions["actions"].to_pylist()]
    actions = Counter(action for play in plays for action in play)
    _show_commonest(f"Commonest actions, of {len(actions):,}", actions)
    if len(actions) > most:
        console().print(
            f'A model keeps {most} actions and pools the rare ones as "other". To group them, '
            "set intake.mapping.rename."
        )
    median = sorted(range(len(plays)), key=lambda row: len(plays[row]))[len(plays) // 2]
    play, user = plays[median], sessions["user_id"][median].as_py()
    console().print(f"\nA session of median length, {len(play):,} actions of user {printable(user)}")
    shown = printable(", ".join(map(str, play[:_SHOWN]))) + (", ..." if len(play) > _SHOWN else "")
    console().print(f"  {shown}")


def _show_purchases(purchases: pa.Table) -> None:
    if not len(purchases):
        return
    items = Counter(filter(None, purchases["item"].to_pylist()))
    _show_commonest(f"Commonest items bought, of {len(items):,}", items)
    console().print(
        f"  {purchases['item'].null_count:,} declines, "
        f"{purchases['offered'].null_count:,} purchases with no logged offer"
    )
    pairs = zip(purchases["item"].to_pylist(), purchases["offered"].to_pylist(), strict=True)
    if outside := [item for item, offered in pairs if item and offered and item not in offered]:
        console().print(
            f"  {len(outside):,} of an item that is not in its offer, such as {printable(outside[0])}"
        )


def _show_commonest(title: str, counts: Counter[str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right")
    table.add_column(justify="right")
    table.add_column(overflow="fold")
    for name, count in counts.most_common(_SHOWN):
        table.add_row(f"{count:,}", f"{count / counts.total():.1%}", Text(printable(name)))
    console().print(f"\n{title}")
    console().print(Padding.indent(table, 2))


def _show_rejects(sample: Decoded) -> None:
    examples = {reject.reason: reject for reject in reversed(sample.rejects)}
    for reason, count in Counter(reject.reason for reject in sample.rejects).most_common():
        example = examples[reason]
        console().print(f"\n{count:,} rejected as {reason}")
        for line in (f"{example.source}: {example.detail}", example.raw[:200]):
            console().print(f"  {printable(line)}", soft_wrap=True)
