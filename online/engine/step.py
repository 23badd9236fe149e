"""One step of the engine: a delta and the users it touches give outputs and changed users."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..answers import Standings
from ..beliefs import Beliefs, Lens
from ..counts import Counts, Tally
from ..model import Model
from ..ragged import Array, Ragged, hashes, text_bytes
from ..schema import PURCHASES, SESSIONS, EventKind
from ..sessions.advance import Advance, Timing, advance_sessions
from ..sessions.repeats import find_repeats
from ..sessions.state import NEW_RECORD, NOT_RETAINED, PlayState, pack, unpack
from ..shop import Visit, advance_shop, read_visit
from ..tables import Tables
from ..vocabulary import Vocabulary
from .arrivals import Arrivals
from .delta import Delta, Header
from .entries import PLAY, SHOP, Entries
from .trail import TrailEdit

GROUP_USERS = 2048  # Unpacked together: enough to hide Python's cost, few enough to bound memory.
_ODD = np.uint64(0x9E3779B97F4A7C15)


class ShardTotals(Tally):
    """What a shard holds. Counts include open sessions."""

    users: int = 0
    actions: int = 0
    sessions: int = 0
    open_sessions: int = 0
    purchases: int = 0
    action_names: int = 0  # In the vocabulary.


@dataclass
class Step:
    """What a delta does. It takes effect when the shard applies it, after the commit."""

    header: Header
    duplicate: Array  # A mask over the delta's events.
    counts: Counts = field(default_factory=Counts)  # Erasures are not counted as events.
    unknown_actions: int = 0  # Accepted actions that the model has no row for.
    erased: list[str] = field(default_factory=list)  # What was recorded for them before this step must go.
    session_batches: list[pa.RecordBatch] = field(default_factory=list)
    purchase_batches: list[pa.RecordBatch] = field(default_factory=list)
    standings: list[Standings] = field(default_factory=list)  # Of users whose leading strategy changed.
    growth: ShardTotals = field(default_factory=ShardTotals)
    changes: dict[bytes, bytes | None] = field(default_factory=dict)
    earliest_due_ms: int = 2**62

    @property
    def sessions(self) -> pa.Table:
        return pa.Table.from_batches(self.session_batches, SESSIONS)

    @property
    def purchases(self) -> pa.Table:
        return pa.Table.from_batches(self.purchase_batches, PURCHASES)

    @property
    def assignment_count(self) -> int:
        return sum(map(len, self.standings))


class Stepper:
    """Fills in a step, a group of users at a time."""

    def __init__(
        self,
        step: Step,
        delta: Delta,
        entries: Entries,
        trail: TrailEdit,
        vocabulary: Vocabulary,
        model: Model,
    ) -> None:
        self._step, self._entries, self._trail = step, entries, trail
        self._vocabulary, self._model = vocabulary, model
        self._arrivals = Arrivals(delta.events, [key[1:].decode() for key in delta.header.wake], vocabulary)
        self._lens = vocabulary.lens(model)
        step.counts.accepted = delta.events.num_rows - self._arrivals.erasure_count

    def run(self) -> None:
        users = len(self._arrivals.user_ids)
        for start in range(0, users, GROUP_USERS):
            self._run_group(start, min(start + GROUP_USERS, users))

    def _run_group(self, start: int, stop: int) -> None:
        step, arrivals, header = self._step, self._arrivals, self._step.header
        user_ids, rows = arrivals.user_ids[start:stop], arrivals.rows.items(start, stop)
        events = slice(arrivals.rows.offsets[start], arrivals.rows.offsets[stop])
        kinds, entries = arrivals.kinds[events], Ragged(arrivals.entries[events], rows.offsets)

        keys = [PLAY + user_id.encode() for user_id in user_ids]
        records = self._entries.get_many(keys)
        for user in np.flatnonzero(arrivals.erased[start:stop]).tolist():
            self._erase(user_ids[user], records[user])
            records[user] = None
        state = unpack([record or NEW_RECORD for record in records])
        step.growth -= _totals(state)
        _tag_newcomers(state.head.values, user_ids, entries)

        event_ids = Ragged(arrivals.event_ids[events], rows.offsets)
        repeat, state = find_repeats(state, event_ids, header.clock_ms, header.lateness_ms)
        step.duplicate[rows.values[repeat]] = True
        step.counts += Counts(accepted=-int(repeat.sum()), duplicate=int(repeat.sum()))
        in_shop = (kinds == EventKind.OFFER) | (kinds == EventKind.PURCHASE)

        played = entries.where(~repeat & ~in_shop)
        timing = Timing(header.clock_ms, header.gap_ms, header.closing)
        advance = advance_sessions(state, played, arrivals.labels, timing, self._trail)
        step.counts.late += advance.late
        tables = Tables(user_ids, state.head.values, self._vocabulary, self._model, header.recorded_ms)
        if (visits := ~repeat & in_shop).any():
            self._shop(tables, entries.where(visits), rows.values[visits], kinds[visits])

        state, phi = advance.state, None
        if self._lens:
            state, phi = self._assign(self._lens, advance, user_ids)
            codes = played.values["code"]
            step.unknown_actions += int(self._lens.unknown[codes[codes >= 0]].sum())
        if len(advance.deleted.users):
            step.session_batches.append(tables.sessions(advance.deleted, None, deleted=True))
        if len(advance.published.users):
            step.session_batches.append(tables.sessions(advance.published, phi))

        heads = state.head.values
        step.growth += _totals(state)
        step.earliest_due_ms = int(
            heads["due_ms"].min(initial=step.earliest_due_ms, where=heads["due_ms"] > 0)
        )
        for key, before, after in zip(keys, records, pack(state), strict=True):
            if after != (before or NEW_RECORD):
                step.changes[key] = after

    def _erase(self, user_id: str, record: bytes | None) -> None:
        step = self._step
        step.erased.append(user_id)
        step.growth -= _totals(unpack([record or NEW_RECORD]))
        step.changes[PLAY + user_id.encode()] = step.changes[SHOP + user_id.encode()] = None

    def _shop(self, tables: Tables, entries: Ragged, rows: Array, kinds: Array) -> None:
        visits = [
            read_visit(basket) for basket in self._arrivals.baskets.take(rows).to_numpy(zero_copy_only=False)
        ]
        for visit, time_us, sequence in zip(
            visits, entries.values["time_us"].tolist(), entries.values["sequence"].tolist(), strict=True
        ):
            visit.time_us, visit.sequence = time_us, sequence
        bought, offsets = (kinds == EventKind.PURCHASE).tolist(), entries.offsets.tolist()
        shoppers, counts = np.flatnonzero(np.diff(entries.offsets)).tolist(), tables.heads["purchases"]
        keys, changes = [SHOP + tables.user_ids[user].encode() for user in shoppers], self._step.changes
        buyers: list[int] = []
        published: list[Visit] = []
        for user, key, record in zip(shoppers, keys, self._entries.get_many(keys), strict=True):
            own = range(offsets[user], offsets[user + 1])
            offers, purchases = (
                [visits[i] for i in own if not bought[i]],
                [visits[i] for i in own if bought[i]],
            )
            changes[key], changed = advance_shop(
                changes.get(key, record), offers, purchases, int(counts[user])
            )
            counts[user] += len(purchases)
            buyers += [user] * len(changed)
            published += changed
        if published:
            self._step.purchase_batches.append(tables.purchases(buyers, published))

    def _assign(self, lens: Lens, advance: Advance, user_ids: list[str]) -> tuple[PlayState, Array]:
        """Announce changed leaders. Returns the state, and the published sessions' phi."""
        state, dropped_phi = lens.fold(advance.state, advance.dropped)
        beliefs = lens.believe(state)
        heads, standings = state.head.values, Standings.of(self._model, user_ids, state, beliefs)
        leaders = np.append(lens.numbers, 0)[standings.leaders] * (heads["sessions"] > 0)[:, None]
        changed = (leaders[:, 0] != heads["announced"]) | (leaders[:, 1] != heads["announced_session"])
        heads["announced"], heads["announced_session"] = leaders.T
        if changed.any():
            self._step.standings.append(standings.take(np.flatnonzero(changed)))
        return state, _published_phi(advance, beliefs, dropped_phi)


def _published_phi(advance: Advance, beliefs: Beliefs, dropped_phi: Array) -> Array:
    retained = advance.published.spans["age"] != NOT_RETAINED
    phi = np.empty((len(retained), dropped_phi.shape[1]))
    phi[retained] = beliefs.phi[advance.published_at[retained]]
    phi[~retained] = dropped_phi[advance.published_at[~retained]]
    return phi


def _tag_newcomers(heads: Array, user_ids: list[str], entries: Ragged) -> None:
    """A tag takes in the first event's time, so a user who returns after erasure repeats no id."""
    new = np.flatnonzero((heads["tag"] == 0) & (np.diff(entries.offsets) > 0))
    if len(new):
        names = hashes(text_bytes(pa.array([user_ids[user] for user in new.tolist()], pa.string())))
        times = entries.values["time_us"][entries.offsets[new]]
        heads["tag"][new] = (names.view(np.uint64) * _ODD + times.view(np.uint64)) * _ODD | np.uint64(1)


def _totals(state: PlayState) -> ShardTotals:
    heads = state.head.values
    sums = [int(heads[name].sum()) for name in ("actions", "sessions", "open", "purchases")]
    return ShardTotals(int(np.count_nonzero(heads["tag"])), *sums)
