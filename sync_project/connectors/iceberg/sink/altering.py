"""Changes a table's columns. Renames, drops and promotions touch no file, and other changes rewrite them all."""

import re
import secrets
from collections.abc import Collection

import pyarrow as pa
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform, parse_transform
from pyiceberg.types import NestedField

from sync_project.connectors.iceberg.files import FileSet, can_partition
from sync_project.connectors.iceberg.options import (
    PARTITION_KEY,
    TABLE_PROPERTIES,
    partitions_in,
    properties_in,
)
from sync_project.connectors.iceberg.sink.commits import ERASURE
from sync_project.connectors.iceberg.types import (
    accepts,
    converted,
    encoded,
    promotes,
    read_type,
    stored_type,
)
from sync_project.model.destination import Destination, LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.schema import DELETED_AT
from sync_project.model.types import DataType, Kind

_PROPERTIES = {"write.metadata.previous-versions-max": "20"}
_FIRST_PARTITION_ID = 1000


def new_shape(into: Destination) -> tuple[Schema, PartitionSpec, list[str], dict[str, str], int]:
    layout, options = into.layout, dict(into.options)
    fields = [
        NestedField(id, column.name, stored_type(column.type), doc=column.comment or None)
        for id, column in enumerate(layout.columns, 1)
    ]
    by_name, parts = {each.name: each for each in fields}, []
    terms = layout.partitioned_by or partitions_in(options.get(PARTITION_KEY, "")).get(str(into.table), ())
    for id, term in enumerate(terms, _FIRST_PARTITION_ID):
        call = None if term in by_name else re.fullmatch(r"(\w+(?:\[\d+\])?)\((.+)\)", term)
        source = by_name.get(call[2] if call else term)
        transform = parse_transform(call[1].lower()) if call else IdentityTransform()
        if source is None or not can_partition(transform, source.field_type):
            remedy = f"Correct PARTITIONED BY or '{PARTITION_KEY}'. Floats cannot serve."
            raise TableError(f"{into.table} cannot be partitioned by {term}.", remedy)
        name = f"{source.name}_{call[1].partition('[')[0]}" if call else source.name
        parts.append(PartitionField(source.field_id, id, transform, name))
    properties = _PROPERTIES | properties_in(options.get(TABLE_PROPERTIES, ""))
    properties |= {"comment": layout.comment} if layout.comment else {}
    return Schema(*fields), PartitionSpec(*parts), list(layout.key), properties, len(fields)


def alter(files: FileSet, change: LayoutChange) -> None:
    old, new, before = change.old, change.new, files.copy()
    fields: dict[str, NestedField] = {}
    origins: dict[str, NestedField] = {}
    conversions: dict[str, tuple[DataType, DataType]] = {}
    for each in before.schema.fields:
        was = old.find(each.name)
        name = change.renames.get(each.name, each.name) if was else each.name
        column = new.find(name)
        if was and (column is None or each.name in change.replaced):
            continue
        origins[name], id, stored = each, each.field_id, each.field_type
        if column:
            had = was.type if was and accepts(stored, was.type) else read_type(stored)
            wanted, is_theirs = stored_type(column.type), stored != stored_type(had)
            if not (is_theirs and accepts(stored, column.type)):
                if not promotes(stored, wanted) or _is_respelt(had, column.type):
                    id = files.last_field_id = files.last_field_id + 1
                    conversions[name] = had, column.type
                stored = wanted
        doc = column.comment or None if column and (not was or was.comment != column.comment) else each.doc
        fields[name] = NestedField(id, name, stored, each.required and id == each.field_id, doc)
    added = [column for column in new.columns if column.name not in fields]
    for column in added:
        id = files.last_field_id = files.last_field_id + 1
        fields[column.name] = NestedField(
            id, column.name, stored_type(column.type), doc=column.comment or None
        )
    ids = {each.field_id for each in fields.values()}
    identifiers = [id for id in before.schema.identifier_field_ids if id in ids]
    order = [*new.names, *(name for name in fields if not new.find(name))]
    files.schema = Schema(
        *map(fields.__getitem__, order), schema_id=before.schema.schema_id, identifier_field_ids=identifiers
    )
    files.spec = _spec(
        before.spec, {origin.field_id: fields[name] for name, origin in origins.items()}, fields
    )
    files.key = list(new.key)
    if new.comment != old.comment:
        files.properties["comment"] = new.comment
    if change.erases:
        files.properties[ERASURE] = secrets.token_hex(8)
    given = pa.table({}) if change.defaults is None else change.defaults
    defaults = {
        c.name: encoded(given.column(c.name), c.type, stored_type(c.type))[0]
        for c in added
        if c.name in given.column_names and not given.column(c.name).null_count
    }
    # Only format 3 has defaults, which few engines read yet.
    rewrites = conversions or defaults or files.spec != before.spec or change.erases
    for file in before.files.values() if rewrites else ():
        rows = before.read(file)
        columns = {name: rows.column(origin.name) for name, origin in origins.items()}
        for name, types in conversions.items():
            columns[name] = converted(values := columns[name], *types)
            if DELETED_AT in columns and _loses_deleted(columns[DELETED_AT], values, columns[name]):
                raise TableError(
                    f"Deleted rows that {change.table} keeps do not fit the new type of {name}.",
                    "Move those rows elsewhere.",
                )
        columns |= {name: pa.repeat(value, len(rows)) for name, value in defaults.items()}
        files.rewrite(file, files.complete(pa.table(columns)).cast(files.arrow_schema()))


def _is_respelt(old: DataType, new: DataType) -> bool:
    """Text that stands for a number or a time has to be spelt as its type says."""
    spelt = str(stored_type(new)) == "string" and new.kind in (Kind.DECIMAL, Kind.DURATION)
    return spelt and (old.kind is not new.kind or (new.kind is Kind.DECIMAL and old.scale != new.scale))


def _loses_deleted(marks: pa.ChunkedArray, old: pa.ChunkedArray, new: pa.ChunkedArray) -> bool:
    return bool(new.filter(marks.is_valid()).null_count > old.filter(marks.is_valid()).null_count)


def _part_id(source: NestedField, position: int) -> int:
    """No earlier spec of the table has used it for another column."""
    return _FIRST_PARTITION_ID + 100 * source.field_id + position


def _spec(old: PartitionSpec, successors: dict[int, NestedField], names: Collection[str]) -> PartitionSpec:
    """A partition field must not have the name of another column."""
    parts: list[PartitionField] = []
    for part in old.fields:
        source = successors.get(part.source_id)
        if source and can_partition(part.transform, source.field_type):
            id = part.field_id if source.field_id == part.source_id else _part_id(source, len(parts))
            is_taken = part.name in names and part.name != source.name
            parts.append(PartitionField(source.field_id, id, part.transform, part.name + f"_{id}" * is_taken))
    return PartitionSpec(*parts, spec_id=old.spec_id)
