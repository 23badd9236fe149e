"""The order of a commit, on either transport."""

import time
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from ..online.engine.shard import Shard
from ..online.engine.step import Step
from ..online.model import Model
from .decoded import Decoded
from .transport import Commit

_MOST_CHANGES = 30_000  # Past this many changed entries, further shards wait for a commit of their own.


def commit(
    work: Iterable[tuple[Shard, pa.Table]],
    decoded: Decoded,
    model: Model,
    store: Callable[[Sequence[Step]], None],
    closing: bool = False,
) -> Commit:
    """Run shards on their events. `decoded` is the input that this commit accounts for.

    If it raises, drop the shards: the outcome may be unknown.
    """
    began = time.monotonic()

    # 1. Work out what is to happen. Nothing changes yet.
    steps: dict[Shard, Step] = {}
    for shard, events in work:
        if delta := shard.plan(events, model, closing):
            steps[shard] = shard.run(delta, model)
        if sum(len(step.changes) for step in steps.values()) >= _MOST_CHANGES:
            break

    # 2. The transport stores the deltas, the steps' outputs and the input's position, all or nothing.
    store(list(steps.values()))

    # 3. Let it take effect here.
    for shard, step in steps.items():
        shard.apply(step)
    counts = sum((step.counts for step in steps.values()), decoded.counts)
    return Commit(counts, decoded.rejects, list(steps.values()), time.monotonic() - began, None)
