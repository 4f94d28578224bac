"""Runs that help a sync's holder. The sensor asks for them, and Dagster's launcher places them."""

from contextlib import suppress

import dagster as dg

from sync_project.engine.runtime.helper import help_sync, helpers_wanted
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Observer
from sync_project.model.errors import SyncError
from sync_project.orchestration.background import BackgroundPoll
from sync_project.orchestration.jobs import as_job
from sync_project.orchestration.runs import RunHistory, working
from sync_project.orchestration.sync import LoadedSync

IDLE_SECONDS = 10.0


class _RunLog(Observer):
    def __init__(self, context: dg.OpExecutionContext) -> None:
        self._log = context.log

    def notice(self, message: str) -> None:
        self._log.info(message)


class HelperRuns:
    """A sync with a parallelism of 1 has no job for them, and its sensor asks nothing."""

    def __init__(self, sync: LoadedSync) -> None:
        self._sync, self._poll = sync, BackgroundPoll[int]()
        self.jobs = [_help_job(sync)] if sync.schedules.parallelism > 1 else []

    def requests(self, plan: SyncPlan, runs: RunHistory) -> list[dg.RunRequest]:
        """For a sync that a worker holds."""
        room = plan.schedules.parallelism - 1
        live = runs.count_live(self._sync.help_job)
        if not self.jobs or live >= room:
            return []
        wanted = min(self._poll.ask(lambda: _wanted(plan)) or 0, room)
        return [dg.RunRequest(job_name=self._sync.help_job) for _ in range(wanted - live)]


def _wanted(plan: SyncPlan) -> int:
    try:
        return helpers_wanted(plan)
    except SyncError:  # the status tells of it
        return 0


def _help_job(sync: LoadedSync) -> dg.JobDefinition:
    @dg.op(name=f"assist_{sync.identifier}", required_resource_keys=sync.required_resources)
    def assist(context: dg.OpExecutionContext) -> None:
        # To be stopped is no failure: the holder does what is left.
        with working(context, sync) as stop, suppress(dg.DagsterExecutionInterruptedError):
            help_sync(sync.plan(context.resources), context.run_id, _RunLog(context), stop, IDLE_SECONDS)

    return as_job(assist, sync.help_job, "Copies chunks and compares ranges for the run that holds the sync.")
