"""Reads a task's rows back, whatever types the table's owner chose."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from sync_project.connectors.common.key_ranges import Terms, range_sql
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.binary_format import read_binary
from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.copying_out import copy_blocks, copy_texts
from sync_project.connectors.postgres.encoding import nul_replaced, texts, with_zero_dates
from sync_project.connectors.postgres.names import column_sql, columns_sql, destination_sql, literal, live_sql
from sync_project.connectors.postgres.sink.respelling import RESPELLINGS
from sync_project.connectors.postgres.source.values import typed
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Destination
from sync_project.model.rows import arrow_type, no_rows
from sync_project.model.schema import Column
from sync_project.model.types import DataType, Kind

_KEYS_AT_A_TIME = 500  # of several columns, since each becomes a term of an OR
_VALUES_AT_A_TIME = 10_000
_READ_AS = {
    **dict.fromkeys((Kind.BITS, Kind.DURATION), Kind.BIGINT),
    **dict.fromkeys((Kind.DECIMAL, Kind.JSON), Kind.TEXT),  # a cast to a decimal would round
    Kind.GEOMETRY: Kind.BINARY,
}
_REMEDY = "Correct it, or copy the table again."


def scan(
    session: Session,
    into: Destination,
    names: Sequence[str],
    keys: pa.Table | None,
    *,
    binary: bool,
    compares_rows: bool,
) -> Generator[pa.Table, None, None]:
    tests = [live_sql(into), *(f"t.{column_sql(name)} = {literal(value)}" for name, value in into.scope)]
    for among in [_range_sql(into, compares_rows)] if keys is None else _among_sql(into, keys):
        yield from _blocks(session, into, names, f"WHERE {' AND '.join([*tests, among])}", binary=binary)


def select(session: Session, into: Destination, names: Sequence[str], clause: str) -> pa.Table:
    """All the rows of `t` that a JOIN or a WHERE clause picks."""
    none = no_rows(map(into.layout.column, names))
    return pa.concat_tables([none, *_blocks(session, into, names, clause, binary=True)]).combine_chunks()


def _blocks(
    session: Session, into: Destination, names: Sequence[str], clause: str, *, binary: bool
) -> Generator[pa.Table, None, None]:
    columns = [into.layout.column(name) for name in names]
    read_as = [replace(c, type=DataType(_READ_AS.get(c.type.kind, c.type.kind))) for c in columns]
    query = f"SELECT {', '.join(map(_value_sql, columns))} FROM {destination_sql(into)} t {clause}"
    with closing((_binary if binary else _textual)(session, query, into, read_as)) as blocks:
        for rows in blocks:
            yield pa.table({column.name: _restored(rows, column, into) for column in columns})


def _restored(rows: pa.Table, column: Column, into: Destination) -> pa.ChunkedArray:
    if column.type.kind is Kind.DECIMAL:
        return typed(rows, [column], into.table, into.schema.key, _REMEDY).column(0)
    return rows.column(column.name).cast(arrow_type(column.type), safe=False)


def _binary(
    session: Session, query: str, into: Destination, columns: Sequence[Column]
) -> Generator[pa.Table, None, None]:
    with closing(copy_blocks(session, query, "binary")) as blocks:
        for block in blocks:
            yield pa.table(read_binary(block, [c.type for c in columns]), [c.name for c in columns])


def _textual(
    session: Session, query: str, into: Destination, columns: Sequence[Column]
) -> Generator[pa.Table, None, None]:
    with closing(copy_texts(session, query, [c.name for c in columns])) as blocks:
        for block in blocks:
            spelt = pa.table({c.name: with_zero_dates(block.column(c.name), c.type) for c in columns})
            yield typed(spelt, columns, into.table, into.schema.key, _REMEDY)


def read_back(session: Session, into: Destination) -> Callable[[pa.Table], pa.Table]:
    natives = tables.require(session, destination_sql(into), into.table).types

    def stored(rows: pa.Table) -> pa.Table:
        rows = nul_replaced(rows, into.layout)
        for index, name in enumerate(rows.column_names):
            if respell := RESPELLINGS.get(natives.get(name, "").partition("(")[0]):
                rows = rows.set_column(index, name, respell(rows.column(index)))
        return rows

    return stored


def _value_sql(column: Column) -> str:
    name = f"t.{column_sql(column.name)}"
    match column.type.kind:
        case Kind.VARCHAR | Kind.TEXT | Kind.JSON | Kind.DECIMAL:
            return f"{name}::text"
        case Kind.BOOLEAN:
            return f"{name}::integer <> 0"
        case Kind.BITS:
            return f"{name}::bigint"
        case Kind.DURATION:
            return f"(extract(epoch FROM {name}) * 1000000)::bigint"
    return f"{name}::{type_sql(column.type)}"


def _range_sql(into: Destination, compares_rows: bool) -> str:
    """A comparison of rows lets the index begin at the bound, whatever the first column holds."""

    def terms(bound: pa.Table) -> Terms:
        names = bound.column_names
        values = (next(iter(texts(bound.column(name), into.layout.column(name).type))) for name in names)
        literals = [literal(str(value)) for value in values]
        if compares_rows:
            return [(f"({columns_sql(names, 't')})", f"({', '.join(literals)})")]
        return [(f"t.{column_sql(name)}", value) for name, value in zip(names, literals, strict=True)]

    return range_sql(into.within, terms)


def _among_sql(into: Destination, keys: pa.Table) -> list[str]:
    """COPY takes no parameters. A literal with no type takes its column's."""
    names = keys.column_names
    values = zip(*(texts(keys.column(name), into.layout.column(name).type) for name in names), strict=True)
    rows = [f"({', '.join('NULL' if text is None else literal(text) for text in row)})" for row in values]
    most = _KEYS_AT_A_TIME if len(names) > 1 else _VALUES_AT_A_TIME
    return [
        f"({columns_sql(names, 't')}) IN ({', '.join(rows[start : start + most])})"
        for start in range(0, len(rows), most)
    ]
