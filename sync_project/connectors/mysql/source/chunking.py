"""Cuts a table into ranges of its key. Only the server compares keys: it alone knows their order."""

import json
from collections.abc import Sequence

from sync_project.connectors.mysql.client import Session, quoted, table_sql
from sync_project.connectors.mysql.definition import INTEGER_BYTES, ColumnDefinition, TableDefinition
from sync_project.interfaces.source import Chunk
from sync_project.model.schema import TableName

_NUMBERED = ("enum", "set", "bit", "year")
_BYTES = ("char", "varchar", "binary", "varbinary")


def key_columns(definition: TableDefinition) -> list[ColumnDefinition]:
    """Returns the leading key columns that the index holds whole."""
    names = definition.key.columns[: definition.key.ordered] if definition.key else ()
    return [column for name in names if (column := definition.find(name))]


def chunk_sql(table: TableName, definition: TableDefinition, chunk: Chunk) -> str:
    """Returns the FROM and WHERE clauses."""
    columns = key_columns(definition)
    tests = [_beyond(columns, chunk.lower, ">")] if chunk.lower else []
    tests += [_beyond(columns, chunk.upper, "<=")] if chunk.upper else []
    return f"FROM {table_sql(table)} WHERE {' AND '.join(tests) or 'TRUE'}"


class KeySplitter:
    """Bounds are JSON lists of key values."""

    def __init__(
        self, session: Session, table: TableName, definition: TableDefinition, rows: int, estimate: int
    ) -> None:
        self._table, self._definition, self._rows = table, definition, rows
        self._columns = key_columns(definition)
        self._dense: range | None = None
        whole_key = definition.key and len(definition.key.columns) == len(self._columns) == 1
        if whole_key and self._columns[0].type in INTEGER_BYTES:
            name = quoted(self._columns[0].name)
            low, high = session.rows(f"SELECT MIN({name}), MAX({name}) FROM {table_sql(table)}")[0]
            if low is None or high - low < max(
                rows, 2 * estimate
            ):  # Dense keys need no query for each bound.
                self._dense = range(low or 0, high or 0)

    def bound_after(self, lower: str | None, session: Session) -> str | None:
        if self._dense is not None:
            previous = int(json.loads(lower)[0]) if lower else self._dense.start - 1
            bound = max(previous, self._dense.start - 1) + self._rows
            return json.dumps([str(bound)]) if bound in self._dense else None
        if not self._columns:
            return None
        found = session.rows(
            f"""SELECT {", ".join(map(_exact_text, self._columns))}
                {chunk_sql(self._table, self._definition, Chunk(0, lower, None))}
                ORDER BY {", ".join(quoted(column.name) for column in self._columns)}
                LIMIT 1 OFFSET {self._rows - 1}"""
        )
        return json.dumps(found[0]) if found else None


def _exact_text(column: ColumnDefinition) -> str:
    name = quoted(column.name)
    if column.type in _BYTES:
        return f"HEX({name})"
    if column.type in _NUMBERED:
        return f"CAST(CAST({name} + 0 AS UNSIGNED) AS CHAR)"
    return f"CAST({name}{' * 1e0' if column.type in ('float', 'double') else ''} AS CHAR)"


def _literal(column: ColumnDefinition, text: str) -> str:
    if column.type in _BYTES:
        raw = f"X'{bytes.fromhex(text).hex()}'"
        return f"_{column.charset} {raw}" if column.charset else raw
    if column.type in (*INTEGER_BYTES, *_NUMBERED):
        return str(int(text))
    if column.type in ("float", "double"):
        return f"{float(text):.17e}"
    if column.type == "decimal":  # as a string it would be compared as a double
        return "".join(character for character in text if character in "-.0123456789")
    return f"_utf8mb4 X'{text.encode().hex()}'"


def _beyond(columns: Sequence[ColumnDefinition], bound: str, operator: str) -> str:
    """The comparison is expanded, since MySQL uses no index for `(a, b) > (1, 2)`."""
    values = [_literal(column, text) for column, text in zip(columns, json.loads(bound), strict=True)]
    equal = [f"{quoted(column.name)} = {value}" for column, value in zip(columns, values, strict=True)]
    alternatives = [
        " AND ".join(
            [*equal[:n], _compared(column, operator if n == len(columns) - 1 else operator[0], values[n])]
        )
        for n, column in enumerate(columns)
    ]
    return f"({' OR '.join(alternatives)})"


def _compared(column: ColumnDefinition, operator: str, value: str) -> str:
    name = quoted(column.name)
    if column.type != "enum":
        return f"{name} {operator} {value}"
    # An ENUM's index serves equality alone.
    if operator == ">":
        listed = range(int(value) + 1, len(column.labels) + 1)
    else:
        listed = range(int(value) + (operator == "<="))
    return f"{name} IN ({', '.join(map(str, listed))})" if listed else "FALSE"
