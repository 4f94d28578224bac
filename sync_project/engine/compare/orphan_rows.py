"""Rows of a logical table that name a shard which no sync knows. Someone else has put them there."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.compare.verdicts import Difference, Mismatch, Verdict
from sync_project.engine.materialize.transform import table_destination
from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Destination
from sync_project.model.rows import key_text

_MOST_NAMED = 1000


def orphan_rows_verdict(mapping: TableMapping, task: str, sink: Sink) -> Verdict | None:
    """For the whole table of which this is a shard. None if it has no such rows."""
    stored = StateStore(sink).load({mapping.target_table})
    state, table = stored.tasks.get(task), stored.tables.get(mapping.target_table)
    if not (state and state.published and table and table.layout) or mapping.settings.ignore_deletes:
        return None
    into, count = table_destination(mapping, state, table.layout), 0
    named: list[pa.Table] = []
    for rows in _scan(SinkReader(sink), into, stored.tasks.values()):
        named += [rows.slice(0, _MOST_NAMED - count)] if count < _MOST_NAMED else []
        count += rows.num_rows
    if not named:
        return None
    # A shard may have joined while the table was read.
    rows = _outside_shards(
        pa.concat_tables(named), into, StateStore(sink).load({mapping.target_table}).tasks.values()
    )
    found = tuple(Difference(Mismatch.EXTRA, key_text(rows, rows.column_names, n)) for n in range(len(rows)))
    more = max(count - _MOST_NAMED, 0)
    return (
        Verdict(replace(mapping, shard=()), task, count, found, unexamined=more, orphan_rows=True)
        if found
        else None
    )


def remove_orphan_rows(task: TableTask) -> None:
    cache, state, layout = task.cache, task.state, task.table.layout
    if layout is None or state.published is None:
        return
    into, names = table_destination(task.mapping, state, layout), [name for name, _ in state.shard]
    scopes = {
        tuple(scope.items())
        for rows in _scan(task.sink, into, [state, *cache.siblings(state)])
        for scope in rows.select(names).drop_null().group_by(names).aggregate([]).select(names).to_pylist()
    }
    with cache.transaction():
        for scope in scopes:
            task.sink.clear(replace(into, scope=scope, snapshot_id=""))


def _scan(sink: SinkReader, into: Destination, shards: Iterable[TaskState]) -> Iterator[pa.Table]:
    shards, names = list(shards), into.layout.key or [name for name, _ in into.scope]
    for rows in sink.scan(replace(into, scope=()), names, None):
        if (outside := _outside_shards(rows, into, shards)).num_rows:
            yield outside


def _outside_shards(rows: pa.Table, into: Destination, shards: Iterable[TaskState]) -> pa.Table:
    schema = pa.schema([(name, pa.large_string()) for name, _ in into.scope])
    known = pa.Table.from_pylist([dict(state.shard) for state in shards], schema)
    return rows.join(known, schema.names, join_type="left anti")
