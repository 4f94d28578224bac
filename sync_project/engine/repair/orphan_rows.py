"""Rows of a logical table that name a shard which no sync knows. Someone else has put them there."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.transform import table_destination
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Destination


def remove_orphan_rows(task: TableTask) -> None:
    cache, state, layout = task.cache, task.state, task.table.layout
    if layout is None or state.published is None:
        return
    into, names = table_destination(task.mapping, state, layout), [name for name, _ in state.shard]
    scopes = {
        tuple(scope.items())
        for rows in scan_orphan_rows(task.sink, into, [state, *cache.siblings(state)])
        for scope in rows.select(names).drop_null().group_by(names).aggregate([]).select(names).to_pylist()
    }
    with cache.transaction():
        for scope in scopes:
            task.sink.clear(replace(into, scope=scope, snapshot_id=""))


def scan_orphan_rows(sink: SinkReader, into: Destination, shards: Iterable[TaskState]) -> Iterator[pa.Table]:
    shards, names = list(shards), into.layout.key or [name for name, _ in into.scope]
    for rows in sink.scan(replace(into, scope=()), names, None):
        if (outside := outside_shards(rows, into, shards)).num_rows:
            yield outside


def outside_shards(rows: pa.Table, into: Destination, shards: Iterable[TaskState]) -> pa.Table:
    schema = pa.schema([(name, pa.large_string()) for name, _ in into.scope])
    known = pa.Table.from_pylist([dict(state.shard) for state in shards], schema)
    return rows.join(known, schema.names, join_type="left anti")
