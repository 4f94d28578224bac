"""Statements on the rows of one table or stage. Names and types here are the stored ones."""

import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.hologres.sink.binding import array_text, key_lists, slices
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.names import (
    STATE_SCHEMA,
    column_sql,
    columns_sql,
    literal,
    suffixed,
    table_sql,
)
from sync_project.connectors.postgres.sink.loading import scratch_columns
from sync_project.connectors.postgres.sink.row_statements import matches_sql, removal_sql
from sync_project.model.destination import Deletes, Destination, TableKind
from sync_project.model.errors import DriftError
from sync_project.model.schema import TableName

_INSERT_PATIENCE_SECONDS = 15
_BOUND = re.compile(r"'((?:[^']|'')*)'|(-?\d+)")


@dataclass(frozen=True)
class Selection:
    """Rows of the table, under the alias `t`, that meet a condition, perhaps with those of `joined`."""

    condition: str
    joined: str = ""
    parameters: Sequence[object] = ()


class Table:
    """Rows are written to a partition itself, never through its parent. `name` overrides the destination's."""

    def __init__(self, session: HologresSession, into: Destination, name: TableName | None = None) -> None:
        self._session, self._label = session, into.table
        self.name = name or (TableName(STATE_SCHEMA, into.snapshot_id) if into.staged else into.table)
        self.sql = table_sql(self.name)
        # An INSERT whose write breaks off needs a new copy.
        self._patience = _INSERT_PATIENCE_SECONDS if into.kind is TableKind.SHARED else 0
        existing = tables.require(session, self.sql, self.name)
        self.types, self.primary_key, self._key = existing.types, existing.key, into.layout.key
        self._with_default = existing.with_default if session.version else frozenset()
        self._by = "" if into.staged else next(iter(into.layout.partitioned_by), "")
        self.moving_column = self._by if self._by not in self._key else ""
        self._partitions = self._read_partitions() if self._by else {}

    def relation(self, texts: pa.Table) -> tuple[str, list[object]]:
        """Returns SQL for these rows under the alias `s`, with columns named as by `scratch_columns`."""
        arrays, parameters = self._arrays(texts)
        return f"(SELECT {', '.join(f'{array} AS c{n}' for n, array in enumerate(arrays))}) s", parameters

    def by_key(self, texts: pa.Table) -> Selection:
        return Selection(matches_sql(scratch_columns(self._key)), *self.relation(texts.select(self._key)))

    def select(self, what: str, rows: Selection) -> list[Any]:
        query = f"SELECT {what} FROM {self.sql} t{rows.joined and ', ' + rows.joined} WHERE {rows.condition}"
        return self._session.rows(query, rows.parameters)

    def count_keys(self, texts: pa.Table) -> int:
        """How many of these rows' keys the table has."""
        lists = key_lists(texts.select(self._key), self._casts(self._key))
        first = f"t.{column_sql(self._key[0])}"
        return sum(len(self.select(first, Selection(keys, "", parameters))) for keys, parameters in lists)

    def parts(self, into: Destination, rows: Selection) -> list[Destination]:
        """The table, or those of its partitions that have some of these rows."""
        names = [self.name]
        if self._by:
            values = self.select(f"DISTINCT t.{column_sql(self._by)}::text", rows)
            names = [self._partition(str(value)) for (value,) in values]
        return [replace(into, table=name, kind=TableKind.MIRROR) for name in names]

    def remove(self, into: Destination, rows: Selection) -> int:
        """Takes rows away, or marks them if `into` says so."""
        statements = (
            f"{removal_sql(part, rows.joined)} WHERE {rows.condition}" for part in self.parts(into, rows)
        )
        return sum(self._session.execute(statement, rows.parameters).rowcount for statement in statements)

    def remove_keys(self, into: Destination, texts: pa.Table) -> int:
        """As `remove`, but it locks only these rows, where a join would lock the table."""
        if self._by:
            return sum(self._remove_found(into, self.by_key(part)) for part in slices(texts))
        return self._remove_listed(into, self.name, texts.select(self._key))

    def put(self, into: Destination, texts: pa.Table, overwritten: Collection[str]) -> None:
        """Upsert rows whose keys differ, in the form that Hologres runs as a Fixed Plan."""
        names = texts.column_names
        if self.moving_column and not overwritten:
            relation, parameters = self.relation(texts)
            self.fill(scratch_columns(names), relation, "true", (), parameters)
            return
        for part, rows in self._by_partition(texts).items():
            arrays, parameters = self._arrays(rows)
            self._upsert(part, names, f"SELECT {', '.join(arrays)}", overwritten, parameters)
        if self.moving_column:
            placed = [*self._key, self._by]
            relation, parameters = self.relation(texts.select(placed))
            moved = Selection(self._elsewhere_sql(scratch_columns(placed)), relation, parameters)
            self._remove_found(replace(into, deletes=Deletes.REMOVE), moved)

    def fill(
        self,
        values: Mapping[str, str],
        relation: str,
        condition: str,
        overwritten: Collection[str],
        parameters: Sequence[object] = (),
    ) -> None:
        """Upsert what a query gives. With nothing `overwritten`, a key that is there in any partition stays."""
        if self.moving_column and not overwritten:
            same = " AND ".join(f"present.{column_sql(name)} = {values[name]}" for name in self._key)
            condition += f" AND NOT EXISTS (SELECT 1 FROM {self.sql} present WHERE {same})"
        if not self._by:
            query = self._query_sql(values, relation, condition)
            self._upsert(self.name, values, query, overwritten, parameters)
            return
        shown = f"({values[self._by]})::text"
        query = self._query_sql(values, relation, f"{condition} AND {shown} = ${len(parameters) + 1}")
        for (value,) in self._session.rows(
            f"SELECT DISTINCT {shown} FROM {relation} WHERE {condition}", parameters
        ):
            self._upsert(self._partition(value), values, query, overwritten, [*parameters, value])

    def leave_old_partitions(self, into: Destination, values: Mapping[str, str], relation: str) -> None:
        """Deletes the rows that have moved to another partition from their old one."""
        self.remove(replace(into, deletes=Deletes.REMOVE), Selection(self._elsewhere_sql(values), relation))

    def _elsewhere_sql(self, values: Mapping[str, str]) -> str:
        same = matches_sql({name: values[name] for name in self._key})
        return f"{same} AND t.{column_sql(self._by)} <> {values[self._by]}"

    def _remove_found(self, into: Destination, rows: Selection) -> int:
        names = list(dict.fromkeys([*self._key, self._by]))
        found = self.select(", ".join(f"t.{column_sql(name)}::text" for name in names), rows)
        keys = pa.table(
            {name: pa.array([row[n] for row in found], pa.large_string()) for n, name in enumerate(names)}
        )
        return sum(self._remove_listed(into, part, own) for part, own in self._by_partition(keys).items())

    def _remove_listed(self, into: Destination, part: TableName, keys: pa.Table) -> int:
        removal = removal_sql(replace(into, table=part, kind=TableKind.MIRROR))
        lists = key_lists(keys, self._casts(keys.column_names))
        return sum(
            self._session.execute(f"{removal} WHERE {keys}", values).rowcount for keys, values in lists
        )

    def _by_partition(self, texts: pa.Table) -> dict[TableName, pa.Table]:
        """A partition that its owner made may take several values."""
        if not self._by:
            return {self.name: texts}
        column, values = texts.column(self._by), defaultdict(list)
        for value in pc.unique(column).to_pylist():
            values[self._partition(value)].append(value)
        return {
            part: texts.filter(pc.is_in(column, pa.array(own, column.type))) for part, own in values.items()
        }

    def _query_sql(self, values: Mapping[str, str], relation: str, condition: str) -> str:
        if not self.moving_column:
            return f"SELECT {', '.join(values.values())} FROM {relation} WHERE {condition}"
        # A crash can leave a row in two partitions, and a join would then repeat it.
        named = ", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))
        nth = f"row_number() OVER (PARTITION BY {', '.join(values[name] for name in self._key)}) AS nth"
        rows = f"(SELECT {named}, {nth} FROM {relation} WHERE {condition}) s"
        return f"SELECT {', '.join(scratch_columns(list(values)).values())} FROM {rows} WHERE nth = 1"

    def _upsert(
        self,
        part: TableName,
        names: Collection[str],
        query: str,
        overwritten: Collection[str],
        parameters: Sequence[object],
    ) -> None:
        if set(self.primary_key) != {*self._key, self._by} - {""}:
            raise DriftError(f"The primary key of {self.name} has changed.")
        changing = [name for name in overwritten if name not in self.primary_key]
        assignments = ", ".join(f"{name} = excluded.{name}" for name in map(column_sql, changing))
        action = f"UPDATE SET {assignments}" if changing else "NOTHING"
        self._session.execute(
            f"INSERT INTO {table_sql(part)} ({columns_sql(names)}) {query} "
            f"ON CONFLICT ({columns_sql(self.primary_key)}) DO {action}",
            parameters,
        )
        if doubted := [name for name in changing if name in self._with_default]:
            self._overwrite_defaults(part, list(names), query, doubted, parameters)

    def _overwrite_defaults(
        self,
        part: TableName,
        names: Sequence[str],
        query: str,
        doubted: Sequence[str],
        parameters: Sequence[object],
    ) -> None:
        """Hologres's manual has a note that DO UPDATE leaves a column with a default alone."""
        values = scratch_columns(names)
        rows = f"({query}) s ({', '.join(f'c{n}' for n in range(len(names)))})"
        differs = " OR ".join(
            f"t.{column_sql(name)}::text IS DISTINCT FROM {values[name]}::text" if name in values else "true"
            for name in doubted
        )
        left = f"{matches_sql({name: values[name] for name in self.primary_key})} AND ({differs})"
        if self._session.value(f"SELECT 1 FROM {table_sql(part)} t, {rows} WHERE {left} LIMIT 1", parameters):
            assignments = ", ".join(f"{column_sql(name)} = {values.get(name, 'DEFAULT')}" for name in doubted)
            self._session.execute(
                f"UPDATE {table_sql(part)} t SET {assignments} FROM {rows} WHERE {left}", parameters
            )

    def _arrays(self, texts: pa.Table) -> tuple[list[str], list[object]]:
        arrays = [f"unnest(${n}::{spelt}[])" for n, spelt in enumerate(self._casts(texts.column_names), 1)]
        return arrays, [array_text(column) for column in texts.columns]

    def _casts(self, names: Sequence[str]) -> list[str]:
        if missing := [name for name in names if name not in self.types]:
            raise DriftError(f"{self.name} lacks the column {missing[0]}.")
        # A cast to varchar(n) would cut text short, where an assignment fails.
        return [re.sub(r"^character.*", "varchar", self.types[name]) for name in names]

    def _partition(self, value: str) -> TableName:
        if value not in self._partitions:
            # The suffix differs from that of a table which this one is about to replace.
            name = TableName(
                self.name.namespace, suffixed(f"{self._label.name}_{value}", secrets.token_hex())
            )
            creation = (
                f"CREATE TABLE {table_sql(name)} PARTITION OF {self.sql} FOR VALUES IN ({literal(value)})"
            )
            self._session.define_on(self.name, [creation], self._patience)
            self._partitions[value] = name
        return self._partitions[value]

    def _read_partitions(self) -> dict[str, TableName]:
        rows = self._session.rows(
            """SELECT nspname, relname, pg_get_expr(relpartbound, pg_class.oid) FROM pg_inherits
               JOIN pg_class ON pg_class.oid = inhrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
               WHERE inhparent = to_regclass($1)""",
            [self.sql],
        )
        return {
            number or text.replace("''", "'"): TableName(namespace, name)
            for namespace, name, bound in rows
            for text, number in _BOUND.findall(bound)
        }
