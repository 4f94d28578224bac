"""The schedules that a script asks for."""

import dagster as dg

from sync_project.interfaces.plan import Schedules
from sync_project.orchestration.runs import is_under_way
from sync_project.orchestration.sync import LoadedSync


def schedule_definitions(sync: LoadedSync, schedules: Schedules) -> dg.Definitions:
    crons = {sync.materialize_job: schedules.materialize, sync.verify_job: schedules.verify}
    return dg.Definitions(
        schedules=[_schedule(job, cron, schedules.time_zone) for job, cron in crons.items() if cron]
    )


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
