"""SELECT over the rows that a table or a logical table has now."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.options import METADATA_COLUMNS
from sync_project.connectors.common.spelling import clock_text
from sync_project.console.describing import Found, find_tables, merged, seen_type
from sync_project.console.results import Cell, Table
from sync_project.console.scope import Scope
from sync_project.engine.materialize.transform import NotFlagsError
from sync_project.frontends.sql.queries import name_and_hints
from sync_project.frontends.sql.statements import SelectText
from sync_project.interfaces.query import BoundQuery
from sync_project.model.errors import SyncError
from sync_project.model.rows import arrow_type, as_type, repeated
from sync_project.model.schema import Column
from sync_project.model.settings import Flags
from sync_project.model.types import DataType, Kind
from sync_project.model.zero_dates import as_python
from sync_project.model.zones import zone_named
from sync_project.planning.dimensions import DimensionTable, catalog_hints
from sync_project.planning.roles import Role

if TYPE_CHECKING:
    from sync_project.query import Dimension, TableReference

MOST_ROWS = 100_000

_BOOLEAN = DataType(Kind.BOOLEAN)


def select(scope: Scope, statement: SelectText) -> Table:
    from sync_project.query import SelectQuery, parse_select

    parsed = parse_select(statement.text, statement.place, batch=True)
    if parsed.source is None:
        row = SelectQuery(parsed, [], "UTC").bind([]).evaluate(pa.table({"n": [0]}))[0].slice(0, parsed.limit)
        return Table(tuple(row.column_names), _rows(row, "UTC"))
    name, hints = name_and_hints(parsed.source)
    found = find_tables(scope, name, hints)
    zone = found.tables[0][0].source_settings.time_zone
    query = SelectQuery(parsed, [_dimension(scope, each) for each in parsed.dimensions], zone)
    source = _Source(found)
    while True:
        bound = query.bind(source.columns)
        try:
            return Table(
                tuple(column.name for column in bound.columns), _results(source, bound, parsed.limit, zone)
            )
        except NotFlagsError as error:
            source.widened.update(error.names)


def _dimension(scope: Scope, reference: "TableReference") -> "Dimension":
    name, hints = name_and_hints(reference)
    catalog, database, written = scope.table(name)
    Role.DIMENSION.require(catalog, name.place)
    connection = scope.connect(catalog, catalog_hints(hints, catalog.connector.options))
    table = connection.table_name(database, written)
    return DimensionTable(connection.configuration, database, table, name.place).joined(hints)


class _Source:
    """The rows with the columns that a sync would see. `widened` are the flags that hold more than 0 and 1."""

    def __init__(self, found: Found) -> None:
        self._found, self._schema = found, merged(found).readable
        connection = found.tables[0][0]
        self._settings = connection.source_settings
        self._metadata = connection.metadata_columns
        if clash := next((each.name for each in self._metadata if self._schema.find(each.name)), None):
            cause = f"The table has a column {clash}, and so has '{METADATA_COLUMNS}'."
            raise SyncError(cause, "Leave it out of that option.")
        self.widened: set[str] = set()

    @property
    def columns(self) -> list[Column]:
        own = [
            column if column.name in self.widened else replace(column, type=seen_type(column, self._settings))
            for column in self._schema.columns
        ]
        return own + self._metadata

    def batches(self, wanted: frozenset[str]) -> Generator[pa.Table, None, None]:
        columns = [column for column in self.columns if column.name in wanted] or self.columns[:1]
        for connection, database, table in self._found.tables:
            own = connection.existing(database, table).schema
            constants = {
                "_catalog_name": connection.catalog.name,
                **dict.fromkeys(("_db_name", "database_name", "db_name"), database),
                **dict.fromkeys(("_table_name", "table_name"), table.name),
                "op_ts": 0,
                "op_type": "+I",
            }
            added = {*self._found.shard_columns, *(column.name for column in self._metadata)}
            constants = {name: value for name, value in constants.items() if name in added}
            names = [column.name for column in columns if own.find(column.name)] or own.names[:1]
            with closing(connection.client.scan(database, table, names)) as batches:
                for rows in batches:
                    yield pa.table({c.name: self._values(rows, c, constants.get(c.name)) for c in columns})

    def _values(self, rows: pa.Table, column: Column, otherwise: object) -> pa.Array | pa.ChunkedArray:
        if column.name not in rows.column_names:
            return repeated(otherwise, arrow_type(column.type), rows.num_rows)
        values = rows.column(column.name)
        folded = column.flag_like and column.type == _BOOLEAN
        checked = folded and self._settings.flags is Flags.BOOLEAN_WHILE_TRUE
        if checked and set(pc.unique(values).to_pylist()) - {0, 1, None}:
            raise NotFlagsError([column.name])
        return as_type(values, column.type)


def _results(source: _Source, query: BoundQuery, limit: int | None, zone: str) -> list[tuple[Cell, ...]]:
    parts, count = [], 0
    with closing(source.batches(query.inputs)) as batches:
        while (limit is None or count < limit) and (batch := next(batches, None)) is not None:
            parts.append(query.evaluate(batch)[0].slice(0, None if limit is None else limit - count))
            count += parts[-1].num_rows
            if limit is None and count > MOST_ROWS:
                raise SyncError(
                    f"The result has more than {MOST_ROWS:,} rows.", "Narrow it with WHERE, or give a LIMIT."
                )
    return [row for part in parts for row in _rows(part, zone)]


def _rows(table: pa.Table, zone: str) -> list[tuple[Cell, ...]]:
    return list(zip(*(_cells(column, zone) for column in table.columns), strict=True))


def _cells(values: pa.ChunkedArray, zone: str) -> Sequence[Cell]:
    # Going through text gives the float's shortest digits, which a direct cast to double would not.
    if values.type == pa.float32():
        values = values.cast(pa.string()).cast(pa.float64())
    return [_cell(value, zone) for value in as_python(values)]


def _cell(value: object, zone: str) -> Cell:
    match value:
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case Decimal():
            return f"{value:f}"
        case bytes():
            return f"0x{value.hex()}"
        case datetime() if value.tzinfo:
            return str(value.astimezone(zone_named(zone)))
        case timedelta():
            return clock_text(value)
    return str(value)
