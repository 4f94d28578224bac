"""Tells the kernel how to read each column."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from sync_project.connectors.mysql.decoding._kernel import Codec, Encoding, Layout
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition
from sync_project.model.rows import arrow_type


class Format(NamedTuple):
    """The kernel does not check the sizes against the codec, so check any that come from an event."""

    codec: Codec
    size: int = 0  # of a cell in the binlog, if fixed
    prefix: int = 0  # or else how many bytes hold that size
    width: int = 0  # of a value in Arrow, if fixed
    boolean: bool = False
    length: int = 0
    scale: int = 0
    padded: bool = False  # CHAR loses its trailing spaces, and BINARY is filled up with zeros
    compressed: bool = False
    in_key: bool = False
    json: bool = False  # counts in a partial update's bitmap
    encoding: Encoding = Encoding.UTF8
    lookup: bytes = b""
    labels: tuple[bytes | None, ...] = ()


def build_layout(definition: TableDefinition, formats: Sequence[Format]) -> Layout:
    """Adds what the definition says to `formats`, which say how cells are sent. Extra ones are skipped."""
    schema = pa.schema([(column.name, arrow_type(column.data_type)) for column in definition.columns])
    key = key_positions(definition)
    completed = [
        _complete(formats[index], column, schema.field(index).type, index in key)
        for index, column in enumerate(definition.columns)
    ]
    return Layout([*completed, *formats[len(completed) :]], schema)


def key_positions(definition: TableDefinition) -> list[int]:
    """The definition may be one of some columns only."""
    names = [column.name.lower() for column in definition.columns]
    key = map(str.lower, definition.key.columns if definition.key else ())
    return [names.index(name) for name in key if name in names]


def _complete(sent: Format, column: ColumnDefinition, arrow: pa.DataType, in_key: bool) -> Format:
    data_type = column.data_type
    variable = pa.types.is_large_string(arrow) or pa.types.is_large_binary(arrow)
    return sent._replace(
        width=0 if variable else max(arrow.bit_width // 8, 1),
        boolean=pa.types.is_boolean(arrow),
        length=sent.length or data_type.length or column.length,
        scale=data_type.scale,
        padded=column.type in ("char", "binary"),
        in_key=in_key,
    )
