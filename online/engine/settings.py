"""Settings of the engine."""

from typing import Annotated

import msgspec

DAY_MS = 86_400_000
Seconds = Annotated[float, msgspec.Meta(ge=0.001, le=366 * 86400)]


class SessionSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gap_seconds: Seconds = 1800.0  # This long without an action ends a session.
    lateness_seconds: Seconds = 3600.0  # A closed session can be revised for this long, in arrival time.
    # And for this long at most by the wall clock, since arrival time stands still between files.
    revisable_days: Annotated[float, msgspec.Meta(gt=0, le=36_600)] = 30.0
    # Of what the engine keeps of old sessions. 0 takes `archive.retention_days`.
    retention_days: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    checkpoint_seconds: Seconds = 60.0  # The longest that changed users wait to be written whole.
    cache_megabytes: Annotated[int, msgspec.Meta(ge=1)] = 192  # For changed users, over all shards.
