"""Publishes the stages that have caught up and are in step with the streaming tables."""

from collections.abc import Collection
from dataclasses import replace

from sync_project.engine.materialize.materializer import Occupancy
from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.materialize.transform import query_shape
from sync_project.engine.state.lifecycle import CatchingUp, Failed, Published, Restarted
from sync_project.engine.tasks.faults import LockedOutError
from sync_project.engine.tasks.task import TableTask
from sync_project.model.changes import Position
from sync_project.model.errors import BusyError, RejectedWriteError, TableError, blaming_table
from sync_project.model.settings import StartupMode

_PUBLISHED_AT_ONCE = 100  # a transaction can hold only so many locks


def publish_ready(tasks: Collection[TableTask]) -> bool:
    """`tasks` are those in the stream. True if it tried any. Raises LockedOutError."""
    ready = [
        task
        for task in tasks
        if isinstance(state := task.state.lifecycle.state, CatchingUp) and (position := task.position)
        if position.covers(task.source.load_position(state.end))
    ]
    if not ready:
        return False
    # A table that appeared ahead of the others, or behind them, would show parts of transactions.
    positions = {task.position for task in tasks if task.state.is_streaming} or {ready[0].position}
    ready = [task for task in ready if all(_are_equal(task.position, other) for other in positions)]
    group = [task for task in ready if task.cache is ready[0].cache][:_PUBLISHED_AT_ONCE]
    if not group:
        return False
    task = group[0]
    try:
        with task.cache.transaction():
            occupancy = task.cache.sink.occupancy({task.mapping.target_table for task in group})
            for task in group:
                with blaming_table():
                    _publish(task, occupancy)
    except TableError as error:
        task.apply(Failed(str(error)))
    except RejectedWriteError as error:
        for blamed in [each for each in group if each.id in error.tasks] or [task]:
            blamed.apply(Failed(str(error)))
    except BusyError as error:
        raise LockedOutError(task, error) from error
    return True


def _are_equal(first: Position | None, second: Position | None) -> bool:
    return first is not None and second is not None and first.covers(second) and second.covers(first)


def _publish(task: TableTask, occupancy: Occupancy) -> None:
    before, settings = task.state, task.mapping.settings
    assert before.snapshot is not None
    if not materializer_of(task.mapping).publish(task, occupancy):
        task.apply(Restarted())
        return
    counters = replace(task.state.counters, changes=before.counters.changes, lag_seconds=0.0)
    task.save(
        replace(
            task.state, snapshot_id=before.snapshot.id, query=query_shape(task.mapping), counters=counters
        )
    )
    if settings.startup.mode is StartupMode.SNAPSHOT:
        task.apply(
            Published("" if settings.batch else "Copied once, as 'scan.startup.mode' asks.", final=True)
        )
    else:
        reason = before.lifecycle.interruption.reason
        task.apply(Published(f"Copied again: {reason}." if before.published and reason else ""))
    task.cache.after_commit(lambda: task.observer.published(task.status))
