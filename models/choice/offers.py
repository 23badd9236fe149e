"""Purchases as every model sees them: complete offers, in a catalogue's codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compiled import kernel
from ..ragged import owners, select_lists, spans
from .choices import MAX_HISTORY

DECLINE = 0  # The item code of taking nothing.
POOLED = 0  # The category code of a purchase with none.
BLOCK_ENTRIES = 1 << 18


@dataclass(frozen=True, eq=False)
class Offers:
    """N offers to U users, with E options in all. No offer is empty or holds an option twice."""

    items: np.ndarray  # int32[E]
    features: np.ndarray  # float32[E, F], standardised
    offsets: np.ndarray  # int64[N + 1]
    chosen: np.ndarray  # int32[N], a position in the offer; -1 for a decline where the catalogue has none
    category: np.ndarray  # int32[N]
    assumed: np.ndarray  # bool[N]: the offer was not logged
    user_offsets: np.ndarray  # int64[U + 1]
    strategies: np.ndarray  # float[U, K]

    def __len__(self) -> int:
        return len(self.chosen)

    @property
    def n_users(self) -> int:
        return len(self.user_offsets) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def picked(self) -> np.ndarray:
        """The entry that was chosen from each offer."""
        return self.offsets[:-1] + self.chosen

    @cached_property
    def users(self) -> np.ndarray:
        """The user of each offer."""
        return owners(self.user_offsets)

    @property
    def informative(self) -> np.ndarray:
        """Whether each offer left a choice, and that choice is one of its options."""
        return (self.sizes > 1) & (self.chosen >= 0)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat each offer's value for each of its options."""
        return np.repeat(values, self.sizes, axis=0)

    def held_out(self, cut: np.ndarray) -> np.ndarray:
        """Whether each offer comes after its user's first `cut`."""
        return np.arange(len(self)) >= (self.user_offsets[:-1] + cut)[self.users]

    def take(self, rows: np.ndarray) -> "Offers":
        """Some offers, in rising order, as if one user had made them all."""
        return self._take(rows, np.array([0, len(rows)]), self.strategies[:1])

    def window(self, users: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> "Offers":
        """Of each of some users, the offers from a start up to a stop, counted from that user's first."""
        first, end = self.user_offsets[users], self.user_offsets[users + 1]
        rows, user_offsets = spans(np.clip(first + starts, first, end), np.clip(first + stops, first, end))
        return self._take(rows, user_offsets, self.strategies[users])

    def around(self, users: np.ndarray, cut: np.ndarray, ahead: np.ndarray) -> tuple["Offers", np.ndarray]:
        """The history that is kept at these users' cuts, the next `ahead` offers, and the cuts in that."""
        return self.window(users, cut - MAX_HISTORY, cut + ahead), np.minimum(cut, MAX_HISTORY)

    def blocks(self) -> list["Offers"]:
        """Views of consecutive offers, small enough that arrays over their options stay in the cache."""
        bounds = np.unique(np.searchsorted(self.offsets, np.arange(0, self.offsets[-1], BLOCK_ENTRIES)))
        blocks = []
        for start, stop in zip(bounds, [*bounds[1:], len(self)], strict=False):
            rows, entries = slice(start, stop), slice(self.offsets[start], self.offsets[stop])
            blocks.append(
                Offers(
                    self.items[entries],
                    self.features[entries],
                    self.offsets[start : stop + 1] - entries.start,
                    self.chosen[rows],
                    self.category[rows],
                    self.assumed[rows],
                    np.array([0, stop - start]),
                    self.strategies[:1],
                )
            )
        return [block for block in blocks if len(block)]

    def _take(self, rows: np.ndarray, user_offsets: np.ndarray, strategies: np.ndarray) -> "Offers":
        entries, offsets = select_lists(self.offsets, rows)
        return Offers(
            self.items[entries],
            self.features[entries],
            offsets,
            self.chosen[rows],
            self.category[rows],
            self.assumed[rows],
            user_offsets,
            strategies,
        )


@kernel
def complete_offers(
    offered: np.ndarray,
    offer_offsets: np.ndarray,
    taken: np.ndarray,
    user_offsets: np.ndarray,
    category: np.ndarray,
    declines: np.ndarray,
    members: np.ndarray,
    member_offsets: np.ndarray,
    once: np.ndarray,
    width: int,
    rng: np.random.Generator,
    last_row: np.ndarray,
    owner: np.ndarray,
    items: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill the last four arrays. `sources` gives the logged entry behind each option, or -1.

    `last_row` and `owner` are scratch space by item, filled with -1. `members` is shuffled in place.
    """
    end = 0
    for user in range(len(user_offsets) - 1):
        for row in range(user_offsets[user], user_offsets[user + 1]):
            start, item, group = end, taken[row], category[row]
            logged = offer_offsets[row + 1] > offer_offsets[row]
            for entry in range(offer_offsets[row], offer_offsets[row + 1]):
                if last_row[offered[entry]] != row:
                    last_row[offered[entry]] = row
                    items[end], sources[end] = offered[entry], entry
                    end += 1
            if item != DECLINE and last_row[item] != row:
                items[end], sources[end] = item, -1
                end += 1
            if not logged and item != DECLINE:
                # A uniform sample of the other options leaves MNL's estimates consistent (McFadden 1978).
                place, stop = member_offsets[group], member_offsets[group + 1]
                while place < stop and end - start < width:
                    drawn = place + int(rng.random() * (stop - place))
                    other = members[drawn]
                    members[drawn], members[place] = members[place], other
                    place += 1
                    if other != item and not (once[other] and owner[other] == user):
                        items[end], sources[end] = other, -1
                        end += 1
            if end == start or (logged and declines[group]):
                items[end], sources[end] = DECLINE, -1
                end += 1
            chosen[row] = -1
            for entry in range(start, end):
                if items[entry] == item:
                    chosen[row] = entry - start
            owner[item] = user
            offsets[row + 1] = end
