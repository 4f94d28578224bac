"""From a source table's columns and rows to those that its feed writes."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME
from sync_project.model.errors import TableError
from sync_project.model.plan import Feed, Flags, Metadata, Mutation
from sync_project.model.query import BoundQuery
from sync_project.model.rows import Rows, as_type, repeated
from sync_project.model.schema import DELETED_AT, Column, TableSchema
from sync_project.model.state import UnitState
from sync_project.model.target import Destination
from sync_project.model.types import DataType, Kind

_BOOLEAN = DataType(Kind.BOOLEAN)
_NORMAL_KINDS = {
    **dict.fromkeys((Kind.TINYINT, Kind.SMALLINT, Kind.INT), Kind.BIGINT),
    Kind.VARCHAR: Kind.TEXT,
    Kind.FLOAT: Kind.DOUBLE,
}
_STAMPS = frozenset({Metadata.TIME, Metadata.OPERATION})
_METADATA_TYPES = {Metadata.TIME: DataType(Kind.INSTANT, scale=3)}


class NotFlagsError(Exception):
    """Columns that were taken for booleans hold more than 0 and 1."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = tuple(names)


def shaped_schema(feed: Feed, source: TableSchema, widened: Collection[str] = ()) -> TableSchema:
    settings = feed.settings
    leading = [Column(name, DataType(Kind.TEXT)) for name, _ in feed.shard]
    trailing = [
        Column(name.value, _METADATA_TYPES.get(name, DataType(Kind.TEXT))) for name in settings.metadata
    ]
    trailing += [Column(DELETED_AT, DataType(Kind.INSTANT, scale=6))] if settings.soft_delete else []
    for added in (*leading, *trailing):
        if source.find(added.name):
            raise TableError(
                f"{feed.table} has a column {added.name}, and the sync needs that name for one of its own.",
                "Rename it at the source, or do without the option that adds it.",
            )
    flags = settings.flags is not Flags.INTEGER
    own = [
        replace(column, type=_BOOLEAN)
        if flags and column.flag_like and column.name not in widened
        else column
        for column in source.columns
    ]
    if settings.inserts:
        return replace(source, columns=(*leading, *own, *trailing), key=natural_key(feed, source))
    volatile = [column.name for column in trailing]
    columns = _with_normal_types(feed, [*leading, *own, *trailing])
    if feed.query:
        query = feed.query.bind([column for column in columns if column.name != DELETED_AT])
        columns = _with_normal_types(feed, [*query.columns, *columns[len(columns) - settings.soft_delete :]])
        stamped = {name for name, reads in query.lineage.items() if any(r.column in _STAMPS for r in reads)}
        stamped -= {*volatile, *settings.partitioned_by, *settings.key}
        volatile += sorted(query.volatile | (stamped if _STAMPS.intersection(settings.metadata) else set()))
    for clause, names in (("PARTITIONED BY", settings.partitioned_by), ("PRIMARY KEY", settings.key)):
        for name in names:
            if name in volatile or all(column.name != name for column in columns):
                raise TableError(
                    f"{clause} names {name}, and the rows of {feed.table} have no such lasting column.",
                    "",
                    feed.place,
                )
    own_key = tuple(dict.fromkeys((*(column.name for column in leading), *settings.key)))
    return TableSchema(
        columns=tuple(columns),
        key=own_key if settings.key else natural_key(feed, source),
        comment=settings.comment or source.comment,
        lookups=source.lookups,
        volatile=tuple(volatile),
        partitioned_by=settings.partitioned_by,
    )


def natural_key(feed: Feed, source: TableSchema) -> tuple[str, ...]:
    """What tells the source's rows apart, whatever key the script gives the target."""
    return (*(name for name, _ in feed.shard), *source.key) if source.key else ()


def _with_normal_types(feed: Feed, columns: list[Column]) -> list[Column]:
    """A partition column cannot be retyped, so it starts out wide."""
    settings = feed.settings
    return [
        _normalized(c) if settings.normalize_types or c.name in settings.partitioned_by else c
        for c in columns
    ]


def _normalized(column: Column) -> Column:
    kind = _NORMAL_KINDS.get(column.type.kind)
    return replace(column, type=DataType(kind)) if kind else column


def shape_of(feed: Feed) -> str:
    """The options that decide a stage's columns."""
    settings = feed.settings
    parts = (
        settings.flags,
        settings.soft_delete,
        settings.normalize_types,
        *settings.metadata,
        *settings.partitioned_by,
        feed.query.fingerprint if feed.query else "",
    )
    return " ".join(map(str, parts))


def wanted_schema(feed: Feed, state: UnitState) -> TableSchema:
    assert state.source_schema is not None
    return shaped_schema(feed, state.source_schema.table, state.widened)


def query_shape(feed: Feed) -> str:
    """What `UnitState.query` is once the feed's rows are published."""
    return shape_of(feed) if feed.query else ""


def fits_script(feed: Feed, state: UnitState) -> bool:
    """Whether the unit's rows were made as the script now asks. Raises TableError if it cannot be had."""
    same_columns = feed.settings.inserts or wanted_schema(feed, state) == state.published
    return same_columns and state.query == query_shape(feed)


def table_destination(feed: Feed, state: UnitState, layout: TableSchema) -> Destination:
    schema = state.published or layout
    return Destination(
        unit=state.id,
        table=state.target_table,
        layout=layout,
        schema=schema,
        generation=state.generation,
        scope=state.shard,
        soft_delete=feed.settings.soft_delete and DELETED_AT in schema.volatile,
        has_altered_values=state.counters.altered_values > 0,
        mutation=feed.settings.mutation,
        keeps_rows=feed.settings.ignore_deletes,
        options=feed.settings.table_options,
    )


def planned_destination(feed: Feed, layout: TableSchema) -> Destination:
    """For a table that has yet to be made or adopted."""
    return table_destination(feed, UnitState("", feed.table, feed.target_table, feed.shard), layout)


def stage_destination(feed: Feed, state: UnitState) -> Destination:
    assert state.copy is not None and state.source_schema is not None
    schema = replace(wanted_schema(feed, state), key=natural_key(feed, state.source_schema.table))
    schema = schema.with_aliases(state.copy.aliases)
    return Destination(
        state.id,
        state.target_table,
        schema,
        schema,
        state.copy.stage,
        True,
        state.shard,
        options=feed.settings.table_options,
    )


def shaped_values(feed: Feed, into: Destination, table: pa.Table) -> pa.Table:
    """Source columns in the destination's types. Raises NotFlagsError."""
    columns, not_flags = [], []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if into.schema.column(name).type == _BOOLEAN and pa.types.is_integer(values.type):
            flags = values.cast(pa.bool_())
            finds_rows = any(name in names for names in (into.schema.key, *into.schema.lookups))
            may_fold = feed.settings.flags is Flags.BOOLEAN and not finds_rows
            if not may_fold and pc.any(pc.not_equal(values, flags.cast(values.type))).as_py():
                not_flags.append(name)
            values = flags
        columns.append(as_type(values, into.layout.column(name).type))
    if not_flags:
        raise NotFlagsError(not_flags)
    return pa.Table.from_arrays(columns, table.column_names)


def scoped(into: Destination, table: pa.Table) -> pa.Table:
    for name, value in into.scope:
        table = table.append_column(name, repeated(value, pa.large_string(), table.num_rows))
    return table


def wants_stamps(feed: Feed) -> bool:
    return bool(_STAMPS.intersection(feed.settings.metadata)) or feed.settings.mutation is Mutation.IGNORE


def stamped(feed: Feed, time: int, rows: Rows) -> Rows:
    """Rows that were read from the table and not from the log, as if they had been inserted at this time."""
    if not time or not wants_stamps(feed):
        return rows
    table = rows.table.append_column(CHANGE_TIME, pa.repeat(time, len(rows)))
    return rows.with_table(table.append_column(CHANGE_KIND, repeated("+I", pa.large_string(), len(rows))))


def shaped_rows(feed: Feed, into: Destination, rows: Rows) -> Rows:
    """Rows with no stamps are those of a first copy. As in Flink CDC, they count as inserted at time 0."""
    table = rows.table
    stamps: dict[Metadata, Any] = {Metadata.TIME: 0, Metadata.OPERATION: "+I"}
    if CHANGE_TIME in table.column_names:
        stamps = {Metadata.TIME: table.column(CHANGE_TIME), Metadata.OPERATION: table.column(CHANGE_KIND)}
        table = table.drop_columns([CHANGE_TIME, CHANGE_KIND])
    if feed.query is None or feed.settings.inserts:
        return rows.with_table(_with_metadata(feed, scoped(into, shaped_values(feed, into, table)), stamps))
    own = replace(into, layout=into.schema)  # other shards may have made the table's types wider
    table = _with_metadata(feed, scoped(own, shaped_values(feed, own, table)), stamps)
    table, _ = computing(feed, into.schema).evaluate(table)
    return rows.with_table(
        pa.table(
            {name: as_type(table.column(name), into.layout.column(name).type) for name in table.column_names}
        )
    )


def computing(feed: Feed, schema: TableSchema) -> BoundQuery:
    """The computed columns of a CTAS whose shaped schema this is."""
    assert feed.query is not None
    return feed.query.bind(
        [c for c in schema.columns if c.name != DELETED_AT and c.name not in feed.query.adds]
    )


def shaped_assignment(feed: Feed, into: Destination, rows: Rows, time: int) -> Rows:
    stamps = {Metadata.TIME: time, Metadata.OPERATION: "+U"}
    return rows.with_table(_with_metadata(feed, shaped_values(feed, into, rows.table), stamps))


def _with_metadata(feed: Feed, table: pa.Table, stamps: dict[Metadata, Any]) -> pa.Table:
    values = {**stamps, Metadata.DATABASE: feed.table.namespace, Metadata.TABLE: feed.table.name}
    for name in feed.settings.metadata:
        column = values[name]
        column = column if isinstance(column, pa.ChunkedArray) else pa.repeat(column, table.num_rows)
        if name is Metadata.TIME:
            column = column.cast(pa.timestamp("s", "UTC"))
        table = table.append_column(
            name.value, as_type(column, _METADATA_TYPES.get(name, DataType(Kind.TEXT)))
        )
    return table
