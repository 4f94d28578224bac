"""The options of CREATE TABLE ... WITH and of ALTER TABLE ... SET."""

from collections.abc import Mapping, Sequence

from sync_project.console.connection import Connection
from sync_project.frontends.description import Option
from sync_project.frontends.sql.statements import CreateTable
from sync_project.model.errors import SyncError
from sync_project.planning.configuration import check_table_options
from sync_project.planning.option_keys import unknown_option
from sync_project.planning.translation import translate

_PROPERTY = "table_property."


def creation_options(
    connection: Connection, database: str, statement: CreateTable
) -> tuple[str | None, Mapping[str, str], list[str]]:
    """Returns the schema, the properties, and the keys of valid options that a table cannot keep."""
    catalog, role = connection.catalog, connection.catalog.connector.target
    assert role is not None
    ours = translate(statement.options, catalog.type)
    given = {option.key: option for option in (*statement.options, *ours)}
    _require_known(connection, ours)
    options = connection.layered(ours).options
    check_table_options(options, statement.options)
    here = {key: connection.options.value_of(key) for key in options.address_keys}
    here |= dict.fromkeys(options.database_keys, database)
    for key in sorted(here.keys() & given.keys()):
        if options.value_of(key) != here[key]:
            cause = f"The option '{key}' points to another place than the table's name does."
            raise SyncError(cause, "Remove the option.", given[key].place)
    properties = options.table_properties()
    kept = {"connector", role.namespace_key, *here, *properties}
    schema = options.value_of(role.namespace_key) if role.namespace_key in given else None
    return schema, properties, [key for key in given if key not in kept]


def changed_properties(connection: Connection, given: Sequence[Option]) -> Mapping[str, str]:
    """Returns only the given properties. The catalog's own are defaults for new tables."""
    if not given:
        raise SyncError("SET changes nothing.", f"Give it a '{_PROPERTY}...' option.")
    _require_known(connection, translate(given, connection.catalog.type))
    for option in given:
        if not option.key.startswith(_PROPERTY):
            raise SyncError(
                f"A table does not keep the option '{option.key}'.",
                "Give it in the WITH clause or the hint of the statement that uses the table.",
                option.place,
            )
    options = connection.layered(given).options
    return {option.key: options.table_properties()[option.key] for option in given}


def _require_known(connection: Connection, given: Sequence[Option]) -> None:
    model = connection.options
    known = [key for key in model.fields_by_key() if model.knows(key)]
    for option in given:
        if option.key.startswith(_PROPERTY) and not any(key.startswith(_PROPERTY) for key in known):
            cause = f"The tables of a {connection.catalog.type} catalog have no properties."
            raise SyncError(cause, "Remove the option.", option.place)
        if option.key not in known:
            raise unknown_option(option, known, connection.catalog.type)
