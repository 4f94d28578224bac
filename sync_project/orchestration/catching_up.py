"""What every materializing step does: run the engine until its tables are up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import dagster as dg
from pydantic import Field

from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal, Selection, TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.settings import StartupMode
from sync_project.model.status import Phase
from sync_project.orchestration.history import RunLog
from sync_project.orchestration.recorder import Recorder
from sync_project.orchestration.runs import working
from sync_project.orchestration.sync import LoadedSync


class RefreshConfig(dg.Config):
    full_refresh: bool = Field(
        default=False,
        description="Copy the selected tables or shards again. Readers see the old rows until the copy is whole.",
    )


@contextmanager
def caught_up(
    context: dg.OpExecutionContext, sync: LoadedSync, config: RefreshConfig, only: frozenset[Selection] | None
) -> Iterator[tuple[list[TableStatus], Recorder]]:
    """The caller reports the statuses. If one server fails the run, tables from the others are reported here."""
    with working(context, sync) as stop:
        plan, goal = sync.plan(context.resources), Goal(only=only, holder=context.run_id)
        log = RunLog(context, plan)
        if config.full_refresh:
            with log.recording():
                run_sync(plan, replace(goal, copy_again=True), log, stop)
        try:
            with log.recording():
                statuses = run_sync(plan, goal, log, stop)
        except SyncError:
            for status in log.copied.values():
                log.recorder.materialized(status)
            raise
        if stop.is_set():
            raise dg.Failure("The run was ended before its tables were up to date.")
        log.recorder.remember(statuses)
        yield statuses, log.recorder
        log.recorder.restate_checks(statuses)


def is_current(status: TableStatus) -> bool:
    """A retired table is current if it was to be copied only once, or is read as a batch."""
    once = status.mapping.settings.startup.mode is StartupMode.SNAPSHOT and status.schema is not None
    once = once or (status.mapping.settings.batch and not status.note)
    return status.phase is Phase.FOLLOWING or (status.phase is Phase.RETIRED and once)
