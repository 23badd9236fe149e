"""Compiles or loads the engine's kernels ahead of the first event, which would otherwise wait for them."""

import pyarrow as pa

from ...models.strategies.model import StrategyModel
from ..attributes import pack_dimensions
from ..model import Model
from ..schema import EVENTS, EventKind
from ..sessions.state import RETAINED_SESSIONS
from .entries import EmptyStore
from .settings import SessionSettings
from .shard import Shard


def warm_up() -> None:
    """Run a throwaway shard through a step that reaches every kernel."""
    model = Model(1, StrategyModel.uniform(("a",)))
    event = {
        "user_id": "u",
        "kind": EventKind.ACTION,
        "action": "a",
        "dimensions": pack_dimensions({"d": "v"}),
    }
    rows = [event | {"time_us": n * 10**10, "event_id": str(n)} for n in range(RETAINED_SESSIONS + 1)]
    shard = Shard(EmptyStore(), 0, SessionSettings())
    if delta := shard.plan(pa.Table.from_pylist(rows, schema=EVENTS), model):
        shard.run(delta, model)
