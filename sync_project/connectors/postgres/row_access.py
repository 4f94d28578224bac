"""Reads and writes a few rows by their values."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import islice
from typing import Any, cast

import pyarrow as pa

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.encoding import texts
from sync_project.connectors.postgres.names import column_sql, columns_sql, table_sql
from sync_project.connectors.postgres.types import type_sql
from sync_project.interfaces.catalog import KEY_NUMBER, TableDescription
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.types import DataType, Kind

_BATCH_ROWS = 10_000
_MOST_PARAMETERS = 30_000
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_TEXTS = (Kind.VARCHAR, Kind.TEXT, Kind.JSON, Kind.BITS)


def scan(session: Session, table: TableName, columns: Sequence[Column]) -> Iterator[pa.Table]:
    statement = _select_sql(table, columns).encode()
    rows = cast(Generator[Any, None, None], session.connection.cursor().stream(statement))
    with session.errors(), closing(rows):
        while batch := list(islice(rows, _BATCH_ROWS)):
            yield _typed(table, columns, batch)


def lookup(
    session: Session, table: TableName, found: TableDescription, columns: Sequence[Column], keys: pa.Table
) -> pa.Table:
    by = [(found.joinable.column(name), found.native_types[name]) for name in keys.column_names]
    spelt = zip(*(texts(keys.column(column.name), column.type) for column, _ in by), strict=True)
    wanted = [
        (*row, str(number))
        for number, row in enumerate(spelt)
        if all(_can_hold(native, value) for (_, native), value in zip(by, row, strict=True))
    ]
    if not wanted:
        return _typed(table, columns, [])
    sides = [_comparable(*each) for each in by]
    arrays = [f"${number}::text[]::{kind}[]" for number, (_, kind) in enumerate(sides, 1)]
    asked = [f"unnest({array}) AS {KEY_NUMBER}{n}" for n, array in enumerate(arrays)]
    asked.append(f"unnest(${len(arrays) + 1}::text[]::bigint[]) AS {KEY_NUMBER}")
    tests = [f"{side} = ANY({arrays[n]}) AND {side} = {KEY_NUMBER}{n}" for n, (side, _) in enumerate(sides)]
    columns = [*columns, Column(KEY_NUMBER, DataType(Kind.BIGINT))]
    statement = f"{_select_sql(table, columns)} t JOIN (SELECT {', '.join(asked)}) s ON {' AND '.join(tests)}"
    with session.errors():
        rows = session.rows(statement, [list(values) for values in zip(*wanted, strict=True)])
    return _typed(table, columns, rows)


def upsert(
    session: Session, table: TableName, schema: TableSchema, rows: pa.Table, mutation: Mutation
) -> None:
    names = rows.column_names
    values = list(zip(*(texts(rows.column(name), schema.column(name).type) for name in names), strict=True))
    conflict = ""
    if schema.key and set(schema.key) <= set(names):
        # One statement may not write a key twice.
        in_order = reversed(values) if mutation is Mutation.IGNORE else values
        values = list(
            {tuple(row[names.index(name)] for name in schema.key): row for row in in_order}.values()
        )
        changes = ", ".join(
            f"{column_sql(name)} = " + (f"excluded.{column_sql(name)}" if name in names else "NULL")
            for name in (schema.names if mutation is Mutation.REPLACE else names)
            if name not in schema.key
        )
        action = f"UPDATE SET {changes}" if changes and mutation is not Mutation.IGNORE else "NOTHING"
        conflict = f" ON CONFLICT ({columns_sql(schema.key)}) DO {action}"
    casts = ["::interval" * (schema.column(name).type.kind is Kind.DURATION) for name in names]
    step = _MOST_PARAMETERS // len(names)
    with session.transaction() if len(values) > step else nullcontext():
        for start in range(0, len(values), step):
            part = values[start : start + step]
            marks = ", ".join(
                f"({', '.join(f'${number}{kind}' for number, kind in enumerate(casts, row * len(names) + 1))})"
                for row in range(len(part))
            )
            session.execute(
                f"INSERT INTO {table_sql(table)} ({columns_sql(names)}) VALUES {marks}{conflict}",
                [value for row in part for value in row],
            )


def _can_hold(native: str, value: str | None) -> bool:
    if value is None:
        return False
    return bool(_UUID.fullmatch(value)) if native == "uuid" else "\0" not in value


def _comparable(column: Column, native: str) -> tuple[str, str]:
    """An expression that an index can serve, and a type for the keys that cuts and rounds nothing."""
    name, kind = column_sql(column.name), column.type.kind
    if native in ("uuid", "citext"):
        return name, native
    if native.startswith("character("):
        return name, "bpchar"
    if kind in _TEXTS:
        return f"{name}::text", "text"
    if kind is Kind.DURATION:
        return f"{name}::interval", "interval"
    return name, "bigint" if kind in (Kind.SMALLINT, Kind.INT) else type_sql(column.type).partition("(")[0]


def _select_sql(table: TableName, columns: Sequence[Column]) -> str:
    def value(column: Column) -> str:
        name = column_sql(column.name)
        if column.type.kind is Kind.DURATION:
            # A month has no length, so it stays text and is refused.
            fixed = f"date_trunc('month', {name}::interval) = '0'"
            micros = f"(extract(epoch FROM {name}) * 1000000)::bigint"
            return f"CASE WHEN {fixed} THEN {micros}::text ELSE {name}::text END"
        return f"{name}::text" if column.type.kind in _TEXTS else name

    return f"SELECT {', '.join(map(value, columns))} FROM {table_sql(table)}"


def _typed(table: TableName, columns: Sequence[Column], rows: Sequence[Any]) -> pa.Table:
    arrays = {}
    for index, column in enumerate(columns):
        values = [row[index] for row in rows]
        try:
            if base := {Kind.BITS: 2, Kind.DURATION: 10}.get(column.type.kind):
                values = [value and int(value, base) for value in values]
            arrays[column.name] = pa.array(values, arrow_type(column.type))
        except (pa.ArrowException, OverflowError, ValueError):
            raise TableError(
                f"A value in the column {column.name} of {table} does not fit {column.type}.",
                "Leave the column out, or change its type.",
            ) from None
    return pa.table(arrays)
