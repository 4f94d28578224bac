"""Takes out of a table the values that were published before a column rule came to cover them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from sync_project.engine.materialize.mirror.columns import MirrorColumns
from sync_project.engine.materialize.mirror.rewriting import rewrite_rows
from sync_project.engine.materialize.transform import query_shape, table_destination
from sync_project.engine.rules.view import action_for, hashed_column, hashes
from sync_project.engine.schema.merge import merged_layout
from sync_project.engine.state.lifecycle import Invalidated
from sync_project.engine.tasks.task import TableTask
from sync_project.model.column_rules import ColumnAction
from sync_project.model.destination import Deletes, LayoutChange
from sync_project.model.errors import TableError
from sync_project.model.schema import Column
from sync_project.model.status import Phase
from sync_project.model.types import INTEGER_DIGITS, Kind
from sync_project.model.value_texts import as_text, holding_type

_VERBATIM_KINDS = frozenset({*INTEGER_DIGITS, Kind.VARCHAR, Kind.TEXT})


def conceal(task: TableTask, newly_covered: Collection[str] = ()) -> None:
    """In a transaction. Where a new copy replaces every row, hashing is left to that."""
    state, layout = task.state, task.table.layout
    if not (state.published and layout and task.mapping.settings.column_rules.patterns):
        return
    added = {
        *state.published.volatile,
        *dict(state.shard),
        *(task.mapping.query.adds if task.mapping.query else ()),
    }
    actions = {
        c: _action(task, c.name) for c in (*state.published.columns, *state.kept) if c.name not in added
    }
    excluded = [c.name for c, action in actions.items() if action is ColumnAction.EXCLUDE]
    plain = [c for c, action in actions.items() if action is ColumnAction.HASH and not c.salt_id]
    renamed, computed = _made_from(task, newly_covered)
    plain = list(dict.fromkeys([*plain, *renamed]))
    if not (excluded or plain or computed):
        return
    _forget_records(task)
    if computed:  # The new copy computes them from the hashes.
        nulls = pa.table(dict.fromkeys(computed, pa.nulls(1)))
        task.sink.rewrite_columns(table_destination(task.mapping, state, layout), {}, nulls)
    if excluded:
        _drop(task, excluded)
    if plain and not _copy_replaces(task, plain):
        _hash(task, plain)
        plain = [column for column in plain if not _has_source_text(task, layout.column(column.name))]
    if state.is_streaming and (plain or state.counters.altered_values):
        task.apply(Invalidated("its column rules have changed"))


def _made_from(task: TableTask, names: Collection[str]) -> tuple[list[Column], list[str]]:
    """The published columns that hold these of the source under another name, and those computed from them.

    What a query read before it was edited is not known, so all its columns count as computed from them.
    """
    state, published = task.state, task.state.published
    assert published is not None
    earlier = state.computed if names and state.query != query_shape(task.mapping) else ()
    fixed = {*published.key, *published.partitioned_by}
    try:
        columns = MirrorColumns.of(task.mapping, state)
    except TableError:  # The review will park the table for it.
        return [], [name for name in state.computed if names and published.find(name) and name not in fixed]
    lineage = columns.query.lineage if columns.query else {}
    reading = {name for name, reads in lineage.items() if any(read.column in names for read in reads)}
    reading = reading.difference(names).union(set(earlier) - fixed)
    made = [column for column in published.columns if column.name in reading]
    hashable = [column for column in made if columns.passed.get(column.name) in names or column.name in fixed]
    return hashable, [column.name for column in made if column not in hashable]


def _copy_replaces(task: TableTask, columns: Collection[Column]) -> bool:
    """Whether a new copy comes at once, and leaves no value of these columns."""
    state, layout = task.state, task.table.layout
    assert layout is not None
    return (
        state.phase not in (Phase.RETIRED, Phase.PARKED)
        and state.counters.rows <= task.mapping.settings.recopy_max_rows
        and table_destination(task.mapping, state, layout).deletes is Deletes.REMOVE
        and set(columns).isdisjoint(state.kept)
    )


def _has_source_text(task: TableTask, column: Column) -> bool:
    """Whether hashing the target's values gives what a new copy would. That would fold the versions still to come."""
    view = task.state.source.view
    at_source = [each for each in view.hashed if view.spelt(each.name) == column.name]
    return all(each.type.kind in _VERBATIM_KINDS for each in (column, *at_source))


def _action(task: TableTask, name: str) -> ColumnAction:
    """The source may have renamed the column since it was published."""
    state, view = task.state, task.state.source.view
    former_names = view.former_names
    if name in map(view.spelt, view.concealed):
        return ColumnAction.EXCLUDE if name in map(view.spelt, view.excluded) else ColumnAction.HASH
    in_key = bool(state.published and name in state.published.key)
    if not state.source.table.find(name):
        name = next((each.column for each in former_names if each.name.lower() == name.lower()), name)
    return action_for(task.mapping, name, former_names, in_key=in_key)


def _forget_records(task: TableTask) -> None:
    """Originals are values, and the findings of comparisons name rows by theirs."""
    state, store = task.state, task.cache.store
    store.forget_altered_values([state.snapshot_id, *state.earlier_snapshot_ids])
    store.forget_history(state.target_table)
    task.cache.put_audit(task.id, state.audit.without_findings())


def _drop(task: TableTask, names: Collection[str]) -> None:
    state, old = task.state, task.table.layout
    assert state.published is not None and old is not None
    published = replace(
        state.published,
        columns=tuple(column for column in state.published.columns if column.name not in names),
        lookups=tuple(lookup for lookup in state.published.lookups if set(lookup).isdisjoint(names)),
    )
    kept = tuple(column for column in state.kept if column.name not in names)
    layout = merged_layout(old, published, kept, task.cache.siblings(state))
    layout = replace(layout, columns=tuple(column for column in old.columns if layout.find(column.name)))
    into = table_destination(task.mapping, state, old)
    if shared := [name for name in names if layout.find(name)]:  # with other shards
        task.sink.rewrite_columns(into, {}, pa.table(dict.fromkeys(shared, pa.nulls(1))))
    if layout != old:
        task.sink.alter(LayoutChange(state.target_table, old, layout, options=into.options, erases=True))
    task.save(replace(state, published=published, kept=kept))
    task.report(f"Removed, as the column rules ask: {', '.join(names)}.")


def _hash(task: TableTask, columns: Sequence[Column]) -> None:
    state, old, rules = task.state, task.table.layout, task.mapping.settings.column_rules
    assert state.published is not None and old is not None

    def hashed(some: Sequence[Column]) -> tuple[Column, ...]:
        return tuple(hashed_column(each, rules.salt_id) if each in columns else each for each in some)

    def digests(column: Column, values: pa.ChunkedArray) -> pa.Array:
        return hashes(as_text(values, old.column(column.name).type), rules.salt)

    published, kept = replace(state.published, columns=hashed(state.published.columns)), hashed(state.kept)
    siblings = task.cache.siblings(state)
    layout = merged_layout(old, published, kept, siblings)
    # Shards are hashed one by one, and the column has to hold the values of the others until then.
    theirs = (c for each in siblings if each.published for c in (*each.published.columns, *each.kept))
    shared = {c.name for c in theirs if not c.salt_id}.intersection(column.name for column in columns)
    widened = (
        replace(c, type=holding_type(old.column(c.name).type, c.type)) if c.name in shared else c
        for c in layout.columns
    )
    layout = replace(layout, columns=tuple(widened))
    rewrite_rows(task, layout, {column.name: partial(digests, column) for column in columns})
    task.save(replace(state, published=published, kept=kept))
    task.report(f"Hashed, as the column rules ask: {', '.join(column.name for column in columns)}.")
