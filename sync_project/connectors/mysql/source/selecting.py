"""Leaves out at the server the columns and rows that a query does not need.

A test is sent only in a form that is true whenever ours is. Any other counts as true.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.mysql.definition import (
    CHARACTER_TYPES,
    INTEGER_BYTES,
    ColumnDefinition,
    TableDefinition,
)
from sync_project.connectors.mysql.native import native_of
from sync_project.model.schema import SourceSchema
from sync_project.model.selection import ColumnTest, Condition, Constant, Junction

_LONGEST_SQL = 200_000  # far below any max_allowed_packet
# Not YEAR, which takes 24 for 2024, nor floats, which the server may compare to a tolerance.
_NUMBERS = (*INTEGER_BYTES, "decimal")
_YEARS = {"date": range(1000, 10_000), "datetime": range(1000, 10_000), "timestamp": range(1971, 2038)}


def selected_columns(schema: SourceSchema) -> TableDefinition:
    """The key stays, since errors name a row by it."""
    definition, selection = native_of(schema).definition, schema.selection
    if selection is None:
        return definition
    wanted = selection.columns.intersection(schema.table.names).union(schema.table.key)
    wanted = wanted or frozenset(schema.table.names[:1])
    return replace(
        definition, columns=tuple(c for c in definition.columns if schema.view.spelt(c.name) in wanted)
    )


def condition_sql(schema: SourceSchema) -> str:
    """Empty if all rows have to be read."""
    if schema.selection is None:
        return ""
    view, read = schema.view, selected_columns(schema).columns
    columns = {view.spelt(column.name): column for column in read if column.name not in view.concealed}
    sql = _sql(schema.selection.condition, columns)
    if not sql or len(sql) > _LONGEST_SQL:
        return ""
    # One such value, in any row, decides whether a TINYINT(1) is a boolean.
    not_flags = [f"{quoted(c.name)} NOT IN (0, 1)" for c in columns.values() if c.column.flag_like]
    return f"({' OR '.join([sql, *not_flags])})"


def _sql(condition: Condition, columns: Mapping[str, ColumnDefinition]) -> str:
    if isinstance(condition, Junction):
        terms = [_sql(term, columns) for term in condition.terms]
        is_known = any(terms) if condition.operator == "AND" else all(terms)
        return f"({f' {condition.operator} '.join(filter(None, terms))})" if is_known else ""
    if condition is None or condition.column not in columns:
        return ""
    return _test_sql(condition, columns[condition.column])


def _test_sql(test: ColumnTest, column: ColumnDefinition) -> str:
    name, is_text = quoted(column.name), column.type in CHARACTER_TYPES and not column.binary_labels
    if column.generated and not column.stored:  # an index on it may hold other values than a read gives
        return ""
    if not test.values:  # Zero dates and impossible ones are NULL to us alone.
        is_alike = (
            is_text or column.type in _NUMBERS or (column.type in _YEARS and test.operator != "IS NULL")
        )
        return f"{name} {test.operator}" if is_alike else ""
    if is_text and test.operator in ("IN", "NOT IN"):  # These are the bytes that we read, with no collation.
        name, literals = f"CAST(CONVERT({name} USING utf8mb4) AS BINARY)", [*map(_text, test.values)]
    else:
        literals = [_literal(value, column) for value in test.values]
    return f"{name} {test.operator} ({', '.join(literals)})" if all(literals) else ""


def _text(value: Constant) -> str:
    """U+FFFD may stand for half of a surrogate pair."""
    return f"X'{value.encode().hex()}'" if isinstance(value, str) and "\ufffd" not in value else ""


def _literal(value: Constant, column: ColumnDefinition) -> str:
    """Empty if the value is finer than the column, since the server may round it to search an index."""
    if isinstance(value, Decimal) and column.type in _NUMBERS:
        whole, _, fraction = f"{value:f}".partition(".")
        fraction = fraction.rstrip("0")
        return f"{whole}.{fraction}".rstrip(".") if len(fraction) <= column.scale else ""
    if not isinstance(value, date) or value.year not in _YEARS.get(column.type, ()):
        return ""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if column.type == "date":
        return f"'{moment.date()}'" if moment.time() == time() else ""
    return "" if moment.microsecond % 10 ** (6 - column.scale) else f"'{moment}'"
