"""Starts copies, and takes them in when their stages are full. One operation serves every kind of copy."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from sync_project.engine.aliases import choose_aliases
from sync_project.engine.copier import Copier, CopyJob
from sync_project.engine.dimensions import SyncedDimensions
from sync_project.engine.evolution import differences
from sync_project.engine.inserting import Inserting, planned_insert
from sync_project.engine.layouts import shard_names, verify_mergeable
from sync_project.engine.ledger import Ledger, Unit
from sync_project.engine.ownership import is_another_server, superseded, verify_writable
from sync_project.engine.reporting import Reporter
from sync_project.engine.setbacks import Setbacks, forbidden, forbids_changes
from sync_project.engine.shaping import (
    NotFlagsError,
    shape_of,
    shaped_rows,
    stage_destination,
    stamped,
    wanted_schema,
)
from sync_project.engine.unchanged import copied_results
from sync_project.model.errors import BusyError, SyncError, TableError, blaming_table, unforeseen
from sync_project.model.plan import Startup
from sync_project.model.reports import Phase
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema, TableName
from sync_project.model.source import Source
from sync_project.model.state import CopyState
from sync_project.model.target import new_stage

_STARTS_AT_ONCE = 100


class Copying:
    def __init__(
        self, sync: str, source: Source, setbacks: Setbacks, reporter: Reporter, wake: Callable[[], None]
    ) -> None:
        self._sync, self._source, self._setbacks, self._reporter = sync, source, setbacks, reporter
        self._copier = Copier(source, wake)
        self._jobs: dict[str, CopyJob] = {}
        self._reported: dict[str, int] = {}
        self.busy_since: float | None = None

    @property
    def stages(self) -> set[str]:
        return {job.stage.generation for job in self._jobs.values()}

    def start(self, units: Collection[Unit], dimensions: SyncedDimensions) -> bool:
        """Begin or resume the copy of those that need it. True if some have to wait for the next call."""
        for job in self._jobs.values():
            copy = job.unit.state.copy
            job.cancelled = copy is None or copy.stage != job.stage.generation
        idle = [u for u in units if u.handle not in self._jobs and not (u.state.copy and u.state.copy.end)]
        idle = [
            u for u in idle if not (dimensions.are_among(u, units) or dimensions.lag_behind(u, self._source))
        ]
        due, beginning = idle[:_STARTS_AT_ONCE], []
        for unit in due:
            copy = unit.state.copy
            if copy is None or copy.whole:
                beginning.append(unit)
            else:
                with self._parking(unit):
                    self._submit(unit, self._source.estimate_rows(unit.feed.table))
        self._begin_all(beginning, dimensions)
        return len(idle) > len(due)

    def collect(self) -> bool:
        """True if a copy has ended."""
        for id, job in self._jobs.items():
            if job.rows != self._reported.get(id, 0):
                self._reported[id] = job.rows
                self._reporter.observer.copying(job.unit.feed, job.rows, max(job.estimate, job.rows))
        ended = [self._copier.ended.get() for _ in range(self._copier.ended.qsize())]
        end = self._source.end_position().dump() if ended else ""
        for job in ended:
            del self._jobs[job.unit.handle]
            self._reported.pop(job.unit.handle, None)
        for ledger in {job.unit.ledger for job in ended}:
            with ledger.transaction():
                for job in ended:
                    if job.unit.ledger is ledger:
                        self._take_in(job, end)
        if not self._jobs:
            self.busy_since = None
        return bool(ended)

    def close(self) -> None:
        self._copier.close()

    def _begin_all(self, units: list[Unit], dimensions: SyncedDimensions) -> None:
        """The position is taken before the definitions, so any DDL in between is met again in the log."""
        groups: dict[tuple[Ledger, Startup], list[Unit]] = defaultdict(list)
        for unit in units:
            groups[unit.ledger, unit.feed.settings.startup if unit.state.from_log else Startup()].append(unit)
        for (ledger, startup), group in groups.items():
            try:
                position = self._source.start_position(startup).dump()
            except TableError as error:
                for unit in group:
                    self._setbacks.park(unit, error)
                continue
            with ledger.transaction():
                checkpoint = ledger.new_checkpoint(position)
                occupancy = ledger.target.occupancy({unit.feed.target_table for unit in group})
                for unit in group:
                    with self._parking(unit):
                        self._begin(unit, checkpoint, occupancy, dimensions)

    def _begin(
        self, unit: Unit, checkpoint: str, occupancy: Mapping[TableName, bool], dimensions: SyncedDimensions
    ) -> None:
        schema = self._source.describe(unit.feed.table)
        self._verify_same_source(unit, schema)
        if schema is None:
            unit.ledger.after_commit(lambda: self._retire(unit))
            return
        if unit.state.shard:
            schema = self._source.respelt(schema, shard_names(unit.ledger.siblings(unit.state)))
        estimate = self._source.estimate_rows(unit.feed.table)
        self._prepare(unit, schema, estimate)
        wanted = wanted_schema(unit.feed, unit.state)
        aliases: tuple[tuple[str, str], ...] = ()
        if unit.feed.settings.inserts and unit.feed.query:
            if unit.state.setback.streak:  # a dimension table may be what has changed
                unit.feed.query.refresh()
            unit.update(insert=planned_insert(unit.feed, wanted, unit.shared_target))
        else:
            verify_writable(unit, wanted, occupancy, self._sync, self._setbacks)
            aliases = wanted.with_aliases(
                choose_aliases(unit.ledger.target, unit.table, wanted.names)
            ).aliases
        state = unit.state
        whole = not state.from_log and (not schema.table.key or state.setback.needs_snapshot)
        copy = CopyState(
            new_stage(unit.id),
            shape_of(unit.feed),
            whole=whole,
            exact=state.from_log,
            sync=self._sync,
            began_at=(now := time.time()),
            seen_at=now,
            # Whoever reads the table by the time of its changes must meet the rows that this copy brings.
            stamp=int(now) if state.generation or unit.table.layout else 0,
            aliases=aliases,
        )
        unit.update(phase=Phase.COPYING, copy=copy, checkpoint=checkpoint)
        if whole or not dimensions.lag_behind(unit, self._source):
            unit.ledger.after_commit(lambda: self._submit(unit, estimate))

    def _retire(self, unit: Unit) -> None:
        with self._parking(unit):
            self._setbacks.dropped(unit)

    def _verify_same_source(self, unit: Unit, schema: SourceSchema | None) -> None:
        state, table = unit.state, unit.feed.table
        if not (state.counters.rows and state.left_at) or state.setback.overruled:
            return
        if not (schema and self._source.has_rows(table)) and is_another_server(self._source, state.left_at):
            raise TableError(
                f"The source is a different server, where {table} is {'empty' if schema else 'missing'}, "
                f"so the {state.counters.rows} rows in {state.target_table} are left as they are.",
                "Point the catalog at the right server, or run `sync-project resync` on the table to accept this one.",
            )

    def _prepare(self, unit: Unit, schema: SourceSchema, estimate: int) -> None:
        state, settings = unit.state, unit.feed.settings
        if forbids_changes(unit) and state.source_schema and not state.setback.overruled:
            changes = ", ".join(differences(state.source_schema.table, schema.table, {}))
            if change := state.setback.stopped_by or changes:
                raise forbidden(change)
        size = max(estimate, state.counters.rows)
        if (
            state.published
            and not settings.batch
            and size > settings.recopy_max_rows
            and not state.setback.overruled
        ):
            raise TableError(
                f"It has to be copied again, because {state.setback.reason}, and has more than the "
                f"{settings.recopy_max_rows} rows that 'scan.recopy.max-rows' allows.",
                "Run `sync-project resync` on the table when the source can bear it.",
            )
        flags = {column.name for column in schema.table.columns if column.flag_like}
        described = replace(
            state, source_schema=schema, widened=tuple(n for n in state.widened if n in flags)
        )
        unit.ledger.put(described)  # even if it clashes: other shards may be waiting for it to migrate
        replaced = {other.id for other in superseded(unit)}
        verify_mergeable(described, [s for s in unit.ledger.siblings(state) if s.id not in replaced])

    def _submit(self, unit: Unit, estimate: int) -> None:
        state = unit.state
        assert state.source_schema is not None and state.copy is not None
        shape: Callable[[Rows], Rows]
        if unit.feed.settings.inserts:
            stage, shape = Inserting(unit.feed, state).stage, partial(copied_results, unit.feed, state)
        else:
            stage = stage_destination(unit.feed, state)
            shape = partial(shaped_rows, unit.feed, stage)
        stamp = partial(stamped, unit.feed, state.copy.stamp)
        job = self._jobs[unit.handle] = CopyJob(
            unit,
            state.source_schema,
            stage,
            lambda rows: shape(stamp(rows)),
            estimate,
            state.copy.whole,
            state.from_log,
        )
        self.busy_since = self.busy_since or time.monotonic()
        self._copier.submit(job)
        self._reporter.observer.copying(unit.feed, 0, estimate)

    def _take_in(self, job: CopyJob, end: str) -> None:
        unit, error = job.unit, job.error
        copy = unit.state.copy
        if (
            job.cancelled
            or copy is None
            or copy.stage != job.stage.generation
            or isinstance(error, BusyError)
        ):
            return
        if isinstance(error, NotFlagsError):
            unit.update(widened=(*unit.state.widened, *error.names))
            self._setbacks.restart(unit)
        elif isinstance(error, TableError) and self._has_changed(job):
            self._setbacks.copy_again(unit, "its definition changed during the copy")
        elif isinstance(error, TableError):
            self._setbacks.park(unit, error)
        elif isinstance(error, SyncError):
            raise error
        elif error is not None:
            self._setbacks.park(unit, unforeseen(error))
        elif job.snapshot is not None:
            checkpoint = unit.ledger.new_checkpoint(job.snapshot.position.dump())
            unit.update(copy=replace(copy, end=end, exact=job.snapshot.exact), checkpoint=checkpoint)
        else:
            unit.update(copy=replace(copy, end=end))

    def _has_changed(self, job: CopyJob) -> bool:
        try:
            now = self._source.describe(job.unit.feed.table)
        except TableError:
            return False
        return now is None or self._source.respelt(now, job.schema.table.names) != job.schema

    @contextmanager
    def _parking(self, unit: Unit) -> Iterator[None]:
        try:
            with blaming_table():
                yield
        except TableError as error:
            self._setbacks.park(unit, error)
