"""Flink's names for column types, read and written."""

import re

from sync_project.frontends.sql.cursor import Cursor
from sync_project.model.errors import SyncError
from sync_project.model.types import DataType, Kind

_LONGEST = 2**31 - 1
_LONGEST_VARCHAR = 10_485_760  # This is PostgreSQL's limit.
_MOST_DIGITS = 65  # This is MySQL's limit.
_PLAIN = {
    **{kind.name: kind for kind in (Kind.BOOLEAN, Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT)},
    **{kind.name: kind for kind in (Kind.FLOAT, Kind.DOUBLE, Kind.DATE)},
    "INTEGER": Kind.INT,
    "STRING": Kind.TEXT,
    "BYTES": Kind.BINARY,
}
_TIMES = {"TIME": Kind.DURATION, "TIMESTAMP": Kind.DATETIME, "TIMESTAMP_LTZ": Kind.INSTANT}
_TYPES = (
    "Use BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, DECIMAL(p, s), FLOAT, DOUBLE, CHAR(n), VARCHAR(n), STRING, "
    "BYTES, DATE, TIME, TIMESTAMP(p) or TIMESTAMP_LTZ(p)."
)


def flink_name(data_type: DataType) -> str:
    match data_type.kind:
        case Kind.TEXT | Kind.JSON:
            return "STRING"
        case Kind.BINARY | Kind.GEOMETRY:
            return "BYTES"
        case Kind.BITS:
            return f"BINARY({(data_type.length + 7) // 8})"
    times = (f"{name}({data_type.scale})" for name, kind in _TIMES.items() if kind is data_type.kind)
    return next(times, str(data_type))


def parse_type(cursor: Cursor) -> DataType:
    name = cursor.spelling
    if name in _PLAIN:
        cursor.advance()
        if name == "DOUBLE":
            cursor.accept("PRECISION")
        return DataType(_PLAIN[name])
    if name in _TIMES:
        cursor.advance()
        scale = _size(cursor, 0, 9, default=0 if name == "TIME" else 6)
        local = name == "TIMESTAMP" and cursor.accept("WITH", "LOCAL", "TIME", "ZONE")
        if not local and name != "TIMESTAMP_LTZ":
            cursor.accept("WITHOUT", "TIME", "ZONE")
        return DataType(Kind.INSTANT if local else _TIMES[name], scale=min(scale, 6))
    if name in ("CHAR", "VARCHAR"):
        cursor.advance()
        # Flink reads a bare VARCHAR as VARCHAR(1) but does not enforce it, as a server would.
        length = _size(cursor, 1, _LONGEST, default=1 if name == "CHAR" else _LONGEST)
        return DataType(Kind.VARCHAR, length) if length <= _LONGEST_VARCHAR else DataType(Kind.TEXT)
    if cursor.accept("BINARY") or cursor.accept("VARBINARY"):
        _size(cursor, 1, _LONGEST, default=1)
        return DataType(Kind.BINARY)
    if cursor.accept("DECIMAL") or cursor.accept("DEC") or cursor.accept("NUMERIC"):
        if not cursor.accept("("):
            return DataType(Kind.DECIMAL, 10)
        digits = _number(cursor, 1, _MOST_DIGITS)
        scale = _number(cursor, 0, digits) if cursor.accept(",") else 0
        cursor.expect(")", remedy=_TYPES)
        return DataType(Kind.DECIMAL, digits, scale)
    if name in ("ARRAY", "MAP", "MULTISET", "ROW", "RAW", "INTERVAL"):
        raise SyncError(f"The type {name} is not supported.", _TYPES, cursor.place)
    raise cursor.unexpected("a Flink type", _TYPES)


def _size(cursor: Cursor, least: int, most: int, *, default: int) -> int:
    if not cursor.accept("("):
        return default
    size = _number(cursor, least, most)
    cursor.expect(")", remedy=_TYPES)
    return size


def _number(cursor: Cursor, least: int, most: int) -> int:
    if not (re.fullmatch("[0-9]{1,10}", cursor.spelling) and least <= int(cursor.spelling) <= most):
        raise SyncError("This size does not fit the type.", f"Give {least} to {most}.", cursor.place)
    return int(cursor.advance().text)
