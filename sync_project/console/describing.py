"""DESCRIBE, of a table or a logical table, with the columns that a sync would see."""

import re
from dataclasses import dataclass, replace

from sync_project.console.connection import Connection
from sync_project.console.results import Cell, Table
from sync_project.console.scope import Scope
from sync_project.engine.schema.merge import check_shard_schemas, union_of
from sync_project.frontends.description import Name, Option
from sync_project.frontends.sql.statements import Describe
from sync_project.frontends.sql.types import flink_name
from sync_project.interfaces.catalog import TableDescription
from sync_project.model.errors import SyncError
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.settings import Flags, MappingSettings
from sync_project.model.types import DataType, Kind
from sync_project.planning.migration_tables import without_migration_tables
from sync_project.planning.patterns import NamePattern

COLUMNS = ("name", "type", "null", "key", "extras", "comment", "server type")

_TEXT = DataType(Kind.TEXT)


@dataclass(frozen=True)
class Found:
    """The tables that a name stands for. `shard_columns` are those that a logical table adds to the key."""

    tables: list[tuple[Connection, str, TableName]]
    shard_columns: tuple[str, ...] = ()


def describe(scope: Scope, statement: Describe) -> Table:
    """Rows with no type follow the columns, and hold the table's comment and properties."""
    found = find_tables(scope, statement.name, statement.hints)
    description = merged(found)
    connection = found.tables[0][0]
    schema, settings = description.schema, connection.source_settings
    key = f"PRI({', '.join(schema.key)})"
    rows: list[tuple[Cell, ...]] = [
        (
            column.name,
            flink_name(seen_type(column, settings)),
            column.name not in description.not_null,
            key if column.name in schema.key else None,
            "PARTITION" if column.name in schema.partitioned_by else None,
            column.comment or None,
            description.native_types.get(column.name),
        )
        for column in schema.columns
    ]
    for column in connection.metadata_columns:
        rows.append((column.name, flink_name(column.type), False, None, "METADATA VIRTUAL", None, None))
    if schema.comment:
        rows.append(("table_comment", None, None, None, None, schema.comment, None))
    rows += [(name, None, None, None, value, None, None) for name, value in description.properties.items()]
    return Table(COLUMNS, rows)


def find_tables(scope: Scope, name: Name, hints: tuple[Option, ...] = ()) -> Found:
    catalogs = NamePattern(name.parts[0], name.place, re.IGNORECASE)
    if len(name.parts) == 3 and catalogs.is_pattern:
        matching = scope.catalogs.matching(catalogs, name.place)
        connections = [scope.connect(catalog, hints) for catalog in matching]
        return _shards(connections, name.parts[1], name, ("_catalog_name", "_db_name", "_table_name"))
    catalog, database, written = scope.table(name)
    connection = scope.connect(catalog, hints)
    table = connection.table_name(database, written)
    has_pattern = any(NamePattern(part, name.place).is_pattern for part in (database, written))
    may_be_logical = has_pattern and catalog.has_logical_tables
    if may_be_logical and not connection.client.describe(database, table):
        return _shards([connection], database, name, ("_db_name", "_table_name"))
    connection.require_database(database)
    return Found([(connection, database, table)])


def _shards(connections: list[Connection], database: str, name: Name, columns: tuple[str, ...]) -> Found:
    databases, tables = NamePattern(database, name.place), NamePattern(name.parts[-1], name.place)
    shards = [
        (connection, each, TableName(each, table))
        for connection in connections
        for each in filter(databases.matches, connection.databases)
        for table in filter(tables.matches, without_migration_tables(set(connection.table_names(each))))
    ]
    if shards:
        return Found(shards, columns)
    raise (databases.fault or tables.fault) or SyncError(
        f"No table matches `{databases.text}`.`{tables.text}`.",
        "A pattern must match the whole name, in its letter case; .* stands for any text.",
    )


def merged(found: Found) -> TableDescription:
    described = [connection.existing(database, table) for connection, database, table in found.tables]
    if not found.shard_columns:
        return described[0]
    shapes: dict[TableSchema, str] = {}
    for each, (_, _, table) in zip(described, found.tables, strict=True):
        shapes.setdefault(each.schema, str(table))
    check_shard_schemas(shapes)
    union, added = union_of(list(shapes)), found.shard_columns
    columns = (*(Column(name, _TEXT) for name in added), *union.columns)
    return TableDescription(
        replace(union, columns=columns, key=(*added, *union.key) if union.key else ()),
        frozenset.intersection(*(each.not_null for each in described)).union(added),
    )


def seen_type(column: Column, settings: MappingSettings) -> DataType:
    return DataType(Kind.BOOLEAN) if column.flag_like and settings.flags is not Flags.INTEGER else column.type
