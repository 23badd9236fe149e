import numpy as np

from playstyle.models.strategies import search
from playstyle.models.strategies.counts import Cells, Counts, occurring_keys
from playstyle.models.strategies.rows import first_order_prior
from playstyle.models.strategies.state import Corpus, Guess
from support.strategies import planted


def test_a_birth_that_has_just_failed_gets_no_more_passes_but_another_does(monkeypatch):
    sessions, rng = planted(1)[1], np.random.default_rng(0)
    cells = Cells(occurring_keys(sessions), len(sessions.actions))
    data = Counts.of(sessions, cells)
    start = Guess.pooled(data)
    searching = search.Search(Corpus.whole(data), first_order_prior(cells, learn=False), start, passes=100)
    searching.ascend(30)

    def passes_for(share):
        shares, known = np.array([1 - share, share]), searching.state.guess
        birth = Guess(known.counts * shares, shares, np.zeros(2, np.int64), known.firmness)
        monkeypatch.setattr(search, "split", lambda *_, **__: birth)
        monkeypatch.setattr(search, "recruit", lambda *_, **__: None)
        monkeypatch.setattr(search, "split_by_steps", lambda *_, **__: None)
        before = searching.passes_left
        assert not searching.grow(10, rng)
        return before - searching.passes_left

    assert passes_for(0.1) > 0
    assert passes_for(0.1001) == 0
    assert passes_for(0.2) > 0
