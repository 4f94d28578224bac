"""Typed pieces of DuckDB SQL.

In DuckDB an INSTANT is a zone-less timestamp in UTC, and a DURATION is a count of microseconds.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.syntax import Node

BOOLEAN, TINYINT, INT, BIGINT = (DataType(k) for k in (Kind.BOOLEAN, Kind.TINYINT, Kind.INT, Kind.BIGINT))
DOUBLE, TEXT, BYTES, DATE = (DataType(k) for k in (Kind.DOUBLE, Kind.TEXT, Kind.BINARY, Kind.DATE))
FLOAT = DataType(Kind.FLOAT)
TIMESTAMP, INSTANT = DataType(Kind.DATETIME, scale=6), DataType(Kind.INSTANT, scale=6)

INTEGERS = frozenset({Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT})
FLOATS = frozenset({Kind.FLOAT, Kind.DOUBLE})
NUMBERS = INTEGERS | FLOATS | {Kind.DECIMAL, Kind.BOOLEAN}
TEXTS = frozenset({Kind.VARCHAR, Kind.TEXT, Kind.JSON})
MOMENTS = frozenset({Kind.DATE, Kind.DATETIME, Kind.INSTANT})
BINARIES = frozenset({Kind.BINARY, Kind.GEOMETRY})
MOST_DIGITS = 38

_SQL_TYPES = {
    **dict.fromkeys(TEXTS, "VARCHAR"),
    **dict.fromkeys(BINARIES, "BLOB"),
    Kind.BITS: "UBIGINT",
    Kind.DATETIME: "TIMESTAMP",
    Kind.INSTANT: "TIMESTAMP",
    Kind.DURATION: "BIGINT",
}


@dataclass(frozen=True)
class Value:
    """`literal` is a literal's text. `text` is SQL for the text of a DECIMAL, where DuckDB's type has other digits.

    An interval has a `unit` and counts those. A `null` is the bare NULL, which takes any type.
    A `collection` is an ARRAY or a MAP of values of the type, or an UNORDERED ARRAY of a map's keys or values.
    A MAP has the type of its `keys` too.
    """

    sql: str
    type: DataType
    literal: str | None = None
    text: str = ""
    unit: str = ""
    null: bool = False
    collection: str = ""
    keys: DataType | None = None

    def __str__(self) -> str:
        return self.sql

    @property
    def kind(self) -> Kind:
        return self.type.kind


@dataclass(frozen=True)
class Call:
    node: Node
    arguments: tuple[Value, ...]
    zone: str

    def __getitem__(self, index: int) -> Value:
        return self.arguments[index]

    def __len__(self) -> int:
        return len(self.arguments)

    def literal(self, index: int, what: str, default: str = "") -> str:
        if index >= len(self):
            return default
        if (literal := self[index].literal) is None:
            raise TableError(f"The {what} of {self.node.name} must be a literal.")
        return literal

    def whole_literal(self, index: int, what: str, default: int) -> int:
        if index < len(self) and self[index].kind not in INTEGERS:
            raise TableError(f"The {what} of {self.node.name} must be a whole number.")
        return int(self.literal(index, what, str(default)))


@dataclass(frozen=True)
class Function:
    translate: Callable[[Call], Value]
    fewest: int
    most: int | None
    volatile: bool = False
    takes_collections: bool = False


def sql_type(data_type: DataType) -> str:
    if data_type.kind is Kind.DECIMAL:
        return f"DECIMAL({data_type.length}, {data_type.scale})"
    return _SQL_TYPES.get(data_type.kind, data_type.kind.name)


def typed(sql: str, data_type: DataType) -> Value:
    return Value(f"CAST({sql} AS {sql_type(data_type)})", data_type)


def quoted(text: str) -> str:
    literal = "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return f"({literal})" if "\0" in text else literal


def is_wide(data_type: DataType) -> bool:
    return data_type.kind is Kind.DECIMAL and data_type.length > MOST_DIGITS


def slot_value(slot: str, data_type: DataType) -> Value:
    """A column of the rows. A wide DECIMAL arrives as text, and must fit 38 digits to be computed with."""
    if not is_wide(data_type):
        return Value(slot, data_type)
    scale = min(data_type.scale, 18)
    lossy = f"error('a DECIMAL has more than {scale} digits after the point')"
    sql = f"CASE WHEN regexp_matches({slot}, '\\.\\d{{{scale}}}0*[1-9]') THEN {lossy} ELSE {slot} END"
    narrow = typed(sql, DataType(Kind.DECIMAL, MOST_DIGITS, scale))
    return Value(narrow.sql, narrow.type, text=slot)
