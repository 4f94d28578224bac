"""An Iceberg catalog as immediate statements and lookups see it. It reads through pyiceberg's own scans."""

import json
from collections.abc import Collection, Generator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from sync_project.connectors.iceberg.client import Client
from sync_project.connectors.iceberg.options import STATE_NAMESPACE, IcebergOptions
from sync_project.connectors.iceberg.types import read_type, stored_type
from sync_project.interfaces.catalog import PREVIEW_WIDTH, TableDescription
from sync_project.model.errors import SyncError, TableError
from sync_project.model.rows import as_type, no_rows, positions_in
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.zero_dates import as_python

KEY = "sync.key"


def key_of(table: Table) -> list[str]:
    schema = table.schema()
    key = json.loads(table.properties[KEY]) if KEY in table.properties else schema.identifier_field_names()
    return [name for name in key if name in schema.column_names]


def description(schema: Schema, key: Sequence[str], properties: Mapping[str, str]) -> TableDescription:
    columns = tuple(Column(each.name, read_type(each.field_type), each.doc or "") for each in schema.fields)
    return TableDescription(
        TableSchema(columns, tuple(key), properties.get("comment", "")),
        frozenset(each.name for each in schema.fields if each.required),
        {each.name: str(each.field_type) for each in schema.fields},
    )


class IcebergCatalog:
    def __init__(self, catalog: str, options: IcebergOptions, secrets: Collection[str]) -> None:
        self._client = Client(catalog, options, secrets)

    def databases(self) -> list[str]:
        with self._client.translating():
            found = self._client.catalog.list_namespaces() if self._client.exists() else []
        return [name for name in map(".".join, found) if name != STATE_NAMESPACE]

    def tables(self, database: str) -> list[TableName]:
        with self._client.translating():
            found = self._client.catalog.list_tables((database,)) if database in self.databases() else []
        return [TableName(database, name[-1]) for name in found]

    def describe(self, database: str, table: TableName) -> TableDescription | None:
        with self._client.translating():
            found = self._client.load(table)
        return description(found.schema(), key_of(found), found.properties) if found else None

    def preview(self, database: str, table: TableName, limit: int) -> pa.Table:
        with self._client.translating():
            rows = self._table(table).scan(limit=limit).to_arrow()
        texts = (pc.utf8_slice_codeunits(_texts(values), 0, PREVIEW_WIDTH) for values in rows.columns)
        return pa.table(list(texts), rows.column_names)

    def scan(
        self, database: str, table: TableName, columns: Sequence[str]
    ) -> Generator[pa.Table, None, None]:
        with self._client.translating():
            found = self._table(table)
            stored = {each.name: each.field_type for each in found.schema().fields}
            for batch in found.scan(selected_fields=tuple(columns)).to_arrow_batch_reader():
                rows, read = pa.Table.from_batches([batch]), {}
                for name in columns:
                    values, ours = rows.column(name), read_type(stored[name])
                    read[name] = (
                        as_type(values, ours) if stored_type(ours) == stored[name] else _texts(values)
                    )
                yield pa.table(read)

    def lookup(self, database: str, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        names = list(dict.fromkeys([*columns, *keys.column_names]))
        with self._client.translating():
            schema = description(self._table(table).schema(), (), {}).schema
        hits = (
            rows.filter(pc.is_valid(positions_in(rows, keys))) for rows in self.scan(database, table, names)
        )
        return pa.concat_tables([no_rows(map(schema.column, names)), *hits]).select(columns)

    def upsert(self, database: str, table: TableName, rows: pa.Table, mutation: Mutation) -> None:
        raise SyncError(
            f"Only CTAS and CDAS can write to {self._client.place}.", "Write rows with pyiceberg."
        )

    def close(self) -> None:
        self._client.close()

    def _table(self, table: TableName) -> Table:
        if (found := self._client.load(table)) is None:
            raise TableError(f"{table} is gone from {self._client.place}.")
        return found


def _texts(values: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = [
        f"\\x{v.hex()}" if isinstance(v, bytes) else v if v is None else str(v) for v in as_python(values)
    ]
    return pa.chunked_array([texts], pa.large_string())
