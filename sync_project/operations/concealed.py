"""Which columns of a source table a project's syncs leave out or hash."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

from sync_project.engine.rules.unmatched import stored_tasks
from sync_project.engine.rules.view import column_actions
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.model.column_rules import ColumnAction
from sync_project.model.schema import TableName, TableSchema


def concealed_columns(plan: SyncPlan, tables: Collection[TableName], schema: TableSchema) -> set[str]:
    """For a table with one of these names on any server, since two catalogs may lead to one.

    Raises SyncError if a target, which knows of renamed columns, cannot be asked.
    """
    concealed: set[str] = set()
    for route in plan.routes:
        for mapping in (each for source in route.sources for each in route.mappings(source, tables)):
            if mapping.table in tables and mapping.settings.column_rules.patterns:
                concealed.update(_under_rules(mapping, schema, _stored_tasks(plan, mapping)))
    return concealed


def _stored_tasks(plan: SyncPlan, mapping: TableMapping) -> list[TaskState]:
    with closing(mapping.target.connect()) as sink:
        tasks = stored_tasks(plan, mapping.target, sink) if sink.exists() else []
    return [task for task in tasks if task.source_schema]


def _under_rules(mapping: TableMapping, now: TableSchema, tasks: Sequence[TaskState]) -> Iterator[str]:
    stored = [task.source for task in tasks if task.table == mapping.table]
    if not stored:  # It may be a known table under a new name.
        elsewhere = {name.lower() for task in tasks for name in task.source.view.concealed}
        yield from (name for name in now.names if name.lower() in elsewhere)
    former_names = [name for schema in stored for name in schema.view.former_names]
    for name, action in column_actions(mapping, now, former_names).items():
        if action is not ColumnAction.INCLUDE:
            yield name
    present = {name.lower() for name in now.names}
    for schema in stored:
        # A new column may be a concealed one, under a name that the sync has yet to learn.
        if not present.issuperset(name.lower() for name in schema.view.concealed):
            known = {name.lower() for name in schema.table.names}
            yield from (name for name in now.names if name.lower() not in known)
