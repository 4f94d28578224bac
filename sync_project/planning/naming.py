"""Finds the database, schema and table that a name and its options point to."""

from collections.abc import Sequence

from sync_project.connectors.registry import TargetRole
from sync_project.frontends.description import (
    DatabaseTransfer,
    Name,
    Option,
    Transfer,
)
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import TableName
from sync_project.planning.configuration import Configuration
from sync_project.planning.locations import Location


def database_of(location: Location, side: Configuration, own: Sequence[Option]) -> str:
    keys = side.options.database_keys
    stated = [option for option in own if option.key in keys]
    database: str = location.database or side.options.value_of(stated[0].key if stated else keys[0])
    for option in stated:
        if side.options.value_of(option.key) != database:
            raise _disagreement(option, "database", database)
    return database


def table_of(name: Name, side: Configuration, database: str, own: Sequence[Option]) -> TableName:
    """`own` are the options that the statement itself gives."""
    role, written = side.catalog.connector.target, name.parts[-1]
    given = side.written.get(role.namespace_key) if role else None
    prefix, dot, rest = written.partition(".")
    if given and given in own and prefix and rest and prefix != side.options.value_of(given.key):
        raise _disagreement(given, "schema", prefix)
    return split_table_name(side, database, written, place=given.place if given and not dot else name.place)


def split_table_name(
    side: Configuration, database: str, written: str, schema: str | None = None, place: Place | None = None
) -> TableName:
    """Reads `schema.table` where the server has schemas. `schema` replaces the catalog's default."""
    role = side.catalog.connector.target
    if role is None or not role.namespace_key:
        return TableName(database, written)
    prefix, dot, name = written.partition(".")
    if dot and not (prefix and name):
        raise SyncError("The name lacks a part beside its dot.", "Write `schema.table`.", place)
    default = schema or side.options.value_of(role.namespace_key)
    table = TableName(prefix, name) if dot else TableName(default, written)
    if role.reserved_namespaces.fullmatch(table.namespace):
        cause = f"The schema `{table.namespace}` is kept for the state of syncs or for the server itself."
        raise SyncError(cause, "Choose another schema.", place)
    return table


def target_table(
    transfer: Transfer, target: Configuration, role: TargetRole, database: str
) -> tuple[str, str]:
    """Returns the target's namespace and table. A whole database has an empty table name."""
    whole = isinstance(transfer, DatabaseTransfer)
    name = Name(("",), transfer.target.place) if whole else transfer.target
    if role.namespace_key:
        table = table_of(name, target, database, (*transfer.target_options, *transfer.source_options))
        return table.namespace, table.name
    if role.reserved_namespaces.fullmatch(database):
        cause = f"The database `{database}` is kept for the server itself."
        raise SyncError(cause, "Choose another database.", name.place)
    if not role.table_key:
        check_table_hint(transfer.target_options, name.parts[-1])
    given = target.written.get(role.table_key)
    if given and whole:
        cause = f"The option '{given.key}' does not apply to a whole database."
        raise SyncError(cause, "Remove it: each table keeps its name.", given.place)
    return database, target.options.value_of(given.key) if given else name.parts[-1]


def check_table_hint(hints: Sequence[Option], table: str | None) -> None:
    for hint in hints:
        if hint.key == "table-name" and hint.value.strip() != table:
            if table:
                raise _disagreement(hint, "table", table)
            cause = "The option 'table-name' does not apply to a whole database."
            raise SyncError(cause, "Choose tables with INCLUDING TABLE.", hint.place)


def _disagreement(option: Option, kind: str, name: str) -> SyncError:
    cause = f"The option '{option.key}' names another {kind} than the statement, which has `{name}`."
    return SyncError(cause, "Remove the option, or make the two agree.", option.place)
