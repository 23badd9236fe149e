"""Settings of the engine."""

from typing import Annotated

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0.001, le=366 * 86400)]


class SessionSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gap_seconds: Seconds = 1800.0  # This long without an action ends a session.
    lateness_seconds: Seconds = 3600.0  # A closed session can be revised for this long, in arrival time.
    checkpoint_seconds: Seconds = 60.0  # The longest that changed users wait to be written whole.
    cache_megabytes: Annotated[int, msgspec.Meta(ge=1)] = 192  # For changed users, over all shards.
