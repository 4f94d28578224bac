"""MariaDB's hash indexes take values of any length, and the keys of targets do not.

Such an index serves as the key only while its values are short, since some targets and settings need a key.
"""

from contextlib import closing
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql import describing
from sync_project.connectors.mysql.client import about, quoted, table_sql
from sync_project.connectors.mysql.ddl.unique_indexes import choose_key, key_index
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition
from sync_project.connectors.mysql.native import NativeSchema
from sync_project.connectors.mysql.server import Server
from sync_project.model.schema import TableName
from sync_project.model.types import Kind

# PostgreSQL's limit is 2,704, and the target's key may also have a shard's names.
_MOST_BYTES = 2500


def describe_with_usable_key(server: Server, table: TableName) -> NativeSchema | None:
    native = describing.describe(server, table)
    while native and _has_long_key(server, table, old := native.definition):
        given_up = key_index(old.unique_indexes, old.columns)
        indexes = tuple(replace(i, overlong=True) if i == given_up else i for i in old.unique_indexes)
        new = replace(old, unique_indexes=indexes, key=choose_key(indexes, old.columns))
        native = replace(native, definition=new)
    return native


def brings_long_key(definition: TableDefinition, rows: pa.Table) -> bool:
    lengths = [pc.binary_length(rows.column(c.name)).fill_null(0) for c in _unbounded_columns(definition)]
    return bool(lengths and pc.any(pc.greater(reduce(pc.add, lengths), _MOST_BYTES)).as_py())


def _has_long_key(server: Server, table: TableName, definition: TableDefinition) -> bool:
    lengths = [
        f"LENGTH(CONVERT({quoted(c.name)} USING {'binary' if c.data_type.kind is Kind.BINARY else 'utf8mb4'}))"
        for c in _unbounded_columns(definition)
    ]
    if not lengths:
        return False
    query = f"SELECT 1 FROM {table_sql(table)} WHERE {' + '.join(lengths)} > {_MOST_BYTES} LIMIT 1"
    with about(table), closing(server.connect()) as session:  # This may read the whole table.
        return bool(session.rows(query))


def _unbounded_columns(definition: TableDefinition) -> list[ColumnDefinition]:
    """The texts and bytes of a hashed key, if together they can be too long."""
    index = key_index(definition.unique_indexes, definition.columns) if definition.hidden_columns else None
    if not (index and index.hashed):
        return []
    columns = filter(None, map(definition.find, index.columns))
    texts = [c for c in columns if c.data_type.kind in (Kind.VARCHAR, Kind.TEXT, Kind.BINARY)]
    return texts if sum(4 * (c.length or _MOST_BYTES) for c in texts) > _MOST_BYTES else []
