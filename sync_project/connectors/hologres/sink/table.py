"""Statements on the rows of one table or stage. Names and types here are the stored ones."""

import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.spelling import joined
from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.encoding import printed
from sync_project.connectors.postgres.names import (
    STATE_SCHEMA,
    column_sql,
    columns_sql,
    literal,
    suffixed,
    table_sql,
)
from sync_project.connectors.postgres.sink.loading import scratch_columns
from sync_project.connectors.postgres.sink.writing import matches_sql, removal_sql
from sync_project.model.destination import Deletes, Destination, TableKind
from sync_project.model.errors import DriftError
from sync_project.model.schema import TableName

_MOST_ROWS, _MOST_BYTES = 10_000, 8 << 20
_INSERT_PATIENCE_SECONDS = 15
_BOUND = re.compile(r"'((?:[^']|'')*)'|(-?\d+)")


@dataclass(frozen=True)
class Selection:
    """Rows of the table, under the alias `t`, that meet a condition, perhaps with those of `joined`."""

    condition: str
    joined: str = ""
    parameters: Sequence[object] = ()


def as_text(rows: pa.Table, into: Destination) -> pa.Table:
    names = rows.column_names
    return pa.Table.from_arrays(
        [printed(v, into.layout.column(n).type) for n, v in zip(names, rows.columns, strict=True)], names
    )


def slices(rows: pa.Table) -> Iterator[pa.Table]:
    """Splits rows into parts that each fit one statement."""
    size = max(1, min(_MOST_ROWS, rows.num_rows * _MOST_BYTES // max(rows.nbytes, 1)))
    return (rows.slice(start, size) for start in range(0, rows.num_rows, size))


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

    def count(self, rows: Selection) -> int:
        return int(self.select("count(*)", rows)[0][0])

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

    def put(self, into: Destination, texts: pa.Table, overwritten: Collection[str]) -> None:
        """Upsert rows whose keys differ, in the form that Hologres runs as a Fixed Plan."""
        names = texts.column_names
        if self.moving_column and not overwritten:
            relation, parameters = self.relation(texts)
            self.fill(scratch_columns(names), relation, "true", (), parameters)
            return
        parts = {self.name: texts}
        if self._by:
            values = texts.column(self._by)
            parts = {
                self._partition(v): texts.filter(pc.equal(values, v)) for v in pc.unique(values).to_pylist()
            }
        for part, rows in parts.items():
            arrays, parameters = self._arrays(rows)
            self._session.execute(
                self._upsert_sql(part, names, f"SELECT {', '.join(arrays)}", overwritten), parameters
            )
        if self.moving_column:
            placed = [*self._key, self._by]
            relation, parameters = self.relation(texts.select(placed))
            self.leave_old_partitions(into, scratch_columns(placed), relation, parameters)

    def fill(
        self,
        values: Mapping[str, str],
        relation: str,
        condition: str,
        overwritten: Collection[str],
        parameters: Sequence[object] = (),
    ) -> None:
        """Upsert what a query gives. With nothing `overwritten`, a key that is there in any partition stays."""
        distinct = ""
        if self.moving_column:  # a crash can leave a row in two partitions, and a join would then repeat it
            distinct = f"DISTINCT ON ({', '.join(values[name] for name in self._key)}) "
            same = " AND ".join(f"present.{column_sql(name)} = {values[name]}" for name in self._key)
            condition += (
                "" if overwritten else f" AND NOT EXISTS (SELECT 1 FROM {self.sql} present WHERE {same})"
            )
        query = f"SELECT {distinct}{', '.join(values.values())} FROM {relation} WHERE {condition}"
        if not self._by:
            self._session.execute(self._upsert_sql(self.name, values, query, overwritten), parameters)
            return
        shown = f"({values[self._by]})::text"
        for (value,) in self._session.rows(
            f"SELECT DISTINCT {shown} FROM {relation} WHERE {condition}", parameters
        ):
            own = f"{query} AND {shown} = ${len(parameters) + 1}"
            statement = self._upsert_sql(self._partition(value), values, own, overwritten)
            self._session.execute(statement, [*parameters, value])

    def leave_old_partitions(
        self, into: Destination, values: Mapping[str, str], relation: str, parameters: Sequence[object] = ()
    ) -> None:
        """Deletes the rows that have moved to another partition from their old one."""
        same = matches_sql({name: values[name] for name in self._key})
        elsewhere = f"{same} AND t.{column_sql(self._by)} <> {values[self._by]}"
        self.remove(replace(into, deletes=Deletes.REMOVE), Selection(elsewhere, relation, parameters))

    def _upsert_sql(
        self, part: TableName, names: Collection[str], query: str, overwritten: Collection[str]
    ) -> str:
        if set(self.primary_key) != {*self._key, self._by} - {""}:
            raise DriftError(f"The primary key of {self.name} has changed.")
        changing = [column_sql(name) for name in overwritten if name not in self.primary_key]
        assignments = ", ".join(f"{name} = excluded.{name}" for name in changing)
        action = f"UPDATE SET {assignments}" if changing else "NOTHING"
        return (
            f"INSERT INTO {table_sql(part)} ({columns_sql(names)}) {query} "
            f"ON CONFLICT ({columns_sql(self.primary_key)}) DO {action}"
        )

    def _arrays(self, texts: pa.Table) -> tuple[list[str], list[object]]:
        if missing := [name for name in texts.column_names if name not in self.types]:
            raise DriftError(f"{self.name} lacks the column {missing[0]}.")
        # A cast to varchar(n) would cut text short, where an assignment fails.
        types = (re.sub(r"^character.*", "varchar", self.types[name]) for name in texts.column_names)
        arrays = [f"unnest(${n}::{spelt}[])" for n, spelt in enumerate(types, 1)]
        return arrays, [_array_text(column) for column in texts.columns]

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


def _array_text(texts: pa.ChunkedArray) -> str:
    escaped = pc.replace_substring(pc.replace_substring(texts.combine_chunks(), "\\", "\\\\"), '"', '\\"')
    items = pa.LargeListArray.from_arrays([0, len(texts)], joined('"', escaped, '"').fill_null("NULL"))
    return f"{{{pc.binary_join(items, pa.scalar(',', pa.large_string()))[0].as_py()}}}"
