"""Column types and values, to DuckDB's and back."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.rows import as_type
from sync_project.model.types import DataType, Kind
from sync_project.model.zero_dates import from_infinity, to_infinity

_NAMES = {
    **{kind: kind.upper() for kind in (Kind.BOOLEAN, Kind.TINYINT, Kind.SMALLINT, Kind.BIGINT, Kind.DATE)},
    **{kind: kind.upper() for kind in (Kind.FLOAT, Kind.DOUBLE, Kind.JSON, Kind.VARCHAR)},
    Kind.INT: "INTEGER",
    Kind.BITS: "UBIGINT",
    Kind.TEXT: "VARCHAR",
    Kind.GEOMETRY: "BLOB",
    Kind.BINARY: "BLOB",
    Kind.DATETIME: "TIMESTAMP",
    Kind.INSTANT: "TIMESTAMP WITH TIME ZONE",
    Kind.DURATION: "INTERVAL",
}
_MINUS_INFINITY = (1 - 2**31, 1 - 2**63)
_TIMES = (Kind.DATETIME, Kind.INSTANT, Kind.DURATION)
_TYPES = {name: DataType(kind, scale=6 * (kind in _TIMES)) for kind, name in _NAMES.items()} | {
    "UTINYINT": DataType(Kind.SMALLINT),
    "USMALLINT": DataType(Kind.INT),
    "UINTEGER": DataType(Kind.BIGINT),
    "UBIGINT": DataType(Kind.DECIMAL, 20),
    "HUGEINT": DataType(Kind.DECIMAL, 38),
    "TIMESTAMP_S": DataType(Kind.DATETIME),
    "TIMESTAMP_MS": DataType(Kind.DATETIME, scale=3),
    "TIMESTAMP_NS": DataType(Kind.DATETIME, scale=6),
}


def is_wide(data_type: DataType) -> bool:
    """A decimal that DuckDB has no type for. It is kept as text, with all the digits of its scale."""
    return data_type.kind is Kind.DECIMAL and data_type.length > 38


def type_sql(data_type: DataType) -> str:
    if data_type.kind is Kind.DECIMAL:
        return "VARCHAR" if is_wide(data_type) else f"DECIMAL({data_type.length},{data_type.scale})"
    return _NAMES[data_type.kind]


def read_type(name: str) -> DataType:
    if size := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        return DataType(Kind.DECIMAL, int(size[1]), int(size[2]))
    return _TYPES.get(name, DataType(Kind.TEXT))


def accepts(name: str, wanted: DataType) -> bool:
    """Whether a column of this type, which may be a user's choice, loses nothing of `wanted`."""
    return name == type_sql(wanted) or (type_sql(read_type(name)) == name and read_type(name).holds(wanted))


def converted(expression: str, old: DataType, new: DataType) -> str:
    """An expression for a value that both types can hold."""
    if not is_wide(new):
        return f"CAST({expression} AS {type_sql(new)})"
    text = f"CAST({expression}{'::INTEGER' * (old.kind is Kind.BOOLEAN)} AS VARCHAR)"
    whole = rf"regexp_replace(split_part({text}, '.', 1), '^(-?)$', '\10')"
    return f"({whole} || '.' || rpad(split_part({text}, '.', 2), {new.scale}, '0'))" if new.scale else whole


def decoded(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [from_infinity(values, *_MINUS_INFINITY) for values in rows.columns]
    return pa.table(columns, schema.names).cast(schema)


def encoded(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray:
    values = to_infinity(as_type(values, data_type), *_MINUS_INFINITY)
    if data_type.kind is Kind.JSON:  # as text it would be parsed, and DuckDB refuses some that MySQL takes
        return values.cast(pa.json_(pa.large_string()))
    if not is_wide(data_type):
        return values
    texts = values.cast(pa.large_string())
    if pc.any(pc.match_substring(texts, "E")).as_py():
        plain = [None if value is None else f"{value:f}" for value in values.to_pylist()]
        return pa.chunked_array([plain], pa.large_string())
    return texts
