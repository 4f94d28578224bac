"""Takes back the results that an INSERT's new snapshot lacks, and those of the statements that it replaces."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from sync_project.engine.materialize.insert.cowriters import Cowriter, Withdrawal
from sync_project.engine.materialize.insert.results import keys_destination
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.stages import sweep_stages
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Deletes, Destination, NetChanges
from sync_project.model.errors import DriftError
from sync_project.model.rows import Rows, no_rows, padded, positions_in
from sync_project.model.schema import TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.stages import CARRIED, written_table


def leave_to_cowriters(task: TableTask, stage: Destination, into: Destination) -> set[TableTask]:
    """Takes the rows that others still fill out of the task's keys, so that publishing does not delete them.

    Returns the tasks whose values may have been overwritten.
    """
    sink, keys, key = task.sink, keys_destination(task.state), into.schema.key
    withdrawal = Withdrawal(task, into)
    noted = [keys] if keys and all(map(keys.schema.find, key)) else []
    if not task.cache.sink.capabilities.atomic and into.claims.snapshot_id in task.cache.sink.stages():
        noted.append(into.claims)
    if not (noted and key) or into.deletes is Deletes.IGNORE or not withdrawal.cowriters:
        return set()
    for keys in noted:
        for rows in task.cache.sink.pages(keys, keys.schema.names):
            written = rows.select(key).cast(no_rows(map(into.schema.column, key)).schema)
            leaves = pc.is_null(positions_in(written, sink.fetch(stage, written, key)))
            if len(held := rows.filter(leaves).filter(withdrawal.clear(written.filter(leaves)))):
                sink.write(keys, NetChanges.of(Rows(held), gone=True))
    return {other for other, _ in withdrawal.displaced}


def withdraw_replaced(task: TableTask, stage: Destination, into: Destination) -> set[TableTask]:
    """Before the task's stage is published. Returns the tasks whose values may have been overwritten."""
    cache, displaced = task.cache, set[TableTask]()
    for old in [
        s for s in cache.states.values() if s.replaced and written_table(s.target_table) == into.table
    ]:
        if not (into.deletes is Deletes.IGNORE or (old.insert and old.insert.keeps_rows)):
            displaced |= _withdraw(task, old, stage, into)
        cache.remove(old.id)
        cache.after_commit(partial(sweep_stages, cache.sink, [old.id], cache.states.values()))
    return displaced - {task}


def _withdraw(task: TableTask, old: TaskState, stage: Destination, into: Destination) -> set[TableTask]:
    sink, keys, key = task.sink, keys_destination(old), into.schema.key
    table = task.cache.sink.describe(into.table)
    if keys is None or table is None:
        return set()
    known_by = key or [name for name in keys.schema.names if not name.startswith(CARRIED)]
    if not all(keys.schema.find(name) and table.schema.find(name) for name in known_by):
        return set()  # the table has been made anew in another shape
    filled = {c.name: c for c in (old.insert.into.columns if old.insert else ()) if table.schema.find(c.name)}
    schema = TableSchema(tuple((filled | {n: keys.schema.column(n) for n in known_by}).values()), key)
    theirs = replace(
        into, task=old.id, layout=schema, schema=schema, snapshot_id=old.snapshot_id, has_altered_values=True
    )
    # Rows that the stage is about to overwrite stay, and with them what others have added to them.
    staying = [Cowriter(stage, frozenset(into.schema.names), task)] * (into.mutation is not Mutation.IGNORE)
    withdrawal = Withdrawal(task, theirs, staying)
    for rows in task.cache.sink.pages(keys, known_by):
        if len(gone := rows.filter(pc.invert(withdrawal.clear(rows))) if key else rows):
            with suppress(DriftError):  # others have deleted some
                sink.write(theirs, NetChanges.of(padded(gone, schema), gone=True))
    return {other for other, _ in withdrawal.displaced}
