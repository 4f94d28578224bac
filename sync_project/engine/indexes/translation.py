"""A source table's indexes, by the columns that the target has."""

from collections.abc import Iterable
from dataclasses import replace

from sync_project.engine.materialize.mirror.columns import MirrorColumns
from sync_project.interfaces.plan import TableMapping
from sync_project.model.schema import Index, SourceSchema


def translated(mapping: TableMapping, seen: SourceSchema, indexes: Iterable[Index]) -> list[Index]:
    columns, names = MirrorColumns(mapping, seen.table), {name.lower(): name for name in seen.table.names}
    found = []
    for index in indexes:
        held = {name: columns.holders([names.get(name.lower(), "")]) for name in index.columns}
        if missing := [name for name, holder in held.items() if not holder]:
            found.append(replace(index, obstacle=index.obstacle or f"the target lacks {', '.join(missing)}"))
        else:
            found.append(replace(index, columns=tuple(holder[0] for holder in held.values())))
    return found


def are_ahead_of(seen: SourceSchema, indexes: Iterable[Index]) -> bool:
    """Whether they name a column that the log has yet to bring."""
    known = {name.lower() for name in (*seen.table.names, *seen.view.excluded)}
    return any(name.lower() not in known for index in indexes for name in index.columns)
