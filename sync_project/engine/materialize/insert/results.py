"""The results of an INSERT's query, and the tables that hold them.

Beside its results, each task keeps a table of keys. For every source row that gave a result, it has the source's key
and the result's. So the task deletes only what it wrote, whatever a filter or a dimension table says by then.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.transform import (
    stamp_columns,
    table_destination,
    transform_rows,
)
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.query import BoundQuery, DimensionReaders, Lineage
from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME
from sync_project.model.destination import Destination, TableKind
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, TableSchema
from sync_project.model.stages import CARRIED, DIGEST, keys_of
from sync_project.model.types import DataType, Kind


class Results:
    """For a task whose first snapshot has begun."""

    def __init__(
        self, mapping: TableMapping, state: TaskState, readers: DimensionReaders | None = None
    ) -> None:
        assert mapping.query is not None and state.insert is not None
        self._mapping, self._state, self._readers = mapping, state, readers
        self._source, self._columns = source, into = state.insert.source, state.insert.into
        self.query: BoundQuery = mapping.query.bind(source.columns, into.columns)
        self._has_digests = state.insert.has_digests
        self._digested = self.query.inputs - stamp_columns(mapping, source)
        self.source_key = key = source.key[len(mapping.shard) :]
        # Foreign keys are carried too, so that a cascade can find the rows that it deletes.
        self._lookups = source.lookups if key else ()
        self.carried_names = tuple(
            dict.fromkeys([*key, *(name for names in self._lookups for name in names)])
        )
        self.source_view = Destination(
            state.id, mapping.target_table, source, source, "", scope=mapping.shard
        )
        passed = {self.query.passed.get(name) for name in into.key}
        # The table's type or collation may make different texts equal.
        has_text = any(into.column(name).type.kind in (Kind.VARCHAR, Kind.TEXT) for name in into.key)
        self.key_is_unique = bool(key) and passed >= set(key) and not has_text
        self.key_is_steady = passed == set(key) and not (self._lookups or self._has_digests)

    @property
    def reads(self) -> set[str]:
        """The source columns that it depends on."""
        return {*self.query.inputs, *self.carried_names}

    @property
    def volatile(self) -> set[str]:
        """The outputs that depend on a lookup, the clock or the log."""
        stamps = {Lineage((), name) for name in stamp_columns(self._mapping, self._source)}
        return {
            *self.query.volatile,
            *(name for name, reads in self.query.lineage.items() if reads & stamps),
        }

    @property
    def into(self) -> Destination:
        state = replace(self._state, shard=(), published=self._columns)
        return replace(table_destination(self._mapping, state, self._columns), kind=TableKind.SHARED)

    @property
    def stage(self) -> Destination:
        assert self._state.snapshot is not None
        id, table, schema = self._state.id, self._mapping.target_table, self.stage_schema
        return Destination(id, table, schema, schema, self._state.snapshot.id, TableKind.RESULT_STAGE)

    @property
    def stage_schema(self) -> TableSchema:
        return self._with_carried(self._columns.columns, ())

    @property
    def keys_schema(self) -> TableSchema:
        """With no key in the target, a row is known only by all that it holds."""
        into = self._columns
        looked_up = () if self.key_is_unique or not into.key else (into.key,)
        return self._with_carried([into.column(name) for name in into.key or into.names], looked_up)

    def of(self, rows: Rows) -> Rows:
        """Source rows as the stage has them."""
        return self.evaluated(self.transformed(rows))[0]

    def carried(self, rows: Rows) -> pa.Table:
        """The columns that the stage would have beside the results of these source rows."""
        return self._beside(self.transformed(rows).table)

    def digests_of_results(self, results: pa.Table) -> pa.ChunkedArray:
        """Null unless the results hold all that the query read."""
        held = {name: results.column(output) for output, name in self.query.passed.items()}
        if not (held and held.keys() >= self._digested):
            return pa.chunked_array([pa.nulls(len(results), pa.int64())])
        return self.query.digests(pa.table(held), self._digested)

    def _with_carried(self, columns: Sequence[Column], lookups: tuple[tuple[str, ...], ...]) -> TableSchema:
        carried = [Column(CARRIED + name, self._source.column(name).type) for name in self.carried_names]
        carried += [Column(DIGEST, DataType(Kind.BIGINT))] * self._has_digests
        return TableSchema(
            (*columns, *carried),
            tuple(CARRIED + name for name in self.source_key),
            lookups=(*lookups, *(tuple(CARRIED + name for name in names) for names in self._lookups)),
        )

    def transformed(self, rows: Rows) -> Rows:
        wanted = {*self.reads, CHANGE_KIND, CHANGE_TIME}
        names = [name for name in rows.table.column_names if name in wanted]
        return transform_rows(self._mapping, self.source_view, rows.with_table(rows.table.select(names)))

    def _beside(self, rows: pa.Table) -> pa.Table:
        table = as_carried(rows.select(self.carried_names))
        return (
            table.append_column(DIGEST, self.query.digests(rows, self._digested))
            if self._has_digests
            else table
        )

    def evaluated(self, rows: Rows) -> tuple[Rows, pa.Array]:
        table, numbers = self.query.evaluate(rows.table, self._readers)
        beside = self._beside(rows.table)
        for name in beside.column_names:
            table = table.append_column(name, beside.column(name).take(numbers))
        originals: Mapping[str, pa.Array] = {
            output: rows.originals[name].take(numbers)
            for output, name in self.query.passed.items()
            if name in rows.originals
        }
        return Rows(table, originals, rows.zero_dates), numbers


def as_carried(table: pa.Table) -> pa.Table:
    return table.rename_columns([CARRIED + name for name in table.column_names])


def keys_destination(state: TaskState) -> Destination | None:
    """The keys that the task has written so far."""
    if state.published is None:
        return None
    schema, name = state.published, keys_of(state.snapshot_id)
    return Destination(
        state.id, state.target_table, schema, schema, name, TableKind.KEYS, has_altered_values=False
    )
