"""Makes a stage visible: as a new table, or merged into one that exists so that all built on it survives."""

from collections.abc import Sequence

from sync_project.connectors.duckdb import tables
from sync_project.connectors.duckdb.client import Session
from sync_project.connectors.duckdb.sink import altering
from sync_project.connectors.duckdb.sink.writing import (
    Values,
    assignments_sql,
    insert,
    marks,
    remove_twins,
    same_sql,
)
from sync_project.connectors.duckdb.tables import Table, quoted
from sync_project.connectors.duckdb.types import converted
from sync_project.model.destination import Deletes, Destination, LayoutChange
from sync_project.model.schema import DELETED_AT, TableSchema
from sync_project.model.settings import Mutation

_ALIKE = "IS NOT DISTINCT FROM"


def publish(session: Session, stage: Destination, into: Destination, old: TableSchema | None) -> None:
    name = tables.locate(session, into.table)[0]
    found, sql = tables.inspect(session, name), tables.table_sql(session, name)
    staged = Table.of(session, stage)
    if found is None:
        renames = altering.create_sql(sql, stage.layout) == altering.create_sql(sql, into.layout) and all(
            column.type == into.layout.column(column.name).type for column in stage.layout.columns
        )
        session.change(
            f"ALTER TABLE {staged.sql} RENAME TO {quoted(name.name)}"
            if renames
            else altering.create_sql(sql, into.layout)
        )
        for statement in altering.comments_sql(sql, into.layout, TableSchema(())):
            session.change(statement)
        altering.note_mirror(session, into.table, into.layout)
        if renames:
            return
    else:
        if old is None and not found.schema.key:
            session.change(f"DELETE FROM {sql}")
        altering.alter(session, LayoutChange(into.table, old or into.layout, into.layout))
    table = Table.of(session, into)
    values = {
        c.name: converted(f"s.{staged.column(c.name)}", c.type, into.layout.column(c.name).type)
        for c in stage.layout.columns
    }
    key, stamps = (old or into.layout).key, into.schema.stamps_from(old or into.layout)
    compared = [name for name in values if name not in stamps]
    # Where no old row has anything to keep, this spares a join that holds every column.
    if table.is_replaced_by(compared) and into.deletes is Deletes.REMOVE:
        session.change(f"DELETE FROM {sql} t WHERE {table.own()}")
    if not session.rows(f"SELECT 1 FROM {sql} t WHERE {table.own()} LIMIT 1"):
        insert(table, values, f"{staged.sql} s")
    elif key and set(key) <= set(values) and _is_unique(staged, key) and _is_unique(table, key):
        _merge_by_key(table, staged, values, key, compared)
    else:
        _merge_by_content(table, staged, values, [name for name in compared if name != DELETED_AT])
    session.change(f"DROP TABLE {staged.sql}")


def _is_unique(table: Table, key: Sequence[str]) -> bool:
    columns = ", ".join(map(table.column, key))
    query = f"SELECT 1 FROM {table.sql} t WHERE {table.own()} GROUP BY {columns} HAVING count(*) > 1 LIMIT 1"
    return not table.session.rows(query)


def _merge_by_key(
    table: Table, staged: Table, values: Values, key: Sequence[str], compared: list[str]
) -> None:
    session, into, same = table.session, table.into, same_sql(table, values, key)
    absent = f"WHERE {table.own(live=True)} AND NOT EXISTS (SELECT 1 FROM {staged.sql} s WHERE {same})"
    if into.deletes is Deletes.MARK:
        session.change(f"UPDATE {table.sql} t SET {assignments_sql(table, marks(table))} {absent}")
    elif into.deletes is Deletes.REMOVE:
        session.change(f"DELETE FROM {table.sql} t {absent}")
    others = {name: value for name, value in values.items() if name not in key}
    if others and into.mutation is not Mutation.IGNORE:
        session.change(
            f"""UPDATE {table.sql} t SET {assignments_sql(table, others)} FROM {staged.sql} s
                WHERE {same} AND NOT ({same_sql(table, values, compared, _ALIKE)})"""
        )
    insert(table, values, f"{staged.sql} s ANTI JOIN {table.sql} t ON {same}")


def _merge_by_content(table: Table, staged: Table, values: Values, names: list[str]) -> None:
    """The nth twin of a row stays if the stage has an nth twin too."""
    picked = ", ".join(f"{table.value(name)} AS c{n}" for n, name in enumerate(names))
    content = ", ".join(values[name] for name in names)
    live = f"SELECT {picked} FROM {table.sql} t WHERE {table.own(live=True)}"
    if table.into.deletes is not Deletes.IGNORE:
        surplus = f"({live} EXCEPT ALL SELECT {content} FROM {staged.sql} s)"
        remove_twins(table, surplus, {name: f"s.c{n}" for n, name in enumerate(names)})
    same = " AND ".join(f"t.c{n} {_ALIKE} {values[name]}" for n, name in enumerate(names))
    insert(
        table,
        values,
        f"""{staged.sql} s LEFT JOIN (SELECT *, count(*) AS n FROM ({live}) GROUP BY ALL) t ON {same}
            QUALIFY row_number() OVER (PARTITION BY {content}) > coalesce(t.n, 0)""",
    )
