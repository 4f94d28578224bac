"""Checks a table map against the table's definition, and picks a codec for each column."""

from sync_project.connectors.mysql.decoding._kernel import Codec
from sync_project.connectors.mysql.decoding.charsets import Charsets, longest_character
from sync_project.connectors.mysql.decoding.errors import SchemaMismatchError
from sync_project.connectors.mysql.decoding.formats import Format
from sync_project.connectors.mysql.decoding.table_map import TableMap, WireColumn, WireType
from sync_project.connectors.mysql.definition import (
    BLOB_TYPES,
    INTEGER_BYTES,
    TEXT_TYPES,
    ColumnDefinition,
    TableDefinition,
)

_HIDDEN_KEY = b"#alibaba_rds_row_id#"
_NUMBERS = {WireType[name.upper()] for name in (*INTEGER_BYTES, "float", "double", "decimal")}
_BLOB_PREFIXES = {name: size for names in (TEXT_TYPES, BLOB_TYPES) for size, name in enumerate(names, 1)}
_IDENTIFIER_BYTES = {"uuid": 16, "inet4": 4, "inet6": 16}
_CODECS = {
    **dict.fromkeys(("char", "varchar", *TEXT_TYPES), Codec.STRING),
    **dict.fromkeys(("binary", "varbinary", "vector", *BLOB_TYPES), Codec.BYTES),
    **dict.fromkeys(("float", "double"), Codec.IEEE_FLOAT),
    **dict.fromkeys(("inet4", "inet6"), Codec.INET),
    "uuid": Codec.UUID,
    "decimal": Codec.PACKED_DECIMAL,
    "bit": Codec.BITS,
    "year": Codec.YEAR,
    "date": Codec.DATE,
    "datetime": Codec.DATETIME,
    "timestamp": Codec.TIMESTAMP,
    "time": Codec.TIME,
    "enum": Codec.ENUM,
    "set": Codec.SET,
    "json": Codec.BINARY_JSON,
    "geometry": Codec.GEOMETRY,
}
# Type, codec and size by scale. MariaDB 5.3 gave these fractions, but no metadata to say so.
_OLD_TEMPORALS = {
    WireType.OLD_DATETIME: ("datetime", Codec.OLD_DATETIME, (8, 6, 6, 7, 7, 7, 8)),
    WireType.OLD_TIMESTAMP: ("timestamp", Codec.OLD_TIMESTAMP, (4, 5, 5, 6, 6, 7, 7)),
    WireType.OLD_TIME: ("time", Codec.OLD_TIME, (3, 4, 4, 5, 5, 5, 6)),
}


def match_formats(
    definition: TableDefinition,
    table_map: TableMap,
    charsets: Charsets,
    *,
    mariadb: bool,
    hidden_keys: bool = False,
) -> list[Format]:
    """A format for each column in the binlog, the hidden ones too. `hidden_keys` is for Alibaba RDS."""
    visible, logged = len(definition.columns), len(table_map.columns)
    most = visible + definition.hidden_columns + _ends_in_hidden_key(definition, table_map, hidden_keys)
    if not visible <= logged <= most:
        raise SchemaMismatchError(f"The binlog has {logged} columns where {visible} were expected.")
    pairs = list(zip(definition.columns, table_map.columns, strict=False))
    _check_names(definition, table_map)
    for column, wire in pairs:
        if not _fits(column, wire, mariadb):
            raise SchemaMismatchError(
                f"Column `{column.name}` is {_describe_logged(wire)} in the binlog, "
                f"where {_describe_defined(column)} was expected."
            )
    _check_signedness(definition, table_map)
    formats = [
        _format(column, wire, table_map.labels.get(position, []), charsets, mariadb)
        for position, (column, wire) in enumerate(pairs)
    ]
    hidden = table_map.columns[visible:]
    return formats + [
        Format(Codec.SKIP, wire.size, wire.prefix, json=wire.type is WireType.JSON) for wire in hidden
    ]


def _ends_in_hidden_key(definition: TableDefinition, table_map: TableMap, hidden_keys: bool) -> bool:
    """Alibaba RDS gives a table with no primary key a last BIGINT, which no definition shows."""
    if definition.key and definition.key.name == "PRIMARY":
        return False
    if not table_map.columns or table_map.columns[-1].type is not WireType.BIGINT:
        return False
    if len(table_map.names) == len(table_map.columns):
        return _HIDDEN_KEY in table_map.names[-1]
    return hidden_keys


def _fits(column: ColumnDefinition, wire: WireColumn, mariadb: bool) -> bool:
    if wire.type in _OLD_TEMPORALS:
        return column.type == _OLD_TEMPORALS[wire.type][0] and (mariadb or not column.scale)
    if column.type in _BLOB_PREFIXES:
        return wire.type is WireType.BLOB and wire.prefix == _BLOB_PREFIXES[column.type]
    if column.type in _IDENTIFIER_BYTES:
        return wire.type is WireType.CHAR and wire.length == _IDENTIFIER_BYTES[column.type]
    if column.type == "vector" and mariadb:
        return wire.type is WireType.VARCHAR
    if wire.type is not WireType[column.type.replace("binary", "char").upper()]:
        return False
    match wire.type:
        case WireType.CHAR | WireType.VARCHAR:
            return wire.length == column.length * longest_character(column.charset)
        case WireType.DECIMAL | WireType.BIT:
            return (wire.length, wire.scale) == (column.length, column.scale)
        case WireType.DATETIME | WireType.TIMESTAMP | WireType.TIME:
            return wire.scale == column.scale
        case WireType.ENUM:
            return wire.size == (1 if len(column.labels) < 256 else 2)
        case WireType.SET:
            return wire.size == (8 if len(column.labels) > 32 else (len(column.labels) + 7) // 8)
        case _:
            return True


def _check_names(definition: TableDefinition, table_map: TableMap) -> None:
    for column, logged in zip(definition.columns, table_map.names, strict=False):
        name = logged.decode(errors="replace")
        if name.lower() != column.name.lower():
            raise SchemaMismatchError(f"The binlog has column `{name}` where `{column.name}` was expected.")


def _check_signedness(definition: TableDefinition, table_map: TableMap) -> None:
    """Each number has a bit. Whether YEAR is a number depends on the server, so both ways are tried."""
    if not table_map.signedness:
        return
    bits = [bool(byte & 0x80 >> shift) for byte in table_map.signedness for shift in range(8)]
    for counted in (_NUMBERS, _NUMBERS | {WireType.YEAR}):
        pairs = zip(definition.columns, table_map.columns, strict=False)
        numbers = [column for column, wire in pairs if wire.type in counted]
        wrong = [
            column
            for column, unsigned in zip(numbers, bits, strict=False)
            if column.type in INTEGER_BYTES and column.unsigned != unsigned
        ]
        if not wrong:
            return
    raise SchemaMismatchError(
        f"Column `{wrong[0].name}` is {'signed' if wrong[0].unsigned else 'unsigned'} in the binlog, "
        f"where {_describe_defined(wrong[0])} was expected."
    )


def _format(
    column: ColumnDefinition, wire: WireColumn, logged_labels: list[bytes], charsets: Charsets, mariadb: bool
) -> Format:
    if column.type in INTEGER_BYTES:
        return Format(Codec.UNSIGNED if column.unsigned else Codec.SIGNED, wire.size)
    if wire.type in _OLD_TEMPORALS:
        _, codec, sizes = _OLD_TEMPORALS[wire.type]
        return Format(codec, sizes[column.scale])
    sent = Format(_CODECS[column.type], wire.size, wire.prefix, compressed=wire.compressed)
    match sent.codec:
        case Codec.STRING:
            encoding, lookup = charsets.conversion(column.charset)
            return sent._replace(encoding=encoding, lookup=lookup)
        case Codec.ENUM | Codec.SET:
            return sent._replace(labels=_labels(column, logged_labels, charsets))
        case Codec.IEEE_FLOAT if mariadb:
            return sent._replace(codec=Codec.MARIADB_FLOAT)
        case Codec.UUID | Codec.INET:
            return sent._replace(length=wire.length)
        case _:
            return sent._replace(json=wire.type is WireType.JSON)


def _labels(column: ColumnDefinition, logged: list[bytes], charsets: Charsets) -> tuple[bytes | None, ...]:
    encoding = "latin-1" if column.binary_labels else "utf-8"
    labels = [None if label is None else label.encode(encoding) for label in column.labels]
    if len(logged) == len(labels):
        for index, raw in enumerate(logged):
            if labels[index] is None:
                labels[index] = raw if column.binary_labels else charsets.decode(raw, column.charset).encode()
    return tuple(labels)


def _describe_logged(wire: WireColumn) -> str:
    name = wire.type.name.removeprefix("OLD_")
    match wire.type:
        case WireType.CHAR | WireType.VARCHAR:
            return f"{name} of {wire.length} bytes"
        case WireType.ENUM | WireType.SET:
            return f"{name} stored in {wire.size} bytes"
        case WireType.BLOB:
            return f"{TEXT_TYPES[wire.prefix - 1]} or {BLOB_TYPES[wire.prefix - 1]}".upper()
        case _:
            return name + _brackets(wire.length, wire.scale)


def _describe_defined(column: ColumnDefinition) -> str:
    text = column.type.upper() + _brackets(column.length, column.scale) + " UNSIGNED" * column.unsigned
    if column.labels:
        return f"{text} with {len(column.labels)} labels"
    return f"{text} in {column.charset}" if column.charset else text


def _brackets(*sizes: int) -> str:
    listed = ", ".join(str(size) for size in sizes if size)
    return f"({listed})" if listed else ""
