"""Lookup joins."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.interfaces.catalog import KEY_NUMBER
from sync_project.interfaces.query import DimensionReaders
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type, as_type
from sync_project.model.schema import TableSchema
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast
from sync_project.query.common_types import unified
from sync_project.query.evaluation import Frame, Program
from sync_project.query.scope import Expression, Field, Scope, Slot
from sync_project.query.syntax import Join, Node, conjuncts
from sync_project.query.values import BINARIES, MOST_DIGITS, TEXTS, Value, is_wide
from sync_project.query.views import unfold

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Dimension:
    """A table that rows are looked up in.

    `lookup` takes distinct keys without NULLs, named and typed as the table's columns, and the names of the
    columns that are wanted of the matching rows. Those include the keys. It answers as `RowStore.lookup` does.
    Several threads may call it at once.
    """

    label: tuple[str, str, str]
    describe: Callable[[], TableSchema]
    lookup: Callable[[pa.Table, Sequence[str]], pa.Table]
    cache_rows: int = 0
    cache_seconds: float = 10.0


class _Cache:
    """Keeps the rows of the most recently used keys, and remembers keys that have no rows."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size, self._seconds = size, seconds
        self._entries: OrderedDict[Row, tuple[float, list[Row]]] = OrderedDict()
        self._lock = threading.Lock()

    def rows(self, keys: pa.Table, schema: pa.Schema, fetch: Callable[[pa.Table], pa.Table]) -> pa.Table:
        """The rows start with their keys."""
        now, rows = monotonic(), []
        missing: dict[Row, list[Row]] = {}
        indices = []
        with self._lock:
            for index, key in enumerate(_rows(keys)):
                entry = self._entries.get(key)
                if entry and now < entry[0]:
                    self._entries.move_to_end(key)
                    rows += entry[1]
                else:
                    missing[key] = []
                    indices.append(index)
        if missing:
            for row in _rows(fetch(keys.take(indices))):
                missing.get(row[: keys.num_columns], []).append(row)
            with self._lock:
                for key, found in missing.items():
                    rows += found
                    self._entries[key] = (now + self._seconds, found)
                    self._entries.move_to_end(key)
                while len(self._entries) > self._size:
                    self._entries.popitem(last=False)
        return pa.table(
            [pa.array([row[n] for row in rows], f.type) for n, f in enumerate(schema)], schema=schema
        )


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Lookup:
    def __init__(self, join: Join, dimension: Dimension, schema: TableSchema, scope: Scope) -> None:
        self._join, self._dimension = join, dimension
        self.filters = not join.outer
        self._slots: list[Slot] = []
        self._keys: dict[Slot, Expression] = {}
        self._conditions: list[Expression] = []

        def add(to: Scope, alias: str) -> None:
            self._slots = to.add(alias, schema.columns, dimension.label)

        fields: list[Field] = []
        if join.view:
            fields, self._conditions = unfold(join.view, scope.nested(), add)
            scope.expose(join.alias, fields)
        else:
            add(scope, join.alias)
        self.expressions = list(self._conditions)
        for node in conjuncts(join.condition):
            whole = scope.condition(node)
            self.expressions.append(whole)
            sides = [scope.expression(side) for side in node.arguments] if node.name == "=" else []
            for own, other in zip(sides, reversed(sides), strict=True):
                slot = own.slot or own.narrows
                if slot and slot in self._slots and slot not in self._keys and other.last_table < slot.table:
                    self._keys[slot] = _as_key(other, slot.column.type, scope.zone)
                    break
            else:
                self._conditions.append(whole)
        if not self._keys:
            raise TableError(
                f"The lookup in {join.alias} has no key.",
                f"Its ON needs an equality with a plain column of {join.alias} on one side.",
                join.condition.place,
            )
        if fields and join.outer:
            key = next(iter(self._keys))
            scope.expose(join.alias, [replace(f, read=partial(_if_matched, f, key)) for f in fields])
        self._keying, self._filter = Program(list(self._keys.values())), Program([], self._conditions)
        cached = dimension.cache_rows > 0 and dimension.cache_seconds > 0
        self._cache = _Cache(dimension.cache_rows, dimension.cache_seconds) if cached else None

    def wanted(self, read: Collection[Slot]) -> list[Slot]:
        return list(dict.fromkeys([*self._keys, *(slot for slot in self._slots if slot in read)]))

    def run(self, frame: Frame, wanted: Sequence[Slot], readers: DimensionReaders) -> Frame:
        names = [f"key {slot.name}" for slot in self._keys]
        values, numbers = self._keying.run(frame)
        keys = pa.table([as_type(v, s.column.type) for v, s in zip(values, self._keys, strict=True)], names)
        found = self._find(keys.drop_null().group_by(names, use_threads=False).aggregate([]), wanted, readers)
        pairs = (
            keys.append_column("row", numbers)
            .join(
                found.select(names).append_column("match", pa.arange(0, found.num_rows)),
                names,
                join_type="inner",
                use_threads=False,
            )
            .select(["row", "match"])
            .sort_by("row")
        )
        found = found.drop_columns(names)
        rows, matches = pairs.column("row").combine_chunks(), pairs.column("match").combine_chunks()
        if self._conditions:
            _, kept = self._filter.run(frame.take(rows).joined(_columns(found.take(matches))))
            rows, matches = rows.take(kept), matches.take(kept)
        if len(rows) > 1 and (twice := pc.index(pc.equal(rows[1:], rows[:-1]), True).as_py()) >= 0:
            raise TableError(
                f"{'.'.join(self._dimension.label)} has more than one match for {frame.row(rows[twice].as_py())}.",
                "Join on columns that are unique there.",
                self._join.table.place,
            )
        if self._join.outer:
            return frame.joined(_columns(found.take(matches.take(pc.index_in(numbers, rows)))))
        return frame.kept(rows).joined(_columns(found.take(matches)))

    def _find(self, keys: pa.Table, wanted: Sequence[Slot], readers: DimensionReaders) -> pa.Table:
        """Each row starts with the key that was asked for. Under a collation, the row's own key may differ."""
        schema = pa.schema([*keys.schema, *((slot.name, arrow_type(slot.column.type)) for slot in wanted)])
        reader = readers.get(self._dimension.label)

        def fetch(keys: pa.Table) -> pa.Table:
            keys = keys.rename_columns([slot.column.name for slot in self._keys])
            found = (reader or self._dimension.lookup)(keys, [slot.column.name for slot in wanted])
            values = [as_type(found.column(slot.column.name), slot.column.type) for slot in wanted]
            numbered = KEY_NUMBER in found.column_names
            asked = keys.take(found.column(KEY_NUMBER)).columns if numbered else values[: keys.num_columns]
            return pa.table([*asked, *values], schema=schema)

        if not keys.num_rows:
            return schema.empty_table()
        return self._cache.rows(keys, schema, fetch) if self._cache and not reader else fetch(keys)


def _if_matched(field: Field, key: Slot, node: Node) -> Expression:
    """A computed column is NULL too where a LEFT JOIN finds no row."""
    found = field.read(node)
    if found.slot or found.narrows:
        return found
    value = Value(f"CASE WHEN {key.name} IS NOT NULL THEN {found.value} END", found.value.type)
    return replace(found, value=value, reads=found.reads | {key})


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _as_key(key: Expression, wanted: DataType, zone: str) -> Expression:
    """Converts a key to the type of the dimension's column. A value that does not fit matches nothing."""
    kinds = {key.type.kind, wanted.kind}
    flag_as_number = Kind.BOOLEAN is key.type.kind is not wanted.kind
    if not (key.value.null or flag_as_number) and (
        wanted.holds(key.type) or kinds <= TEXTS or kinds <= BINARIES
    ):
        return key
    if is_wide(wanted):
        scale = min(wanted.scale, key.value.type.scale if key.type.whole_digits is not None else 18)
        wanted = DataType(Kind.DECIMAL, min(MOST_DIGITS, wanted.length - wanted.scale + scale), scale)
    if wanted.kind in TEXTS or wanted.kind is Kind.BITS:
        raise TableError(
            f"{key.type} cannot be looked up in {wanted}.", "Convert it with CAST.", key.node.place
        )
    narrowed = cast(key.value, wanted, zone, trying=True)
    left, right = unified([narrowed, key.value], zone)
    return replace(key, value=Value(f"CASE WHEN {left} = {right} THEN {narrowed} END", wanted), slot=None)
