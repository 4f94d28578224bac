"""Compares two schemas of one table."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sync_project.model.changes import SchemaChanged
from sync_project.model.schema import TableSchema


def differences(
    old: TableSchema, new: TableSchema, renames: Mapping[str, str], dropped: Collection[str] = ()
) -> list[str]:
    """What changed, in words. Comments and the order of columns do not count."""
    before = {renames.get(c.name, c.name): c for c in old.columns if c.name not in dropped}
    found = [f"column {old} was renamed to {new}" for old, new in renames.items()]
    found += [
        f"column {name} was dropped" for name in (*dropped, *before) if name in dropped or not new.find(name)
    ]
    for column in new.columns:
        if column.name not in before:
            found.append(f"column {column.name} was added")
        elif before[column.name].salt_id != column.salt_id:
            found.append(f"column {column.name} is {'hashed anew' if column.salt_id else 'no longer hashed'}")
        elif before[column.name].type != column.type:
            found.append(f"column {column.name} became {column.type}")
    if [renames.get(name, name) for name in old.key] != list(new.key):
        found.append("the key changed")
    return found


def touches(old: TableSchema, change: SchemaChanged, names: Collection[str]) -> bool:
    """Whether any of these names now means another column, or one of another type."""
    new = change.schema.table
    moved = {*change.renames, *change.renames.values(), *change.dropped}
    retyped = {c.name for c in old.columns if replace(new.find(c.name) or c, comment=c.comment) != c}
    return not (moved | retyped).isdisjoint(names)
