"""The log's events, under their tasks' column rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.rules.former_names import after_renames
from sync_project.engine.rules.view import visible_rows, visible_schema
from sync_project.engine.tasks.faults import blaming
from sync_project.engine.tasks.task import TableTask
from sync_project.model.cascades import unknown_effects
from sync_project.model.changes import ChangeEvent, RowChanges, SchemaChanged, SnapshotNeeded, UpdateWhere
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import ColumnView, SourceSchema
from sync_project.model.types import INTEGER_DIGITS, DataType, Kind

_NO_VIEW = ColumnView()


def visible_events(tasks: Mapping[str, TableTask], events: Sequence[ChangeEvent]) -> list[ChangeEvent]:
    """`tasks` are by handle."""
    visible: list[ChangeEvent] = []
    changed: dict[str, SourceSchema] = {}
    for event in events:
        task = tasks[event.task]
        schema = changed.get(event.task) or task.state.source
        if schema.view == _NO_VIEW:
            visible.append(event)
            continue
        with blaming(task):
            match event:
                case RowChanges():
                    visible.append(replace(event, rows=visible_rows(task.mapping, schema.view, event.rows)))
                case UpdateWhere():
                    visible += _visible_update(task, schema.view, event)
                case SchemaChanged():
                    visible.append(change := _visible_change(task, schema, event))
                    changed[event.task] = change.schema if isinstance(change, SchemaChanged) else schema
                case _:
                    visible.append(event)
    return visible


def _visible_update(task: TableTask, view: ColumnView, update: UpdateWhere) -> Iterator[ChangeEvent]:
    assign = None if update.assign is None else visible_rows(task.mapping, view, update.assign)
    if assign is not None and not assign.table.num_columns:
        yield from unknown_effects(update.cascade)
    # Two spellings that a collation finds equal have different hashes.
    elif hidden := [
        name
        for name in update.match.column_names
        if name in view.excluded or (name in view.concealed and name in update.collations)
    ]:
        reason = f"a change reached its rows by {hidden[0]}, which the target does not have as it is"
        yield SnapshotNeeded(update.task, reason)
        yield from unknown_effects(update.cascade)
    else:
        match: pa.Table = visible_rows(task.mapping, view, Rows(update.match)).table
        collations = {view.spelt(name): collation for name, collation in update.collations.items()}
        yield replace(update, match=match, assign=assign, collations=collations)


def _visible_change(task: TableTask, old: SourceSchema, change: SchemaChanged) -> ChangeEvent:
    before, renames = old.view, change.renames
    names = [name for name in before.former_names if name.column not in change.dropped]
    former_names = after_renames(names, task.mapping.table, renames)
    try:
        new = visible_schema(task.mapping, task.source, change.schema, former_names, before.since)
    except TableError as error:
        return SnapshotNeeded(change.task, error.cause, error.remedy, by_ddl=True)
    added = change.added.table.column_names if change.added else ()
    were = {renames.get(name, name): how for name, how in _treatments(before) if name not in change.dropped}
    if were != {name: how for name, how in _treatments(new.view) if name not in added}:
        reason = "a column came under another rule, or the text of a hashed one changed"
        return SnapshotNeeded(change.task, reason, by_ddl=True)
    spelt = before.spelt
    defaults = change.added and visible_rows(task.mapping, new.view, change.added)
    return SchemaChanged(
        change.task,
        new,
        {spelt(a): spelt(b) for a, b in renames.items() if a not in before.excluded and spelt(a) != spelt(b)},
        tuple(spelt(name) for name in change.dropped if name not in before.excluded),
        defaults if defaults and defaults.table.num_columns else None,
    )


def _treatments(view: ColumnView) -> list[tuple[str, object]]:
    return [*((name, None) for name in view.excluded), *((c.name, _print_form(c.type)) for c in view.hashed)]


def _print_form(data_type: DataType) -> object:
    """Types with one form give a value the same text."""
    if data_type.kind in (*INTEGER_DIGITS, Kind.DECIMAL):
        return Kind.DECIMAL, data_type.scale
    return Kind.TEXT if data_type.kind is Kind.VARCHAR else data_type.kind, data_type.scale
