"""Keeps a user's foreign key at the target from deleting or changing the rows of a synced table."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import destination_sql, fitted_column, quoted, table_sql
from sync_project.model.destination import Deletes, Destination
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.stages import written_table
from sync_project.model.stored_schemas import read_name, read_schema

_NAMES = """ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS key (number, place)
                  JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""
_WITH_ACTIONS = f"""
    SELECT conname, parent_schema.nspname, parent.relname, child_schema.nspname, child.relname,
           {_NAMES.format(numbers="confkey", table="confrelid")}, {_NAMES.format(numbers="conkey", table="conrelid")},
           confdeltype NOT IN ('a', 'r'), confupdtype NOT IN ('a', 'r')
    FROM pg_constraint
    JOIN pg_class parent ON parent.oid = confrelid
    JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
    JOIN pg_class child ON child.oid = conrelid
    JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
    WHERE contype = 'f' AND conparentid = 0 AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))
"""


class StillReferencedError(TableError):
    """The statement that raised it may have run, so it has to be rolled back."""


@dataclass(frozen=True)
class _ForeignKey:
    name: str
    child: TableName
    parent_columns: Sequence[str]
    child_columns: Sequence[str]
    acts_on_delete: bool
    acts_on_update: bool

    def refers_sql(self, parent: str) -> str:
        """Whether the row `child` refers to the row with this alias."""
        pairs = zip(self.child_columns, self.parent_columns, strict=True)
        return " AND ".join(f"child.{quoted(theirs)} = {parent}.{quoted(ours)}" for theirs, ours in pairs)

    def error(self, into: Destination, verb: str) -> StillReferencedError:
        return StillReferencedError(
            f"The source has {verb} a row of {into.table} that rows of {self.child} still refer to, "
            f"and the target's foreign key {self.name} would change synced rows.",
            "Drop that foreign key, or mend those rows at the source.",
        )


class ForeignKeys:
    """Serves one transaction. Actions that reach only the user's own tables are left to run."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def on_delete(self, into: Destination) -> list[_ForeignKey]:
        return [] if into.deletes is Deletes.MARK else [key for key in self._to(into) if key.acts_on_delete]

    def delete(self, into: Destination, statement: str, parameters: Sequence[object] = ()) -> int:
        """Runs a statement that removes rows of `t`, and returns their number. Raises StillReferencedError."""
        if not (keys := self.on_delete(into)):
            return self._session.execute(statement, parameters).rowcount
        columns = {f"t.{quoted(name)}" for key in keys for name in key.parent_columns}
        # The tests see the tables as they were before the statement. A row that goes too is no obstacle.
        tests = (
            f"""EXISTS (SELECT FROM removed JOIN {table_sql(key.child)} child ON {key.refers_sql("removed")}
                        WHERE (child.tableoid, child.ctid) NOT IN (SELECT _sync_part, _sync_place FROM removed))"""
            for key in keys
        )
        count, *referenced = self._session.rows(
            f"""WITH removed AS (
                    {statement} RETURNING t.tableoid AS _sync_part, t.ctid AS _sync_place, {", ".join(columns)})
                SELECT (SELECT count(*) FROM removed), {", ".join(tests)}""",
            parameters,
        )[0]
        if any(referenced):
            raise keys[referenced.index(True)].error(into, "deleted")
        return int(count)

    def check_update(self, into: Destination, values: Mapping[str, str], joined: str, condition: str) -> None:
        """Before the rows of `t` that meet the condition take these values. Raises StillReferencedError."""
        new = {fitted_column(name): value for name, value in values.items()}
        for key in self._to(into):
            changes = [f"t.{quoted(n)} IS DISTINCT FROM {new[n]}" for n in key.parent_columns if n in new]
            if not (key.acts_on_update and changes) or self._source_has(key):
                continue
            if self._session.value(
                f"""SELECT EXISTS (SELECT FROM {destination_sql(into)} t, {joined}, {table_sql(key.child)} child
                                   WHERE {condition} AND ({" OR ".join(changes)}) AND {key.refers_sql("t")})"""
            ):
                raise key.error(into, "changed")

    def _source_has(self, key: _ForeignKey) -> bool:
        """Whether the source has this foreign key too, so that its action changes the same rows."""
        layout = self._synced.get(table_sql(key.child))
        lookups = layout.lookups if layout else ()
        return any(set(map(fitted_column, names)) == set(key.child_columns) for names in lookups)

    def _to(self, into: Destination) -> list[_ForeignKey]:
        keys = [] if into.staged else self._by_parent.get(destination_sql(into), [])
        return [key for key in keys if self._reaches_synced_rows(table_sql(key.child), set())]

    def _reaches_synced_rows(self, table: str, seen: set[str]) -> bool:
        seen.add(table)
        children = {table_sql(key.child) for key in self._by_parent.get(table, [])} - seen
        return table in self._synced or any(self._reaches_synced_rows(child, seen) for child in children)

    @cached_property
    def _by_parent(self) -> Mapping[str, list[_ForeignKey]]:
        keys = defaultdict(list)
        for name, parent_schema, parent, child_schema, child, *rest in self._session.rows(_WITH_ACTIONS):
            keys[table_sql(TableName(parent_schema, parent))].append(
                _ForeignKey(name, TableName(child_schema, child), *rest)
            )
        return keys

    @cached_property
    def _synced(self) -> Mapping[str, TableSchema]:
        rows = self._session.rows("SELECT state FROM _sync.tables WHERE state IS NOT NULL")
        tables = (json.loads(text) for (text,) in rows)
        return {
            table_sql(written_table(read_name(t["name"]))): read_schema(t["layout"])
            for t in tables
            if t["layout"]
        }
