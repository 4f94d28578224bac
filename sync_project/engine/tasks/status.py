"""A task's state as users are told it."""

from sync_project.engine.state.lifecycle import Obstacle
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import TableStatus
from sync_project.model.schema import TableSchema
from sync_project.model.status import Phase


def table_status(
    mapping: TableMapping, state: TaskState | None, layout: TableSchema | None, position: str
) -> TableStatus:
    if state is None:
        return TableStatus(mapping, Phase.COPYING)
    counters = state.counters
    difference = state.audit.difference if state.is_streaming and not state.delay else ""
    return TableStatus(
        mapping=mapping,
        phase=state.phase,
        schema=layout and layout.aliased,
        rows=counters.rows,
        changes=counters.changes,
        altered_values=counters.altered_values,
        zero_dates=counters.zero_dates,
        position=position,
        lag_seconds=counters.lag_seconds,
        is_blocked=state.delay is not None and state.delay.obstacle is Obstacle.LOCK,
        note=difference or state.lifecycle.explanation or " ".join(alias_notes(None, layout)),
        audit=state.audit,
    )


def alias_notes(old: TableSchema | None, new: TableSchema | None) -> list[str]:
    return [
        f"The source's column {name} is called {alias} here, since the target has a column {name} of its own."
        for name, alias in (new.aliases if new else ())
        if not (old and old.find(name))
    ]
