"""Looks at the tables of a Hologres instance, and runs table DDL."""

from collections.abc import Mapping, Sequence

from sync_project.connectors.hologres import tables
from sync_project.connectors.hologres.client import HologresSession, hologres
from sync_project.connectors.hologres.options import HOLOGRES_SCHEMAS
from sync_project.connectors.hologres.properties import FIXED, resolved
from sync_project.connectors.hologres.storage import (
    check_storable,
    partition_types,
    stored_layout,
    stored_name,
    stored_type,
)
from sync_project.connectors.postgres.catalog import PostgresCatalog
from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import table_sql
from sync_project.connectors.postgres.sink.altering import renames_sql
from sync_project.connectors.postgres.tables import inspect
from sync_project.connectors.postgres.types import type_sql
from sync_project.interfaces.catalog import TableDescription
from sync_project.model.errors import SyncError
from sync_project.model.schema import Column, TableName
from sync_project.model.types import DataType, Kind

_NARROW = (Kind.BOOLEAN, Kind.TINYINT, Kind.SMALLINT)


class HologresCatalog(PostgresCatalog):
    """Columns get the types that a sync would give them, so that it can adopt the table."""

    reserved_schemas = HOLOGRES_SCHEMAS
    session_type = HologresSession

    def spell_type(self, data_type: DataType, *, in_key: bool) -> str:
        return type_sql(stored_type(data_type, in_key=in_key))

    def creation_statements(self, session: Session, table: TableName, wanted: TableDescription) -> list[str]:
        _check_names(wanted.schema.names)
        check_storable(table, wanted.schema)
        checked = tables.checked_properties(wanted.properties, wanted.schema)
        not_null = [*map(stored_name, wanted.not_null), *tables.required_columns(hologres(session), checked)]
        stored = stored_layout(wanted.schema)
        # A declared BIGINT stays, or no INSERT could give it one.
        wide = any(
            wanted.schema.column(name).type.kind not in _NARROW for name in wanted.schema.partitioned_by
        )
        native = partition_types(stored) if hologres(session).version and not wide else {}
        creation = tables.creation_sql(table, stored, not_null, native)
        return [*creation, *tables.properties_sql(hologres(session), table, checked)]

    def read_properties(self, session: Session, table: TableName) -> Mapping[str, str]:
        return tables.read_properties(hologres(session), table)

    def set_properties(self, database: str, table: TableName, properties: Mapping[str, str]) -> None:
        session = hologres(self.session(database))
        if fixed := sorted(FIXED & properties.keys()):
            raise SyncError(
                f"The property '{fixed[0]}' cannot change once the table is made.",
                "Create a new table that has it.",
            )
        checked = resolved(properties, self._columns(session, table), ())
        session.define(tables.properties_sql(session, table, checked))

    def add_column(self, database: str, table: TableName, column: Column) -> None:
        _check_names([column.name])
        super().add_column(database, table, column)

    def rename_column(self, database: str, table: TableName, name: str, to: str) -> None:
        _check_names([to])
        session, renames = hologres(self.session(database)), {stored_name(name): stored_name(to)}
        following = tables.follow_columns_sql(session, table, self._columns(session, table) | renames)
        session.define([*renames_sql(table_sql(table), renames), *following])

    def _columns(self, session: Session, table: TableName) -> dict[str, str]:
        existing = inspect(session, table_sql(table))
        return {name: name for name in existing.types} if existing else {}


def _check_names(columns: Sequence[str]) -> None:
    for name in columns:
        if name.lower().startswith("hg_"):
            raise SyncError(
                f"Hologres keeps names that start with hg_, like `{name}`, for itself.",
                "Choose another name.",
            )
