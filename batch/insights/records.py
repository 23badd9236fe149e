"""The stored summary. It holds no user's id; apart from a few example sessions, it holds only totals."""

from collections.abc import Sequence
from itertools import groupby, islice

import msgspec

from ...online.formats import check_format

FORMAT = 1
EXAMPLE_RUNS = 24


class Item(msgspec.Struct, frozen=True):
    name: str
    purchases: int
    offers: int  # Logged offers that held it.
    taken: int  # Of those, the ones from which it was bought.
    lift: float | None = None  # For a strategy: the item's share of its purchases, over that among all.


class Shop(msgspec.Struct, frozen=True):
    purchases: int = 0  # Without the declines.
    declines: int = 0
    items: tuple[Item, ...] = ()


class Example(msgspec.Struct, frozen=True):
    actions: int
    runs: tuple[tuple[str, int], ...]  # The session's beginning: each action, and how many times in a row.

    @staticmethod
    def of(actions: Sequence[str]) -> "Example":
        runs = ((name, sum(1 for _ in run)) for name, run in groupby(actions))
        return Example(len(actions), tuple(islice(runs, EXAMPLE_RUNS)))


class Profile(msgspec.Struct, frozen=True):
    """The sessions that lead with one strategy or family, or all sessions. Automated play is left out."""

    sessions: int
    users: int  # With at least one such session.
    median_actions: float | None
    median_seconds: float | None
    # Of the sessions that ended that long before the data does: the share after which the user came back.
    return_day: float | None
    return_week: float | None
    shop: Shop
    examples: tuple[Example, ...] = ()


class Moves(msgspec.Struct, frozen=True):
    """Users by their commonest strategy in the periods before and after the start of period `split`."""

    split: int
    reach: int  # Periods on each side, at most.
    flows: list[tuple[int, int, int]]  # Series before, series after, users. -1: did not play.


class Timeline(msgspec.Struct, frozen=True):
    start_ms: int
    period_ms: int
    series: list[
        str | None
    ]  # Of strategies, or of families. None stands for all the smaller strategies together.
    sessions: list[list[int]]  # For each period, for each series.
    moves: list[Moves]
    sharpest_split: int | None  # Where the shares changed most.


class Insights(msgspec.Struct, frozen=True):
    model_version: int
    computed_ms: int
    sampled: bool  # Whether the archive held more users than were read.
    users: int
    actions: int
    first_ms: int | None
    last_ms: int | None
    overall: Profile  # Its count of sessions and its shop do include automated play.
    strategies: dict[str, Profile]
    timeline: Timeline | None
    families: dict[str, Profile] = {}
    family_timeline: Timeline | None = None
    automated: int | None = None  # Sessions that were flagged. None if the release did not look.
    # The `user_key` behind each profile's examples, so that an erasure can find them. Never served.
    example_owners: dict[str, list[int]] = {}
    format: int = FORMAT


class _Header(msgspec.Struct):
    format: int


def decode(stored: bytes) -> Insights:
    check_format("The summary of strategies", msgspec.json.decode(stored, type=_Header).format, FORMAT)
    return msgspec.json.decode(stored, type=Insights)
