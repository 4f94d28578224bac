"""Rows from a SELECT."""

from collections.abc import Iterator, Sequence

import pymysql

from sync_project.connectors.mysql import pymysql_internals
from sync_project.connectors.mysql.decoding._kernel import Codec, Layout, ResultParser, parse_row
from sync_project.connectors.mysql.decoding.batches import to_rows
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.formats import Format, build_layout
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition, UniqueKey
from sync_project.model.rows import Rows
from sync_project.model.types import Kind

_BATCH_BYTES = 4 << 20
_READ_BYTES = 256 << 10
_ERROR_PACKET = 0xFF
_CODECS = {
    **dict.fromkeys((Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT), Codec.PRINTED_INTEGER),
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), Codec.PRINTED_FLOAT),
    **dict.fromkeys((Kind.BOOLEAN, Kind.BITS), Codec.BITS),
    **dict.fromkeys((Kind.VARCHAR, Kind.TEXT), Codec.STRING),
    **dict.fromkeys((Kind.DATE, Kind.DATETIME, Kind.INSTANT), Codec.PRINTED_DATE),
    Kind.DECIMAL: Codec.PRINTED_DECIMAL,
    Kind.DURATION: Codec.PRINTED_TIME,
    Kind.JSON: Codec.PRINTED_JSON,
    Kind.BINARY: Codec.BYTES,
    Kind.GEOMETRY: Codec.GEOMETRY,
}


def read_rows(
    connection: pymysql.Connection, definition: TableDefinition, from_clause: str
) -> Iterator[Rows]:
    """Selects every column, and yields a few megabytes of rows at a time. An empty result yields nothing.

    The session must have utf8mb4 and UTC. If the result is not read to its end, the connection is closed.
    """
    query = f"SELECT {', '.join(map(_expression, definition.columns))} {from_clause}"
    parser = ResultParser(_layout(definition), pymysql_internals.start_raw_query(connection, query))
    last_packet = None
    try:
        while last_packet is None:
            piece = pymysql_internals.read_raw(connection, _READ_BYTES)
            last_packet = parser.feed(piece)
            if last_packet and last_packet[0] == _ERROR_PACKET:
                pymysql_internals.raise_error_packet(last_packet)
            if (last_packet or parser.size >= _BATCH_BYTES) and (batch := parser.take()):
                yield to_rows(batch, definition)
    finally:
        if last_packet is None:
            pymysql_internals.force_close(connection)


def literal_rows(columns: Sequence[ColumnDefinition], key: UniqueKey | None = None) -> Rows:
    """One row that holds each column's default. `key` is that of their table."""
    definition = TableDefinition(tuple(columns), key)
    return to_rows(parse_row(_layout(definition), b"".join(map(_default_cell, columns))), definition)


def _layout(definition: TableDefinition) -> Layout:
    return build_layout(definition, [Format(_CODECS[column.data_type.kind]) for column in definition.columns])


def _expression(column: ColumnDefinition) -> str:
    if column.concealed == "excluded":
        return "NULL"
    name = "`" + column.name.replace("`", "``") + "`"
    # FLOAT prints six digits and DOUBLE(m,d) d places. A product prints them all and, unlike a sum, keeps -0.
    return f"{name} * 1e0" if column.type in ("float", "double") else name


def _default_cell(column: ColumnDefinition) -> bytes:
    if column.default is None:
        return b"\xfb"
    is_binary = _CODECS[column.data_type.kind] in (Codec.BYTES, Codec.BITS, Codec.GEOMETRY)
    try:
        cell = column.default.encode("latin-1" if is_binary else "utf-8")
    except UnicodeEncodeError:
        raise DecodeError(f"The default of column `{column.name}` is not valid for its type.") from None
    return b"\xfe" + len(cell).to_bytes(8, "little") + cell
