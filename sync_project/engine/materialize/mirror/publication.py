"""Makes a mirror's stage visible, once it has caught up."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.materializer import Occupancy
from sync_project.engine.materialize.mirror.columns import MirrorColumns
from sync_project.engine.materialize.mirror.concealing import conceal
from sync_project.engine.materialize.mirror.evolution import kept_columns, rename_ahead_of_snapshot
from sync_project.engine.materialize.mirror.ownership import check_writable, superseded
from sync_project.engine.materialize.transform import query_shape
from sync_project.engine.schema.differences import differences
from sync_project.engine.schema.merge import check_mergeable, merged_layout
from sync_project.engine.state.lifecycle import Restarted
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Destination
from sync_project.model.schema import TableSchema
from sync_project.model.status import Counters, Phase


def publish(
    task: TableTask, occupancy: Occupancy, put_rows: Callable[[Destination, Destination], Counters]
) -> bool:
    """`put_rows` takes the stage and the table as it is to be."""
    cache, mapping, earlier_layout = task.cache, task.mapping, task.table.layout
    columns = MirrorColumns.of(mapping, task.state)
    stage, schema = columns.stage(task.state), columns.schema
    if task.sink.with_aliases(schema).aliases != stage.layout.aliases:  # a user added a column meanwhile
        return False
    check_writable(task, schema, occupancy)
    _make_room(task, schema, occupancy.get(mapping.target_table, False))
    conceal(task)
    siblings = cache.siblings(task.state)
    renames = _missed_renames(task, schema)
    is_shared = any(sibling.published for sibling in siblings)
    if schema.is_history and (is_shared or _takes_names(task, renames)):
        renames = {}  # Old versions keep their values, under the old names.
    if renames and not is_shared:
        rename_ahead_of_snapshot(task, renames)
    state, old = task.state, task.state.published
    schema = MirrorColumns.of(mapping, state).schema  # In a history, old versions have a say in the types.
    check_mergeable(state, siblings)
    given_up = [name for name in old.names if not schema.find(name)] if old else []
    by_script = {*state.computed, *state.source.table.names, *renames}
    kept = kept_columns(task, schema, [name for name in given_up if name not in by_script])
    layout = task.sink.with_aliases(merged_layout(task.table.layout, schema, kept, siblings))
    into = columns.table(replace(state, published=schema), layout)
    # An edited expression is computed for every row.
    if mapping.query and state.query != query_shape(mapping):
        volatile = tuple(name for name in schema.volatile if name not in mapping.query.adds)
        into = replace(
            into, layout=replace(layout, volatile=volatile), schema=replace(schema, volatile=volatile)
        )
    counters = put_rows(stage, into)
    cache.put_table(replace(task.table, layout=layout))
    # These columns stay only because other shards use them.
    if stale := {name for name in given_up if layout.find(name)} - {column.name for column in kept}:
        task.sink.rewrite_columns(into, {}, pa.table(dict.fromkeys(stale, pa.nulls(1))))
    occupancy[mapping.target_table] = True
    task.save(replace(task.state, published=schema, kept=kept, computed=columns.computed, counters=counters))
    task.report_aliases(earlier_layout)
    if old and (changes := differences(old, schema, {})):
        task.report(f"With the new copy, {', '.join(changes)}.")
        for sibling in siblings:  # they may have been waiting for this shard to migrate
            if sibling.phase is Phase.PARKED:
                cache.apply(sibling.id, Restarted())
    return True


def _missed_renames(task: TableTask, schema: TableSchema) -> dict[str, str]:
    """The columns that the source renamed while the task was out of the stream, or that changed their case."""
    old, left_at, now = task.state.published, task.state.lifecycle.left_at, task.position
    if not (old and left_at and now) or set(old.names) <= set(schema.names):
        return {}
    table, spellings = task.state.table, {name.lower(): name for name in schema.names}
    fates = task.source.renames(table, old.names, task.source.load_position(left_at), now, table)
    news = {name: spellings.get(fates.get(name, name).lower(), name) for name in old.names}
    return {name: new for name, new in news.items() if new != name}


def _takes_names(task: TableTask, renames: Mapping[str, str]) -> bool:
    """Whether a column gets the name of one that the source has dropped and the table still has."""
    layout = task.table.layout
    return layout is not None and any(layout.find(new) and new not in renames for new in renames.values())


def _make_room(task: TableTask, schema: TableSchema, has_rows: bool) -> None:
    """A shard replaces only its own rows, so rows that cannot share the table with it must go first."""
    cache, state, layout = task.cache, task.state, task.table.layout
    replaced = superseded(task)
    rekeyed = layout is not None and set(layout.key) != set(schema.key)
    others = [sibling for sibling in cache.siblings(state) if sibling.published]
    adopting = layout is None and has_rows
    if state.shard and (adopting or any(other.published for other in replaced) or (rekeyed and others)):
        check_mergeable(state, [other for other in others if other not in replaced])
        task.sink.clear(Destination(state.id, state.target_table, schema, schema, state.snapshot_id))
        for other in others:
            cache.put(other.without_rows())
    for other in replaced:
        if other.id in task.peers:
            cache.put(other.without_rows())
        else:
            cache.remove(other.id)
