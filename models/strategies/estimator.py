"""The strategy models in scikit-learn's manner, for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..estimator import Estimator
from .counts import step_keys
from .explain import Transition, distinctive_transitions, explain_user
from .families import Families
from .fit import Fit, fit_strategies
from .higher_order import HigherOrderModel, fit_higher_order
from .inference import Beliefs, forecast_sessions, in_vocabulary, infer, log_likelihoods, next_actions
from .local import Floats, Offsets
from .model import StrategyModel
from .sessions import Sessions
from .settings import StrategySettings

Data = Sessions | Iterable[Sequence[str]]
Users = Iterable[Hashable] | None

_DEFAULT = StrategySettings()


class _Grouped(NamedTuple):
    sessions: Sessions
    places: Offsets  # Where each session of the caller's went.
    users: list[Hashable]


@dataclass(eq=False, kw_only=True)
class _Mixture(Estimator, ABC):
    """`X` is a list of sessions, each a list of action names; or a `Sessions`.

    `users` names each session's user, whose sessions must be in time order. Without it, every session is a
    different user's. The parameters are those of `StrategySettings`.
    """

    max_strategies: int = _DEFAULT.max_strategies
    max_actions: int = _DEFAULT.max_actions
    user_cap: float = _DEFAULT.user_cap
    learn_prior: bool = _DEFAULT.learn_prior
    decay: float | None = _DEFAULT.decay
    sample_sessions: int = _DEFAULT.sample_sessions
    random_state: int = 0

    def fit(self, X: Data, y: None = None, *, users: Users = None) -> Self:
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name in StrategySettings.__struct_fields__
        }
        try:
            settings = msgspec.convert(given, StrategySettings)
        except msgspec.ValidationError as error:
            raise ValueError(str(error).replace("$.", "")) from None
        self._fit(_group(X, users).sessions, settings)
        return self

    def predict_proba(self, X: Data, *, users: Users = None) -> Floats:
        """[sessions, K]: the probability that each session follows each strategy of `ids_`."""
        grouped = _group(X, users)
        return self._infer(grouped.sessions).phi[grouped.places]

    def predict(self, X: Data, *, users: Users = None) -> NDArray[np.str_]:
        """The id of each session's most probable strategy."""
        return np.array(self.ids_)[self.predict_proba(X, users=users).argmax(axis=1)]

    def preferences(self, X: Data, *, users: Users = None) -> dict[Hashable, dict[str, float]]:
        """For each user, the probability of each strategy in their next session."""
        grouped = _group(X, users)
        theta = self._infer(grouped.sessions).theta.tolist()
        return {
            user: dict(zip(self.ids_, row, strict=True))
            for user, row in zip(grouped.users, theta, strict=True)
        }

    def score(self, X: Data, y: None = None, *, users: Users = None) -> float:
        """The mean log-probability of a step, given the user's earlier steps. Unknown actions are skipped."""
        model, sessions = self.model_, _group(X, users).sessions
        scores = self._log_likelihoods(sessions)
        per_session = forecast_sessions(
            scores, sessions.user_offsets, model.prior, model.decay
        ).log_probability
        steps = int((step_keys(in_vocabulary(sessions, model.actions)) >= 0).sum())
        if steps == 0:
            raise ValueError("no session has two known actions in a row, so there is nothing to score")
        return float(per_session.sum()) / steps

    @property
    def n_strategies_(self) -> int:
        return len(self.ids_)

    @property
    @abstractmethod
    def ids_(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def model_(self) -> StrategyModel | HigherOrderModel: ...

    @abstractmethod
    def _fit(self, sessions: Sessions, settings: StrategySettings) -> None: ...

    @abstractmethod
    def _log_likelihoods(self, sessions: Sessions) -> Floats: ...

    @abstractmethod
    def _infer(self, sessions: Sessions) -> Beliefs: ...


@dataclass(eq=False, kw_only=True)
class StrategyMixture(_Mixture):
    """Finds playing strategies, and how many there are: the model that the service runs.

    It is the HDP mixture of Markov chains of Virtanen et al. (2015). A pass costs O(actions * strategies),
    and a fit takes some tens of passes. With `warm_start`, another `fit` starts from the last and keeps
    its ids.

    >>> farmer, feeder = ["plant", "pick"] * 10, ["pick", "feed", "feed"] * 7
    >>> mixture = StrategyMixture().fit([farmer] * 30 + [feeder] * 20)
    >>> mixture.predict([["pick", "feed"], ["pick", "plant"]]).tolist()
    ['s2', 's1']
    """

    algorithm: Literal["search", "paper"] = _DEFAULT.algorithm
    families: int | None = _DEFAULT.families
    warm_start: bool = False

    @property
    def model_(self) -> StrategyModel:
        """Names, shares, actions, transitions and the rest."""
        return self._learnt("result_").model

    @property
    def ids_(self) -> tuple[str, ...]:
        return self.model_.ids

    @property
    def families_(self) -> Families:
        """Their ids, names and stability, and each strategy's family."""
        assert self.model_.families is not None
        return self.model_.families

    def predict_family_proba(self, X: Data, *, users: Users = None) -> Floats:
        """[sessions, F]: the probability that each session is of each family of `families_.ids`."""
        return self.families_.total(self.predict_proba(X, users=users))

    def predict_family(self, X: Data, *, users: Users = None) -> NDArray[np.str_]:
        """The id of each session's most probable family."""
        return np.array(self.families_.ids)[self.predict_family_proba(X, users=users).argmax(axis=1)]

    def predict_next(self, X: Data, users: Users = None) -> Floats:
        """[sessions, S]: the probability of each of `model_.actions` coming next in each session.

        It goes by that session so far, and by the same user's earlier ones in `X`.
        """
        grouped = _group(X, users)
        return next_actions(self.model_, grouped.sessions)[grouped.places]

    def describe(self, strategy_id: str, limit: int = 5) -> list[Transition]:
        """The transitions that set a strategy, or a family, apart."""
        if (family := self.families_.resolve(strategy_id)) is not None:
            return distinctive_transitions(self.model_.by_family, family, limit)
        if (strategy := self.model_.resolve(strategy_id)) is None:
            raise ValueError(f"there is no strategy {strategy_id!r}; the ids are {', '.join(self.ids_)}")
        return distinctive_transitions(self.model_, strategy, limit)

    def explain(self, sessions: Iterable[Sequence[str]], limit: int = 5) -> list[Transition]:
        """The transitions of one user's sessions that put the user in their leading strategy."""
        return explain_user(self.model_, sessions, limit=limit)

    def _fit(self, sessions: Sessions, settings: StrategySettings) -> None:
        last: Fit | None = vars(self).get("result_") if self.warm_start else None
        self.result_ = fit_strategies(
            [lambda: sessions],
            settings=settings,
            previous=last.model if last else None,
            next_id=last.next_id if last else 1,
            next_family_id=last.next_family_id if last else 1,
            seed=self.random_state,
        )

    def _log_likelihoods(self, sessions: Sessions) -> Floats:
        return log_likelihoods(self.model_, sessions)

    def _infer(self, sessions: Sessions) -> Beliefs:
        return infer(self.model_, sessions)


@dataclass(eq=False, kw_only=True)
class HigherOrderMixture(_Mixture):
    """Strategies in which the next action depends on the last `order` actions, with back-off.

    With `max_strategies=1` it is the global chain of that order. All the data are held in memory.
    """

    order: int = 2

    @property
    def model_(self) -> HigherOrderModel:
        return self._learnt("result_")

    @property
    def ids_(self) -> tuple[str, ...]:
        return tuple(f"s{k + 1}" for k in range(len(self.model_.prior)))

    def _fit(self, sessions: Sessions, settings: StrategySettings) -> None:
        first_order = fit_strategies([lambda: sessions], settings=settings, seed=self.random_state).model
        self.result_ = fit_higher_order(sessions, first_order, self.order, settings, self.random_state)

    def _log_likelihoods(self, sessions: Sessions) -> Floats:
        return self.model_.scores(sessions)

    def _infer(self, sessions: Sessions) -> Beliefs:
        return self.model_.infer(sessions)


def _group(data: Data, users: Users) -> _Grouped:
    if isinstance(data, Sessions):
        if users is not None:
            raise ValueError("a Sessions already knows its users: leave out `users`")
        return _Grouped(data, np.arange(data.n_sessions), list(range(data.n_users)))
    sessions = list(data)
    owners = list(range(len(sessions)) if users is None else users)
    if len(owners) != len(sessions):
        raise ValueError(f"there are {len(sessions)} sessions, but `users` has {len(owners)} entries")
    by_user: dict[Hashable, list[int]] = {}
    for index, owner in enumerate(owners):
        by_user.setdefault(owner, []).append(index)
    grouped = Sessions.from_users([sessions[index] for index in own] for own in by_user.values())
    return _Grouped(grouped, np.argsort([index for own in by_user.values() for index in own]), list(by_user))
