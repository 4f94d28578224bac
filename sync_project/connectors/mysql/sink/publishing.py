"""Publishes an INSERT's copy into a table that others may write too, with no DDL."""

import pyarrow as pa

from sync_project.connectors.mysql.sink import altered_values
from sync_project.connectors.mysql.sink.foreign_keys import GuardedDeletes
from sync_project.connectors.mysql.sink.result_table import ResultTable
from sync_project.connectors.mysql.sink.session import TargetSession
from sync_project.connectors.mysql.sink.stage import Stage
from sync_project.connectors.mysql.sink.values import TEXTS, as_table, tuples
from sync_project.model.errors import TableError
from sync_project.model.plan import Mutation
from sync_project.model.rows import key_text
from sync_project.model.state import Counters
from sync_project.model.target import Destination


def publish(
    session: TargetSession,
    deletes: GuardedDeletes,
    stage: Destination,
    into: Destination,
    keys: Destination,
    old_keys: Destination | None,
) -> Counters:
    """The table for `keys` is there, and empty."""
    table, staged, noted = ResultTable(session, into), Stage(session, stage), Stage(session, keys)
    old, key = Stage(session, old_keys) if old_keys else None, into.schema.key
    if key in keys.schema.lookups:
        _verify_unique(staged, into)
    if key and into.mutation is Mutation.IGNORE and not table.is_empty():
        _leave_others_rows(staged, table, old)
    columns = noted.columns_sql(keys.schema.names)
    count = session.execute(f"INSERT INTO {noted.sql} ({columns}) SELECT {columns} FROM {staged.sql}")
    if old and not into.keeps_rows:
        _withdraw(old, noted, table, deletes, into)
    _upsert(staged, table)
    if key and deletes.waiting:
        for page in staged.pages(key):
            deletes.call_off(into, page)

    altered_values.forget_generation(session, into.generation)
    chunks, generation = "FROM _sync_chunks WHERE stage = %s", [stage.generation]
    zero_dates = session.value(f"SELECT COALESCE(SUM(zero_dates), 0) {chunks}", generation)
    session.execute(f"DELETE {chunks}", generation)
    originals = altered_values.count(session, stage.generation)
    return Counters(rows=count, altered_values=originals, zero_dates=int(zero_dates))


def _verify_unique(staged: Stage, into: Destination) -> None:
    key = into.schema.key
    columns = staged.columns_sql(key)
    query = f"SELECT {columns} FROM {staged.sql} GROUP BY {columns} HAVING COUNT(*) > 1 LIMIT 1"
    if found := staged.session.rows(query):
        row = key_text(as_table([*map(into.schema.column, key)], found), key, 0)
        raise TableError(
            f"The key of {into.table} is not unique: several source rows give {row}.",
            "Use a key that tells the source's rows apart.",
        )


def _leave_others_rows(staged: Stage, table: ResultTable, old: Stage | None) -> None:
    key, found_by = table.schema.key, staged.schema.key or table.schema.key
    for page in staged.pages(list(dict.fromkeys([*key, *found_by]))):
        taken = page.filter(table.has(page))
        if old and set(key) <= set(old.results):
            ours = set(tuples(old.fetch(taken.select(key), key)))
            taken = taken.filter(pa.array([row not in ours for row in tuples(taken.select(key))], pa.bool_()))
        staged.delete(taken.select(found_by))


def _withdraw(
    old: Stage, noted: Stage, table: ResultTable, deletes: GuardedDeletes, into: Destination
) -> None:
    key = table.schema.key
    if key and set(old.results) == set(key):
        same = " AND ".join(f"n.{column} = s.{column}" for column in map(old.column_sql, key))
        # As a scalar subquery, the test goes by index although the new table has no statistics yet.
        for page in old.pages(key, f"(SELECT 1 FROM {noted.sql} n WHERE {same} LIMIT 1) IS NULL"):
            deletes.delete(into, table, page)
    else:
        for page in old.pages(old.results):
            deletes.delete_twins(into, table, page)


def _upsert(staged: Stage, table: ResultTable) -> None:
    """Rows go through this process only if they have to be looked at."""
    names, session = table.schema.names, table.session
    nulls = " OR ".join(f"{staged.column_sql(name)} IS NULL" for name in table.required) or "FALSE"
    if (
        table.may_alter_keys
        or (table.schema.key and not table.is_empty())
        or session.rows(f"SELECT 1 FROM {staged.sql} WHERE {nulls} LIMIT 1")
    ):
        for page in staged.pages(names):
            table.upsert(page)
        return
    values = ", ".join(
        f"CONVERT({staged.column_sql(c.name)} USING utf8mb4)"
        if c.type.kind in TEXTS
        else staged.column_sql(c.name)
        for c in table.schema.columns
    )
    session.execute(f"INSERT INTO {table.sql} ({table.columns_sql(names)}) SELECT {values} FROM {staged.sql}")
