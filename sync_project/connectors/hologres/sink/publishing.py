"""Publishes a stage: it is merged into the table if the columns can be altered, and replaces it otherwise.

A new table is filled under a temporary name and then renamed. Both ways start from the table as it is,
so they can resume after a crash at any point.
"""

from collections.abc import Mapping

from sync_project.connectors.hologres import permissions, properties
from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.hologres.sink.altering import NotAlterableError, alter
from sync_project.connectors.hologres.sink.table import Selection, Table
from sync_project.connectors.hologres.storage import (
    conversion_sql,
    partition_types,
    stored_destination,
    stored_name,
    takes,
)
from sync_project.connectors.hologres.tables import (
    cannot_sort_by_null,
    checked_properties,
    creation_sql,
    properties_sql,
    read_properties,
    required_columns,
)
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.client import RefusedError
from sync_project.connectors.postgres.names import (
    column_sql,
    live_sql,
    quoted,
    scope_sql,
    stage_sql,
    suffixed,
    table_sql,
)
from sync_project.connectors.postgres.sink.row_statements import matches_sql
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Deletes, Destination, LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.schema import DELETED_AT, TableName, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.types import Kind


class Publication:
    def __init__(
        self, session: HologresSession, stage: Destination, into: Destination, old: TableSchema | None
    ) -> None:
        self._session, self._old, self._layout = session, old, into.layout
        self._stage, self._into = stored_destination(stage), stored_destination(into)
        self._types = {stored_name(column.name): column.type for column in into.layout.columns}
        self._stamps = set(map(stored_name, into.layout.stamps_from(old)))
        self._staged = f"{stage_sql(stage.snapshot_id)} s"
        self._next = TableName(into.table.namespace, suffixed("_sync_next", str(into.table)))

    def run(self) -> None:
        session, table = self._session, self._into.table
        if self._stage.layout.key != self._into.layout.key and not self._into.scope:
            self._check_own_key()
        session.define([f"DROP TABLE IF EXISTS {table_sql(self._next)}"])
        existing = tables.inspect(session, table_sql(table))
        if existing is None:
            self._create()
        elif not self._outgrows(existing) and self._alter():
            self._merge(Table(session, self._into))
        else:
            self._rebuild(existing)
        session.define([f"DROP TABLE {stage_sql(self._stage.snapshot_id)}"])

    def _check_own_key(self) -> None:
        for name in self._into.layout.key:
            if self._stage.layout.column(name).type.kind in (Kind.FLOAT, Kind.DOUBLE):
                raise TableError(
                    f"Hologres cannot have the floating-point column {name} in the key of {self._into.table}.",
                    "Use a computed column that casts it to DECIMAL.",
                )

    def _alter(self) -> bool:
        old = self._old or TableSchema(())
        try:
            alter(self._session, LayoutChange(self._into.table, old, self._layout))
        except (NotAlterableError, RefusedError):  # older versions alter less
            return False
        return True

    def _outgrows(self, existing: tables.ExistingTable) -> bool:
        """Whether a large number has come to partition by, or NULL to sort by. Only a new table can take those."""
        for name in partition_types(self._stage.layout):
            if existing.types.get(name) == "integer" and self._exceeds_integer(self._staged, name):
                return True
        required = required_columns(self._session, read_properties(self._session, self._into.table))
        return any(name in existing.not_null and self._brings_null(name) for name in required)

    def _partition_types(self, old: Mapping[str, str]) -> dict[str, str]:
        """For a new table, which may get the rows of one that has the `old` types."""
        fits = not any(
            old.get(name) == "text"
            or self._exceeds_integer(self._staged, name)
            or (old.get(name) == "bigint" and self._exceeds_integer(table_sql(self._into.table), name))
            for name in partition_types(self._stage.layout)
        )
        return partition_types(self._into.layout, fits=fits) if self._session.version else {}

    def _exceeds_integer(self, relation: str, name: str) -> bool:
        query = f"SELECT 1 FROM {relation} WHERE {column_sql(name)} NOT BETWEEN $1 AND $2 LIMIT 1"
        return bool(self._session.value(query, [-(2**31), 2**31 - 1]))

    def _brings_null(self, name: str) -> bool:
        return not self._stage.layout.find(name) or self._has_null(self._staged, name)

    def _has_null(self, relation: str, name: str) -> bool:
        return bool(self._session.value(f"SELECT 1 FROM {relation} WHERE {column_sql(name)} IS NULL LIMIT 1"))

    def _can_sort_by(self, name: str) -> bool:
        """In the table that replaces the old one."""
        return (
            not self._brings_null(name)
            and properties.can_sort_by(self._into.layout.column(name).type)
            and not self._has_null(table_sql(self._into.table), name)
        )

    def _create(self) -> None:
        tables.ensure_schema(self._session, self._into.table.namespace)
        wanted = checked_properties(dict(self._into.options), self._layout)
        for name in required_columns(self._session, wanted):
            if self._brings_null(name):
                raise cannot_sort_by_null(self._into.table, name, wanted)
        table = self._make_next(wanted, self._partition_types({}))
        table.fill(self._staged_values(table), self._staged, "true", table.types)
        self._session.define([self._renaming()])

    def _merge(self, table: Table) -> None:
        into, values = self._into, self._staged_values(table)
        same = matches_sql({name: values[name] for name in into.layout.key})
        if into.mutation is Mutation.IGNORE:
            table.fill(values, self._staged, "true", ())
        else:
            differs = (
                f"t.{column_sql(n)} IS DISTINCT FROM {v}" for n, v in values.items() if n not in self._stamps
            )
            others = {name: f"t.{column_sql(name)}" for name in table.types if name not in values}
            written = {**values, **others} if table.moving_column else values  # A moved row keeps them.
            table.fill(
                written,
                f"{self._staged} LEFT JOIN {table.sql} t ON {same}",
                f"({' OR '.join(differs)})",
                values,
            )
            if table.moving_column:
                table.leave_old_partitions(into, values, self._staged)
        if into.deletes is not Deletes.IGNORE:
            scope, parameters = scope_sql(into)
            absent = f"NOT EXISTS (SELECT 1 FROM {self._staged} WHERE {same})"
            table.remove(into, Selection(f"{scope} AND {live_sql(into)} AND {absent}", "", parameters))

    def _rebuild(self, existing: tables.ExistingTable) -> None:
        """The new table has all that the old one had and that the stage does not replace."""
        session, into, name = self._session, self._into, table_sql(self._into.table)
        session.wait_until_unused(into.table)  # Otherwise each try would fill a table in vain.
        dropped = {stored_name(n) for n in (self._old.names if self._old else ()) if not self._layout.find(n)}
        staying = {n: spelt for n, spelt in existing.types.items() if n not in dropped}
        native = {n: spelt for n, spelt in staying.items() if self._stays_as_it_is(n, spelt)}
        native |= self._partition_types(existing.types)
        key = [*into.layout.key, *into.layout.partitioned_by]
        kept = properties.carried_over(read_properties(session, into.table), {n: n for n in staying}, key)
        unfit = [column for column in required_columns(session, kept) if not self._can_sort_by(column)]
        table = self._make_next(properties.without_sorting_by(kept, unfit), native)

        values = self._staged_values(table)
        carried = {n: self._converted(f"t.{column_sql(n)}", n, spelt, table) for n, spelt in staying.items()}
        same = self._same_row([name for name in existing.key if name != table.moving_column], values, carried)
        self._carry_rows(table, existing, carried, same)
        others = {n: value for n, value in carried.items() if n not in values}
        if stamps := self._stamps & carried.keys() & values.keys():
            olds = {n: value if self._holds_old(n) else f"t.{column_sql(n)}" for n, value in carried.items()}
            unchanged = " AND ".join(
                f"({olds.get(n, 'NULL')})::text IS NOT DISTINCT FROM ({value})::text"
                for n, value in values.items()
                if n not in stamps
            )
            others |= {n: f"CASE WHEN {unchanged} THEN {carried[n]} ELSE {values[n]} END" for n in stamps}
        joined = f"{self._staged} LEFT JOIN {name} t ON {same}" if others else self._staged
        table.fill(
            {**values, **others}, joined, "true", () if into.mutation is Mutation.IGNORE else table.types
        )
        try:
            session.define_on(into.table, [*self._grants(), f"DROP TABLE {name}", self._renaming()])
        except RefusedError as error:
            session.define([f"DROP TABLE {table.sql}"])
            raise TableError(
                f"{into.table} has to be replaced, since Hologres cannot alter it as needed: {error.detail}",
                "Drop what depends on it, and make that again afterwards.",
            ) from error

    def _stays_as_it_is(self, name: str, actual: str) -> bool:
        column, layout = self._into.layout.find(name), self._into.layout
        return column is None or (
            name not in (*layout.key, *layout.partitioned_by) and takes(actual, column.type)
        )

    def _holds_old(self, name: str) -> bool:
        old = self._old.columns if self._old else ()
        return any(
            stored_name(column.name) == name and self._types[name].holds(column.type) for column in old
        )

    def _same_row(self, key: list[str], values: Mapping[str, str], carried: Mapping[str, str]) -> str:
        """Matches rows by the table's old key. Values are compared as text if the old may not fit the new type."""
        if not key or not set(key) <= values.keys() & carried.keys():
            return "false"
        return " AND ".join(
            f"{carried[name]} = {values[name]}"
            if self._holds_old(name)
            else f"t.{column_sql(name)}::text = ({values[name]})::text"
            for name in key
        )

    def _carry_rows(
        self, table: Table, existing: tables.ExistingTable, carried: Mapping[str, str], same: str
    ) -> None:
        """Copies the rows of other shards, and those that the task keeps although the stage lacks them."""
        into, old = self._into, f"{table_sql(self._into.table)} t"
        if not existing.key:  # others made it, and its rows are to be replaced
            return
        if not set(table.primary_key) <= carried.keys():
            if into.deletes is Deletes.IGNORE or into.deletes is Deletes.MARK or into.scope:
                self._refuse_to_lose_rows(old, "they lack a column of its new key")
            return
        scope, parameters = scope_sql(into)
        present = f"EXISTS (SELECT 1 FROM {self._staged} WHERE {same})"
        groups = [(f"NOT ({scope})", carried)] if into.scope else []
        if into.deletes is Deletes.IGNORE:
            groups.append((f"{scope} AND NOT {present}", carried))
        elif into.deletes is Deletes.MARK:
            deleted_at = f"coalesce({carried.get(DELETED_AT, 'NULL')}, now())"
            groups.append((f"{scope} AND NOT {present}", {**carried, DELETED_AT: deleted_at}))
        if into.mutation is Mutation.IGNORE:
            groups.append((f"{scope} AND {present}", carried))
        was_float = {
            stored_name(c.name) for c in (self._old.columns if self._old else ()) if c.type.kind is Kind.FLOAT
        }
        if groups and any(
            self._types[name].kind is Kind.DOUBLE for name in was_float & set(table.primary_key)
        ):
            self._refuse_to_lose_rows(old, "a FLOAT in their key has become DOUBLE")
        for condition, values in groups:
            table.fill(values, old, condition, table.types, parameters)

    def _refuse_to_lose_rows(self, old: str, reason: str) -> None:
        if self._old and self._session.value(f"SELECT 1 FROM {old} LIMIT 1"):
            raise TableError(
                f"The rows that {self._into.table} keeps cannot go into the table that replaces it: {reason}.",
                "Rename the table at the target, to have it made anew.",
            )

    def _make_next(self, wanted: Mapping[str, str], native: Mapping[str, str]) -> Table:
        session, into = self._session, self._into
        creation = creation_sql(self._next, into.layout, required_columns(session, wanted), native)
        session.define([*creation, *properties_sql(session, self._next, wanted)])
        return Table(session, into, self._next)

    def _staged_values(self, table: Table) -> dict[str, str]:
        return {
            column.name: self._converted(
                f"s.{column_sql(column.name)}", column.name, type_sql(column.type), table
            )
            for column in self._stage.layout.columns
        }

    def _converted(self, value: str, name: str, actual: str, table: Table) -> str:
        return (
            conversion_sql(value, actual, self._types[name], table.types[name])
            if name in self._types
            else value
        )

    def _renaming(self) -> str:
        return f"ALTER TABLE {table_sql(self._next)} RENAME TO {quoted(self._into.table.name)}"

    def _grants(self) -> list[str]:
        if permissions.has_groups(self._session):
            return []
        rows = self._session.rows(
            f"SELECT {tables.GRANT_SQL} FROM pg_class, aclexplode(relacl) WHERE pg_class.oid = to_regclass($2)",
            [table_sql(self._next), table_sql(self._into.table)],
        )
        return [statement for (statement,) in rows]
