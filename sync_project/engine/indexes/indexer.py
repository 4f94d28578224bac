"""Brings a table's indexes into line with those that its source has now, on a thread. Nothing is stored."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from sync_project.engine.indexes.translation import are_ahead_of, translated
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.sink import MirrorSink, as_mirror
from sync_project.interfaces.source import Source
from sync_project.model.changes import ChangeEvent, SchemaChanged
from sync_project.model.errors import SyncError
from sync_project.model.schema import SourceSchema, TableName, TableSchema
from sync_project.model.settings import StartupMode
from sync_project.model.status import Phase

_RETRY_SECONDS = 300


@dataclass(frozen=True)
class _Job:
    """One target table, and the tasks that it is due for. It is `complete` if all of its shards can be asked."""

    tasks: Sequence[TableTask]
    sink: MirrorSink
    table: TableName
    layout: TableSchema
    shards: Sequence[tuple[TableMapping, Source, SourceSchema]]
    complete: bool


class Indexer:
    """A table is due at the start of a run, after a copy, and after DDL. A failure never parks it."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake, self._pool = wake, ThreadPoolExecutor(1, thread_name_prefix="index")
        self._done: dict[str, tuple[str, TableSchema | None]] = {}
        self._retry_at: dict[str, float] = {}
        self._jobs: dict[Future[None], _Job] = {}
        self._closed = threading.Event()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def notice(self, events: Iterable[ChangeEvent]) -> None:
        for event in events:
            if isinstance(event, SchemaChanged):
                self._done.pop(event.task, None)

    def step(self, tasks: Iterable[TableTask], *, may_start: bool) -> None:
        """Between transactions, with the tasks that `want_indexes`."""
        self._collect()
        due: dict[object, list[TableTask]] = defaultdict(list)
        for task in tasks:
            if task.is_lent or task.state.delay or not (task.state.is_streaming or _was_copied_once(task)):
                self._done.pop(task.handle, None)  # its DDL may pass unnoticed
            elif may_start and not self._jobs and self._is_due(task):
                due[task.cache, task.state.target_table].append(task)
        for own in due.values():
            for task in own:
                self._done[task.handle] = task.state.snapshot_id, task.table.layout
                self._retry_at.pop(task.handle, None)
            job = _job(own)
            future = self._pool.submit(_run, job, self._closed)
            future.add_done_callback(lambda _: self._wake())
            self._jobs[future] = job

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        for job in self._jobs.values():
            job.sink.interrupt()

    def _is_due(self, task: TableTask) -> bool:
        changed = self._done.get(task.handle) != (task.state.snapshot_id, task.table.layout)
        return changed or time.monotonic() > self._retry_at.get(task.handle, math.inf)

    def _collect(self) -> None:
        for future in [future for future in self._jobs if future.done()]:
            job = self._jobs.pop(future)
            try:
                future.result()
            except SyncError as error:
                task = job.tasks[0]
                self._retry_at[task.handle] = time.monotonic() + _RETRY_SECONDS
                task.observer.notice(f"The indexes of {job.table} are left for later. {error}")


def want_indexes(tasks: Collection[TableTask]) -> list[TableTask]:
    return [
        t for t in tasks if t.mapping.settings.mirrors_indexes and t.cache.sink.capabilities.makes_indexes
    ]


def _was_copied_once(task: TableTask) -> bool:
    ended = task.state.phase is Phase.RETIRED and task.state.published is not None
    return ended and task.mapping.settings.startup.mode is StartupMode.SNAPSHOT


def _job(tasks: Sequence[TableTask]) -> _Job:
    first = tasks[0]
    states = [
        state
        for state in (first.state, *first.cache.siblings(first.state))
        if state.published and (state.phase is not Phase.RETIRED or _was_copied_once(first))
    ]
    peers = [first.peers[state.id] for state in states if state.id in first.peers]
    shards = [(task.mapping, task.source, task.state.source) for task in want_indexes(peers)]
    sink, layout = as_mirror(first.cache.sink.fork()), first.table.layout
    assert layout is not None
    return _Job(tasks, sink, first.state.target_table, layout, shards, len(peers) == len(states))


def _run(job: _Job, closed: threading.Event) -> None:
    with closing(job.sink):
        wanted, prune = _source_indexes(job)
        if not closed.is_set():
            job.sink.mirror_indexes(job.table, wanted, prune=prune)


def _source_indexes(job: _Job) -> tuple[list[tuple[str, ...]], bool]:
    """The columns of each, and whether these are known to be all."""
    wanted: list[tuple[str, ...]] = []
    is_complete = job.complete
    with ExitStack() as stack:
        sources = {mapping.source: source for mapping, source, _ in job.shards}
        forks = {
            endpoint: stack.enter_context(closing(source.fork())) for endpoint, source in sources.items()
        }
        for mapping, _, seen in job.shards:
            source = forks[mapping.source]
            indexes = source.indexes(mapping.table)
            is_gone = not indexes and source.describe(mapping.table) is None
            is_complete &= not (is_gone or are_ahead_of(seen, indexes))
            usable = (index for index in translated(mapping, seen, indexes) if not index.obstacle)
            wanted += (tuple(map(job.layout.alias, index.columns)) for index in usable)
    return list(dict.fromkeys(wanted)), is_complete
