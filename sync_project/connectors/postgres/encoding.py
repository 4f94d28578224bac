"""Arrow columns as the CSV that COPY reads."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sync_project.connectors.common.spelling import clock_texts, hex_digits, joined
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, arrow_type, key_text
from sync_project.model.schema import TableSchema
from sync_project.model.types import DataType, Kind
from sync_project.model.zero_dates import is_dated, zero_date, zero_dates_in

_CSV = pyarrow.csv.WriteOptions(include_header=False, batch_size=8192)
_FEW = 2000
_JSON_NUL = r"(^|[^\\])(\\\\)*\\u0000"  # A backslash that is itself escaped starts no NUL.
_JSON_ESCAPE = re.compile(r"\\u0000|\\.")


def csv(table: pa.Table, types: Sequence[DataType]) -> memoryview:
    """Text is always quoted, so only NULL is empty and no value can end the data."""
    arrays = [_printable(column, data_type) for column, data_type in zip(table.columns, types, strict=True)]
    output = pa.BufferOutputStream()
    # Arrow writes stray bytes for a chunk with no rows.
    pyarrow.csv.write_csv(pa.table(arrays, names=table.column_names).combine_chunks(), output, _CSV)
    return memoryview(output.getvalue()).cast("B")


def printed(column: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray | pa.Array:
    """Each value as PostgreSQL's input functions read it."""
    return _printable(column, data_type).cast(pa.large_string())


def with_zero_dates(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray:
    """Respells -infinity in printed values, so that Arrow reads it as the zero date that it stands for."""
    if not is_dated(kind := arrow_type(data_type)):
        return values
    return pc.replace_substring(values, "-infinity", zero_date(kind).cast(pa.string()).as_py())


def texts(column: pa.ChunkedArray, data_type: DataType) -> list[str | None]:
    values: list[str | None] = printed(column, data_type).to_pylist()
    return values


def array_text(column: pa.ChunkedArray, data_type: DataType) -> str:
    """The column as one parameter."""
    if pa.types.is_integer(column.type):
        cells = ["NULL" if value is None else str(value) for value in column.to_pylist()]
    else:
        values = column.to_pylist() if column.type == pa.large_string() else texts(column, data_type)
        cells = [
            "NULL" if value is None else '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
            for value in values
        ]
    return "{" + ",".join(cells) + "}"


def without_nul(rows: Rows, schema: TableSchema) -> Rows:
    """As `nul_replaced`, and the original is kept as a JSON string. That may take six times the room."""
    originals, columns = dict(rows.originals), list(_nul_columns(rows.table, schema))
    for name, found, is_json in columns:
        own = pc.if_else(found, rows.table.column(name), None).combine_chunks()
        own = own if is_json else _each(own, json.dumps)
        originals[name] = pc.coalesce(originals[name], own) if name in originals else own
    return Rows(_replaced(rows.table, columns), originals, rows.zero_dates)


def nul_replaced(table: pa.Table, schema: TableSchema) -> pa.Table:
    """PostgreSQL holds no NUL in text or jsonb, so it becomes U+FFFD. With none, this is the same object."""
    return _replaced(table, _nul_columns(table, schema))


def _replaced(table: pa.Table, columns: Iterable[tuple[str, pa.Array, bool]]) -> pa.Table:
    for name, found, is_json in columns:
        values = table.column(name)
        if is_json:
            own = pc.if_else(found, values, None).combine_chunks()
            mended = pc.coalesce(_each(own, partial(_JSON_ESCAPE.sub, _without_nul_escape)), values)
        else:
            mended = pc.replace_substring(values, "\0", "\ufffd")
        table = table.set_column(table.column_names.index(name), name, mended)
    return table


def has_nul(table: pa.Table, schema: TableSchema) -> bool:
    return any(_nul_columns(table, schema))


def _nul_columns(table: pa.Table, schema: TableSchema) -> Iterator[tuple[str, pa.Array, bool]]:
    """The name of each column with NUL, the rows that have it, and whether it is JSON. Raises for a key."""
    for index, field in enumerate(table.schema):
        column = schema.find(field.name) if field.type == pa.large_string() else None
        if column is None:
            continue
        values, is_json = table.column(index), column.type.kind is Kind.JSON
        mark = "\\u0000" if is_json else "\0"
        if not any(mark.encode() in chunk.buffers()[2].to_pybytes() for chunk in values.chunks if len(chunk)):
            continue
        found = pc.match_substring_regex(values, _JSON_NUL) if is_json else pc.match_substring(values, mark)
        found = found.fill_null(False).combine_chunks()
        if not found.true_count:
            continue
        if field.name in schema.key:
            row = key_text(table.filter(found), schema.key, 0)
            raise TableError(
                f"The row with {row} has a NUL character in its key, which the target cannot hold.",
                "Change that key at the source.",
            )
        yield field.name, found, is_json


def _each(values: pa.Array, function: Callable[[str], str]) -> pa.Array:
    """Python holds only a few of the values at a time."""
    parts = (values.slice(start, _FEW).to_pylist() for start in range(0, len(values), _FEW))
    return pa.concat_arrays([pa.array([v and function(v) for v in part], values.type) for part in parts])


def _without_nul_escape(escape: re.Match[str]) -> str:
    return "\\ufffd" if escape[0] == "\\u0000" else escape[0]


def _printable(column: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray | pa.Array:
    if (zeros := zero_dates_in(column)) is not None:
        others = printed(pc.if_else(zeros, None, column), data_type)
        return pc.if_else(zeros, pa.scalar("-infinity", pa.large_string()), others)
    match data_type.kind:
        case Kind.BOOLEAN:
            return column.cast(pa.int8())  # 0 and 1 also suit an integer column that others made
        case Kind.INSTANT:
            return column.cast(pa.timestamp("us"))  # the session is in UTC, and zones are slow to print
        case Kind.DURATION:
            return clock_texts(column)  # a `time` column that others made reads these too
        case Kind.BINARY | Kind.GEOMETRY:
            return joined("\\x", hex_digits(column.combine_chunks()))
        case Kind.BITS:
            masks = (pa.scalar(1 << bit, pa.uint64()) for bit in reversed(range(data_type.length)))
            return joined(*(pc.sign(pc.bit_wise_and(column, m)).cast(pa.large_string()) for m in masks))
    return column
