"""A StarRocks cluster as immediate statements and lookups see it."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.client import quoted, table_sql
from sync_project.connectors.starrocks.client import Address, Session, about
from sync_project.connectors.starrocks.names import OWN_PREFIX, literal
from sync_project.connectors.starrocks.options import STARROCKS_DATABASES, StarRocksOptions, TableOptions
from sync_project.connectors.starrocks.sink.inserting import check_insertable, result_loads
from sync_project.connectors.starrocks.sink.loading import UNFENCED, Loader
from sync_project.connectors.starrocks.sink.scanning import Scanner
from sync_project.connectors.starrocks.tables import inspect
from sync_project.interfaces.catalog import PREVIEW_WIDTH, TableDescription
from sync_project.model.destination import Destination, TableKind
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type, no_rows, positions_in, row_numbers_by_key
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.settings import Mutation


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
        with about(table), closing(self._session.blocks(statement)) as blocks:
            known = inspect(self._session, database, table.name).values()
            types = {column.name: arrow_type(column.type.data_type) for column in known}
            for block in blocks:
                cells = zip(columns, zip(*block, strict=True), strict=True)
                try:
                    typed = pa.table({name: pa.array(values).cast(types[name]) for name, values in cells})
                except pa.ArrowException:
                    raise TableError(f"A value of {table} does not fit its column's type.") from None
                yield typed

    def lookup(self, database: str, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        with about(table):
            place = self._place(database, table, [*keys.column_names, *columns])
            blocks = Scanner(self._session, database, place).scan(columns, keys)
            return pa.concat_tables([no_rows(map(place.layout.column, columns)), *blocks])

    def upsert(self, database: str, table: TableName, rows: pa.Table, mutation: Mutation) -> None:
        session, options = self._session, TableOptions(two_phase=True).pairs()
        into = replace(self._place(database, table, rows.column_names), mutation=mutation, options=options)
        existing, key = inspect(session, database, table.name), into.layout.key
        check_insertable(table, existing, into.layout)
        if mutation is Mutation.IGNORE:
            taken = self.lookup(database, table, rows.select(key), key)
            rows = rows.filter(pc.is_null(positions_in(rows, taken)))
        winner = "min" if mutation is Mutation.IGNORE else "max"
        rows = rows.take(*row_numbers_by_key(rows.select(key).columns, winner))
        for load in result_loads(into, existing, rows, pa.repeat(False, len(rows))):
            Loader(session.address, database, lambda: session.cluster).load(load, UNFENCED)

    def close(self) -> None:
        self._session.close()

    def _place(self, database: str, table: TableName, names: Sequence[str]) -> Destination:
        found = self.describe(database, table)
        if found is None or not all(map(found.schema.find, names)):
            raise TableError(f"{table} is gone, or has lost a column.")
        schema = replace(found.schema, columns=tuple(map(found.schema.column, dict.fromkeys(names))))
        return Destination("", table, schema, schema, "", TableKind.SHARED)


def _shown(value: str | bytes | None) -> str | None:
    text = f"0x{value.hex()}" if isinstance(value, bytes) else value
    return text and text[:PREVIEW_WIDTH]
