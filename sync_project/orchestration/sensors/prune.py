"""Deletes our old runs, for which Dagster has no retention setting."""

import time
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg

from sync_project.orchestration import internals
from sync_project.orchestration.sync import LoadedSync
from sync_project.planning import Project

KEPT_DAYS = 7
_TICK_SECONDS = 30  # Dagster allows a tick 60 seconds. The next tick continues the work.
_PAGE = 500
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def pruning_sensor(project: Project, syncs: Collection[LoadedSync], *, running: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=project.qualified("prune_sync_runs"),
        description=f"Deletes the syncs' runs after {KEPT_DAYS} days, but for those with an asset's latest state.",
        minimum_interval_seconds=3600,
        default_status=dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED,
    )
    def prune_sync_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        jobs = [
            job
            for s in syncs
            for job in (s.follow_job, s.help_job, s.materialize_job, s.verify_job, s.alarm_job)
        ]
        before = datetime.now(UTC) - timedelta(days=KEPT_DAYS)
        old = list(_finished(context, jobs, before))
        checks = internals.check_keys(context)
        return dg.SkipReason(f"Old runs deleted: {_prune(context.instance, old, checks):,}.")

    return prune_sync_runs


def _finished(context: dg.SensorEvaluationContext, jobs: Collection[str], before: datetime) -> Iterator[str]:
    """The newest run comes first."""
    for job in jobs:
        wanted, cursor = dg.RunsFilter(job_name=job, statuses=_FINISHED, updated_before=before), None
        while page := context.instance.get_runs(wanted, cursor=cursor, limit=_PAGE):
            yield from (run.run_id for run in page if internals.is_in_this_location(context, run))
            cursor = page[-1].run_id


def _prune(instance: dg.DagsterInstance, old: list[str], checks: Iterable[dg.AssetCheckKey]) -> int:
    deadline, deleted = time.monotonic() + _TICK_SECONDS, 0
    needed = _runs_with_latest_state(instance, checks) if old else set()
    for run_id in reversed(old):
        if deleted and time.monotonic() > deadline:
            break
        if run_id not in needed:
            internals.delete_run(instance, run_id)
            deleted += 1
    return deleted


def _runs_with_latest_state(instance: dg.DagsterInstance, checks: Iterable[dg.AssetCheckKey]) -> set[str]:
    runs: set[str] = set()
    for record in instance.get_asset_records():
        key = record.asset_entry.asset_key
        if latest := record.asset_entry.last_materialization:
            runs.add(latest.run_id)
        runs.update(found.run_id for found in instance.fetch_observations(key, 1).records)
        ids = internals.latest_partition_events(instance, key)
        for start in range(0, len(ids), _PAGE):
            wanted = dg.AssetRecordsFilter(key, storage_ids=ids[start : start + _PAGE])
            runs.update(found.run_id for found in instance.fetch_materializations(wanted, _PAGE).records)
    return runs | {result.run_id for result in internals.latest_check_results(instance, checks).values()}
