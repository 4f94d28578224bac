"""Defines tables, and finds out about those that exist."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.starrocks.clauses import Clauses, read_clauses
from sync_project.connectors.starrocks.client import Session
from sync_project.connectors.starrocks.names import column_names, listed, literal
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.types import StoredType, reported_type, stored_type
from sync_project.model.errors import TableError, not_adoptable
from sync_project.model.schema import TableName, TableSchema

_TOO_FEW_BACKENDS = re.compile(r"(?i)replication.num.*less than|enough (?:host|backend)")


@dataclass(frozen=True)
class StoredColumn:
    name: str
    type: StoredType
    in_key: bool = False
    nullable: bool = True
    default: str | None = None
    comment: str = ""

    @property
    def definition(self) -> str:
        parts = [quoted(self.name), str(self.type), "NULL" if self.nullable else "NOT NULL"]
        if self.default is not None:
            computed = self.type.name == "DATETIME" and self.default.upper() == "CURRENT_TIMESTAMP"
            parts += ["DEFAULT", self.default if computed else literal(self.default)]
        return " ".join([*parts, *(["COMMENT", literal(self.comment)] if self.comment else [])])


Columns = dict[str, StoredColumn]


def table_names(session: Session, database: str) -> set[str]:
    return {row[0] for row in session.rows(f"SHOW TABLES FROM {quoted(database)}")}


def inspect(session: Session, database: str, table: str) -> Columns:
    """Returns the columns by lower-case name, or none if there is no such table. Only a primary key is a key."""
    database, table = map(session.cluster.stored, (database, table))
    rows = session.rows(
        f"""SELECT TABLE_NAME, COLUMN_NAME, COLUMN_KEY, IS_NULLABLE, COLUMN_DEFAULT, COLUMN_COMMENT,
                   DATA_TYPE, COLUMN_SIZE, DECIMAL_DIGITS, COLUMN_TYPE
            FROM information_schema.columns WHERE TABLE_SCHEMA = {literal(database)} AND TABLE_NAME = {literal(table)}
            ORDER BY ORDINAL_POSITION"""
    )
    return {
        name.lower(): StoredColumn(
            name, reported_type(*spelt), key == "PRI", nullable == "YES", default, comment or ""
        )
        for found, name, key, nullable, default, comment, *spelt in rows
        if found == table
    }


def wanted_columns(layout: TableSchema, zone: str) -> Columns:
    """Returns the columns by their names in the layout."""
    names, wanted = column_names(layout), {}
    for column in layout.columns:
        in_key = column.name in layout.key
        kind = stored_type(column.type, in_key=in_key, zone=zone)
        wanted[column.name] = StoredColumn(names[column.name], kind, in_key, not in_key, None, column.comment)
    return wanted


def keyless_source(table: TableName) -> TableError:
    return TableError(
        f"The source of {table} has no key, and StarRocks can change and delete rows only by key.",
        "Give the source table a primary key, or a unique index over NOT NULL columns, or leave it out.",
    )


def definition(table: TableName, layout: TableSchema, options: TableOptions) -> tuple[Columns, Clauses]:
    """Fills in the clauses that the user left out. Raises TableError if the others cannot hold the layout."""
    clauses = read_clauses(options.clauses)
    if not layout.key:
        raise keyless_source(table)
    key = [column_names(layout)[name] for name in layout.key]
    if clauses.key and sorted(map(str.lower, clauses.key_columns)) != sorted(map(str.lower, key)):
        raise TableError(
            f"'starrocks.create.table.properties' gives {table} the key ({', '.join(clauses.key_columns)}), "
            f"and its rows are told apart by ({', '.join(key)}).",
            "Name those columns, in any order, or leave the PRIMARY KEY out.",
        )
    by = [column_names(layout)[name] for name in layout.partitioned_by]
    if by and (clauses.partition or not set(by) <= set(key)):
        raise TableError(
            f"{table} cannot be PARTITIONED BY ({', '.join(by)}).",
            "Name only columns of its key, and give no PARTITION BY in 'starrocks.create.table.properties'.",
        )
    return wanted_columns(layout, options.time_zone), replace(
        clauses,
        engine=clauses.engine or "ENGINE=OLAP",
        key=clauses.key or f"PRIMARY KEY ({listed(key)})",
        comment=clauses.comment or (layout.comment and f"COMMENT {literal(layout.comment)}"),
        partition=f"PARTITION BY ({listed(by)})" if by else clauses.partition,
        distribution=clauses.distribution or f"DISTRIBUTED BY HASH ({listed(key)})",
    )


def create_sql(table: str, columns: Collection[StoredColumn], clauses: Clauses, replicas: str = "") -> str:
    """StarRocks wants the key's columns first, and in its order."""
    places = {name.lower(): place for place, name in enumerate(clauses.key_columns)}
    ordered = sorted(columns, key=lambda column: places.get(column.name.lower(), len(places)))
    properties = clauses.properties
    if replicas and not clauses.sets_replicas:
        properties = properties.replace("(", f"({replicas}, ", 1) or f"PROPERTIES ({replicas})"
    distribution = f"{clauses.distribution} {clauses.buckets}".rstrip()
    kind = (clauses.engine, clauses.key, clauses.comment)
    tail = (*kind, clauses.partition, distribution, clauses.order, properties)
    definitions = ",\n  ".join(column.definition for column in ordered)
    return f"CREATE TABLE {table} (\n  {definitions}\n) " + "\n".join(filter(None, tail))


def create(execute: Callable[[str], object], statement: Callable[[str], str]) -> None:
    """Tries the cluster's default number of replicas and then fewer, since few users may list the backends."""
    tries = list(dict.fromkeys(map(statement, ("", '"replication_num" = "2"', '"replication_num" = "1"'))))
    for attempt in tries:
        try:
            execute(attempt)
            return
        except RefusedError as error:
            if attempt is tries[-1] or not _TOO_FEW_BACKENDS.search(error.detail):
                raise


def check_adoptable(table: TableName, existing: Columns, wanted: Columns) -> None:
    ours = {column.name.lower(): column for column in wanted.values()}
    faults = [
        f"column {found.name} is {found.type} and needs to hold {column.type}"
        for name, column in ours.items()
        if (found := existing.get(name))
        and not (found.type.holds(column.type) or (found.type.can_become(column.type) and not found.in_key))
    ]
    faults += [
        f"column {found.name} is NOT NULL and gets no value"
        for name, found in existing.items()
        if name not in ours and not found.nullable and found.default is None
    ]
    key, needed = ([name for name, column in side.items() if column.in_key] for side in (existing, ours))
    if set(key) != set(needed):
        faults.append(f"its key is ({', '.join(key)}), not ({', '.join(needed)})")
    if faults:
        raise not_adoptable(table, faults if key else ["it is not a primary key table"])
