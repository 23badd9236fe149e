"""The rule, on the times of single sessions."""

import numpy as np
import pytest

from playstyle.online.pace import FEWEST_ACTIONS, flag_sessions


def flagged(times_ms):
    times_ms = np.sort(times_ms).astype(np.int64)
    return bool(flag_sessions(times_ms - times_ms[0], np.array([0, len(times_ms)]))[0])


def times(*gaps_ms):
    return np.append(0, np.concatenate(gaps_ms)).cumsum()


def in_seconds(times_ms):
    return times_ms // 1000 * 1000


def steady(gap_ms, count):
    return np.full(count, gap_ms)


def person(rng, count, gap_ms=3000):
    return gap_ms * rng.lognormal(0, 0.8, count)


SCRIPTS = {
    "five a second": lambda rng: times(steady(200, 30)),
    "every two seconds, on the second": lambda rng: times(steady(2000, 30)),
    "every second, for long": lambda rng: times(steady(1000, 120)),
    "every second, by a fine clock": lambda rng: times(rng.normal(1000, 3, 30)),
    "every ten minutes or so": lambda rng: in_seconds(times(rng.uniform(500_000, 700_000, 30))),
    "jittered by half": lambda rng: times(rng.uniform(1000, 3000, 300)),
    "quick, and jittered by all": lambda rng: times(rng.uniform(0, 400, 600)),
    "a flood at random times": lambda rng: times(rng.exponential(5, 2000)),
    "five a second, in whole seconds": lambda rng: in_seconds(times(steady(200, 150)) + rng.integers(1000)),
    "three rows for each action": lambda rng: times(rng.normal(2000, 50, 60)).repeat(3),
    "with breaks": lambda rng: times(steady(200, 100), [900_000], steady(200, 100), [5000], steady(200, 100)),
    "started by a person": lambda rng: times(person(rng, 15, 10_000), steady(200, 400)),
}
PEOPLE = {
    "ordinary": lambda rng: times(person(rng, 200)),
    "quick, in whole seconds": lambda rng: in_seconds(times(person(rng, 900, 150))),
    "about one a second, in whole seconds": lambda rng: in_seconds(times(rng.uniform(250, 1750, 300))),
    "an expert": lambda rng: times(person(rng, 3000, 130)),
    "times made up a second apart": lambda rng: times(steady(1000, 90)),
    "one mailing": lambda rng: np.zeros(500),
    "a batch stamped on arrival": lambda rng: times(steady(1, 500)),
    "batches sent by a timer": lambda rng: times(steady(10_000, 60)).repeat(1 + rng.poisson(3, 61)),
    "a held key": lambda rng: times(person(rng, 5), steady(33, 600), person(rng, 5)),
    "a key held again and again": lambda rng: times(*[np.append(steady(33, 200), 2000)] * 20),
    "a burst of clicks": lambda rng: times(person(rng, 5), rng.normal(180, 15, 60), person(rng, 5)),
    "a few actions among heartbeats": lambda rng: np.append(
        times(steady(5000, 200)), rng.uniform(0, 1e6, 20)
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_is_flagged(name):
    assert all(flagged(SCRIPTS[name](np.random.default_rng(seed))) for seed in range(20))


@pytest.mark.parametrize("name", PEOPLE)
def test_a_person_is_not(name):
    assert not any(flagged(PEOPLE[name](np.random.default_rng(seed))) for seed in range(20))


def test_too_few_actions_show_nothing():
    assert flagged(times(steady(500, FEWEST_ACTIONS - 1)))
    assert not flagged(times(steady(500, FEWEST_ACTIONS - 2)))
    assert flag_sessions(np.zeros(1, np.int64), np.array([0, 0, 1])).tolist() == [False, False]
