"""The columns and rows of a mirror."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.transform import (
    STAMPS,
    natural_key,
    source_view,
    table_destination,
    transform_rows,
)
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.query import BoundQuery, Query
from sync_project.model.destination import Destination, TableKind
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, as_type
from sync_project.model.schema import DELETED_AT, Column, TableSchema
from sync_project.model.types import DataType, Kind

_NORMAL_KINDS = {
    **dict.fromkeys((Kind.TINYINT, Kind.SMALLINT, Kind.INT), Kind.BIGINT),
    Kind.VARCHAR: Kind.TEXT,
    Kind.FLOAT: Kind.DOUBLE,
}


def mirror_schema(mapping: TableMapping, source: TableSchema, widened: Collection[str] = ()) -> TableSchema:
    settings = mapping.settings
    columns = _with_normal_types(mapping, list(source_view(mapping, source, widened).columns))
    volatile = [*(name.value for name in settings.metadata), *[DELETED_AT] * settings.soft_delete]
    if mapping.query:
        query = mapping.query.bind([column for column in columns if column.name != DELETED_AT])
        columns = _with_normal_types(
            mapping, [*query.columns, *columns[len(columns) - settings.soft_delete :]]
        )
        stamps = STAMPS.intersection(settings.metadata)
        stamped = {
            name for name, reads in query.lineage.items() if any(read.column in stamps for read in reads)
        }
        volatile += sorted(query.volatile | (stamped - {*volatile, *settings.partitioned_by, *settings.key}))
    for clause, names in (("PARTITIONED BY", settings.partitioned_by), ("PRIMARY KEY", settings.key)):
        for name in names:
            if name in volatile or all(column.name != name for column in columns):
                cause = f"{clause} names {name}, and the rows of {mapping.table} have no such lasting column."
                raise TableError(cause, "", mapping.place)
    own_key = tuple(dict.fromkeys((*(name for name, _ in mapping.shard), *settings.key)))
    return TableSchema(
        columns=tuple(columns),
        key=own_key if settings.key else natural_key(mapping, source),
        comment=settings.comment or source.comment,
        lookups=source.lookups,
        volatile=tuple(volatile),
        partitioned_by=settings.partitioned_by,
    )


def wanted_schema(mapping: TableMapping, state: TaskState) -> TableSchema:
    return mirror_schema(mapping, state.source.table, state.widened)


def mirror_rows(mapping: TableMapping, into: Destination, rows: Rows) -> Rows:
    if mapping.query is None:
        return transform_rows(mapping, into, rows)
    # Other shards may have made the table's types wider than those that the expressions were given.
    table = transform_rows(mapping, replace(into, layout=into.schema), rows).table
    table, _ = computed_columns_of(mapping.query, into.schema).evaluate(table)
    return rows.with_table(
        pa.table({n: as_type(table.column(n), into.layout.column(n).type) for n in table.column_names})
    )


def computed_columns_of(query: Query, schema: TableSchema) -> BoundQuery:
    return query.bind([c for c in schema.columns if c.name != DELETED_AT and c.name not in query.adds])


def stage_destination(mapping: TableMapping, state: TaskState) -> Destination:
    """A stage has the source's key, whatever key the script gives the table."""
    assert state.snapshot is not None
    schema = replace(wanted_schema(mapping, state), key=natural_key(mapping, state.source.table))
    schema = schema.with_aliases(state.snapshot.aliases)
    table, options = state.target_table, mapping.settings.table_options
    return Destination(
        state.id, table, schema, schema, state.snapshot.id, TableKind.STAGE, state.shard, options=options
    )


def published_destination(task: TableTask) -> Destination:
    assert task.table.layout is not None
    return table_destination(task.mapping, task.state, task.table.layout)


def planned_destination(mapping: TableMapping, layout: TableSchema) -> Destination:
    """For a table that has yet to be made or adopted."""
    return table_destination(
        mapping, TaskState("", mapping.table, mapping.target_table, mapping.shard), layout
    )


def _with_normal_types(mapping: TableMapping, columns: list[Column]) -> list[Column]:
    """A partition column cannot be retyped, so it starts out wide."""
    settings = mapping.settings
    return [
        _normalized(c) if settings.normalize_types or c.name in settings.partitioned_by else c
        for c in columns
    ]


def _normalized(column: Column) -> Column:
    kind = _NORMAL_KINDS.get(column.type.kind)
    return replace(column, type=DataType(kind)) if kind else column
