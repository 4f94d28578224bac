"""INSERT INTO ... VALUES."""

from typing import cast

from sync_project.console.connection import no_column
from sync_project.console.results import Done
from sync_project.console.scope import Scope
from sync_project.console.synced import synced_state
from sync_project.frontends.sql.statements import InsertValues
from sync_project.interfaces.catalog import RowStore
from sync_project.model.errors import SyncError
from sync_project.model.schema import Column, TableSchema
from sync_project.model.settings import MappingSettings, Materialization
from sync_project.planning.roles import Role


def insert_values(scope: Scope, statement: InsertValues) -> Done:
    from sync_project.query import values_rows

    catalog, database, written = scope.table(statement.target)
    Role.RESULT.require(catalog, statement.target.place)
    connection = scope.connect(catalog, statement.options)
    connection.require_database(database)
    table = connection.table_name(database, written)
    schema = connection.existing(database, table).schema
    label = connection.label(database, table)
    if Role.MIRROR.suits(catalog.connector) and (state := synced_state(connection, database, table)):
        raise SyncError(
            f"The sync `{state.sync}` keeps {label} equal to its source.", "Insert the rows at the source."
        )
    columns = [_column(schema, name, label) for name in statement.columns] or schema.columns
    if len(set(columns)) < len(columns):
        raise SyncError("The list of columns names one twice.", "Name each column once.")
    rows = values_rows(statement.query, statement.query_place, columns, connection.source_settings.time_zone)
    settings = connection.options.apply_as_target(MappingSettings(materialization=Materialization.INSERT))
    cast(RowStore, connection.client).upsert(database, table, rows, settings.mutation)
    return Done(f"Sent {rows.num_rows:,} {'row' if rows.num_rows == 1 else 'rows'} to {label}.")


def _column(schema: TableSchema, name: str, label: str) -> Column:
    alike = [column for column in schema.columns if column.name.lower() == name.lower()]
    if column := schema.find(name) or (alike[0] if len(alike) == 1 else None):
        return column
    raise no_column(label, name, schema)
