"""ALTER TABLE. Changes to columns are jobs that finish later; the rest takes effect at once."""

import math
from dataclasses import dataclass, field, replace

from .definitions import (
    check_column_name,
    check_distinct,
    check_not_altering,
    check_properties,
    check_table_name,
    parse_column,
)
from .errors import StarRocksError, analysis_error
from .tables import Table, next_id

UNWATCHED_SECONDS = 3  # a job that nobody polls finishes too


@dataclass
class Job:
    table: Table
    table_name: str
    columns: list
    polls_left: float
    cancellation: str | None
    polled_at: float
    created: str
    id: int = field(default_factory=next_id)
    state: str = "PENDING"
    finished: str | None = None
    message: str = ""

    @property
    def running(self):
        return self.state not in ("FINISHED", "CANCELLED")

    def poll(self, cluster):
        self.polls_left -= 1
        self.polled_at = cluster.time()
        self.advance(cluster)
        state = self.state
        if state == "PENDING":
            self.state = "RUNNING"
        return state

    def advance(self, cluster):
        if not self.running:
            return
        unwatched = self.polls_left < math.inf and cluster.time() - self.polled_at > UNWATCHED_SECONDS
        if not cluster.exists(self.table):
            self.end(cluster, "CANCELLED", f"Table {self.table.id} does not exist")
        elif any(each.table is self.table for each in cluster.unfinished if each.id < self.id):
            self.state = "WAITING_TXN"
        elif self.polls_left < 0 or unwatched:
            failure = self.cancellation or self._convert(cluster.now())
            self.end(cluster, "CANCELLED" if failure else "FINISHED", failure or "")

    def end(self, cluster, state, message):
        self.state, self.message, self.finished = state, message, f"{cluster.now():%Y-%m-%d %H:%M:%S}"

    def _convert(self, now):
        """Give the table its new columns, or return why its rows do not allow that."""
        table = self.table
        before = {column.id: column.type for column in table.columns}
        rows = {key: dict(row) for key, row in table.rows.items()}
        for column in self.columns:
            old = before.get(column.id)
            for row in rows.values() if old != column.type else ():
                if old is None:
                    row[column.id] = column.default_value(now)
                elif row[column.id] is not None:
                    row[column.id] = column.type.or_null(old.text(row[column.id]))
                    if row[column.id] is None:
                        return f"schema change task failed: a value of {column.name} cannot be converted"
        table.columns, table.rows, table.arrow = self.columns, rows, None
        return None


def alter_table(session, cursor):
    table = session.table(cursor.dotted_name())
    session.rights.need_on_table("ALTER", table)
    check_not_altering(session, table)
    cluster = session.cluster
    database = cluster.database(table.database)
    if cursor.accept("RENAME COLUMN"):
        _rename_column(table, cursor)
    elif verb := cursor.accept("RENAME", "SWAP WITH"):
        name = cluster.stored(cursor.name())
        cursor.end()
        check_table_name(name)
        if verb == "SWAP WITH":
            other = cluster.table(database.name, name)
            database.tables[table.name], other.name = other, table.name
        elif name in database.tables:
            raise StarRocksError(f"Table name[{name}] is already used")
        else:
            del database.tables[table.name]
        database.tables[name], table.name = table, name
    elif cursor.accept("COMMENT ="):
        comment = cursor.string()
        cursor.end()
        table.comment = comment
    elif cursor.accept("SET"):
        properties = cursor.properties()
        cursor.end()
        check_properties(cluster, table, properties)
        table.properties = table.properties | properties
    else:
        draft = replace(table, columns=list(table.columns))
        cursor.separated(lambda: _change_column(draft, cursor))
        cursor.end()
        _check_draft(draft)
        polls, cancellation = session.faults.next_alter()
        created = f"{cluster.now():%Y-%m-%d %H:%M:%S}"
        database.jobs.append(
            Job(table, table.name, draft.columns, polls, cancellation, cluster.time(), created)
        )


def cancel_alter(session, cursor):
    table = session.table(cursor.dotted_name())
    cursor.end()
    session.rights.need_on_table("ALTER", table)
    for job in session.cluster.database(table.database).jobs:
        if job.table is table and job.running:
            job.end(session.cluster, "CANCELLED", "user cancelled")
            return
    raise StarRocksError(f"Table[{table.name}] is not under SCHEMA_CHANGE.")


def _rename_column(table, cursor):
    column = table.column(cursor.name())
    cursor.expect("TO")
    name = cursor.name()
    cursor.end()
    check_column_name(name)
    if table.find(name):
        raise analysis_error(f"Duplicate column name '{name}'", 1060)
    table.columns = [replace(each, name=name) if each is column else each for each in table.columns]
    table.former_names |= {column.name.lower()}
    table.arrow = None


def _change_column(draft, cursor):
    verb = cursor.expect("ADD COLUMN", "DROP COLUMN", "MODIFY COLUMN")
    if verb == "DROP COLUMN":
        column = draft.column(cursor.name())
        if column.id in (*draft.key, *draft.sort_key, *draft.hash_key, *draft.partition_key):
            raise StarRocksError(f"Can not drop key column: {column.name}")
        draft.columns.remove(column)
    elif verb == "MODIFY COLUMN":
        new = parse_column(cursor)
        old = draft.column(new.name)
        new = replace(new, id=old.id, name=old.name, nullable=new.nullable is not False)
        _check_modification(draft, old, new)
        index = draft.columns.index(old)
        del draft.columns[index]
        draft.columns.insert(_position(draft, cursor, index), new)
    elif cursor.at("("):
        draft.columns += cursor.bracketed(lambda: _new_column(draft, cursor))
    else:
        column = _new_column(draft, cursor)
        draft.columns.insert(_position(draft, cursor, len(draft.columns)), column)


def _new_column(draft, cursor):
    column = parse_column(cursor)
    column = replace(column, nullable=column.nullable is not False)
    if column.required:
        raise analysis_error(f"Field '{column.name}' doesn't have a default value")
    if draft.find(column.name):
        raise StarRocksError(f"Can not add column which already exists in base table: {column.name}")
    if column.name.lower() in draft.former_names:
        raise StarRocksError(f"Can not add column which already exists in column id: {column.name}")
    return column


def _position(draft, cursor, otherwise):
    if cursor.accept("AFTER"):
        return draft.columns.index(draft.column(cursor.name())) + 1
    return 0 if cursor.accept("FIRST") else otherwise


def _check_modification(draft, old, new):
    if old.id in draft.key:
        raise StarRocksError(f"Can not modify key column: {old.name} for primary key table")
    if old.id in draft.sort_key:
        raise StarRocksError("Can not modify sort column in primary data model table")
    if not old.type.can_become(new.type):
        if old.type.name == new.type.name == "VARCHAR":
            raise StarRocksError("Cannot shorten string length")
        raise StarRocksError(f"Can not change {old.type} to {new.type}")
    if old.nullable and not new.nullable:
        raise StarRocksError("Can not change from nullable to non-nullable")
    if old.default != new.default:
        raise StarRocksError("Can not change default value")


def _check_draft(draft):
    check_distinct(draft.columns)
    if draft.key != tuple(column.id for column in draft.columns[: len(draft.key)]):
        raise StarRocksError("Invalid column order. value should be after key.")
