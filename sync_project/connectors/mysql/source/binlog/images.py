"""Turns row images into events. A column that an image leaves out is unchanged, or has its default: not NULL."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.decoding.images import Images
from sync_project.connectors.mysql.decoding.result_set import literal_rows
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.connectors.mysql.native import acting_keys
from sync_project.connectors.mysql.source.long_keys import brings_long_key
from sync_project.model.cascades import independent_runs
from sync_project.model.changes import ChangeEvent, RowChanges, SnapshotNeeded, UpdateWhere
from sync_project.model.rows import Rows

FULL_IMAGES = "Set binlog_row_image=FULL at the source."


def changes_for(task: str, definition: TableDefinition, images: Images) -> list[ChangeEvent]:
    rows, everything = images.rows, tuple(images.rows.table.column_names)
    before = everything if images.before_columns is None else images.before_columns
    after = everything if images.after_columns is None else images.after_columns
    if brings_long_key(definition, rows.table):
        return [SnapshotNeeded(task, "a value of its hash index is too long to serve as a key")]
    if images.operation == "mixed":
        return [RowChanges(task, rows, images.after)]
    absent = [column for column in definition.columns if column.name not in after]
    key = definition.key.columns if definition.key else everything
    if images.operation == "insert":
        defaults = (
            literal_rows(absent, definition.key)
            if absent and all(c.default_known and not c.generated for c in absent)
            else None
        )
        if defaults is None or defaults.originals:
            return [
                SnapshotNeeded(
                    task, "an insert was logged without values that only the source knows", FULL_IMAGES
                )
            ]
        filled = {
            name: pa.repeat(defaults.table.column(name)[0], len(rows)) for name in defaults.table.column_names
        }
        return [RowChanges(task, _with_columns(rows, filled), images.after)]
    if not set(key) <= set(before) or (images.operation == "update" and any(c.generated for c in absent)):
        return [SnapshotNeeded(task, "a change was logged without all the values that it needs", FULL_IMAGES)]
    if images.operation == "delete":
        if len(before) == len(everything):
            return [RowChanges(task, rows, images.after)]
        return [UpdateWhere(task, rows.table.select(key), None)]
    old, new = split_update(images)
    if len(before) == len(everything):
        each_twice = pc.bit_wise_and(pa.arange(0, len(rows)), -2)
        unchanged = {column.name: rows.table.column(column.name).take(each_twice) for column in absent}
        return [RowChanges(task, _with_columns(rows, unchanged), images.after)]
    new = replace(new, table=new.table.select(after))
    # A row that a copy lacks cannot be made from a part of it, which matters once rows move or cascade away.
    moves = any(old.table.column(name) != new.table.column(name) for name in key if name in after)
    repeatable = not moves and not acting_keys(definition)
    return [
        UpdateWhere(task, old.table.select(key).take(run), new.take(run), repeatable)
        for run in independent_runs(old.table.select(key), new.table)
    ]


def split_update(images: Images) -> tuple[Rows, Rows]:
    rows = images.rows
    return rows.take(pc.indices_nonzero(pc.invert(images.after))), rows.take(pc.indices_nonzero(images.after))


def _with_columns(rows: Rows, columns: dict[str, pa.Array]) -> Rows:
    table = rows.table
    return rows.with_table(
        pa.table({name: columns.get(name, table.column(name)) for name in table.column_names})
    )
