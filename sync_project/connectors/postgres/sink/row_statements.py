"""The statements that apply the rows of a relation `s`, whose `flag` marks those that are gone, to a table `t`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sync_project.connectors.postgres.names import column_sql, columns_sql, destination_sql
from sync_project.model.destination import Deletes, Destination, TableKind
from sync_project.model.settings import Metadata, Mutation


class RowStatements(NamedTuple):
    """To be run in this order. With no key, only `insert` is of use."""

    remove: str
    update: str
    insert: str


def row_statements(
    into: Destination,
    relation: str,
    columns: Mapping[str, str],
    defaulted: Iterable[str] = (),
    is_new: str = "false",
) -> RowStatements:
    """An update sets the `defaulted` columns back. A row that `is_new` is inserted without a look for its key."""
    table, key = destination_sql(into), into.schema.key
    same_key = matches_sql({name: columns[name] for name in key}) or "false"
    values = {name: value for name, value in columns.items() if name not in key} or columns
    assignments = assignments_sql(into, {**dict.fromkeys(defaulted, "DEFAULT"), **values})
    return RowStatements(
        f"{removal_sql(into, relation)} WHERE s.flag AND {same_key}",
        f"UPDATE {table} t SET {assignments} FROM {relation} WHERE NOT (s.flag OR {is_new}) AND {same_key}",
        # As a scalar subquery, the test goes by index even if the table is empty when planned.
        f"""INSERT INTO {table} ({columns_sql(columns)}) SELECT {", ".join(columns.values())} FROM {relation}
            WHERE NOT s.flag AND ({is_new} OR (SELECT true FROM {table} t WHERE {same_key}) IS NULL)
            {conflict_sql(into) if key and into.kind is TableKind.SHARED else ""}""",
    )


def removal_sql(into: Destination, joined: str = "") -> str:
    """The start of a statement that takes rows of `t` away, or marks them."""
    table = destination_sql(into)
    if into.deletes is Deletes.MARK:
        stamps = {Metadata.TIME: "date_trunc('second', now())", Metadata.OPERATION: "'-D'"}
        marks = {into.schema.end_column: "now()", **{name: stamps[of] for name, of in into.stamps}}
        assignments = ", ".join(f"{column_sql(name)} = {value}" for name, value in marks.items())
        return f"UPDATE {table} t SET {assignments} {joined and 'FROM ' + joined}"
    return f"DELETE FROM {table} t {joined and 'USING ' + joined}"


def conflict_sql(into: Destination) -> str:
    """In a shared table, another writer may bring a key between our looking for it and our inserting it."""
    names, key = into.schema.names, columns_sql(into.schema.key)
    if into.mutation is Mutation.IGNORE:
        return f"ON CONFLICT ({key}) DO NOTHING"
    return f"ON CONFLICT ({key}) DO UPDATE SET ({columns_sql(names)}) = ROW({columns_sql(names, 'excluded')})"


def matches_sql(columns: Mapping[str, str]) -> str:
    return " AND ".join(f"t.{column_sql(name)} = {value}" for name, value in columns.items())


def assignments_sql(into: Destination, values: Mapping[str, str]) -> str:
    """A written row gets NULL in the columns that its source has dropped."""
    own = set(into.schema.names)
    nulls = {name: "NULL" for name in into.layout.names if name not in own}
    return ", ".join(f"{column_sql(name)} = {value}" for name, value in {**nulls, **values}.items())
