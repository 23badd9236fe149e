"""What `playstyle export` gives: one moment of a data folder, as a stream of tables of bounded size."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import msgspec.inspect
import pyarrow as pa
import pyarrow.compute as pc

from ..models.strategies.inference import infer
from ..online.answers import UserAnswer
from ..online.engine.shard import Shard
from ..online.model import Model
from ..online.model_inputs import to_pooled_sessions
from ..online.schema import PURCHASES, REJECTS, SESSIONS, TIME, arrow_type
from ..online.tables import assigned_columns
from ..online.user_keys import KEY_SPACE
from ..storage.archive.archive import Archive, View
from ..storage.archive.parts import RowKind
from ..storage.database import Database
from ..storage.models import ModelStore
from ..storage.users import UserStore, stored_shard
from .families import Family, list_families
from .settings import Settings
from .strategies import list_strategies

_USERS = pa.schema(arrow_type(msgspec.inspect.type_info(UserAnswer)))
_USERS_AS_TEXT = pa.schema(field.with_type(pa.string()) if field.type == TIME else field for field in _USERS)
_STRATEGIES = pa.schema(
    [
        ("id", pa.string()),
        ("name", pa.string()),
        ("share", pa.float64()),
        ("actions", pa.list_(pa.string())),
        ("transitions", pa.list_(pa.list_(pa.float64()))),
        ("family", pa.string()),
    ]
)
_FAMILIES = pa.schema(arrow_type(msgspec.inspect.type_info(Family)))


class Export(NamedTuple):
    schema: pa.Schema
    tables: Iterator[pa.Table]


class Exporter:
    """Works beside a running service. `advance` hears of the work done, and of the work in all."""

    def __init__(
        self, database: Database, settings: Settings, advance: Callable[[float, float], None]
    ) -> None:
        self._database, self._settings, self._advance = database, settings, advance
        self._archive = Archive(database, settings.archive)
        self._models = ModelStore(database)
        self._store = UserStore(database)

    def sessions(self) -> Export:
        schema = _public(SESSIONS)
        return Export(schema, (table.select(schema.names) for table in self._sessions()))

    def purchases(self) -> Export:
        return Export(_public(PURCHASES), self._archived("purchases", _public(PURCHASES)))

    def rejects(self) -> Export:
        return Export(_public(REJECTS), self._archived("rejects", _public(REJECTS)))

    def users(self) -> Export:
        return Export(_USERS, self._users())

    def strategies(self) -> Export:
        rows = msgspec.to_builtins(list_strategies(self._models.serving()))
        return Export(_STRATEGIES, (pa.Table.from_pylist([row], _STRATEGIES) for row in rows))

    def families(self) -> Export:
        rows = msgspec.to_builtins(list_families(self._models.serving()))
        return Export(_FAMILIES, iter([pa.Table.from_pylist(rows, _FAMILIES)]))

    def _archived(self, kind: RowKind, schema: pa.Schema) -> Iterator[pa.Table]:
        with self._archive.view(kind) as view:
            parts = view.parts(kind)
            for done, part in enumerate(parts, 1):
                yield part.read(schema.names)
                self._advance(done, len(parts))

    def _users(self) -> Iterator[pa.Table]:
        with self._database.snapshot():
            model, shards, done = self._models.serving(), self._shards(), 0
            for answers in (answers for shard in shards for answers in shard.answers(model)):
                yield pa.Table.from_pylist(msgspec.to_builtins(answers), _USERS_AS_TEXT).cast(_USERS)
                done += len(answers)
                self._advance(done, sum(shard.totals.users for shard in shards))

    def _sessions(self) -> Iterator[pa.Table]:
        """Open sessions are in the user store. A scratch archive sorts them into the real one's order."""
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="playstyle-"))
            scratch = Archive(Database(Path(folder)))
            with self._database.snapshot():
                closed = stack.enter_context(self._archive.view("sessions"))
                model = self._models.serving()
                for shard in self._shards():
                    for table in shard.open_sessions(Model()):
                        scratch.append(table)
                        scratch.maintain()
            opened = stack.enter_context(scratch.view("sessions"))
            starts = {part.low for view in (closed, opened) for part in view.parts("sessions")}
            for low, stop in pairwise([*sorted(starts), KEY_SPACE]):
                if len(table := _merged(closed, opened, low, stop - 1)):
                    yield _assigned(table, model)
                self._advance(stop, KEY_SPACE)

    def _shards(self) -> list[Shard]:
        return [
            stored_shard(self._store, index, self._settings.sessions, self._models.get)
            for index in self._store.shards()
        ]


def _public(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field for field in schema if field.name not in ("deleted", "recorded_ms"))


def _merged(closed: View, opened: View, low: int, high: int) -> pa.Table:
    """The sessions of a range of users. One that has been reopened replaces its published form."""
    published, current = (view.between("sessions", low, high).read() for view in (closed, opened))
    if not len(current):
        return published
    standing = pc.invert(pc.is_in(published["id"], current["id"].combine_chunks()))
    both = pa.concat_tables([published.filter(standing), current])
    return both.sort_by([("user_id", "ascending"), ("start", "ascending")])


def _assigned(table: pa.Table, model: Model) -> pa.Table:
    """With the serving model's strategies and families, in place of those given as each session closed."""
    if found := model.strategies:
        assigned = assigned_columns(found, infer(found, to_pooled_sessions(table, found.actions)).phi)
    else:
        names = ("strategy", "probability", "family")
        assigned = {name: pa.nulls(len(table), table[name].type) for name in names}
    return pa.table({name: assigned.get(name, table[name]) for name in table.column_names})
