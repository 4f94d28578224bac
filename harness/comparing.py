"""Reads both ends with their drivers alone, so that no code under test has a say in what is equal."""

import datetime
import json
import struct
from collections import Counter
from decimal import Decimal

import psycopg


def source_columns(source, table):
    return source.execute(
        """SELECT column_name, data_type FROM information_schema.columns
           WHERE table_schema = %s AND BINARY table_name = %s ORDER BY ordinal_position""",
        [source.name, table],
    )


def source_rows(source, table, columns):
    picked = ", ".join(_MYSQL.get(kind, "{}").format(_quoted(name, "`")) for name, kind in columns)
    with source.server.connect(source.name) as connection, connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00'")
        cursor.execute(f"SELECT {picked} FROM {_quoted(table, '`')}")
        return Counter(_plain_row(row, columns) for row in cursor)


def target_rows(target, table, columns, where="true"):
    """None if the table, or one of the columns, is not there."""
    picked = ", ".join(_POSTGRES.get(kind, "{}").format(_quoted(name, '"')) for name, kind in columns)
    try:
        rows = target.execute(f"SELECT {picked} FROM {_quoted(table, chr(34))} WHERE {where}")
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
        return None
    return Counter(_plain_row(row, columns) for row in rows)


def difference(source, target, table, into=None, where="true"):
    """Empty if the target has the source's rows, twins included, in the columns that the source has."""
    columns = source_columns(source, table)
    wanted, found = source_rows(source, table, columns), target_rows(target, into or table, columns, where)
    if found is None:
        return f"{into or table} or one of its columns is missing"
    missing, extra = list((wanted - found).elements()), list((found - wanted).elements())
    if len(missing) == len(extra) == 1:
        cells = zip(columns, missing[0], extra[0], strict=True)
        return f"{table}: {[(name, theirs, ours) for (name, _), theirs, ours in cells if theirs != ours]}"
    return f"{table}: missing {missing[:3]}, extra {extra[:3]}" if missing or extra else ""


_MYSQL = {"float": "{} * 1e0", "double": "{} * 1e0", "bit": "BIN({} + 0)"}
_POSTGRES = {"json": "{}::text", "bit": "{}::text", "timestamp": "{} AT TIME ZONE 'UTC'"}


def _quoted(name, mark):
    return mark + name.replace(mark, 2 * mark) + mark


def _plain_row(row, columns):
    return tuple(_plain(value, kind) for value, (_, kind) in zip(row, columns, strict=True))


def _plain(value, kind):
    if value is None or (kind in ("date", "datetime", "timestamp") and isinstance(value, str)):
        return None
    if kind == "bit":
        return int({"true": "1", "false": "0"}.get(value, value), 2)
    if kind == "float":
        return struct.pack("f", value + 0.0)
    if kind == "json":
        return _frozen(json.loads(value, parse_float=Decimal, strict=False))
    if kind == "date" and isinstance(value, datetime.datetime):
        return value.date()
    return _frozen(value)


def _frozen(value):
    if isinstance(value, dict):
        return frozenset((_frozen(key), _frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
