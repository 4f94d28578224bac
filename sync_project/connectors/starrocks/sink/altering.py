"""Changes a table's columns: by ALTER where StarRocks can, or else in a new table that is swapped in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.starrocks.names import (
    OWN_PREFIX,
    column_names,
    destination_name,
    digest,
    literal,
    live_sql,
    table_name,
)
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.database import Database
from sync_project.connectors.starrocks.sink.encoding import printed
from sync_project.connectors.starrocks.tables import Columns, StoredColumn, definition, wanted_columns
from sync_project.model.destination import Destination, LayoutChange
from sync_project.model.errors import DriftError
from sync_project.model.rows import as_type
from sync_project.model.schema import TableName, TableSchema


def converted(alias: str, column: StoredColumn, to: StoredColumn) -> str:
    value = f"{alias}.{quoted(column.name)}"
    return value if column.type == to.type else f"CAST({value} AS {to.type})"


def constant(text: str | None, column: StoredColumn) -> str:
    return "NULL" if text is None else f"CAST({literal(text)} AS {column.type})"


def texts_of(values: pa.Table, layout: TableSchema, zone: str) -> dict[str, str | None]:
    """Returns the text of each value in one row of columns outside the key."""
    types = {name: layout.column(name).type for name in values.column_names}
    return {
        name: printed(as_type(values.column(name), kind), kind, in_key=False, zone=zone)[0].as_py()
        for name, kind in types.items()
    }


def found_columns(table: TableName, layout: TableSchema, existing: Columns) -> Columns:
    """Returns the columns by their layout names. A load would ignore a missing one, and report success."""
    if not existing:
        raise DriftError(f"{table} is gone from the target.")
    names = column_names(layout)
    if missing := [name for name in names.values() if name.lower() not in existing]:
        raise DriftError(f"{table} has lost its column {missing[0]}.")
    return {name: existing[stored.lower()] for name, stored in names.items()}


class Alteration:
    """Starts from the table as it is, so it can resume after a crash at any point.

    `origins` has the present column behind each of the new layout's. `own` are the columns that others added.
    """

    def __init__(self, database: Database, change: LayoutChange, existing: Columns) -> None:
        self._database, self._change, self._existing = database, change, existing
        self._options = TableOptions.read(change.options)
        self.table = table_name(change.table.name)
        self.next = f"{OWN_PREFIX}next_{digest(self.table)}"
        self.wanted = wanted_columns(change.new, self._options.time_zone)
        old = {name: stored.lower() for name, stored in column_names(change.old).items()}
        self.origins = {
            new: existing[stored]
            for name, stored in old.items()
            if stored in existing and name not in change.replaced
            if (new := change.renames.get(name, name)) in self.wanted
        }
        own = {name: column for name, column in existing.items() if name not in old.values()}
        for name, column in self.wanted.items():
            if name not in self.origins and column.name.lower() in own:
                self.origins[name] = own.pop(column.name.lower())
        self.own = list(own.values())
        self._dropped = [c for c in existing.values() if c not in (*self.origins.values(), *self.own)]

    def in_place(self, defaults: Mapping[str, str]) -> bool:
        """False if the table has to be replaced. It may then be partly altered."""
        retyped = {n: c for n, c in self.origins.items() if not c.type.holds(self.wanted[n].type)}
        renamed = [n for n, c in self.origins.items() if c.name.lower() != self.wanted[n].name.lower()]
        vacated = {self.origins[name].name.lower() for name in renamed}
        if (
            any(column.in_key for column in self._dropped + self.own)
            or any(c.in_key != (n in self.origins and self.origins[n].in_key) for n, c in self.wanted.items())
            or any(c.in_key or not c.type.can_become(self.wanted[n].type) for n, c in retyped.items())
            or any(column.name.lower() in vacated for column in self.wanted.values())
        ):
            return False
        try:
            self._drop()
            for name in renamed:
                self._rename(name)
            self._put("MODIFY", [replace(self.origins[n], type=self.wanted[n].type) for n in retyped])
            added = (
                replace(c, default=defaults.get(n)) for n, c in self.wanted.items() if n not in self.origins
            )
            self._put("ADD", list(added))
        except RefusedError:  # what can be altered varies with the version, the sort key and the table's past
            return False
        return True

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """The block fills the table `next`, which has the wanted columns and the own ones."""
        database, change = self._database, self._change
        _, clauses = definition(change.table, change.new, self._options)
        own = [replace(column, in_key=False, nullable=True) for column in self.own]
        database.drop_own(self.next)
        database.create(self.next, [*self.wanted.values(), *own], clauses)
        yield
        self.swap(self.next)

    def swap(self, other: str) -> None:
        self._database.define(f"ALTER TABLE {self._database.sql(self.table)} SWAP WITH {quoted(other)}")
        self._database.drop_own(other)

    def carried(self) -> dict[str, str]:
        """What a row of the old table `t` has for the columns of the new one."""
        values = {
            self.wanted[n].name: converted("t", column, self.wanted[n]) for n, column in self.origins.items()
        }
        return values | {column.name: f"t.{quoted(column.name)}" for column in self.own}

    def _drop(self) -> None:
        if names := [column.name for column in self._dropped]:
            self._database.alter(
                self.table,
                [f"DROP COLUMN {quoted(name)}" for name in names],
                lambda columns: all(name.lower() not in columns for name in names),
            )

    def _rename(self, name: str) -> None:
        old, new = self.origins[name], self.wanted[name].name
        table = self._database.sql(self.table)
        self._database.define(f"ALTER TABLE {table} RENAME COLUMN {quoted(old.name)} TO {quoted(new)}")
        self.origins[name] = replace(old, name=new)

    def _put(self, verb: str, columns: list[StoredColumn]) -> None:
        def shows(found: Columns) -> bool:
            return all(c.name.lower() in found and found[c.name.lower()].type.holds(c.type) for c in columns)

        if columns:
            self._database.alter(self.table, [f"{verb} COLUMN {c.definition}" for c in columns], shows)


def alter(database: Database, change: LayoutChange) -> None:
    table, zone = table_name(change.table.name), TableOptions.read(change.options).time_zone
    database.await_job(table)
    existing = database.inspect(table)
    found_columns(change.table, change.old, existing)
    alteration = Alteration(database, change, existing)
    defaults = change.defaults or pa.table({})
    texts = texts_of(defaults, change.new, zone)
    # A DEFAULT gives old rows their value with no rewrite, but StarRocks does not keep odd text in one intact.
    plain = {
        name: text
        for name, text in texts.items()
        if text is not None and name not in alteration.origins
        if text.isprintable() and len(text) < 256 and not set(text) & set("\\'\"")
    }
    rest = [
        n for n, text in texts.items() if n not in plain and (text is not None or n in alteration.origins)
    ]
    if not alteration.in_place(plain):
        given = {alteration.wanted[n].name: constant(text, alteration.wanted[n]) for n, text in texts.items()}
        with alteration.replacing():
            database.insert(alteration.next, alteration.carried() | given, f"{database.sql(table)} t")
    elif rest:
        everything = Destination("", change.table, change.new, change.new, "", options=change.options)
        rewrite_columns(database, everything, {}, defaults.select(rest))


def rewrite_columns(
    database: Database, into: Destination, moves: Mapping[str, str], values: pa.Table
) -> None:
    """It uses INSERT, which has a label that the next worker can wait for. An UPDATE has none."""
    table = destination_name(into)
    existing = database.inspect(table)
    columns = found_columns(into.table, into.layout, existing)
    row = {column.name: f"t.{quoted(column.name)}" for column in existing.values()}
    row |= {columns[to].name: converted("t", columns[origin], columns[to]) for to, origin in moves.items()}
    texts = texts_of(values, into.layout, TableOptions.read(into.options).time_zone)
    row |= {columns[name].name: constant(text, columns[name]) for name, text in texts.items()}
    database.insert(table, row, f"{database.sql(table)} t WHERE {live_sql(into)}")
