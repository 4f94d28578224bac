"""Makes a stage visible. The table takes over its files, unless they have to be joined with old rows."""

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.iceberg.files import File, FileSet
from sync_project.connectors.iceberg.sink import altering, writing
from sync_project.connectors.iceberg.sink.rows import TaskRows, assigned, identities, positions
from sync_project.connectors.iceberg.types import decoded
from sync_project.model.destination import Deletes, LayoutChange
from sync_project.model.schema import DELETED_AT, TableSchema
from sync_project.model.settings import Mutation


def publish(stage: TaskRows, table: TaskRows, old: TableSchema | None) -> None:
    files, into, names = table.files, table.into, stage.into.layout.names
    stamps = into.schema.stamps_from(old or into.layout)
    others = {each.name for each in files.schema.fields} - set(names)
    others -= {name for name in (old.names if old else ()) if not into.layout.find(name)}
    is_plain = into.deletes is Deletes.REMOVE and into.mutation is not Mutation.IGNORE
    key = (old or into.layout).key
    if (is_plain and not (others or stamps)) or not (old or set(key) <= set(files.schema.column_names)):
        writing.clear(table)
    altering.alter(files, LayoutChange(into.table, old or into.layout, into.layout))
    if table.count():
        _merge(stage, table, list(key) if set(key) <= set(names) else [], stamps)
    elif _fits(stage.files, files) and all(
        c.type == into.layout.column(c.name).type for c in stage.into.layout.columns
    ):
        files.files |= stage.files.files
    else:
        for file in stage.files.files.values():
            files.add(_read(stage, table, file, names))
    # Each chunk has left a file in each partition.
    writing.merge_small_files(files, 2 if files.spec.fields else writing.MERGED_AT_ONCE)


def _fits(stage: FileSet, table: FileSet) -> bool:
    fields = {(each.field_id, each.name, each.field_type, each.required) for each in table.schema.fields}
    return stage.spec.fields == table.spec.fields and all(
        (each.field_id, each.name, each.field_type, each.required) in fields for each in stage.schema.fields
    )


def _read(stage: TaskRows, table: TaskRows, file: File, names: list[str]) -> pa.Table:
    """In the table's types."""
    rows, column = stage.files.read(file, names), stage.into.layout.column
    return table.encode(pa.table({name: decoded(rows.column(name), column(name).type) for name in names}))


def _merge(stage: TaskRows, table: TaskRows, key: list[str], stamps: list[str]) -> None:
    """With no key, rows are known by their content."""
    files, into, names = table.files, table.into, stage.into.layout.names
    compared = [name for name in names if name not in stamps]
    known_by = key or [name for name in compared if name != DELETED_AT]
    before = TaskRows(files.copy(), into)
    matched = {file.path: pa.repeat(False, file.rows) for file in before.own_files()}
    for staged in stage.files.files.values():
        new = _read(stage, table, staged, names)
        keys, olds = new.select(known_by), [files.complete(new[:0])]
        for file in before.own_files(keys):
            rows = files.read(file)
            hits = pc.and_(table.own(rows, live=not key), pc.is_valid(positions(rows, keys))).combine_chunks()
            matched[file.path] = pc.or_(matched[file.path], hits)
            olds.append(rows.filter(hits))
        found = pa.concat_tables(olds)
        where = positions(new, found.select(known_by))
        found, is_old = found.take(where), pc.is_valid(where)
        rows = pa.table({n: (new if n in names else found).column(n) for n in found.column_names})
        same = pc.equal(identities(new.select(compared)), identities(found.select(compared))).fill_null(False)
        if into.mutation is Mutation.IGNORE:
            rows = assigned(rows, is_old, {name: found.column(name) for name in names})
        else:
            rows = assigned(rows, pc.and_(is_old, same), {name: found.column(name) for name in stamps})
        files.add(rows)
    for file in before.own_files():
        rows = files.read(file).filter(pc.invert(matched[file.path]))
        if into.deletes is Deletes.REMOVE:
            rows = rows.filter(pc.invert(table.own(rows)))
        elif into.deletes is Deletes.MARK:
            rows = writing.marked(table, rows, table.own(rows, live=True))
        files.rewrite(file, rows)
