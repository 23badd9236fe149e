"""The search for the number of strategies: coordinate ascent, and moves that are kept if the bound rises."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .births import recruit, split, split_by_steps
from .local import Floats
from .pruning import delete, merge, promising_deletes, promising_merges, ranked_merges
from .rows import RowPrior
from .state import Corpus, FitState, Guess, step

TOLERANCE = 2e-5  # A step that raises the bound by less than this fraction has converged.
PATIENCE = 2  # Rounds in a row with no accepted move that end the search.
FAILED_DELETES = 3  # In one round.
SAME_BIRTH = 0.02  # Two births whose counts differ by less than this fraction are one and the same.
FEW = 3  # Strategies: too few to tell how much strategies differ.


class Search:
    """Holds the best state so far. `bounds` lists the bound of each state that was taken."""

    def __init__(self, corpus: Corpus, rows: RowPrior, start: Guess, *, passes: int) -> None:
        """`passes` limits the passes over the corpus. The first is made here."""
        self.state: FitState = step(corpus, rows.learn(start.counts, rounds=6), start, loose=True)
        self.bounds = [self.state.bound]
        self.passes_left = passes - 1
        self._pace = np.inf  # What the last plain step gained.
        self._refuted: list[tuple[RowPrior, Floats]] = []  # Births that failed against this very state.

    def run(self, max_strategies: int, rng: np.random.Generator) -> bool:
        """Search until no move helps, or the passes run out. Returns whether it was the former."""
        self.ascend(3)
        idle = 0
        while idle < PATIENCE and self.passes_left > 0:
            grown = self.grow(max_strategies, rng)
            if not grown:
                self.ascend(30)
            # Births are random and worth a second try. Deletes are not.
            moved = self.merge() or grown or (idle == 0 and self.delete())
            idle = 0 if moved else idle + 1
        return idle >= PATIENCE

    def ascend(self, steps: int) -> None:
        """Plain steps, until they converge."""
        for _ in range(steps):
            before = self.state.bound
            if self._pace < TOLERANCE * abs(before) or self.passes_left <= 0:
                return
            self._attempt(self.state.guess, self.state.rows, tries=1)
            self._pace = self.state.bound - before

    def grow(self, max_strategies: int, rng: np.random.Generator) -> bool:
        """Take the first kind of birth that helps."""
        for propose in split, recruit, split_by_steps:
            # A prior learnt from few strategies says that they hardly differ, and hides the births that
            # would refute it.
            firm = self.state.rows
            for rows in (firm, firm.weakened()) if self.state.size <= FEW else (firm,):
                guess = self._within(max_strategies, partial(propose, self.state, rows, rng=rng))
                if guess and self._try_birth(guess, rows):
                    self.ascend(1)
                    return True
        return False

    def merge(self) -> bool:
        moved = False
        while pairs := promising_merges(self.state):
            if not self._attempt(merge(self.state.guess, pairs), self.state.rows):
                break
            moved = True
        return moved

    def delete(self) -> bool:
        moved, failures = False, 0
        while failures < min(len(candidates := promising_deletes(self.state)), FAILED_DELETES):
            if self._attempt(delete(self.state.guess, candidates[failures]), self.state.rows, loose=True):
                moved = True
            else:
                failures += 1
        return moved

    def _try_birth(self, guess: Guess, rows: RowPrior) -> bool:
        """One that has just failed is not given more passes to fail again."""
        born = guess.counts[:, self.state.size :]
        for known_rows, known in self._refuted:
            alike = known_rows is rows and known.shape == born.shape
            if alike and np.abs(known - born).sum() < SAME_BIRTH * born.sum():
                return False
        self._refuted.append((rows, born))
        # A birth's steps also carry on the ascent, which must not be taken for its merit.
        margin = min(self._pace, TOLERANCE * abs(self.state.bound))
        return self._attempt(guess, rows, loose=True, margin=margin)

    def _within(self, limit: int, propose: Callable[[int], Guess | None]) -> Guess | None:
        """Births for the room that is left. At the limit, one birth in exchange for the cheapest merge."""
        if self.passes_left <= 0:
            return None
        if self.state.size < limit:
            return propose(limit - self.state.size)
        merges = ranked_merges(self.state)
        guess = propose(1) if merges else None
        return guess and merge(guess, [merges[0][1:]])

    def _attempt(
        self, guess: Guess, rows: RowPrior, *, loose: bool = False, tries: int = 3, margin: float = 0.0
    ) -> bool:
        """Step from the guess, and take the result as soon as it beats the best state by the margin."""
        goal, last = self.state.bound + margin, -np.inf
        for left in reversed(range(min(tries, self.passes_left))):
            self.passes_left -= 1
            trial = step(self.state.corpus, rows, guess, loose=loose)
            if trial.bound > goal:
                self.state, self._pace, self._refuted = trial, np.inf, []
                self.bounds.append(trial.bound)
                return True
            if left == 0 or trial.bound + left * (trial.bound - last) < goal:
                break  # It would not catch up even at this pace.
            guess, rows, last, loose = trial.guess, trial.rows, trial.bound, False
        return False
