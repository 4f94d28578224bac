"""Carries a change of columns over to the target, with no new copy."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.mirror.columns import MirrorColumns
from sync_project.engine.materialize.transform import NotFlagsError
from sync_project.engine.schema.merge import check_mergeable, merged_layout, shard_names
from sync_project.engine.tasks.task import TableTask
from sync_project.model.changes import SchemaChanged
from sync_project.model.destination import Destination, LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.schema import Column, TableSchema
from sync_project.model.settings import Flags, SchemaChangeBehavior
from sync_project.model.types import Kind


def kept_columns(task: TableTask, new: TableSchema, dropped: Collection[str]) -> tuple[Column, ...]:
    """A kept column gives way when its name is used again."""
    state, old = task.state, task.state.published
    keeps = task.mapping.settings.behavior is not SchemaChangeBehavior.EVOLVE or new.is_history
    more = [old.column(name) for name in dropped if name not in old.volatile] if old and keeps else []
    return tuple(column for column in (*state.kept, *more) if not new.find(column.name))


def evolve(task: TableTask, change: SchemaChanged, not_flags: Collection[str] = ()) -> None:
    """Raises TableError if only a new copy can bring the change about."""
    cache, state, layout, old = task.cache, task.state, task.table.layout, task.state.published
    assert old is not None and layout is not None
    was = MirrorColumns.of(task.mapping, state)
    widened = _widened(task, was, change, not_flags)
    # A column that a projection names anew keeps its name, whatever its source is called.
    renames = {name: new for name, new in change.renames.items() if was.passed.get(name) == name}
    dropped = [name for name in change.dropped if was.passed.get(name) == name]
    before = {
        renames.get(c.name, c.name): replace(c, name=renames.get(c.name, c.name))
        for c in old.columns
        if c.name not in dropped
    }
    now = MirrorColumns(task.mapping, change.schema.table, widened, before.values() if old.is_history else ())
    new, added = now.schema, change.added.table if change.added else pa.table({})
    replaced = frozenset(name for name in (*dropped, *(c.name for c in state.kept)) if new.find(name))
    _check_in_place(before, new, {*before, *added.column_names}, replaced)

    kept = kept_columns(task, new, dropped)
    task.save(
        replace(state, source_schema=change.schema, published=new, kept=kept, widened=tuple(sorted(widened)))
    )
    siblings = cache.siblings(state)
    check_mergeable(task.state, siblings)
    theirs = {name.lower(): name for name in shard_names(siblings)} if renames or change.added else {}
    for name in set(new.names) - set(old.names):
        if theirs.get(name.lower(), name) != name:
            raise TableError(f"other shards spell column {name} in another letter case")
    final = task.sink.with_aliases(merged_layout(layout, new, kept, siblings))
    into = now.table(task.state, final)
    try:
        defaults = now.values(into, added)
    except NotFlagsError as error:
        cache.put(state)
        return evolve(task, change, [*not_flags, *error.names])
    # Old versions never had a new column, so only the current ones get its default.
    for_all, for_current = (
        (defaults.select([]), defaults) if new.is_history else (defaults, defaults.select([]))
    )
    if any(sibling.published for sibling in siblings):
        _evolve_shard(task, into, layout, old, renames, for_all)
    elif layout != final or renames or replaced:
        task.sink.alter(
            LayoutChange(state.target_table, layout, final, renames, replaced, for_all, into.options)
        )
    if given := [name for name in for_current.column_names if not for_current.column(name).null_count]:
        task.sink.rewrite_columns(into, {}, for_current.select(given), only_live=True)
    return cache.put_table(task.table.with_layout(final))


def _widened(
    task: TableTask, was: MirrorColumns, change: SchemaChanged, not_flags: Collection[str]
) -> set[str]:
    """The flag-like columns that may hold more than 0 and 1."""
    flags, new = task.mapping.settings.flags, change.schema.table
    olds = {
        change.renames.get(c.name, c.name): c for c in was.source_view.columns if c.name not in change.dropped
    }
    for name, old in olds.items():
        folded = flags is Flags.BOOLEAN and old.flag_like and old.type.kind is Kind.BOOLEAN
        if folded and (name in not_flags or not new.column(name).flag_like):
            raise TableError(f"column {name} became {new.column(name).type}")
    wide = {name for name, old in olds.items() if old.type.kind is not Kind.BOOLEAN}.union(not_flags)
    return {c.name for c in new.columns if c.flag_like and c.name in wide and flags is not Flags.INTEGER}


def _check_in_place(
    before: Mapping[str, Column], new: TableSchema, filled: Collection[str], replaced: Collection[str]
) -> None:
    for name in (name for name in (*before, *new.names) if not (new.find(name) and name in filled)):
        raise TableError(f"column {name} has come into its projection, or left it")
    for name, column in before.items():
        if not new.column(name).type.holds(column.type):
            raise TableError(f"column {name} became {new.column(name).type}")
    if replaced and new.is_history:
        raise TableError(f"column {min(replaced)} is back, and old versions have other values in it")


def _evolve_shard(
    task: TableTask,
    into: Destination,
    layout: TableSchema,
    old: TableSchema,
    renames: Mapping[str, str],
    defaults: pa.Table,
) -> None:
    """Other shards still use the old columns, so values move between columns in this shard's rows alone."""
    final = into.layout
    both = replace(final, columns=(*final.columns, *(c for c in layout.columns if not final.find(c.name))))
    both = both.with_aliases(sorted({*layout.aliases, *final.aliases}))
    if both != layout:
        task.sink.alter(LayoutChange(into.table, layout, both, options=into.options))
    still_ours = {*into.schema.names, *(column.name for column in task.state.kept)}
    values = {
        name: column
        for name, column in zip(defaults.column_names, defaults.columns, strict=True)
        if layout.find(name) or not column.null_count
    }
    values |= {name: pa.nulls(1) for name in old.names if name not in still_ours and final.find(name)}
    if renames or values:
        moves = {new: old for old, new in renames.items()}
        task.sink.rewrite_columns(replace(into, layout=both), moves, pa.table(values))
    if both != final:
        task.sink.alter(LayoutChange(into.table, both, final, options=into.options))


def rename_ahead_of_snapshot(task: TableTask, renames: Mapping[str, str]) -> None:
    """So that a new copy finds these columns under their new names, and keeps none under the old."""
    state, layout = task.state, task.table.layout
    assert state.published is not None and layout is not None
    taken = frozenset(name for name in renames.values() if layout.find(name) and name not in renames)

    def renamed(schema: TableSchema) -> TableSchema:
        return replace(
            schema,
            columns=tuple(
                replace(c, name=renames.get(c.name, c.name)) for c in schema.columns if c.name not in taken
            ),
            key=tuple(renames.get(name, name) for name in schema.key),
            lookups=tuple(
                tuple(renames.get(name, name) for name in names)
                for names in schema.lookups
                if taken.isdisjoint(names)
            ),
        )

    final = task.sink.with_aliases(renamed(layout))
    task.sink.alter(LayoutChange(state.target_table, layout, final, renames, taken))
    task.save(
        replace(
            state,
            published=renamed(state.published),
            kept=tuple(c for c in state.kept if c.name not in taken),
        )
    )
