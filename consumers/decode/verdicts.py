"""What has been found against the rows of a batch."""

from collections.abc import Iterable

import numpy as np

from .columns import Mask
from .errors import Refusal


class Verdicts:
    """Which rows are still good, and which lost a part. A row keeps the first reason of either kind."""

    def __init__(self, good: Mask) -> None:
        self.good = good
        self.problems: dict[int, Refusal] = {}
        self._trims: dict[int, str] = {}

    def refuse(self, rows: Mask, why: Refusal) -> None:
        if rows.any():
            self.refuse_each((row, why) for row in np.flatnonzero(rows & self.good).tolist())

    def refuse_each(self, problems: Iterable[tuple[int, Refusal]]) -> None:
        for row, why in problems:
            if self.good[row]:
                self.good[row] = False
                self.problems[row] = why

    def trim_each(self, causes: Iterable[tuple[int, str]]) -> None:
        self._trims = dict(causes) | self._trims

    @property
    def trimmed(self) -> dict[int, str]:
        """The causes, by row, for rows that are kept."""
        return {row: cause for row, cause in self._trims.items() if self.good[row]}
