"""Keeps a sync from writing over rows that are not its own."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sync_project.engine.materialize.mirror.columns import planned_destination
from sync_project.engine.state.lifecycle import Invalidated
from sync_project.engine.state.task_state import TableState, TaskState
from sync_project.engine.tasks.ids import task_id
from sync_project.engine.tasks.takeover import occupied
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.sink import MirrorSink, as_mirror
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.status import Phase


def check_vacant(sink: MirrorSink, mapping: TableMapping, schema: TableSchema, has_rows: bool) -> None:
    """For a table that exists, and that no sync has made or adopted."""
    if has_rows and not mapping.settings.replace_existing_rows:
        raise occupied(mapping, "that this sync did not write")
    sink.check_adoptable(planned_destination(mapping, schema))


def superseded(task: TableTask) -> list[TaskState]:
    """Tasks whose rows this one replaces: those of another source table, or of another kind of table."""
    return [other for other in task.cache.siblings(task.state) if supersedes(task.mapping, other)]


def supersedes(mapping: TableMapping, other: TaskState) -> bool:
    kind = [name for name, _ in mapping.shard]
    return not kind or [name for name, _ in other.shard] != kind


def check_unclaimed(mapping: TableMapping, other: TaskState, table: TableState, sync: str) -> None:
    """For a table with rows, and a task that the mapping would supersede."""
    if other.published and table.sync != sync and not mapping.settings.replace_existing_rows:
        raise occupied(mapping, f"that sync {table.sync} took from {other.table}")


def check_keeps_versions(
    mapping: TableMapping, layout: TableSchema | None, schema: TableSchema, tasks: Collection[TaskState]
) -> None:
    """For a table with rows, and all its tasks. No source can give old versions again."""
    if layout is None or not layout.is_history:
        return
    others = [each for each in tasks if each.published and each.id != task_id(mapping)]
    if not schema.is_history:
        cause = "'sink.mode' is no longer 'history'"
    elif any(supersedes(mapping, other) for other in others):
        cause = f"they are not those of {mapping.table}"
    elif others and set(layout.key) != set(schema.key):
        cause = f"the key of the shard {mapping.table} has changed"
    else:
        return
    raise TableError(
        f"{mapping.target_table} keeps old versions of rows, and {cause}.",
        "Undo that, or rename or drop the table at the target to have a new one made.",
        mapping.place,
    )


def check_writable(task: TableTask, schema: TableSchema, occupancy: Mapping[TableName, bool]) -> None:
    sink, mapping = as_mirror(task.cache.sink), task.mapping
    notice_loss(task, occupancy)
    has_rows = occupancy.get(mapping.target_table)
    if task.table.layout is None and has_rows is not None:
        check_vacant(sink, mapping, schema, has_rows)
    elif task.table.layout is None:
        sink.creation_statements(planned_destination(mapping, schema))  # fails before the snapshot is read
    elif task.table.layout.partitioned_by != schema.partitioned_by:
        raise TableError(
            f"How {mapping.target_table} is partitioned cannot change.",
            "Put PARTITIONED BY back as it was, or drop the table to have it made anew.",
            mapping.place,
        )
    if has_rows:
        check_keeps_versions(
            mapping, task.table.layout, schema, [task.state, *task.cache.siblings(task.state)]
        )
    for other in task.cache.siblings(task.state):
        _check_no_rival(task, other)
        if has_rows and supersedes(mapping, other):
            check_unclaimed(mapping, other, task.table, task.sync)


def _check_no_rival(task: TableTask, other: TaskState) -> None:
    mapping, rival = task.mapping, task.peers.get(other.id)
    if not (rival and other.phase is not Phase.RETIRED and (other.published or other.snapshot)):
        return
    is_intruder = mapping.merged_name != rival.mapping.merged_name and not task.state.published
    if supersedes(mapping, other) or (is_intruder and mapping.place == rival.mapping.place):
        raise TableError(
            f"{mapping.target_table} is already fed from {other.table} by the statement at {rival.mapping.place}.",
            "Give one of them another target.",
            mapping.place,
        )


def notice_loss(task: TableTask, occupancy: Mapping[TableName, bool]) -> None:
    """If someone has dropped our table, it is ours no longer, and all its tasks start over."""
    cache = task.cache
    if task.table.layout is None or task.mapping.target_table in occupancy:
        return
    with cache.transaction():
        cache.put_table(replace(task.table, layout=None))
        for state in (task.state, *cache.siblings(task.state)):
            cache.put(state.without_rows())
            if state.is_streaming and state.id in task.peers:
                task.peers[state.id].apply(Invalidated("the target table was dropped"))
            elif state.is_streaming:
                cache.remove(state.id)
