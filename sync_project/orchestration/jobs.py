"""The jobs and schedules of a sync."""

import threading
import time
from typing import Any

import dagster as dg
from pydantic import Field

from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.catching_up import RefreshConfig, caught_up, is_current
from sync_project.orchestration.history import MaterializationLog
from sync_project.orchestration.runs import abridged, fail_for_parked, is_under_way, parked_lines, working
from sync_project.orchestration.sync import LoadedSync

IDLE_SECONDS = 60.0
SCRIPT_POLL_SECONDS = 2.0


class FollowConfig(dg.Config):
    idle_seconds: float = Field(
        default=IDLE_SECONDS, description="The run ends once the source has been quiet for this long."
    )


class _FollowingLog(MaterializationLog):
    """Also stops the run when its script changes."""

    def __init__(
        self, context: dg.OpExecutionContext, plan: SyncPlan, sync: LoadedSync, stop: threading.Event
    ) -> None:
        super().__init__(context, plan)
        self._sync = sync
        self._stop = stop
        self._read_at = time.monotonic()

    def tick(self) -> None:
        super().tick()
        if time.monotonic() - self._read_at >= SCRIPT_POLL_SECONDS and not self._stop.is_set():
            if self._sync.has_changed():
                self.notice("The script has changed. This run ends, and the next goes by the new text.")
                self._stop.set()
            self._read_at = time.monotonic()


def as_job(op: dg.OpDefinition, name: str, description: str | None = None) -> dg.JobDefinition:
    @dg.job(name=name, description=description or op.description)
    def job() -> None:
        op()

    return job


def follow_job(sync: LoadedSync) -> dg.JobDefinition:
    """This is a plain op, because it reports tables repeatedly, including those newer than the definitions."""

    @dg.op(name=f"stream_{sync.identifier}", required_resource_keys=sync.required_resources)
    def stream(context: dg.OpExecutionContext, config: FollowConfig) -> None:
        with working(context, sync) as stop:
            plan = sync.plan(context.resources)
            log = _FollowingLog(context, plan, sync, stop)
            goal = Goal(follow=True, idle_seconds=config.idle_seconds, holder=context.run_id)
            try:
                with log.recording():
                    statuses = run_sync(plan, goal, log, stop)
            except dg.DagsterExecutionInterruptedError:
                run = context.instance.get_run_by_id(context.run_id)
                if run and run.status is dg.DagsterRunStatus.CANCELING:
                    raise
                log.notice("Dagster is shutting down. The next run resumes from here.")
                return
        # The alarm has told of these once. To fail here would alert again at the end of every run.
        if lines := parked_lines(statuses):
            context.log.warning(abridged(lines))

    return as_job(stream, sync.follow_job, "Applies changes as they come, until the source is quiet.")


def materialize_job(sync: LoadedSync, assets: list[dg.AssetsDefinition], graph: Graph) -> Any:
    """Returns an asset job, or a plain job if no table is known yet or some are logical or shared.

    An asset job could hold only one set of partitions, and would not start before a partition is chosen.
    """
    description = "Copies the tables that are new, and brings all up to date."
    if assets and not any(table.logical or table.label in graph.shared for table in sync.tables):
        # Checks have their own sensor and job, and would store four results a table in every run.
        selection = dg.AssetSelection.assets(*assets).without_checks()
        return dg.define_asset_job(sync.materialize_job, selection, description=description)

    @dg.op(name=f"update_{sync.identifier}", required_resource_keys=sync.required_resources)
    def update(context: dg.OpExecutionContext, config: RefreshConfig) -> None:
        with caught_up(context, sync, config, None) as (statuses, recorder):
            for status in filter(is_current, statuses):
                recorder.materialized(status)
        fail_for_parked(context, statuses)

    return as_job(update, sync.materialize_job, description)


def sync_schedules(sync: LoadedSync) -> list[dg.ScheduleDefinition]:
    crons = {sync.materialize_job: sync.schedules.materialize, sync.verify_job: sync.schedules.verify}
    return [_schedule(job, cron, sync.schedules.time_zone) for job, cron in crons.items() if cron]


def _schedule(job: str, cron: str, time_zone: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        cron,
        name=f"{job}_schedule",
        job_name=job,
        execution_timezone=time_zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def start(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if is_under_way(context.instance, job):
            return dg.SkipReason("The last run is still under way.")
        return dg.RunRequest()

    return start
