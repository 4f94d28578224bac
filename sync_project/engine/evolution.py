"""Carries a change of columns over to the target, with no new copy."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.aliases import choose_aliases
from sync_project.engine.layouts import merged_layout, shard_names, verify_mergeable
from sync_project.engine.ledger import Unit
from sync_project.engine.shaping import NotFlagsError, shaped_schema, shaped_values, table_destination
from sync_project.model.changes import SchemaChanged
from sync_project.model.errors import TableError
from sync_project.model.plan import Flags, SchemaChangeBehavior
from sync_project.model.schema import Column, TableSchema
from sync_project.model.target import Destination, Reshape
from sync_project.model.types import Kind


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


def kept_columns(unit: Unit, new: TableSchema, dropped: Collection[str]) -> tuple[Column, ...]:
    """A kept column gives way when its name is used again."""
    state, old = unit.state, unit.state.published
    keeps = unit.feed.settings.behavior is not SchemaChangeBehavior.EVOLVE
    more = [old.column(name) for name in dropped if name not in old.volatile] if old and keeps else []
    return tuple(column for column in (*state.kept, *more) if not new.find(column.name))


def evolve(unit: Unit, change: SchemaChanged, not_flags: Collection[str] = ()) -> None:
    """Raises TableError if only a new copy can bring the change about."""
    ledger, state, layout = unit.ledger, unit.state, unit.table.layout
    old, source, renames = state.published, change.schema.table, change.renames
    assert old is not None and layout is not None
    before = {renames.get(c.name, c.name): c for c in old.columns if c.name not in change.dropped}
    wide = {name for name, column in before.items() if column.type.kind is not Kind.BOOLEAN}
    widened = {c.name for c in source.columns if c.flag_like and c.name in wide}.union(not_flags)
    if unit.feed.settings.flags is Flags.INTEGER:
        widened = set()
    new = shaped_schema(unit.feed, source, widened)
    for name, column in before.items():
        folded = unit.feed.settings.flags is Flags.BOOLEAN and column.flag_like and name not in wide
        if not new.column(name).type.holds(column.type) or (folded and new.column(name).type != column.type):
            raise TableError(f"column {name} became {new.column(name).type}")

    ledger.doubt(unit.id)
    kept = kept_columns(unit, new, change.dropped)
    unit.update(source_schema=change.schema, published=new, kept=kept, widened=tuple(sorted(widened)))
    siblings = ledger.siblings(state)
    verify_mergeable(unit.state, siblings)
    theirs = {name.lower(): name for name in shard_names(siblings)} if renames or change.added else {}
    for name in set(new.names) - set(old.names):
        if theirs.get(name.lower(), name) != name:
            raise TableError(f"other shards spell column {name} in another letter case")
    final = merged_layout(layout, new, kept, siblings)
    final = make_way(unit, final)
    try:
        into = table_destination(unit.feed, unit.state, final)
        defaults = shaped_values(unit.feed, into, change.added.table) if change.added else pa.table({})
    except NotFlagsError as error:
        ledger.put(state)
        return evolve(unit, change, [*not_flags, *error.names])
    given_up = [*change.dropped, *(column.name for column in state.kept)]
    replaced = frozenset(name for name in given_up if new.find(name))
    if any(sibling.published for sibling in siblings):
        _evolve_shard(unit, into, layout, old, renames, defaults)
    elif layout != final or renames or replaced:
        ledger.target.reshape(
            Reshape(state.target_table, layout, final, renames, replaced, defaults, into.options)
        )
    return ledger.put_table(unit.table.with_layout(final))


def make_way(unit: Unit, layout: TableSchema) -> TableSchema:
    """The layout that the table is about to get, with names for its new columns that no user's column has."""
    table = unit.table
    layout = layout.with_aliases(choose_aliases(unit.ledger.target, table, layout.names))
    if table.layout is not None:
        unit.ledger.reserve(table.name, set(layout.aliased.names) - set(table.layout.aliased.names))
    return layout


def _evolve_shard(
    unit: Unit,
    into: Destination,
    layout: TableSchema,
    old: TableSchema,
    renames: Mapping[str, str],
    defaults: pa.Table,
) -> None:
    """Other shards still use the old columns, so values move between columns in this shard's rows alone."""
    target, final = unit.ledger.target, into.layout
    both = replace(final, columns=(*final.columns, *(c for c in layout.columns if not final.find(c.name))))
    both = both.with_aliases(sorted({*layout.aliases, *final.aliases}))
    if both != layout:
        target.reshape(Reshape(into.table, layout, both, options=into.options))
    still_ours = {*into.schema.names, *(column.name for column in unit.state.kept)}
    values = {
        name: column
        for name, column in zip(defaults.column_names, defaults.columns, strict=True)
        if layout.find(name) or not column.null_count
    }
    values |= {name: pa.nulls(1) for name in old.names if name not in still_ours and final.find(name)}
    if renames or values:
        moves = {new: old for old, new in renames.items()}
        target.rewrite_columns(replace(into, layout=both), moves, pa.table(values))
    if both != final:
        target.reshape(Reshape(into.table, both, final, options=into.options))


def rename_ahead_of_copy(unit: Unit, renames: Mapping[str, str]) -> None:
    """So that a new copy finds these columns under their new names, and keeps none under the old."""
    state, layout = unit.state, unit.table.layout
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

    final = make_way(unit, renamed(layout))
    unit.ledger.target.reshape(Reshape(state.target_table, layout, final, renames, taken))
    unit.ledger.put_table(unit.table.with_layout(final))
    unit.update(published=renamed(state.published), kept=tuple(c for c in state.kept if c.name not in taken))
