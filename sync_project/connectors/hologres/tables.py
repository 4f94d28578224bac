"""Makes tables with their properties. On plain PostgreSQL the properties are only remembered, in `_sync`."""

from collections.abc import Collection, Mapping

from sync_project.connectors.hologres import properties
from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.hologres.storage import stored_layout, stored_name, with_primary_key
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.names import STATE_SCHEMA, fitted, literal, table_sql
from sync_project.connectors.postgres.sink import state_schema
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName, TableSchema

_REMEMBERED = "_sync.table_properties"


def checked_properties(given: Mapping[str, str], layout: TableSchema) -> dict[str, str]:
    """Checks the properties against a layout that has the script's column names."""
    columns = {name: stored_name(name) for name in layout.names}
    stored = stored_layout(layout)
    checked = properties.resolved(given, columns, with_primary_key(stored).key)
    for name, key in properties.sorting_columns(checked).items():
        if not properties.can_sort_by(data_type := stored.column(name).type):
            raise TableError(
                f"The property '{key}' names the column {name}, and Hologres cannot sort files by a {data_type}.",
                "Name a column of another type.",
            )
    return checked


def required_columns(session: HologresSession, wanted: Mapping[str, str]) -> Collection[str]:
    """The columns that these properties need to be NOT NULL. On plain PostgreSQL they need none."""
    columns = properties.sorting_columns(wanted)
    return columns if columns and session.version else ()


def cannot_sort_by_null(table: TableName, column: str, wanted: Mapping[str, str]) -> TableError:
    return TableError(
        f"The column {column} of {table} can be NULL, which Hologres does not allow in "
        f"'{properties.sorting_columns(wanted)[column]}'.",
        "Make it NOT NULL at the source, or name another column, such as one computed with COALESCE.",
    )


def creation_sql(
    table: TableName,
    stored: TableSchema,
    not_null: Collection[str] = (),
    native: Mapping[str, str] | None = None,
) -> list[str]:
    name = table_sql(table)
    creation = tables.create_sql(name, with_primary_key(stored), keyed=True, not_null=not_null, native=native)
    return [creation, *tables.comments_sql(name, stored)]


def calls_sql(table: TableName, wanted: Mapping[str, str]) -> list[str]:
    """A binlog must be on before its time to live is set, which is the order of their names."""
    return [
        f"CALL set_table_property({literal(table_sql(table))}, "
        f"{literal(key.removeprefix(properties.PREFIX))}, {literal(value)})"
        for key, value in sorted(wanted.items())
    ]


def properties_sql(session: HologresSession, table: TableName, wanted: Mapping[str, str]) -> list[str]:
    """Returns statements for `define`, which has to run them together with any CREATE TABLE."""
    if session.version or not wanted:
        return calls_sql(table, wanted)
    tables.ensure_schema(session, STATE_SCHEMA)
    relation = literal(table_sql(table))
    rows = ", ".join(f"({relation}, {literal(key)}, {literal(value)})" for key, value in wanted.items())
    return [
        f"""CREATE TABLE IF NOT EXISTS {_REMEMBERED} (
                relation regclass, key text, value text NOT NULL, PRIMARY KEY (relation, key))""",
        f"DELETE FROM {_REMEMBERED} WHERE relation NOT IN (SELECT oid FROM pg_class)",
        f"INSERT INTO {_REMEMBERED} VALUES {rows} ON CONFLICT (relation, key) DO UPDATE SET value = excluded.value",
    ]


def follow_columns_sql(session: HologresSession, table: TableName, columns: Mapping[str, str]) -> list[str]:
    """Keeps remembered properties in step with columns, as Hologres does. `columns` maps those that stay."""
    if session.version or not (old := read_properties(session, table)):
        return []
    key = existing.key if (existing := tables.inspect(session, table_sql(table))) else ()
    new = properties.carried_over(old, columns, [columns.get(name, name) for name in key])
    forgetting = f"DELETE FROM {_REMEMBERED} WHERE relation = {literal(table_sql(table))}::regclass"
    return [forgetting, *properties_sql(session, table, new)]


def read_properties(session: HologresSession, table: TableName) -> dict[str, str]:
    if session.version:
        rows = session.rows(
            """SELECT $1 || property_key, property_value FROM hologres.hg_table_properties
               WHERE table_namespace = $2 AND table_name = $3""",
            [properties.PREFIX, fitted(table.namespace), fitted(table.name)],
        )
    elif state_schema.has_table(session, "table_properties"):
        rows = session.rows(
            f"SELECT key, value FROM {_REMEMBERED} WHERE relation = to_regclass($1)", [table_sql(table)]
        )
    else:
        rows = []
    return {key: value for key, value in sorted(rows) if key in properties.KEYS}
