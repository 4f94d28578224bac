"""Looks at the tables of a StarRocks cluster."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing

import pyarrow as pa

from sync_project.connectors.mysql.client import quoted, table_sql
from sync_project.connectors.starrocks.client import Address, Session, about
from sync_project.connectors.starrocks.names import OWN_PREFIX, literal
from sync_project.connectors.starrocks.options import STARROCKS_DATABASES, StarRocksOptions
from sync_project.connectors.starrocks.tables import inspect
from sync_project.interfaces.catalog import PREVIEW_WIDTH, TableDescription
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type
from sync_project.model.schema import Column, TableName, TableSchema

_BATCH_ROWS = 10_000


class StarRocksCatalog:
    def __init__(self, catalog: str, options: StarRocksOptions, secrets: Collection[str]) -> None:
        self._session = Session(Address(catalog, options, secrets))

    def databases(self) -> list[str]:
        return sorted(
            name
            for (name,) in self._session.rows("SHOW DATABASES")
            if not STARROCKS_DATABASES.fullmatch(name)
        )

    def tables(self, database: str) -> list[TableName]:
        schema = literal(self._session.cluster.stored(database))
        rows = self._session.rows(
            f"SELECT TABLE_NAME, TABLE_TYPE FROM information_schema.tables WHERE TABLE_SCHEMA = {schema}"
        )
        return sorted(
            TableName(database, name)
            for name, kind in rows
            if "VIEW" not in kind and not name.startswith(OWN_PREFIX)
        )

    def describe(self, database: str, table: TableName) -> TableDescription | None:
        if TableName(table.namespace, self._session.cluster.stored(table.name)) not in self.tables(database):
            return None
        columns = inspect(self._session, database, table.name).values()
        schema = TableSchema(
            tuple(Column(column.name, column.type.data_type, column.comment) for column in columns),
            tuple(column.name for column in columns if column.in_key),
        )
        not_null = frozenset(column.name for column in columns if not column.nullable)
        return TableDescription(schema, not_null, {column.name: str(column.type) for column in columns})

    def preview(self, database: str, table: TableName, limit: int) -> pa.Table:
        with about(table):
            rows = self._session.records(f"SELECT * FROM {table_sql(table)} LIMIT {limit:d}")
            names = [column.name for column in inspect(self._session, database, table.name).values()]
        return pa.table({name: pa.array([_shown(row[name]) for row in rows], pa.string()) for name in names})

    def scan(
        self, database: str, table: TableName, columns: Sequence[str]
    ) -> Generator[pa.Table, None, None]:
        statement = f"SELECT {', '.join(map(quoted, columns))} FROM {table_sql(table)}"
        with about(table), closing(self._session.blocks(statement, _BATCH_ROWS)) as blocks:
            known = inspect(self._session, database, table.name).values()
            types = {column.name: arrow_type(column.type.data_type) for column in known}
            for block in blocks:
                cells = zip(columns, zip(*block, strict=True), strict=True)
                try:
                    typed = pa.table({name: pa.array(values).cast(types[name]) for name, values in cells})
                except pa.ArrowException:
                    raise TableError(f"A value of {table} does not fit its column's type.") from None
                yield typed

    def close(self) -> None:
        self._session.close()


def _shown(value: str | bytes | None) -> str | None:
    text = f"0x{value.hex()}" if isinstance(value, bytes) else value
    return text and text[:PREVIEW_WIDTH]
