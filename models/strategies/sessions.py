"""Sessions of whole users in flat arrays: the input of every strategy model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..ragged import check_offsets, offsets_of, owners, ranges, select_lists
from .local import Codes, Offsets


@dataclass(frozen=True, eq=False)
class Sessions:
    """Session j is `codes[session_offsets[j]:session_offsets[j + 1]]`, as indices into `actions`.

    User u has the sessions `user_offsets[u]:user_offsets[u + 1]`, oldest first. Code -1 is an action
    that is not in the vocabulary.
    """

    codes: Codes
    session_offsets: Offsets
    user_offsets: Offsets
    actions: tuple[str, ...]

    def __post_init__(self) -> None:
        for name, dtype in ("codes", np.int32), ("session_offsets", np.int64), ("user_offsets", np.int64):
            object.__setattr__(self, name, np.require(getattr(self, name), dtype, ["C", "W"]))
        object.__setattr__(self, "actions", tuple(self.actions))
        # Kernels do not check bounds, so this is the one place that does.
        check_offsets("session_offsets", self.session_offsets, len(self.codes))
        check_offsets("user_offsets", self.user_offsets, self.n_sessions)
        if len(self.codes) and not -1 <= self.codes.min() <= self.codes.max() < len(self.actions):
            raise ValueError(f"codes must index the {len(self.actions)} actions, or be -1")

    @classmethod
    def from_users(cls, users: Iterable[Iterable[Sequence[str]]]) -> Self:
        """From a list of users, each a list of sessions, each a list of action names."""
        vocabulary: dict[str, int] = {}
        codes: list[int] = []
        session_offsets, user_offsets = [0], [0]
        for user in users:
            for session in user:
                if isinstance(session, str):
                    raise TypeError(f"a session is a list of action names, not the string {session!r}")
                codes.extend(vocabulary.setdefault(str(action), len(vocabulary)) for action in session)
                session_offsets.append(len(codes))
            user_offsets.append(len(session_offsets) - 1)
        return cls(
            np.array(codes, np.int32), np.array(session_offsets), np.array(user_offsets), tuple(vocabulary)
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Sessions"]) -> Self:
        """The users of all parts, in order, over the union of their vocabularies."""
        actions = tuple(dict.fromkeys(action for part in parts for action in part.actions))
        none = np.empty(0, np.int32)
        return cls(
            np.concatenate([none, *(part.recode(actions).codes for part in parts)]),
            offsets_of(np.concatenate([none, *(part.lengths for part in parts)])),
            offsets_of(np.concatenate([none, *(part.sessions_per_user for part in parts)])),
            actions,
        )

    @property
    def n_sessions(self) -> int:
        return len(self.session_offsets) - 1

    @property
    def n_users(self) -> int:
        return len(self.user_offsets) - 1

    @property
    def lengths(self) -> Offsets:
        """[sessions]: the number of actions."""
        return np.diff(self.session_offsets)

    @property
    def steps(self) -> Offsets:
        """[sessions]: the number of transitions."""
        return np.maximum(self.lengths - 1, 0)

    @property
    def sessions_per_user(self) -> Offsets:
        return np.diff(self.user_offsets)

    @property
    def owners(self) -> Offsets:
        """[sessions]: the index of the user."""
        return owners(self.user_offsets)

    def to_users(self) -> list[list[list[str | None]]]:
        """The inverse of `from_users`. An action outside the vocabulary is None."""
        names = [*self.actions, None]
        sessions = [[names[code] for code in self.codes[a:b]] for a, b in pairwise(self.session_offsets)]
        return [sessions[a:b] for a, b in pairwise(self.user_offsets)]

    def recode(self, actions: Sequence[str], unknown: int = -1) -> "Sessions":
        """The same sessions over another vocabulary. An action that it lacks gets the code `unknown`."""
        if tuple(actions) == self.actions:
            return self
        index = {action: code for code, action in enumerate(actions)}
        table = np.array([*(index.get(action, unknown) for action in self.actions), -1], np.int32)
        return Sessions(table[self.codes], self.session_offsets, self.user_offsets, tuple(actions))

    def blocks(self, actions: int, sessions: int) -> Iterator["Sessions"]:
        """Runs of whole users, each of about this many actions or sessions, whichever is less."""
        filled = self.session_offsets[self.user_offsets] // actions + self.user_offsets // sessions
        cuts = np.union1d(np.flatnonzero(np.diff(filled)) + 1, [0, self.n_users])
        for first, end in pairwise(cuts):
            users = self.user_offsets[first : end + 1]
            offsets = self.session_offsets[users[0] : users[-1] + 1]
            codes = self.codes[offsets[0] : offsets[-1]]
            yield Sessions(codes, offsets - offsets[0], users - users[0], self.actions)

    def take_users(self, users: ArrayLike) -> "Sessions":
        """The users at these indices, or where this mask is true."""
        chosen = np.arange(self.n_users)[np.asarray(users) if np.size(users) else slice(0)]
        return self.take_sessions(*select_lists(self.user_offsets, chosen))

    def take_sessions(self, sessions: Offsets, user_offsets: Offsets) -> "Sessions":
        """The sessions at these indices, grouped into users anew."""
        lengths = self.lengths[sessions]
        codes = self.codes[ranges(self.session_offsets[sessions], lengths)]
        return Sessions(codes, offsets_of(lengths), user_offsets, self.actions)
