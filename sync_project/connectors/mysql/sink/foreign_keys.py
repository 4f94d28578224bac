"""Keeps a user's foreign key at the target from deleting or changing the rows of a synced table."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.mysql.sink.result_table import ResultTable
from sync_project.connectors.mysql.sink.session import SinkSession, writing_to
from sync_project.connectors.mysql.sink.values import tuples
from sync_project.model.destination import Destination
from sync_project.model.errors import RejectedWriteError, TableError
from sync_project.model.schema import TableName
from sync_project.model.stages import written_table

_WITH_ACTIONS = """
    SELECT constraint_name, referenced_table_name, table_name FROM information_schema.referential_constraints
    WHERE constraint_schema = DATABASE() AND unique_constraint_schema = DATABASE()
      AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')
"""
_COLUMNS = """
    SELECT column_name, referenced_column_name FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE() AND table_name = %s AND constraint_name = %s
      AND referenced_column_name IS NOT NULL
"""


@dataclass
class _ForeignKey:
    name: str
    child: str
    columns: list[tuple[str, str]] = field(default_factory=list)

    def error(self, into: Destination) -> TableError:
        return TableError(
            f"The source has deleted a row of {into.table} that rows of {self.child} still refer to, "
            f"and the target's foreign key {self.name} would change synced rows.",
            "Drop that foreign key, or mend those rows at the source.",
        )


class GuardedDeletes:
    """Serves one transaction. Actions that reach only the user's own tables are left to run.

    Rows that others still refer to are deleted last, since the batch may yet move those others.
    """

    def __init__(self, session: SinkSession) -> None:
        self._session = session
        self._put_off: dict[str, tuple[Destination, ResultTable, pa.Table, _ForeignKey]] = {}

    def delete(self, into: Destination, table: ResultTable, keys: pa.Table) -> None:
        for foreign_key in self._to(into) if keys.num_rows else ():
            referenced = table.fetch(keys, keys.column_names, self._refers_sql(table, foreign_key))
            if referenced.num_rows:
                earlier = self._put_off[into.task][2] if into.task in self._put_off else referenced[:0]
                self._put_off[into.task] = into, table, pa.concat_tables([earlier, referenced]), foreign_key
                keys = _without(keys, referenced)
        table.delete(keys)

    def delete_equal_rows(self, into: Destination, table: ResultTable, rows: pa.Table) -> int:
        """Deletes from a table with no key."""
        for foreign_key in self._to(into) if rows.num_rows else ():
            names = [ours for _, ours in foreign_key.columns if ours in rows.column_names]
            if names and table.fetch(rows.select(names), names, self._refers_sql(table, foreign_key)):
                raise foreign_key.error(into)
        return table.delete_equal_rows(rows)

    def call_off(self, into: Destination, rows: pa.Table) -> None:
        """Cancels the put-off deletes of rows that any task writes again."""
        for task, (other, table, keys, foreign_key) in self._put_off.items():
            if other.table == into.table:
                self._put_off[task] = (
                    other,
                    table,
                    _without(keys, rows.select(keys.column_names)),
                    foreign_key,
                )

    def finish(self) -> None:
        """Before the commit. Children go before their parents, in as many rounds as that takes."""
        while count := self.waiting:
            put_off, self._put_off = self._put_off, {}
            for into, table, keys, _ in put_off.values():
                try:
                    with writing_to(into.table):
                        self.delete(into, table, keys)
                except TableError as error:
                    raise RejectedWriteError([into.task], error) from error
            if self.waiting == count:
                task, (into, _, _, foreign_key) = self._put_off.popitem()
                raise RejectedWriteError([task], foreign_key.error(into))

    @property
    def waiting(self) -> int:
        return sum(keys.num_rows for _, _, keys, _ in self._put_off.values())

    def _refers_sql(self, table: ResultTable, foreign_key: _ForeignKey) -> str:
        """A row that refers to itself is no obstacle."""
        child = quoted(foreign_key.child)
        tests = [f"_sync_child.{quoted(a)} = {table.sql}.{quoted(b)}" for a, b in foreign_key.columns]
        if child == table.sql and table.schema.key:
            same = (f"_sync_child.{name} = {table.sql}.{name}" for name in map(quoted, table.schema.key))
            tests.append(f"NOT ({' AND '.join(same)})")
        return f"EXISTS (SELECT 1 FROM {child} _sync_child WHERE {' AND '.join(tests)})"

    def _to(self, into: Destination) -> list[_ForeignKey]:
        keys = [
            k for k in self._by_parent.get(into.table.name, ()) if self._reaches_synced_rows(k.child, set())
        ]
        for key in keys:
            key.columns = key.columns or list(self._session.rows(_COLUMNS, [key.child, key.name]))
        return keys

    def _reaches_synced_rows(self, table: str, seen: set[str]) -> bool:
        seen.add(table)
        children = {key.child for key in self._by_parent.get(table, ())} - seen
        return table in self._synced or any(self._reaches_synced_rows(child, seen) for child in children)

    @cached_property
    def _by_parent(self) -> Mapping[str, list[_ForeignKey]]:
        keys = defaultdict(list)
        for name, parent, child in self._session.rows(_WITH_ACTIONS):
            keys[parent].append(_ForeignKey(name, child))
        return keys

    @cached_property
    def _synced(self) -> set[str]:
        homes = self._session.rows("SELECT table_name FROM _sync_units")
        return {written_table(TableName("", name)).name for (name,) in homes}


def _without(keys: pa.Table, others: pa.Table) -> pa.Table:
    unwanted = set(tuples(others))
    return keys.filter(pa.array([key not in unwanted for key in tuples(keys)], pa.bool_()))
