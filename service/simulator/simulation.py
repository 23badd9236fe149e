"""A population that plays the game. All players who are due take their next step at once, as arrays."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from . import outcomes, scripts, shop
from .game import ACTIONS, ADOPTION, STRATEGIES, TRADER
from .log import END, NEVER, PURCHASE, Steps, event_table

DAY_MS = 86_400_000
MAX_USERS = 10_000_000
MAX_JOIN_DAYS = 3650

_MIN_ACTIONS = 4
_RESTING = -1
_CHUNK_EVENTS = 250_000
_MEAN_ACTIONS = np.array([strategy.mean_actions for strategy in STRATEGIES])
_OPENINGS = np.array([ACTIONS.index(name) for name in ("view_yoshi", "view_map", "view_plantation")])


@dataclass(frozen=True)
class Scenario:
    """Who plays, and what happens to them. The same scenario gives the same events."""

    users: int = 1000
    active: float | None = None  # Users in a session at a time, on average. Default: a session a day each.
    strategies: int = 5  # Before the patch, which adds one.
    loyalty: float = 0.85  # The chance that a session follows the user's favourite, not their second.
    switch_rate: float = 0.01  # The chance, at each session, that the user finds a new favourite.
    shop_rate: float = 0.5  # The chance that a session ends with an offer.
    patch_day: float | None = None  # Days after the start.
    action_seconds: float = 4.0  # Between two actions, on average.
    start_ms: int = 1_735_689_600_000  # 2025-01-01: the service refuses events from the future.
    seed: int = 0
    churn: bool = (
        False  # Whether users join and leave. `active` is then what it would be with all of them in.
    )
    join_days: float = 14  # With churn, users join at an even rate over this many days.
    scripted: float = 0.0  # The share of users that are scripts.

    def __post_init__(self) -> None:
        if not 1 <= self.users <= MAX_USERS:
            raise ValueError(f"users must be from 1 to {MAX_USERS:,}, not {self.users:,}.")
        if self.active is not None and not 0 < self.active <= self.users:
            raise ValueError(
                f"active must be above 0 and at most users ({self.users:,}), not {self.active:g}."
            )
        if not 1 <= self.strategies <= TRADER:
            raise ValueError(f"strategies must be from 1 to {TRADER}, not {self.strategies}.")
        for name in ("loyalty", "switch_rate", "shop_rate", "scripted"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        if not self.action_seconds >= 0.001:
            raise ValueError(f"action_seconds must be at least 0.001, not {self.action_seconds}.")
        if self.patch_day is not None and not self.patch_day >= 0:
            raise ValueError(f"patch_day must be 0 or more, not {self.patch_day}.")
        if not 1 <= self.join_days <= MAX_JOIN_DAYS:
            raise ValueError(f"join_days must be from 1 to {MAX_JOIN_DAYS:,}, not {self.join_days:g}.")


class Simulation:
    """Makes a scenario's events in time order, as tables of `log.event_table`.

    >>> from playstyle.service.simulator import Scenario, Simulation
    >>> sum(len(events) for events in Simulation(Scenario(users=50)).run(events=2000))
    2000
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.now_ms = scenario.start_ms
        self._rng = rng = np.random.default_rng(scenario.seed)
        # Streams of their own, so that a seed's play and choices do not depend on what is drawn from these.
        groups_rng, self._results_rng, self._churn_rng, self._script_rng = rng.spawn(4)
        users = scenario.users
        popularity = np.array([strategy.popularity for strategy in STRATEGIES[: scenario.strategies]])
        self._popularity = popularity / popularity.sum()
        self._cumulative = np.cumsum([strategy.transitions for strategy in STRATEGIES], axis=2)[..., :-1]
        days = scenario.patch_day
        self._patch_ms = np.inf if days is None else scenario.start_ms + days * DAY_MS

        self._favourite = self._draw_strategies(users)
        self._second = self._draw_strategies(users)
        self._taste = shop.PERSONAL_TASTE * rng.standard_normal((users, len(shop.SKINS)), np.float32)
        eagerness = np.array([strategy.eagerness for strategy in STRATEGIES])
        self._eagerness = eagerness[self._favourite] * rng.lognormal(0, 0.7, users)
        self._saw_patch = np.zeros(users, bool)
        self._platform = outcomes.assign(outcomes.PLATFORMS, users, groups_rng)
        self._arm = outcomes.assign(outcomes.ARMS, users, groups_rng)
        self._leaves_ms = np.full(users, NEVER)
        self._script = scripts.assign(scenario.scripted, users, self._script_rng)

        self._due_ms = np.zeros(users, np.int64)
        self._last = np.full(users, _RESTING, np.int8)
        self._actions_to_come = np.zeros(users, np.int32)  # In the session.
        self._strategy = np.zeros(users, np.int8)
        self._sessions = np.zeros(users, np.int32)
        self._emitted = np.zeros(users, np.int32)
        daily = users * _MEAN_ACTIONS.mean() * scenario.action_seconds * 1000 / DAY_MS
        self._joining = 0.0  # Users in their first session at a time.
        if scenario.churn:
            self._due_ms += scenario.start_ms + self._churn_rng.integers(
                round(scenario.join_days * DAY_MS), size=users
            )
            self._joining = daily / scenario.join_days
        self.set_pace(scenario.active or min(daily, users), scenario.action_seconds)

    def set_pace(self, active: float, action_seconds: float) -> None:
        """From now on, have about `active` users in a session at a time."""
        self._active, self._action_ms = active, action_seconds * 1000
        # Each user plays for a part of the time that follows their eagerness, and cannot pass the whole.
        low, high = 0.0, 1 / self._eagerness.min()
        for _ in range(50):
            middle = (low + high) / 2
            enough = np.minimum(middle * self._eagerness, 1).sum() >= active
            low, high = (low, middle) if enough else (middle, high)
        self._duty = np.minimum(high * self._eagerness, 1)
        present = (self._sessions > 0) & (self._due_ms < NEVER) if self.scenario.churn else True
        resting = np.flatnonzero((self._last == _RESTING) & present)
        playing = self._rng.random(len(resting)) < self._duty[resting]
        self._due_ms[resting] = self.now_ms + np.where(playing, self._pause(resting), self._rest(resting))

    def advance(self, until_ms: int) -> pa.Table:
        """Every event from `now_ms` up to, and not including, `until_ms`."""
        steps: list[Steps] = []
        due = np.flatnonzero(self._due_ms < until_ms)
        while len(due):
            steps.append(self._step(due))
            due = due[self._due_ms[due] < until_ms]
        self.now_ms = max(self.now_ms, until_ms)
        joined = Steps.in_time_order(steps)
        buying = joined.event == PURCHASE
        liking = shop.WEIGHTS[joined.favourite[buying]] + self._taste[joined.user[buying]]
        ends = joined.event == END
        results = outcomes.results(joined.strategy[ends], joined.arm[ends], self._results_rng)
        return event_table(joined, shop.visit(liking, self._rng), results)

    def run(self, *, events: int | None = None, days: float | None = None) -> Iterator[pa.Table]:
        """Tables of bounded size, up to that many events or days, or until every user has left."""
        if events is None and days is None:
            raise ValueError("Give a number of events or of days.")
        end_ms = np.inf if days is None else self.now_ms + round(days * DAY_MS)
        left = np.inf if events is None else events
        while left > 0 and self.now_ms < end_ms and self._due_ms.min() < NEVER:
            span_ms = 1 + self._time_for(min(_CHUNK_EVENTS, 1.05 * left + 100))
            table = self.advance(int(min(self.now_ms + span_ms, end_ms)))
            table = table.slice(0, int(min(left, len(table))))
            left -= len(table)
            yield table

    def live(
        self,
        tick_seconds: float = 0.25,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], object] = time.sleep,
    ) -> Iterator[pa.Table]:
        """Without end, the events of each tick as the clock passes them."""
        while True:
            sleep(max(0, self.now_ms / 1000 + tick_seconds - clock()))
            # After a stall, catch up in tables of bounded size.
            furthest_ms = self.now_ms + 1 + self._time_for(_CHUNK_EVENTS)
            yield self.advance(int(min(clock() * 1000, furthest_ms)))

    def _time_for(self, events: float) -> float:
        """The milliseconds in which about that many events happen, or fewer."""
        haste = 1 + self.scenario.scripted * scripts.MEAN_ACTIONS_A_MS * self._action_ms
        return events * self._action_ms / (self._active + self._joining) / haste

    def _step(self, users: np.ndarray) -> Steps:
        rng, last = self._rng, self._last[users]
        opens = last == _RESTING
        if opens.any():
            self._open_sessions(users[opens])
        strategy, chance = self._strategy[users], rng.random(len(users))
        rows = self._cumulative[strategy, np.clip(last, 0, len(ACTIONS) - 1)]
        event = (rows < chance[:, None]).sum(axis=1, dtype=np.int8)
        event[opens] = _OPENINGS[(chance[opens] * len(_OPENINGS)).astype(int)]
        if (scripted := self._script[users] != scripts.HUMAN).any():
            event[scripted] = scripts.actions(users[scripted], self._emitted[users[scripted]])
        done = self._actions_to_come[users] <= 0
        event[done] = END
        event[done & (last != PURCHASE) & (chance < self.scenario.shop_rate)] = PURCHASE

        self._emitted[users] += 1
        steps = Steps(
            users,
            self._due_ms[users],
            event,
            self._sessions[users],
            self._emitted[users],
            opens,
            strategy,
            self._favourite[users],
            self._platform[users],
            self._arm[users],
            self._script[users],
            np.full(len(users), NEVER),
        )
        ends = event == END
        self._actions_to_come[users] -= 1
        self._last[users] = np.where(ends, _RESTING, event)
        self._due_ms[users] += self._pause(users)
        if ends.any():
            self._due_ms[users[ends]] += self._rest(users[ends])
            leaving = ends & (self._due_ms[users] >= self._leaves_ms[users])
            # Nobody leaves in the middle of a session.
            steps.left_ms[leaving] = np.maximum(self._leaves_ms[users[leaving]], steps.time_ms[leaving])
            self._due_ms[users[leaving]] = NEVER
        return steps

    def _open_sessions(self, users: np.ndarray) -> None:
        rng, scenario = self._rng, self.scenario
        switching = users[rng.random(len(users)) < scenario.switch_rate]
        if len(switching) and scenario.strategies > 1:
            shift = rng.integers(1, scenario.strategies, len(switching))
            self._favourite[switching] = (self._favourite[switching] + shift) % scenario.strategies
        patched = users[(self._due_ms[users] >= self._patch_ms) & ~self._saw_patch[users]]
        self._saw_patch[patched] = True
        self._favourite[patched[rng.random(len(patched)) < ADOPTION[self._favourite[patched]]]] = TRADER

        loyal = rng.random(len(users)) < scenario.loyalty
        self._strategy[users] = strategy = np.where(loyal, self._favourite[users], self._second[users])
        self._actions_to_come[users] = _MIN_ACTIONS + np.rint(
            rng.gamma(3, (_MEAN_ACTIONS[strategy] - _MIN_ACTIONS) / 3)
        )
        scripted = users[self._script[users] != scripts.HUMAN]
        self._actions_to_come[scripted] = scripts.session_lengths(len(scripted), self._script_rng)
        self._sessions[users] += 1
        if scenario.churn:
            days = outcomes.days_to_leave(self._favourite[users], self._arm[users], self._churn_rng)
            self._leaves_ms[users] = self._due_ms[users] + (days * DAY_MS).astype(np.int64)

    def _draw_strategies(self, count: int) -> np.ndarray:
        return self._rng.choice(len(self._popularity), count, p=self._popularity).astype(np.int8)

    def _pause(self, users: np.ndarray) -> np.ndarray:
        """Milliseconds to each user's next action. At least one, so that time alone orders their events."""
        pauses = 1 + (self._action_ms * self._rng.uniform(0.25, 1.75, len(users))).astype(np.int64)
        if (scripted := self._script[users] != scripts.HUMAN).any():
            pauses[scripted] = scripts.pauses(self._script[users[scripted]], self._script_rng)
        return pauses

    def _rest(self, users: np.ndarray) -> np.ndarray:
        """Milliseconds to each user's next session."""
        session_ms = (_MEAN_ACTIONS[self._favourite[users]] + 1 + self.scenario.shop_rate) * self._action_ms
        return self._rng.exponential(session_ms * (1 / self._duty[users] - 1)).astype(np.int64)
