"""What every materializing step does: run the engine until its tables are up to date."""

import threading

import dagster as dg

from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal, Selection, TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.settings import StartupMode
from sync_project.model.status import Phase
from sync_project.orchestration.history import RunLog


def catch_up(
    plan: SyncPlan, only: frozenset[Selection] | None, run_id: str, log: RunLog, stop: threading.Event
) -> list[TableStatus]:
    """The caller reports the statuses. If a server fails the run, what was copied from others is reported here."""
    try:
        with log.recording():
            statuses = run_sync(plan, Goal(only=only, holder=run_id), log, stop)
    except SyncError:
        for status in log.copied.values():
            log.recorder.materialized(status)
        raise
    if stop.is_set():
        raise dg.Failure("The run was ended before its tables were up to date.")
    log.recorder.remember(statuses)
    return statuses


def is_current(status: TableStatus) -> bool:
    """A table that is to be copied only once, or that is read as a batch, retires with its copy."""
    once = status.mapping.settings.startup.mode is StartupMode.SNAPSHOT and status.schema is not None
    once = once or (status.mapping.settings.batch and not status.note)
    return status.phase is Phase.FOLLOWING or (status.phase is Phase.RETIRED and once)
