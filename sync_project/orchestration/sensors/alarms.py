"""Raises each incident as one failed run, because failed runs are what teams are alerted to."""

import time

import dagster as dg
from pydantic import Field

from sync_project.model.errors import SyncError
from sync_project.operations.health import read_health
from sync_project.operations.health_report import SyncHealth
from sync_project.operations.incidents import Incidents, Trouble
from sync_project.operations.stalls import Stalls
from sync_project.orchestration.background import BackgroundPoll
from sync_project.orchestration.runs import abridged
from sync_project.orchestration.sync import LoadedSync

POLL_SECONDS = 30
ALARM_TAG = "sync_project/alarm"


class AlarmConfig(dg.Config):
    message: str = Field(default="This is a test of the alarm.", description="What the run fails with.")


def alarm_sensor(sync: LoadedSync) -> dg.SensorDefinition:
    job, poll, stalls = _alarm_job(sync), BackgroundPoll[SyncHealth](), Stalls()

    def request(trouble: Trouble, lines: list[str]) -> dg.RunRequest:
        config = dg.RunConfig({job.nodes[0].name: AlarmConfig(message=abridged(lines))})
        return dg.RunRequest(run_config=config, tags={ALARM_TAG: trouble.value})

    def read(resources: object) -> SyncHealth | None:
        try:
            plan = sync.plan(resources)
            return poll.ask(lambda: read_health(plan, stalls))
        except SyncError as error:
            return SyncHealth((), None, (error,), complete=False)

    @dg.sensor(
        name=f"alarms_of_{sync.identifier}",
        description="Starts one run that fails when a table is parked, the sync stays behind, "
        "or a comparison leaves a difference.",
        job=job,
        minimum_interval_seconds=POLL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=sync.required_resources,
    )
    def look(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        if (health := read(context.resources)) is None:
            return dg.SkipReason("Waiting for the databases to answer.")
        incidents = Incidents(context.cursor)
        requests = [request(*alarm) for alarm in incidents.update(health, time.time()).items()]
        reason = None if requests else f"No new alarm. Open incidents: {len(incidents):,}."
        return dg.SensorResult(requests, skip_reason=reason, cursor=incidents.stored())

    return look


def _alarm_job(sync: LoadedSync) -> dg.JobDefinition:
    @dg.op(name=f"raise_{sync.alarm_job}")
    def fail(config: AlarmConfig) -> None:
        raise dg.Failure(config.message, allow_retries=False)

    @dg.job(
        name=sync.alarm_job,
        description="Always fails, with the words of an incident. Launch it to test your alerts.",
        # A retry would alert again, and a process for the step would import the definitions again.
        tags={"dagster/max_retries": "0", "dagster/priority": "10"},
        executor_def=dg.in_process_executor,
    )
    def alarm() -> None:
        fail()

    return alarm
