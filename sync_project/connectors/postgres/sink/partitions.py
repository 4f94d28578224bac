"""List partitions, made as their values arrive. Several partition columns nest."""

from collections.abc import Iterable, Sequence

import psycopg
import pyarrow as pa

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.encoding import texts
from sync_project.connectors.postgres.names import column_sql, literal, suffixed, table_sql
from sync_project.model.destination import Destination
from sync_project.model.schema import TableName

Values = tuple[str | None, ...]


def values_in(into: Destination, rows: pa.Table) -> set[Values]:
    names = into.layout.partitioned_by
    distinct = rows.select(names).group_by(names, use_threads=False).aggregate([])
    return set(zip(*(texts(distinct.column(n), into.layout.column(n).type) for n in names), strict=True))


def ensure(session: Session, into: Destination, values: Iterable[Values]) -> None:
    for each in sorted(values, key=repr):
        _ensure(session, into.table, into.layout.partitioned_by, each)


def _ensure(session: Session, parent: TableName, columns: Sequence[str], values: Values) -> None:
    value = values[0]
    child = TableName(parent.namespace, suffixed(f"{parent.name}_{value or 'null'}", f"{parent} {value!r}"))
    if session.value("SELECT to_regclass($1) IS NULL", [table_sql(child)]):
        nested = f"PARTITION BY LIST ({column_sql(columns[1])})" if columns[1:] else ""
        bound = "NULL" if value is None else literal(value)
        try:
            with session.transaction():  # unlike PARTITION OF, ATTACH lets readers go on
                session.execute(
                    f"CREATE TABLE {table_sql(child)} (LIKE {table_sql(parent)} INCLUDING CONSTRAINTS) {nested}"
                )
                session.execute(
                    f"ALTER TABLE {table_sql(parent)} ATTACH PARTITION {table_sql(child)} FOR VALUES IN ({bound})"
                )
        except RefusedError as error:
            # The table's owner has a partition for this value, or has partitioned it in another way.
            theirs = psycopg.errors.InvalidObjectDefinition | psycopg.errors.InvalidTableDefinition
            if isinstance(error.__cause__, theirs | psycopg.errors.CheckViolation):
                return
            raise
    if columns[1:]:
        _ensure(session, child, columns[1:], values[1:])
