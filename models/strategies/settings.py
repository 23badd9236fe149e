"""Settings of the strategy fit."""

from typing import Annotated, Literal

import msgspec


class StrategySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # "paper" is the published algorithm, as a baseline. It reports too many strategies.
    algorithm: Literal["search", "paper"] = "search"
    # The fit stops adding strategies here.
    max_strategies: Annotated[int, msgspec.Meta(ge=1, le=200)] = 50
    # Exactly this many families. None takes as many as resampled users reproduce.
    families: Annotated[int, msgspec.Meta(ge=1, le=8)] | None = None
    # Past this many distinct actions, the rare ones are pooled as "other".
    max_actions: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 200
    # No user counts for more steps than this many times the user at the 90th percentile.
    user_cap: Annotated[float, msgspec.Meta(ge=1)] = 10.0
    # False keeps the paper's flat prior on transition rows.
    learn_prior: bool = True
    # A session counts decay ** age. None learns the rate from the data, and 1 never forgets.
    decay: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    # Up to this many sessions are held in memory; more are streamed, shard by shard.
    sample_sessions: Annotated[int, msgspec.Meta(ge=100)] = 40_000
