"""Arrow columns in COPY's binary format, which costs both sides far less than text.

COPY names no types, so the format is used only after the server has reported them, or after a cast.
"""

import struct
from collections.abc import Sequence

import psycopg.postgres
import pyarrow as pa

from sync_project.connectors.postgres._binary_rows import Form, binary_rows, row_buffers
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.rows import arrow_type
from sync_project.model.types import DataType, Kind
from sync_project.model.zero_dates import from_infinity, to_infinity

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_DAYS_TO_2000 = 10_957
_MINUS_INFINITY = (_DAYS_TO_2000 - 2**31, _DAYS_TO_2000 * 86_400_000_000 - 2**63)
_JSONB_VERSION = 1
_WIDER = {Kind.BOOLEAN: pa.int8(), Kind.TINYINT: pa.int16()}
_FORMS = {
    **dict.fromkeys((Kind.VARCHAR, Kind.TEXT, Kind.BINARY, Kind.GEOMETRY), (Form.BYTES, 0)),
    **dict.fromkeys((Kind.DATETIME, Kind.INSTANT), (Form.NUMBER, -_DAYS_TO_2000 * 86_400_000_000)),
    Kind.DATE: (Form.NUMBER, -_DAYS_TO_2000),
    Kind.DURATION: (Form.INTERVAL, 0),
    Kind.JSON: (Form.BYTES, _JSONB_VERSION),
}


def type_oid(data_type: DataType) -> int:
    """Returns the OID of the type whose binary form is sent."""
    return psycopg.postgres.types[type_sql(data_type).partition("(")[0]].oid


def binary(table: pa.Table, types: Sequence[DataType]) -> list[bytes | memoryview]:
    columns = [_column(values, data_type) for values, data_type in zip(table.columns, types, strict=True)]
    return [_HEADER, binary_rows(columns, table.num_rows), _TRAILER]


def binary_array(values: pa.ChunkedArray, data_type: DataType) -> bytes:
    """The column as one parameter. An array names its type, so the server refuses it where another is wanted."""
    header = struct.pack(">iiIii", 1, values.null_count > 0, type_oid(data_type), len(values), 1)
    return header + binary_rows([_column(values, data_type)], len(values), False)


def read_binary(block: bytes | bytearray, types: Sequence[DataType]) -> list[pa.Array]:
    """Whole rows, perhaps with the header or the trailer. It knows numbers of fixed width, times, text and bytes."""
    rows = memoryview(block)[len(_HEADER) if block.startswith(_HEADER) else 0 :]
    forms = [_FORMS.get(data_type.kind, (Form.NUMBER, 0)) for data_type in types]
    stored = [_WIDER.get(data_type.kind) or arrow_type(data_type) for data_type in types]
    widths = [
        (0, 0) if f is Form.BYTES else (t.byte_width, -addend)
        for (f, addend), t in zip(forms, stored, strict=True)
    ]
    count, buffers = row_buffers(rows, widths)
    return [
        from_infinity(pa.Array.from_buffers(t, count, [*map(pa.py_buffer, own)]), *_MINUS_INFINITY)
        for t, own in zip(stored, buffers, strict=True)
    ]


def _column(values: pa.ChunkedArray, data_type: DataType) -> tuple[Form, int, pa.Array]:
    kind = data_type.kind
    sized = {Kind.DECIMAL: (Form.NUMERIC, data_type.scale), Kind.BITS: (Form.BITS, data_type.length)}
    form, parameter = sized.get(kind) or _FORMS.get(kind, (Form.NUMBER, 0))
    array = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    wanted = _WIDER.get(kind) or arrow_type(data_type)
    return (
        form,
        parameter,
        to_infinity(array if array.type == wanted else array.cast(wanted), *_MINUS_INFINITY),
    )
