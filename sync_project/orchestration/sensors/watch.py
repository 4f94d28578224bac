"""The sensor of a sync: it starts following runs, and keeps the discovered tables current."""

import math
import time
from concurrent.futures import Future

import dagster as dg

from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import SyncStatus
from sync_project.model.errors import SyncError, UnavailableError
from sync_project.model.status import Phase
from sync_project.operations.status import read_status
from sync_project.orchestration.assets.partitions import missing_partitions
from sync_project.orchestration.background import BackgroundPoll, in_background
from sync_project.orchestration.catching_up import is_current
from sync_project.orchestration.discovery import DiscoveryCache
from sync_project.orchestration.helper_runs import HelperRuns
from sync_project.orchestration.runs import RunHistory
from sync_project.orchestration.sensors.lingering import Lingering
from sync_project.orchestration.sync import LoadedSync

# Dagster's daemon polls every five seconds, so a minimum interval of five would mostly mean ten.
EVERY_ROUND = 1
DISCOVERY_SECONDS = 300.0
DISCOVERY_RETRY_SECONDS = 15.0


class Discoverer:
    """Refreshes the cache in the background: at the start, when the synced tables change, and periodically."""

    def __init__(self, cache: DiscoveryCache) -> None:
        self._cache = cache
        self._pending: Future[None] | None = None
        self._shape: object = None
        self._earliest = self._latest = -math.inf

    def keep_current(self, plan: SyncPlan, status: SyncStatus | None = None) -> None:
        shape = _shape(status) if status else self._shape
        due = self._latest if shape == self._shape else self._earliest
        if time.monotonic() >= due and (self._pending is None or self._pending.done()):
            self._shape = shape
            self._pending = in_background(lambda: self._refresh(plan))

    def _refresh(self, plan: SyncPlan) -> None:
        began = time.monotonic()
        self._earliest = self._latest = began + DISCOVERY_RETRY_SECONDS
        if self._cache.refresh(plan):
            ended = time.monotonic()
            # A large first copy changes the status at every tick, and must not keep the source busy.
            self._earliest = ended + 10 * (ended - began)
            self._latest = ended + DISCOVERY_SECONDS


def _shape(status: SyncStatus) -> object:
    """A new shard with a known schema leaves this value unchanged, and so causes no discovery."""
    return {
        (each.mapping.label if each.mapping.shard else each.mapping, each.phase, each.schema)
        for each in status.mappings
    }


def watch_sensor(sync: LoadedSync, follow: dg.JobDefinition, helpers: HelperRuns) -> dg.SensorDefinition:
    poll = BackgroundPoll[SyncStatus]()
    discoverer = Discoverer(sync.cache)
    name = f"watch_{sync.identifier}"

    @dg.sensor(
        name=name,
        description=_description(sync),
        jobs=[follow, *helpers.jobs],
        minimum_interval_seconds=EVERY_ROUND,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=sync.required_resources,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        lingering = Lingering(context, name)
        try:
            # Until the reload, the resources hold the options of the old text.
            plan = sync.project.plan(sync.script) if sync.has_changed() else sync.plan(context.resources)
        except SyncError as error:
            raise dg.Failure(str(error)) from None
        status = poll.ask(lambda: _status(plan))
        discoverer.keep_current(plan, status)
        if status is None:
            return dg.SkipReason("Waiting for the databases to answer.")
        # The partition of a dropped shard stays, unless a user deletes it.
        mappings = (
            each.mapping for each in status.mappings if each.phase is not Phase.RETIRED or is_current(each)
        )
        additions = [
            dg.AddDynamicPartitionsRequest(name, keys)
            for name, keys in missing_partitions(context.instance, mappings).items()
        ]
        decision = _decide(plan, status, runs := RunHistory(context, sync))
        if status.holder and (requests := helpers.requests(plan, runs)):
            return dg.SensorResult(requests, dynamic_partitions_requests=additions)
        while isinstance(decision, dg.SkipReason) and not (additions or plan.schedules.materialize):
            if not lingering.until_news(status, runs.live_following_run()) or lingering.is_paused:
                break
            if (status := poll.ask(lambda: _status(plan))) is None:
                break
            decision = _decide(plan, status, runs := RunHistory(context, sync))
        if isinstance(decision, dg.SkipReason):
            return dg.SensorResult(skip_reason=decision, dynamic_partitions_requests=additions)
        return dg.SensorResult(
            [decision.with_replaced_attrs(job_name=follow.name)], dynamic_partitions_requests=additions
        )

    return watch


def _description(sync: LoadedSync) -> str:
    if sync.schedules.materialize:
        return (
            "Keeps the list of tables and shards current, and starts no run. To pause the sync, "
            f"stop the schedule {sync.materialize_job}_schedule and terminate its run."
        )
    return (
        "Starts a following run when the source is ahead, and adds a partition for each shard. "
        "To pause the sync, stop this sensor and terminate its run."
    )


def _status(plan: SyncPlan) -> SyncStatus:
    try:
        return read_status(plan)
    except SyncError as error:
        return SyncStatus((), None, "", (error,))


def _decide(plan: SyncPlan, status: SyncStatus, runs: RunHistory) -> dg.RunRequest | dg.SkipReason:
    runs.end_dead_runs(status.holder.name if status.holder else None)
    if status.holder:
        return dg.SkipReason(f"A worker holds this sync: {status.holder.name}.")
    if plan.schedules.materialize:
        return dg.SkipReason(" ".join(["This sync runs on its schedule.", *map(str, status.problems)]))
    # A lasting fault starts a run too, because people see and are alerted to failed runs.
    faults = [str(problem) for problem in status.problems if not isinstance(problem, UnavailableError)]
    if not status.work and not faults:
        return dg.SkipReason(" ".join(map(str, status.problems)) or "The target is up to date.")
    if run_id := runs.live_following_run():
        return dg.SkipReason(f"Run {run_id} is under way.")
    if pause := runs.pause_left():
        return dg.SkipReason(" ".join([f"The last runs failed. The next starts in {pause:.0f} s.", *faults]))
    # There is no run key, because Dagster would not reuse one after a failed run.
    return dg.RunRequest()
