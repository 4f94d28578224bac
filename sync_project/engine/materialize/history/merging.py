"""Brings a history that has versions in line with a new snapshot."""

import time
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.history import versions
from sync_project.engine.materialize.history.writer import staged_version, write_versions
from sync_project.engine.materialize.mirror.rewriting import rewrite_rows
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Deletes, Destination, LayoutChange
from sync_project.model.rows import Rows, positions_in
from sync_project.model.schema import VALID_FROM, VALID_TO, VERSION, TableSchema
from sync_project.model.status import Counters, Version, VersionClock
from sync_project.model.value_texts import converted


def merge_snapshot(task: TableTask, stage: Destination, into: Destination) -> Counters:
    """Only rows that differ get a version. It can be repeated after a crash at any point."""
    sink, before = task.sink, task.state
    _change_layout(task, into)
    version, key = _next_version(task, into), into.schema.row_key
    for live in sink.pages(into, into.schema.key):
        keys = _retyped(live.select(key), into.layout, stage.layout)
        gone = live.filter(
            pc.is_null(positions_in(keys, sink.fetch(stage, keys.group_by(key).aggregate([]), key)))
        )
        sink.end_versions(into, gone, versions.ends_at(version, gone.num_rows))
    names = [name for name in stage.schema.names if name not in (VERSION, VALID_FROM, VALID_TO)]
    for page in sink.pages(stage, names):
        news = _retyped(page, stage.layout, into.layout)
        olds = sink.fetch(into, news.select(key), [*names, VERSION])
        write_versions(task, into, versions.between(olds, Rows(news), version, into.schema))
    if before.counters.altered_values:
        task.save(
            replace(task.state, earlier_snapshot_ids=(*before.earlier_snapshot_ids, before.snapshot_id))
        )
    return replace(sink.use_up(stage), rows=sink.count(into), clock=VersionClock(version))


def _change_layout(task: TableTask, into: Destination) -> None:
    old, new = task.table.layout, into.layout
    assert old is not None
    if old.key != new.key or new.retypes(old):
        rewrite_rows(task, new, {})
    elif old != new:
        task.sink.alter(LayoutChange(into.table, old, new, options=into.options))


def _next_version(task: TableTask, into: Destination) -> Version:
    """A sink that is not atomic may have versions that the stored clock knows nothing of."""
    staged = staged_version(task.state)
    number = staged.number
    if not task.cache.sink.capabilities.atomic:
        for rows in task.sink.scan(replace(into, deletes=Deletes.REMOVE), [VERSION], None):
            number = max(number, (pc.max(rows.column(0)).as_py() or 0) + 1)
    return Version(number, max(staged.time, int(time.time())))


def _retyped(rows: pa.Table, old: TableSchema, new: TableSchema) -> pa.Table:
    return pa.table(
        {n: converted(rows.column(n), old.column(n).type, new.column(n).type) for n in rows.column_names}
    )
