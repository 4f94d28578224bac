"""Arrow values as SQL literals, and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pymysql.converters import escape_date, escape_datetime, escape_str

from sync_project.connectors.common.spelling import clock_text
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type
from sync_project.model.schema import Column
from sync_project.model.types import Kind
from sync_project.model.zero_dates import ZERO_DATE, as_arrow, as_python

TEXTS = (Kind.VARCHAR, Kind.TEXT, Kind.JSON)
_MOST_BYTES = 1 << 19

Literals = tuple[str, ...]


def literals(rows: pa.Table) -> list[Literals]:
    columns = []
    for values in rows.columns:
        spell = _speller(values.type)
        columns.append([_literal(value, spell) for value in as_python(values)])
    return list(zip(*columns, strict=True))


def batches(texts: Sequence[str], separator: str, most: int) -> Iterator[str]:
    """Joins them into as many parts as it takes for each to fit a statement."""
    start = size = 0
    for index, text in enumerate(texts):
        if index > start and (index - start == most or size + len(text) > _MOST_BYTES):
            yield separator.join(texts[start:index])
            start, size = index, 0
        size += len(text)
    if texts:
        yield separator.join(texts[start:])


def as_table(columns: Sequence[Column], rows: Sequence[Sequence[object]]) -> pa.Table:
    arrays = {}
    for index, column in enumerate(columns):
        wanted = arrow_type(column.type)
        read = pa.int8() if column.type.kind is Kind.BOOLEAN else wanted
        arrays[column.name] = as_arrow((row[index] for row in rows), read).cast(wanted)
    return pa.table(arrays)


def tuples(rows: pa.Table) -> list[tuple[object, ...]]:
    return list(zip(*map(as_python, rows.columns), strict=True))


def _literal(value: object, spell: Callable[[Any], str]) -> str:
    return "NULL" if value is None else f"'{ZERO_DATE}'" if value is ZERO_DATE else spell(value)


def _speller(data_type: pa.DataType) -> Callable[[Any], str]:
    spellers: list[tuple[Callable[[pa.DataType], bool], Callable[[Any], str]]] = [
        (pa.types.is_integer, str),
        (pa.types.is_boolean, str),
        (pa.types.is_decimal, "{:f}".format),
        (pa.types.is_floating, _float),
        (pa.types.is_large_binary, lambda value: f"x'{value.hex()}'"),
        (pa.types.is_date, escape_date),
        (pa.types.is_timestamp, escape_datetime),
        (pa.types.is_duration, lambda value: f"'{clock_text(value)}'"),
    ]
    return next((spell for fits, spell in spellers if fits(data_type)), escape_str)


def _float(value: float) -> str:
    if not math.isfinite(value):
        raise TableError(f"MySQL has no number {value}.", "Leave such rows out, or make the value NULL.")
    return f"{value:.17e}"
