"""Applies changed rows by statements that do no harm when repeated."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.hologres.session import hologres
from sync_project.connectors.hologres.storage import (
    restored,
    stored_destination,
    stored_name,
    stored_rows,
)
from sync_project.connectors.hologres.table import Selection, Table, as_text, slices
from sync_project.connectors.postgres import altered_values
from sync_project.connectors.postgres.loading import scratch_columns
from sync_project.connectors.postgres.names import column_sql, destination_sql, live_sql, scope_sql
from sync_project.connectors.postgres.session import Session
from sync_project.connectors.postgres.types import type_sql
from sync_project.connectors.postgres.writing import (
    RowWriter,
    as_table,
    assignments_sql,
    matches_sql,
)
from sync_project.model.errors import TableError
from sync_project.model.plan import Mutation
from sync_project.model.rows import Rows
from sync_project.model.schema import DELETED_AT
from sync_project.model.target import Destination, NetChanges, Written
from sync_project.model.types import Kind


class HologresRowWriter(RowWriter):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._hologres = hologres(session)
        self._tables: dict[str, Table] = {}

    def reset(self) -> None:
        """After a failure, or DDL."""
        self._tables.clear()

    def write(self, into: Destination, changes: NetChanges) -> Written:
        rows, into = stored_rows(changes.rows, into.layout), stored_destination(into)
        if into.mutation is Mutation.REPLACE:  # its owner may have added a column
            self._tables.pop(destination_sql(into), None)
        table, texts = self._table(into), as_text(rows.table, into)
        overwritten = list(table.types if into.mutation is Mutation.REPLACE else into.layout.names)
        if (into.keeps_rows or into.shared) and into.mutation is Mutation.IGNORE:
            overwritten = []
        grown, forgotten = 0, self._forget_originals(into, table, texts, bool(rows.originals))
        if into.soft_delete:
            now = pa.scalar(datetime.datetime.now(datetime.UTC).isoformat(), pa.large_string())
            texts = texts.append_column(DELETED_AT, pc.if_else(changes.gone, now, None))
        elif changes.gone.true_count:
            grown -= sum(
                table.remove(into, table.by_key(part)) for part in slices(texts.filter(changes.gone))
            )
            staying = pc.indices_nonzero(pc.invert(changes.gone))
            texts, rows = texts.take(staying), rows.take(staying)
        for part in slices(texts):
            if into.exact or not into.staged:
                grown += part.num_rows - table.count(table.by_key(part))
            table.put(into, part, overwritten)
        return Written(grown, altered_values.keep(self._session, into, rows) - forgotten)

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        layout, into = into.layout, stored_destination(into)
        match, shown = stored_rows(Rows(match), layout).table, tuple(map(stored_name, columns))
        table, found = self._table(into), []
        condition = f"{matches_sql(scratch_columns(match.column_names))} AND {live_sql(into)}"
        for part in slices(as_text(match, into)):
            found += table.select(_readable_sql(into, shown), Selection(condition, *table.relation(part)))
        return restored(as_table(into, shown, found), tuple(columns), layout)

    def load(self, stage: Destination, rows: Rows) -> None:
        """Copied rows. An attempt that broke off may have left some of them."""
        rows, stage = stored_rows(rows, stage.layout), stored_destination(stage)
        table, texts = self._table(stage), as_text(rows.table, stage)
        for part in slices(texts):
            table.put(stage, part, stage.layout.names)
        if rows.originals:
            self._forget_originals(stage, table, texts, True)
            altered_values.keep(self._session, stage, rows)

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        layout, into = into.layout, stored_destination(into)
        match = stored_rows(Rows(match), layout).table
        assign = None if assign is None else stored_rows(assign, layout)
        parts = [match] if assign is None else [match, assign.table]
        names = [name for part in parts for name in part.column_names]
        both = pa.Table.from_arrays([column for part in parts for column in part.columns], names)
        table, matched = self._table(into), scratch_columns(match.column_names)
        assigned = scratch_columns(names[match.num_columns :], match.num_columns)
        rows = Selection(f"{matches_sql(matched)} AND {live_sql(into)}", *table.relation(as_text(both, into)))
        old = new = None
        with self._hologres.unbounded():
            if returning:  # older versions have no RETURNING
                shown = tuple(map(stored_name, returning))
                values = [given.get(n, f"t.{column_sql(n)}") for given in ({}, assigned) for n in shown]
                found = table.select(", ".join(values), rows)
                old = restored(as_table(into, shown, found), returning, layout)
                new = restored(as_table(into, shown, [row[len(shown) :] for row in found]), returning, layout)
            originals = self._edit_originals(into, match, assign, rows.joined, rows.parameters)
            if assign is None:
                removed = table.remove(into, rows)
                return Written(0 if into.soft_delete else -removed, originals, old)
            if assigned.keys().isdisjoint(table.primary_key):
                table.update(into, assignments_sql(into, assigned), rows)
            else:
                _change_keys(into, table, assigned, rows)
        return Written(0, originals, old, new)

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        names = tuple(match.column_names)
        with self._hologres.unbounded():
            found = super().spellings(
                stored_destination(into), match.rename_columns([*map(stored_name, names)]), limit
            )
        return None if found is None else restored(found, names, into.layout)

    def clear(self, into: Destination) -> Written:
        into = stored_destination(into)
        table = Table(self._hologres, into)
        scope, parameters = scope_sql(into)
        with self._hologres.unbounded():
            removed = table.remove(into, Selection(f"{scope} AND {live_sql(into)}", "", parameters))
        if into.soft_delete:
            return Written()
        return Written(-removed, -altered_values.forget_generation(self._session, into.generation))

    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        stored = stored_destination(into)
        for pair in moves.items():
            types = [into.layout.column(name).type for name in pair]
            if types[0] != types[1] and types != [stored.layout.column(stored_name(n)).type for n in pair]:
                raise TableError(f"column {pair[1]} was renamed to {pair[0]}, which is stored in another way")
        moves = {stored_name(to): stored_name(origin) for to, origin in moves.items()}
        values, (scope, parameters) = stored_rows(Rows(values), into.layout).table, scope_sql(stored)
        with self._hologres.unbounded():
            for part in self._table(stored).parts(stored, Selection(scope, "", parameters)):
                super().rewrite_columns(part, moves, values)

    def _table(self, into: Destination) -> Table:
        name = destination_sql(into)
        if name not in self._tables:
            self._tables[name] = Table(self._hologres, into)
        return self._tables[name]

    def _forget_originals(self, into: Destination, table: Table, texts: pa.Table, brings_some: bool) -> int:
        """The count that tells whether there are any can be behind after a crash."""
        if not (into.has_altered_values or brings_some):
            return 0
        into, key = replace(into, has_altered_values=True), scratch_columns(into.layout.key)
        return sum(
            altered_values.forget_rows(self._session, into, rows.joined, key, None, rows.parameters)
            for rows in map(table.by_key, slices(texts))
        )


def _readable_sql(into: Destination, names: Sequence[str]) -> str:
    """Columns of `t` in our own types, whatever types the table's owner chose."""
    types = (into.layout.column(name).type for name in names)
    casts = ("text" if each.kind is Kind.JSON else type_sql(each) for each in types)
    return ", ".join(f"t.{column_sql(name)}::{cast}" for name, cast in zip(names, casts, strict=True))


def _change_keys(into: Destination, table: Table, assigned: Mapping[str, str], rows: Selection) -> None:
    """Hologres updates no key. All old rows go first, since one may take the key of another."""
    dropped = set(into.layout.names) - set(into.schema.names)
    names = [name for name, spelt in table.types.items() if name not in dropped and not spelt.endswith("[]")]
    found = table.select(", ".join(f"{assigned.get(n, f't.{column_sql(n)}')}::text" for n in names), rows)
    texts = pa.table({n: pa.array([row[i] for row in found], pa.large_string()) for i, n in enumerate(names)})
    table.remove(replace(into, soft_delete=False), rows)
    for part in slices(texts):
        table.put(into, part, table.types)
