"""Reads and writes a few rows by their values."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.spelling import clock_text
from sync_project.connectors.mysql.client import RefusedError, Session, about, quoted, table_sql
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.result_set import read_rows
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition, UniqueKey
from sync_project.interfaces.catalog import KEY_NUMBER
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, arrow_type
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.types import Kind
from sync_project.model.zero_dates import as_python

_KEYS_AT_A_TIME = 10_000  # with many more, the optimizer gives up on the index
_TEXTS_AT_A_TIME = 1000
# These have several codes for some characters, and an index would find only one of them.
_WITH_DUPLICATE_CODES = ("big5", "cp932", "eucjpms", "sjis", "ujis")
_MAY_HAVE_TWO_CODES = r"[^\x00-\x5b\x5d-\x7d]"
_MIXED_COLLATIONS = (1267, 1270, 1271, 3854, 3988)


def select(
    session: Session,
    table: TableName,
    columns: Sequence[ColumnDefinition],
    condition: str = "TRUE",
    key: UniqueKey | None = None,
) -> Iterator[Rows]:
    return read_clause(
        session, table, TableDefinition(tuple(columns), key), f"FROM {table_sql(table)} WHERE {condition}"
    )


def read_clause(
    session: Session, table: TableName, definition: TableDefinition, clause: str
) -> Iterator[Rows]:
    try:
        with session.errors():
            yield from read_rows(session.connection, definition, clause)
    except DecodeError as error:
        raise TableError(f"A row of {table} does not match the table's definition: {error}") from None


def lookup(
    session: Session, table: TableName, columns: Sequence[ColumnDefinition], keys: pa.Table
) -> pa.Table:
    empty = pa.schema([(column.name, arrow_type(column.data_type)) for column in columns]).empty_table()
    found = pa.concat_tables([empty, *(rows.table for rows in rows_with(session, table, columns, keys))])
    texts = [
        c for c in columns if c.name in keys.column_names and c.data_type.kind in (Kind.VARCHAR, Kind.TEXT)
    ]
    if not texts or not found.num_rows:
        return found
    names = keys.column_names
    both = pa.concat_tables([keys.cast(found.select(names).schema), found.select(names)])
    with about(table):
        for column in texts:
            weights = _weights(session, table, column, both.column(column.name))
            both = both.set_column(names.index(column.name), column.name, weights)
    asked = both[: len(keys)].append_column(KEY_NUMBER, pa.arange(0, len(keys)))
    rows = both[len(keys) :].append_column("", pa.arange(0, len(found)))
    pairs = asked.join(rows, names, join_type="inner", use_threads=False)
    return found.take(pairs.column("")).append_column(KEY_NUMBER, pairs.column(KEY_NUMBER))


def _weights(
    session: Session, table: TableName, column: ColumnDefinition, texts: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Returns sort keys, which are equal for texts that collate equal and null for text the column cannot hold."""
    if not column.charset:  # MariaDB's UUID and INET6
        return pc.ascii_lower(texts)
    value = f"MAX({quoted(column.name)})"
    charset, collation = session.rows(
        f"SELECT CHARSET({value}), COLLATION({value}) FROM {table_sql(table)} WHERE FALSE"
    )[0]

    def collated(text: str) -> str:
        return f"CONVERT({_literal(session, text)} USING {quoted(charset)}) COLLATE {quoted(collation)}"

    def weight(text: str) -> str:
        own = collated(text.rstrip(" ") if pads else text)
        if text.isascii() or charset == "utf8mb4":
            return f"WEIGHT_STRING({own})"
        # A character that the set lacks would become a question mark.
        marks = f"CHAR_LENGTH({own}) - CHAR_LENGTH(REPLACE({own}, '?', ''))"
        return f"IF({marks} = {text.count('?')}, WEIGHT_STRING({own}), NULL)"

    pads = session.value(f"SELECT {collated('a')} = {collated('a ')}")
    distinct, weights = pc.unique(texts).drop_null(), list[bytes | None]()
    for start in range(0, len(distinct), _TEXTS_AT_A_TIME):
        listed = map(weight, distinct[start : start + _TEXTS_AT_A_TIME].to_pylist())
        weights += session.rows(f"SELECT {', '.join(f'{each} w' for each in listed)}")[0]
    return pa.array(weights, pa.large_binary()).take(pc.index_in(texts, distinct))


def rows_with(
    session: Session,
    table: TableName,
    columns: Sequence[ColumnDefinition],
    keys: pa.Table,
    key: UniqueKey | None = None,
) -> Iterator[Rows]:
    """Zero dates are NULL, except in the columns of `key`."""
    plain = [quoted(name) for name in keys.column_names]
    converted = [
        f"CONVERT({name} USING utf8mb4)" if kind in (pa.string(), pa.large_string()) else name
        for name, kind in zip(plain, keys.schema.types, strict=True)
    ]
    rows = zip(*map(as_python, keys.drop_null().columns), strict=True)
    wanted = [
        f"({', '.join(_literal(session, value) for value in row)})"
        for row in dict.fromkeys(rows)
        if all(math.isfinite(value) for value in row if isinstance(value, float))
    ]
    twice_coded = {c.name.lower() for c in columns if c.charset in _WITH_DUPLICATE_CODES}
    recoded = [name for name in keys.column_names if name.lower() in twice_coded]
    if any(
        pc.any(pc.match_substring_regex(keys.column(name), _MAY_HAVE_TWO_CODES)).as_py() for name in recoded
    ):
        plain = converted
    with about(table):
        for start in range(0, len(wanted), _KEYS_AT_A_TIME):
            among = f"IN ({', '.join(wanted[start : start + _KEYS_AT_A_TIME])})"
            try:
                yield from select(session, table, columns, f"({', '.join(plain)}) {among}", key)
            except RefusedError as error:  # a key holds a character that the column cannot
                if error.code not in _MIXED_COLLATIONS:
                    raise
                yield from select(session, table, columns, f"({', '.join(converted)}) {among}", key)


def upsert(
    session: Session, table: TableName, schema: TableSchema, rows: pa.Table, mutation: Mutation
) -> None:
    """Row by row, since ON DUPLICATE KEY would also change a row that shares only another unique key."""
    name, names = table_sql(table), rows.column_names
    key = schema.key if set(schema.key) <= set(names) else ()
    others = [each for each in schema.names if each not in names] if mutation is Mutation.REPLACE else []
    session.rows("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'")
    session.rows("START TRANSACTION READ WRITE")
    for row in rows.to_pylist():
        values = {column: _literal(session, value) for column, value in row.items()}
        match = " AND ".join(f"{quoted(column)} = {values[column]}" for column in key)
        if not (key and session.rows(f"SELECT 1 FROM {name} WHERE {match} FOR UPDATE")):
            session.rows(
                f"INSERT INTO {name} ({', '.join(map(quoted, names))}) VALUES ({', '.join(values.values())})"
            )
        elif mutation is not Mutation.IGNORE:
            changes = (values | dict.fromkeys(others, "NULL")).items()
            session.rows(
                f"UPDATE {name} SET {', '.join(f'{quoted(c)} = {v}' for c, v in changes)} WHERE {match}"
            )
    session.rows("COMMIT")


def _literal(session: Session, value: object) -> str:
    """Quotes a value as PyMySQL does, but for bytes and durations, which it gets wrong."""
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, timedelta):
        return f"'{clock_text(value)}'"
    return str(session.connection.escape(value))
