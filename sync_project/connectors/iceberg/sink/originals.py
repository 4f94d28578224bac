"""The originals of altered values. They can be too many for the state, so each copy has Parquet files for them."""

import json
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StringType

from sync_project.connectors.iceberg.files import FileSet
from sync_project.connectors.iceberg.options import STATE_NAMESPACE
from sync_project.connectors.iceberg.sink.session import Session
from sync_project.connectors.iceberg.sink.writing import merge_small_files
from sync_project.model.destination import Destination, NetChanges
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName
from sync_project.model.zero_dates import as_python

PREFIX = "originals of "  # They are kept as a stage is, under this name and the copy's.
_NAMES = ("table_schema", "table_name", "column_name", "key", "original")
_SCHEMA = Schema(*(NestedField(id, name, StringType()) for id, name in enumerate(_NAMES, 1)))


def count(session: Session, snapshot_id: str) -> int:
    files = session.files(PREFIX + snapshot_id)
    return files.row_count if files else 0


def keep(session: Session, into: Destination, rows: Rows) -> int:
    if not rows.originals:
        return 0
    if (files := session.files(PREFIX + into.snapshot_id)) is None:
        io, location = session.store.place_for(TableName(STATE_NAMESPACE, "_altered_values"))
        files = FileSet(io, location, _SCHEMA, PartitionSpec(), ["key"], {}, len(_NAMES))
        session.put(PREFIX + into.snapshot_id, files)
    before = files.row_count
    for name, originals in rows.originals.items():
        keys = _key_texts(into, rows.table.filter(pc.is_valid(originals)))
        place = (pa.repeat(text, len(keys)) for text in (into.table.namespace, into.table.name, name))
        files.add(pa.table([*place, keys, originals.drop_null()], _NAMES))
    return files.row_count - before


def forget(session: Session, into: Destination, changes: NetChanges) -> int:
    if not (files := session.files(PREFIX + into.snapshot_id)):
        return 0
    before = files.row_count
    if before and into.schema.key:
        _remove(files, _key_texts(into, changes.rows.table), changes.changed)
    merge_small_files(files)
    return before - files.row_count


def _remove(files: FileSet, keys: pa.Array, columns: Collection[str] | None) -> None:
    for file in files.candidates(pa.table({"key": keys})):
        goes = pc.is_in((rows := files.read(file)).column("key"), keys)
        if columns is not None:
            goes = pc.and_(goes, pc.is_in(rows.column("column_name"), pa.array([*columns], keys.type)))
        if pc.any(goes).as_py():
            files.rewrite(file, rows.filter(pc.invert(goes)))


def _key_texts(into: Destination, rows: pa.Table) -> pa.Array:
    keys = zip(*(as_python(rows.column(name)) for name in into.schema.key), strict=True)
    texts = [json.dumps([*map(str, key)]) for key in keys] if into.schema.key else [""] * len(rows)
    return pa.array(texts, pa.large_string())
