"""Column types as each kind of server spells them, for people to read. No server is asked."""

from importlib.util import find_spec

from sync_project.connectors.duckdb import types as duckdb
from sync_project.connectors.hologres import storage as hologres
from sync_project.connectors.mysql.definition import INTEGER_BYTES, ColumnDefinition
from sync_project.connectors.mysql.native import native_of
from sync_project.connectors.postgres import types as postgres
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.starrocks import types as starrocks
from sync_project.model.schema import SourceSchema, TableSchema
from sync_project.model.types import DataType, Kind

_MYSQL_NAMES = {Kind.INSTANT: "timestamp", Kind.DURATION: "time", Kind.BITS: "bit", Kind.BINARY: "blob"}


def source_types(catalog_type: str, schema: SourceSchema) -> dict[str, str]:
    if catalog_type == "mysql":
        return {column.name: _declared(column) for column in native_of(schema).definition.columns}
    declared = {attribute.name: attribute.spelt for attribute in Definition.of(schema).attributes}
    return target_types("postgres", schema.table) | declared


def target_types(catalog_type: str, layout: TableSchema) -> dict[str, str]:
    """The types that a sync gives these columns."""
    return {c.name: _stored(catalog_type, c.type, in_key=c.name in layout.key) for c in layout.columns}


def _stored(catalog_type: str, data_type: DataType, *, in_key: bool) -> str:
    match catalog_type:
        case "postgres":
            return postgres.type_sql(data_type)
        case "hologres":
            return postgres.type_sql(hologres.stored_type(data_type, in_key=in_key))
        case "starrocks":
            return str(starrocks.stored_type(data_type, in_key=in_key, zone="UTC"))
        case "duckdb":
            return duckdb.type_sql(data_type)
        case "iceberg" if find_spec("pyiceberg"):
            from sync_project.connectors.iceberg.types import stored_type

            return str(stored_type(data_type))
    return _sized(_MYSQL_NAMES.get(data_type.kind, data_type.kind), data_type.length, data_type.scale)


def _declared(column: ColumnDefinition) -> str:
    # Of an integer's display widths, only that of a flag means anything.
    has_length = column.type not in (*INTEGER_BYTES, "year") or column.column.flag_like
    return _sized(column.type, column.length * has_length, column.scale) + " unsigned" * column.unsigned


def _sized(name: str, length: int, scale: int) -> str:
    sizes = ",".join(str(size) for size in (length, scale) if size)
    return f"{name}({sizes})" if sizes else str(name)
