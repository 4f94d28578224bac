"""Publishes a stage by renaming it, by merging it into the table, or by building a replacement."""

from collections.abc import Mapping
from dataclasses import replace

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.starrocks.names import column_names, live_sql, scope_sql, stage_name, table_name
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.altering import (
    Alteration,
    constant,
    converted,
    found_columns,
    texts_of,
)
from sync_project.connectors.starrocks.sink.database import Database
from sync_project.connectors.starrocks.tables import Columns, definition
from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Deletes, Destination, LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import DELETED_AT, TableSchema


def rekeyed_stage(sink: Sink, stage: Destination, key: tuple[str, ...]) -> Destination:
    """A second stage, with the table's key. A key spells some types in its own way, which CAST would not."""
    layout, name = replace(stage.layout, key=key), f"{stage.snapshot_id}_rekeyed"
    second = replace(stage, layout=layout, schema=layout, snapshot_id=name, rekeyed=False)
    sink.drop_stage(name)
    sink.create_stage(second)
    sink.load(second, map(Rows, sink.pages(stage, layout.names)))
    return second


class Publication:
    """In its statements `s` is the stage and `t` the table as it was."""

    def __init__(
        self, database: Database, stage: Destination, into: Destination, old: TableSchema | None
    ) -> None:
        self._database, self._into, self._old = database, into, old or TableSchema(())
        self._options = TableOptions.read(into.options)
        self._stage, self._table = stage_name(stage.snapshot_id), table_name(into.table.name)
        self._staged = found_columns(into.table, stage.layout, database.inspect(self._stage))
        self._stage_fits = not into.scope and stage.layout.columns == into.layout.columns
        self._stamps = {column_names(into.layout)[name] for name in into.layout.stamps_from(old)}
        self._s, self._t = f"{database.sql(self._stage)} s", f"{database.sql(self._table)} t"

    def run(self) -> None:
        database, into = self._database, self._into
        database.await_job(self._table)
        if existing := database.inspect(self._table):
            self._renew(existing)
        elif self._stage_fits:
            database.define(f"ALTER TABLE {database.sql(self._stage)} RENAME {quoted(self._table)}")
        else:
            columns, clauses = definition(into.table, into.layout, self._options)
            database.create(self._table, columns.values(), clauses)
            database.insert(self._table, self._staged_values(columns), self._s)
        if existing or not self._stage_fits:
            database.drop_own(self._stage)

    def _renew(self, existing: Columns) -> None:
        database, into = self._database, self._into
        alteration = Alteration(
            database, LayoutChange(into.table, self._old, into.layout, options=into.options), existing
        )
        if alteration.in_place({}):
            database.drop_own(alteration.next)  # a crash may have left one
            self._merge(database.inspect(self._table))
        elif self._stage_fits and not (alteration.own or into.deletes is Deletes.MARK or self._stamps):
            alteration.swap(self._stage)
        else:
            self._rebuild(alteration, existing)

    def _merge(self, existing: Columns) -> None:
        database, into = self._database, self._into
        columns = found_columns(into.table, into.layout, existing)
        carried = {column.name: f"t.{quoted(column.name)}" for column in existing.values()}
        values = self._staged_values(columns)
        same = " AND ".join(
            f"{carried[columns[n].name]} = {values[columns[n].name]}" for n in into.layout.key
        )
        if not database.count(self._table, scope_sql(into)):
            database.insert(self._table, values, self._s)
            return
        absent = f"{self._absent(same)} AND {live_sql(into)}"
        if into.deletes is Deletes.MARK:
            database.insert(self._table, self._marked(carried, columns), absent)
        else:
            database.delete(into, absent)
        for column in existing.values():  # a new row gets what it would get from a load
            if column.name not in (c.name for c in columns.values()) and column.default is not None:
                is_now = column.default.upper() == "CURRENT_TIMESTAMP"
                default = "now()" if is_now else constant(column.default, column)
                is_new = f"{carried[columns[into.layout.key[0]].name]} IS NULL"
                carried[column.name] = f"CASE WHEN {is_new} THEN {default} ELSE {carried[column.name]} END"
        self._fill(self._table, carried, values, same)

    def _rebuild(self, alteration: Alteration, existing: Columns) -> None:
        """The new table has all that the old one had and that the stage does not replace."""
        database, into, columns = self._database, self._into, alteration.wanted
        carried, values = alteration.carried(), self._staged_values(columns)
        old_key = [columns[name].name for name, column in alteration.origins.items() if column.in_key]
        key_length = sum(column.in_key for column in existing.values())
        whole = len(old_key) == key_length and set(old_key) <= set(values)
        same = " AND ".join(f"{carried[name]} = {values[name]}" for name in old_key if whole)
        if into.deletes is Deletes.MARK:
            self._check_nothing_is_lost(alteration, carried, same)
        with alteration.replacing():
            if into.scope and database.count(self._table, f"NOT ({scope_sql(into)})"):
                database.insert(alteration.next, carried, f"{self._t} WHERE NOT ({scope_sql(into)})")
            if into.deletes is Deletes.MARK and same:
                absent = f"{self._absent(same)} AND {scope_sql(into)}"
                database.insert(alteration.next, self._marked(carried, columns), absent)
            self._fill(alteration.next, carried if same else {}, values, same)

    def _check_nothing_is_lost(self, alteration: Alteration, carried: Mapping[str, str], same: str) -> None:
        """CAST makes NULL of what does not fit."""
        wanted, origins = alteration.wanted, alteration.origins
        deleted = f"t.{quoted(DELETED_AT)} IS NOT NULL"
        misfits = [
            f"(t.{quoted(column.name)} IS NOT NULL AND {carried[wanted[name].name]} IS NULL)"
            for name, column in origins.items()
            if column.type != wanted[name].type
        ]
        lost = " OR ".join(misfits) if same else "1 = 1"
        if lost and DELETED_AT in origins and self._database.count(self._table, f"{deleted} AND ({lost})"):
            raise TableError(
                f"Deleted rows that {self._into.table} keeps do not fit its new columns or its new key.",
                "Move those rows elsewhere.",
            )

    def _fill(self, table: str, carried: Mapping[str, str], values: Mapping[str, str], same: str) -> None:
        stamps = self._stamps & carried.keys() & values.keys()
        unchanged = " AND ".join(
            f"CAST({carried.get(name, 'NULL')} AS STRING) <=> CAST({value} AS STRING)"
            for name, value in values.items()
            if name not in stamps
        )
        kept = {
            name: f"CASE WHEN {unchanged} THEN {carried[name]} ELSE {values[name]} END" for name in stamps
        }
        joined = f" LEFT JOIN {self._t} ON {same}" if kept or carried.keys() - values.keys() else ""
        self._database.insert(table, {**carried, **values, **kept}, self._s + joined)

    def _absent(self, same: str) -> str:
        key = next(column.name for column in self._staged.values() if column.in_key)
        return f"{self._t} LEFT JOIN {self._s} ON {same} WHERE s.{quoted(key)} IS NULL"

    def _marked(self, carried: Mapping[str, str], columns: Columns) -> dict[str, str]:
        marks = texts_of(self._into.deletion_marks(), self._into.layout, self._options.time_zone)
        is_live = f"{carried.get(columns[DELETED_AT].name, 'NULL')} IS NULL"
        marked = dict(carried)
        for name, text in marks.items():
            old = carried.get(columns[name].name, "NULL")
            marked[columns[name].name] = (
                f"CASE WHEN {is_live} THEN {constant(text, columns[name])} ELSE {old} END"
            )
        return marked

    def _staged_values(self, columns: Columns) -> dict[str, str]:
        return {
            columns[name].name: converted("s", column, columns[name]) for name, column in self._staged.items()
        }
