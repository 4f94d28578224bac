"""Telling live runs from dead ones, which Dagster's default launcher cannot do after a crash."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import dagster as dg

from sync_project.interfaces.reports import TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.status import Phase
from sync_project.operations.incidents import table_name
from sync_project.orchestration import internals
from sync_project.orchestration.sync import LoadedSync

WORKING_TAG = "sync_project/working_on"
PARKED_TAG = "sync_project/parked_tables"
LINES_SHOWN = 20

HEARTBEAT_SECONDS = 5.0
# After the first limit of silent seconds, the next run may start. After the second, the run is failed.
WORKING_LIMITS = (15.0, 45.0)
# No heartbeat comes while the definitions are imported, which most executors do again for each step.
LOADING_LIMITS = (180.0, 600.0)
FIRST_PAUSE_SECONDS = 10.0
LONGEST_PAUSE_SECONDS = 300.0

_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


@contextmanager
def working(context: dg.OpExecutionContext, sync: LoadedSync) -> Iterator[threading.Event]:
    """Sends heartbeats and turns a SyncError into a Failure. The event is set if the run is declared dead."""
    instance, run_id = context.instance, context.run_id
    stop, done = threading.Event(), threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            try:
                internals.tag_run(instance, run_id, WORKING_TAG, sync.name)
                run = instance.get_run_by_id(run_id)
            except dg.DagsterRunNotFoundError:
                run = None
            except Exception:  # The sync goes on while Dagster's storage is busy or down.
                continue
            if run is None or run.is_finished:
                stop.set()

    internals.tag_run(instance, run_id, WORKING_TAG, sync.name)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield stop
    except SyncError as error:
        raise dg.Failure(str(error)) from None
    finally:
        done.set()
        heart.join()
        # The run may go on with the user's own steps, which send no heartbeats.
        internals.tag_run(instance, run_id, WORKING_TAG, "")


def fail_for_parked(context: dg.OpExecutionContext, statuses: Iterable[TableStatus]) -> None:
    if lines := parked_lines(statuses):
        internals.tag_run(context.instance, context.run_id, PARKED_TAG, str(len(lines)))
        raise dg.Failure(abridged(lines))


def parked_lines(statuses: Iterable[TableStatus]) -> list[str]:
    parked = (status for status in statuses if status.phase is Phase.PARKED)
    return [f"{table_name(status.mapping)} is not up to date. {status.note}" for status in parked]


def abridged(lines: list[str]) -> str:
    more = [f"And {len(lines) - LINES_SHOWN:,} more."] if len(lines) > LINES_SHOWN else []
    return "\n".join(lines[:LINES_SHOWN] + more)


def is_under_way(instance: dg.DagsterInstance, job: str) -> bool:
    return any(
        record.dagster_run.status is _Status.QUEUED or _silence(record) < _limits(record.dagster_run)[1]
        for record in instance.get_run_records(dg.RunsFilter(job_name=job, statuses=_UNFINISHED))
    )


class RunHistory:
    """The runs of one sync, as its sensor sees them."""

    def __init__(self, context: dg.SensorEvaluationContext, sync: LoadedSync) -> None:
        self._context = context
        self._sync = sync
        jobs = (sync.follow_job, sync.help_job, sync.materialize_job)
        self._unfinished = [
            record
            for record in self._records(dg.RunsFilter(statuses=_UNFINISHED))
            if record.dagster_run.job_name in jobs or record.dagster_run.tags.get(WORKING_TAG) == sync.name
        ]

    def end_dead_runs(self, holder: str | None) -> None:
        for record in self._unfinished:
            run, silence = record.dagster_run, _silence(record)
            if run.status is _Status.QUEUED or run.run_id == holder or silence < _limits(run)[1]:
                continue
            message = f"This run's process has shown no sign of life for {silence:,.0f} seconds."
            internals.end_dead_run(self._context.instance, run, message)

    def live_following_run(self) -> str | None:
        """A run with no heartbeat since the definitions were loaded may have crashed, so it gets less time."""
        for record in self._unfinished:
            run = record.dagster_run
            heard = record.update_timestamp.timestamp() > self._sync.loaded_at
            patience = _limits(run)[0] if heard else 2 * HEARTBEAT_SECONDS
            live = run.status is _Status.QUEUED or _silence(record) < patience
            if live and run.job_name == self._sync.follow_job:
                return run.run_id
        return None

    def count_live(self, job: str) -> int:
        return sum(
            run.status is _Status.QUEUED or _silence(record) < _limits(run)[0]
            for record in self._unfinished
            if (run := record.dagster_run).job_name == job
        )

    def pause_left(self) -> float:
        """Returns the seconds until the next try. There is no pause after one failure, and then it doubles.

        Failures before the definitions were loaded do not count, since a fixed script or password reloads them.
        """
        ends = []
        for record in self._records(dg.RunsFilter(job_name=self._sync.follow_job), limit=8):
            run, end = record.dagster_run, record.end_time or record.update_timestamp.timestamp()
            created = record.create_timestamp.timestamp()
            if run.status is not _Status.FAILURE:
                break
            if created < int(self._sync.loaded_at) or end - created > 2 * LONGEST_PAUSE_SECONDS:
                break
            ends.append(end)
        if len(ends) < 2:
            return 0
        pause = min(FIRST_PAUSE_SECONDS * 2.0 ** (len(ends) - 2), LONGEST_PAUSE_SECONDS)
        return max(ends[0] + pause - time.time(), 0)

    def _records(self, wanted: dg.RunsFilter, limit: int | None = None) -> list[dg.RunRecord]:
        """Returns the runs of this code location, newest first."""
        records = self._context.instance.get_run_records(wanted, limit=limit)
        return [each for each in records if internals.is_in_this_location(self._context, each.dagster_run)]


def _silence(record: dg.RunRecord) -> float:
    return time.time() - record.update_timestamp.timestamp()


def _limits(run: dg.DagsterRun) -> tuple[float, float]:
    return WORKING_LIMITS if run.tags.get(WORKING_TAG) else LOADING_LIMITS
