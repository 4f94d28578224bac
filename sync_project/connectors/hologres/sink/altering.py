"""The changes of columns that Hologres can make in place."""

from collections.abc import Mapping
from dataclasses import replace

from sync_project.connectors.hologres import properties
from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.hologres.storage import (
    changes_spelling,
    layout_in,
    stored_layout,
    stored_name,
    takes,
    with_primary_key,
)
from sync_project.connectors.hologres.tables import follow_columns_sql, read_properties
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.names import column_sql, table_sql
from sync_project.connectors.postgres.sink.altering import match_columns, name_clash, renames_sql
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.schema import Column
from sync_project.model.types import Kind


class NotAlterableError(TableError):
    """Only a new table can have the new layout."""


def alter(session: HologresSession, change: LayoutChange, patience: float = 0) -> None:
    """One transaction of DDL. Added columns are left null."""
    table = table_sql(change.table)
    existing = tables.require(session, table, change.table)
    old, new = stored_layout(change.old), layout_in(existing.types, change.new)
    renames = {stored_name(before): stored_name(after) for before, after in change.renames.items()}
    replaced = frozenset(map(stored_name, change.replaced))
    surviving, dropped = match_columns(LayoutChange(change.table, old, new, renames, replaced), existing)
    renames = {column.name: name for name, column in surviving.items() if column.name != name}
    if {renames.get(name, name) for name in existing.key} != set(with_primary_key(new).key):
        raise NotAlterableError("the key changed, which Hologres cannot do in place")
    if dropped and (fixed := properties.fixed_columns(read_properties(session, change.table)) & set(dropped)):
        raise NotAlterableError(f"column {min(fixed)} was dropped, and a property of the table needs it")

    statements = [f"ALTER TABLE {table} DROP COLUMN {column_sql(name)}" for name in dropped]
    statements += renames_sql(table, renames)
    old_types = {stored_name(column.name): column.type for column in change.old.columns}
    for source, column in zip(change.new.columns, new.columns, strict=True):
        if before := surviving.get(column.name):
            respelt = changes_spelling(old_types[before.name], source.type, column.type)
            statements += _retyping(table, source, column, existing.types[before.name], respelt)
        else:
            theirs = {name: spelt for name, spelt in existing.types.items() if not old.find(name)}
            statements += _adding(change, column, theirs)
    statements += tables.comments_sql(
        table, new, replace(old, columns=tuple(replace(c, name=name) for name, c in surviving.items()))
    )
    if dropped or renames:
        staying = {name: renames.get(name, name) for name in existing.types if name not in dropped}
        statements += follow_columns_sql(session, change.table, staying)
    if dropped and session.version:
        session.execute("SET hg_experimental_enable_drop_column = on")
    session.define_on(change.table, statements, patience)


def _retyping(table: str, source: Column, column: Column, actual: str, respelt: bool) -> list[str]:
    if takes(actual, column.type) and not respelt:
        return []
    if (
        actual.startswith("character varying")
        and column.type.kind in (Kind.VARCHAR, Kind.TEXT)
        and not respelt
    ):
        return [f"ALTER TABLE {table} ALTER COLUMN {column_sql(column.name)} TYPE {type_sql(column.type)}"]
    raise NotAlterableError(f"column {source.name} became {source.type}, which Hologres cannot do in place")


def _adding(change: LayoutChange, column: Column, theirs: Mapping[str, str]) -> list[str]:
    if column.name not in theirs:
        return [
            f"ALTER TABLE {table_sql(change.table)} ADD COLUMN {column_sql(column.name)} {type_sql(column.type)}"
        ]
    if not takes(theirs[column.name], column.type):
        raise name_clash(change.table, column, theirs[column.name])
    return []
