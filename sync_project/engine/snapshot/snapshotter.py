"""Starts snapshots, and takes them in when their stages are full. First loads, new shards and repairs are all alike."""

import functools
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

from sync_project.engine.materialize.materializer import Occupancy
from sync_project.engine.materialize.registry import materializer_of, retire
from sync_project.engine.materialize.transform import NotFlagsError, shape_of
from sync_project.engine.rules.view import as_seen_in, visible_schema
from sync_project.engine.schema.differences import differences
from sync_project.engine.schema.merge import shard_names
from sync_project.engine.sharing.helpers import Helpers
from sync_project.engine.snapshot.chunk_copier import ChunkCopier
from sync_project.engine.snapshot.inspector import Inspection, Inspector
from sync_project.engine.snapshot.snapshot_job import SnapshotJob
from sync_project.engine.snapshot.stage_feed import StageFeed
from sync_project.engine.state.lifecycle import (
    CatchingUp,
    Failed,
    Invalidated,
    Obstacle,
    Rejoined,
    Restarted,
    SnapshotRead,
    SnapshotStarted,
    SnapshotState,
    forbidden,
)
from sync_project.engine.tasks.dimensions import SyncedDimensions
from sync_project.engine.tasks.faults import lock_reason
from sync_project.engine.tasks.takeover import is_another_server
from sync_project.engine.tasks.task import TableTask, by_cache
from sync_project.interfaces.plan import TargetEndpoint
from sync_project.interfaces.source import Source
from sync_project.model.errors import BusyError, SyncError, TableError, unforeseen
from sync_project.model.schema import SourceSchema
from sync_project.model.stages import new_stage
from sync_project.model.types import Kind

_STARTS_AT_ONCE = 100
_LOCK_PAUSE_SECONDS = 1


class Snapshotter:
    def __init__(
        self, source: Source, helpers: Mapping[TargetEndpoint, Helpers], wake: Callable[[], None]
    ) -> None:
        self._source, self._helpers = source, helpers
        self._copier = ChunkCopier(source, wake)
        self._inspector = Inspector(source, wake)
        self._ended: list[SnapshotJob] = []
        self._blocked_at: dict[TableTask, float] = {}
        self._jobs: dict[str, SnapshotJob] = {}
        self._reported: dict[str, int] = {}
        self.busy_since: float | None = None

    @property
    def stages(self) -> set[str]:
        return {job.stage.snapshot_id for job in self._jobs.values()}

    @property
    def shared_targets(self) -> set[TargetEndpoint]:
        """Those with chunks left that a helper could take."""
        return {
            job.task.mapping.target for job in self._jobs.values() if job.is_shared and not job.handed_out
        }

    def start(self, tasks: Collection[TableTask], dimensions: SyncedDimensions, *, aside: bool) -> bool:
        """Begins or resumes these tasks' snapshots. True if it began any. `aside` keeps this thread from waiting."""
        for job in self._jobs.values():
            job.cancelled = job.cancelled or not _is_wanted(job)
        rested = time.monotonic() - _LOCK_PAUSE_SECONDS
        idle = [
            task
            for task in tasks
            if task.handle not in self._jobs and not isinstance(task.state.lifecycle.state, CatchingUp)
            if not (task.is_lent or dimensions.are_among(task, tasks) or dimensions.lag_behind(task))
            if self._blocked_at.get(task, rested) <= rested
        ]
        idle.sort(key=lambda task: self._blocked_at.get(task, 0))
        new = {task: None for task in idle if task.state.snapshot is None or task.state.snapshot.whole}
        for task in [task for task in idle if task not in new][:_STARTS_AT_ONCE]:
            assert task.state.snapshot is not None
            self._helpers[task.mapping.target].recall(task.state.snapshot.id)
            with task.parking():
                self._submit(task, self._source.estimate_rows(task.mapping.table))
        if new and not self._inspector.is_busy:
            self._inspector.ask(list(new)[:_STARTS_AT_ONCE], aside=aside)
        inspections = self._inspector.take()
        for cache, group in by_cache(task for task in inspections if task in new).items():
            with cache.transaction():
                checkpoint_at = functools.cache(cache.new_checkpoint)
                occupancy = cache.sink.occupancy({task.mapping.target_table for task in group})
                for task in group:
                    with task.parking():
                        self._begin(task, inspections[task], checkpoint_at, occupancy, dimensions)
        return bool(inspections)

    def awaits(self, task: TableTask) -> bool:
        """Whether it has something to do for a task once that is no longer lent."""
        return task.handle not in self._jobs or any(job.task is task for job in self._ended)

    def close(self) -> None:
        self._copier.close()

    @property
    def is_inspecting(self) -> bool:
        return self._inspector.is_busy

    def collect(self) -> bool:
        """True if a job has ended."""
        for handle, job in self._jobs.items():
            if (rows := job.progress) != self._reported.get(handle, 0):
                self._reported[handle] = rows
                job.task.observer.copying(job.task.mapping, rows, max(job.estimate, rows))
                if job.task.state.delay and job.has_read and not job.task.is_lent:
                    job.task.apply(Rejoined())
        self._ended += [self._copier.ended.get() for _ in range(self._copier.ended.qsize())]
        ended = {job.task: job for job in self._ended if not job.task.is_lent}
        self._ended = [job for job in self._ended if job.task not in ended]
        end = self._source.end_position().dump() if ended else ""
        for task in ended:
            del self._jobs[task.handle]
            self._reported.pop(task.handle, None)
        for cache, tasks in by_cache(ended).items():
            with cache.transaction():
                for task in tasks:
                    self._take_in(ended[task], end)
        if not self._jobs:
            self.busy_since = None
        return bool(ended)

    def _begin(
        self,
        task: TableTask,
        found: Inspection | SyncError,
        checkpoint_at: Callable[[str], str],
        occupancy: Occupancy,
        dimensions: SyncedDimensions,
    ) -> None:
        if isinstance(found, BusyError):
            self._block(task, found)
            return
        if isinstance(found, SyncError):
            raise found
        schema, estimate = found.schema, found.estimate
        _check_same_server(task, found)
        if schema is None:
            task.cache.after_commit(partial(_retire, task))
            return
        if task.state.shard and not task.mapping.settings.lower_case_names:
            schema = self._source.respelt(schema, shard_names(task.cache.siblings(task.state)))
        schema = visible_schema(task.mapping, self._source, schema, found.former_names, found.position)
        _check_allowed(task, schema, estimate)
        instants = {c.name.lower() for c in schema.table.columns if c.type.kind is Kind.INSTANT}
        if instants & task.mapping.settings.zoneless_columns:
            self._source.check_zone(task.mapping.settings.local_zone)
        flags = {column.name for column in schema.table.columns if column.flag_like}
        # It is saved even if it clashes with other shards, which may be waiting for it to migrate.
        task.save(
            replace(
                task.state, source_schema=schema, widened=tuple(n for n in task.state.widened if n in flags)
            )
        )
        aliases = materializer_of(task.mapping).prepare_snapshot(task, occupancy)
        life, now = task.state.lifecycle, time.time()
        snapshot = SnapshotState(
            new_stage(task.id),
            shape_of(task.mapping),
            whole=not life.from_log and (not schema.table.key or life.interruption.needs_whole_read),
            exact=life.from_log,
            sync=task.sync,
            began_at=now,
            seen_at=now,
            # Whoever reads the table by the time of its changes must meet the rows that this snapshot brings.
            stamp=int(now) if task.state.snapshot_id or task.table.layout else 0,
            aliases=aliases,
        )
        task.apply(SnapshotStarted(snapshot, checkpoint_at(found.position)))
        if snapshot.whole or not dimensions.lag_behind(task):
            task.cache.after_commit(partial(self._submit, task, estimate))

    def _block(self, task: TableTask, error: BusyError) -> None:
        self._blocked_at[task] = time.monotonic()
        task.delay(Obstacle.LOCK, lock_reason(task, error))

    def _submit(self, task: TableTask, estimate: int) -> None:
        state, helpers = task.state, self._helpers[task.mapping.target]
        assert state.snapshot is not None
        job = self._jobs[task.handle] = SnapshotJob(
            task,
            StageFeed(task.mapping, state),
            helpers if helpers.can_read(self._source) else None,
            estimate,
            state.snapshot.whole,
            state.lifecycle.from_log,
        )
        self.busy_since = self.busy_since or time.monotonic()
        self._copier.submit(job)
        task.observer.copying(task.mapping, 0, estimate)

    def _take_in(self, job: SnapshotJob, end: str) -> None:
        task, error = job.task, job.error
        if job.cancelled or not _is_wanted(job):
            return
        if isinstance(error, BusyError):
            self._block(task, error)
        elif isinstance(error, NotFlagsError):
            task.save(replace(task.state, widened=(*task.state.widened, *error.names)))
            task.apply(Restarted())
        elif isinstance(error, TableError) and _has_changed(job):
            task.apply(Invalidated("its definition changed during the copy"))
        elif isinstance(error, SyncError) and not isinstance(error, TableError):
            raise error
        elif error is not None:
            task.apply(Failed(str(error if isinstance(error, TableError) else unforeseen(error))))
        elif job.snapshot is not None:
            task.apply(
                SnapshotRead(end, task.cache.new_checkpoint(job.snapshot.position.dump()), job.snapshot.exact)
            )
        elif task.state.lifecycle.from_log and job.stage.schema.is_history and task.position:
            task.apply(SnapshotRead(task.position.dump()))  # A stage would keep only the last versions.
        else:
            task.apply(SnapshotRead(end))


def _has_changed(job: SnapshotJob) -> bool:
    source, schema = job.task.source, job.feed.schema
    try:
        now = source.describe(job.task.mapping.table)
        return now is None or as_seen_in(schema, job.task.mapping, source, now) != schema
    except (BusyError, TableError):
        return False


def _is_wanted(job: SnapshotJob) -> bool:
    snapshot = job.task.state.snapshot
    return snapshot is not None and snapshot.id == job.stage.snapshot_id


def _retire(task: TableTask) -> None:
    with task.parking():
        retire(task)


def _check_same_server(task: TableTask, found: Inspection) -> None:
    state, life, table = task.state, task.state.lifecycle, task.mapping.table
    if not (state.counters.rows and life.left_at) or life.interruption.requested:
        return
    if not found.has_rows and is_another_server(task.source, life.left_at):
        raise TableError(
            f"The source is a different server, where {table} is {'empty' if found.schema else 'missing'}, "
            f"so the {state.counters.rows} rows in {state.target_table} are left as they are.",
            "Point the catalog at the right server, or run `sync-project resync` "
            "(in Dagster's launchpad, `full_refresh`) on the table to accept this one.",
        )


def _check_allowed(task: TableTask, schema: SourceSchema, estimate: int) -> None:
    """Raises TableError if the script's options hold a new snapshot back."""
    state, settings, interruption = task.state, task.mapping.settings, task.state.lifecycle.interruption
    if state.published is None or interruption.requested:
        return
    if task.forbids_changes and state.source_schema:
        changes = ", ".join(differences(state.source_schema.table, schema.table, {}))
        if change := interruption.stopped_by or changes:
            raise forbidden(change)
    if not settings.batch and max(estimate, state.counters.rows) > settings.recopy_max_rows:
        raise TableError(
            f"It has to be copied again, because {interruption.reason}, and has more than the "
            f"{settings.recopy_max_rows} rows that 'scan.recopy.max-rows' allows.",
            "Run `sync-project resync` (in Dagster's launchpad, `full_refresh`) "
            "on the table when the source can bear it.",
        )
