"""CREATE TABLE with columns, ALTER TABLE and DROP TABLE."""

from collections.abc import Sequence
from typing import cast

from sync_project.console.connection import no_column
from sync_project.console.results import Done
from sync_project.console.scope import Scope
from sync_project.console.synced import require_unsynced_column, synced_state, taking_name
from sync_project.console.table_options import changed_properties, creation_options
from sync_project.frontends.description import DeclaredColumn, Name
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.types import flink_name
from sync_project.interfaces.catalog import TableDescription, TableEditor
from sync_project.model.errors import SyncError
from sync_project.model.schema import Column, TableName, TableSchema


def run_table_ddl(scope: Scope, statement: sql.TableDdl) -> Done:
    edit = _TableEdit(scope, statement.name)
    if isinstance(statement, sql.CreateTable):
        return edit.create(statement)
    if statement.if_exists and not edit.exists(edit.table):
        return Done(f"There is no table {edit.label(edit.table)}.")
    return edit.drop() if isinstance(statement, sql.DropTable) else edit.alter(statement)


class _TableEdit:
    def __init__(self, scope: Scope, name: Name) -> None:
        catalog, self._database, self._written = scope.table(name)
        if not catalog.connector.edits_tables:
            raise SyncError(
                f"Tables cannot be created, altered or dropped through the {catalog.type} catalog `{catalog.name}`.",
                "Use the server's own client.",
            )
        self._scope = scope
        self._connection = scope.connect(catalog)
        self._connection.require_database(self._database)
        self._editor = cast(TableEditor, self._connection.client)
        self.table = self._connection.table_name(self._database, self._written)

    def exists(self, table: TableName) -> bool:
        return self._editor.describe(self._database, table) is not None

    def label(self, table: TableName) -> str:
        return self._connection.label(self._database, table)

    def create(self, statement: sql.CreateTable) -> Done:
        namespace, properties, unkept = creation_options(self._connection, self._database, statement)
        table = self._connection.table_name(self._database, self._written, namespace)
        if namespace not in (None, table.namespace):
            raise SyncError("The name and the WITH clause give different schemas.", "Keep one of the two.")
        if self.exists(table):
            if statement.if_not_exists:
                return Done(f"The table {self.label(table)} exists, and is left as it is.")
            raise SyncError(
                f"There is already a table {self.label(table)}.", "Drop it, or add IF NOT EXISTS."
            )
        schema = TableSchema(
            tuple(declared.column for declared in statement.columns),
            statement.key.names if statement.key else (),
            statement.comment,
            partitioned_by=statement.partitioned_by.names if statement.partitioned_by else (),
        )
        not_null = frozenset(each.column.name for each in statement.columns if each.not_null)
        wanted = TableDescription(schema, not_null.union(schema.key), properties=properties)
        with taking_name(self._connection, self._database, table):
            self._editor.create(self._database, table, wanted)
        ignored = ", ".join(map(repr, unkept))
        note = f" A table does not keep {ignored}: give that where it is written to." if ignored else ""
        return Done(f"Created the table {self.label(table)}.{note}")

    def drop(self) -> Done:
        self._connection.existing(self._database, self.table)
        note = self._resync_note("the table")
        self._editor.drop(self._database, self.table)
        return Done(f"Dropped the table {self.label(self.table)}.{note}")

    def alter(self, statement: sql.AlterTable) -> Done:
        existing, note = self._connection.existing(self._database, self.table), ""
        match statement.change:
            case sql.RenameTable(to):
                return self._rename(to)
            case sql.SetProperties(options):
                properties = changed_properties(self._connection, options)
                self._editor.set_properties(self._database, self.table, properties)
            case sql.AddColumns(columns):
                self._add(existing, columns)
            case sql.RenameColumn(name, to):
                self._column(existing, name)
                self._require_free(existing, to)
                note = self._resync_note(f"the column `{name}`", name)
                self._editor.rename_column(self._database, self.table, name, to)
            case sql.ModifyColumns(columns):
                self._comment(existing, columns)
        return Done(f"Altered the table {self.label(self.table)}.{note}")

    def _rename(self, to: Name) -> Done:
        """A new name that gives no database or schema keeps the table's."""
        here = (self._connection.catalog, self._database)
        if len(to.parts) > 1 and self._scope.database(to.parts[:-1]) != here:
            raise SyncError(
                "A table cannot be renamed into another catalog or database.", "Keep both.", to.place
            )
        renamed = self._connection.table_name(self._database, to.parts[-1], self.table.namespace)
        if self.exists(renamed):
            raise SyncError(
                f"There is already a table {self.label(renamed)}.", "Choose another name.", to.place
            )
        note = self._resync_note("a table of the old name")
        with taking_name(self._connection, self._database, renamed):
            self._editor.rename(self._database, self.table, renamed)
        return Done(f"Renamed the table {self.label(self.table)} to {self.label(renamed)}.{note}")

    def _add(self, existing: TableDescription, columns: Sequence[DeclaredColumn]) -> None:
        for declared in columns:
            self._require_free(existing, declared.column.name)
            if declared.not_null:
                cause = "An added column is NULL in the rows that are there."
                raise SyncError(cause, "Leave out NOT NULL.", declared.place)
        for declared in columns:
            self._editor.add_column(self._database, self.table, declared.column)

    def _comment(self, existing: TableDescription, columns: Sequence[DeclaredColumn]) -> None:
        for declared in columns:
            name, given = declared.column.name, declared.column.type
            actual = flink_name(self._column(existing, name).type)
            stored = self._editor.stored_type(given, in_key=name in existing.schema.key)
            tightened = declared.not_null and name not in existing.not_null
            if tightened or actual not in (flink_name(given), flink_name(stored)):
                raise SyncError(
                    "MODIFY changes a column's comment, not its type or whether it may be NULL.",
                    f"Give the type that `{name}` has: {actual}.",
                    declared.place,
                )
        for column in (declared.column for declared in columns):
            if column.comment:  # As in Flink, a column that is given no comment keeps its old one.
                self._editor.comment_column(self._database, self.table, column.name, column.comment)

    def _column(self, existing: TableDescription, name: str) -> Column:
        if column := existing.schema.find(name):
            return column
        raise no_column(self.label(self.table), name, existing.schema)

    def _require_free(self, existing: TableDescription, name: str) -> None:
        if existing.schema.find(name):
            cause = f"The table {self.label(self.table)} already has a column `{name}`."
            raise SyncError(cause, "Choose another name.")
        require_unsynced_column(synced_state(self._connection, self._database, self.table), name)

    def _resync_note(self, what: str, column: str | None = None) -> str:
        state = synced_state(self._connection, self._database, self.table)
        if not (state and state.layout) or (column and not state.layout.find(column)):
            return ""
        return f" The sync `{state.sync}` will make and fill {what} again, if its script still asks for it."
