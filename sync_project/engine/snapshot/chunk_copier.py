"""Threads that fill stages from one source, each with a connection to either end."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sync_project.engine.rules.chunk_bounds import ChunkBounds
from sync_project.engine.snapshot.stage_writer import StageWriter
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Chunk, Snapshot, Source, TableReader
from sync_project.model.destination import Destination
from sync_project.model.errors import UnavailableError
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema


class _CancelledError(Exception):
    pass


@dataclass(eq=False)
class SnapshotJob:
    """Its threads use nothing of the task but its mapping and a fork of its sink."""

    task: TableTask
    schema: SourceSchema
    stage: Destination
    transform: Callable[[Rows], Rows]
    estimate: int
    whole: bool
    empty: bool
    rows: int = 0
    has_read: bool = False
    cancelled: bool = False
    snapshot: Snapshot | None = None
    error: Exception | None = None
    workers: int = 0
    handed_out: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _done: dict[str | None, Chunk] | None = None
    _splitter: object = None
    _next: Chunk = field(default_factory=lambda: Chunk(0, None, None))

    @property
    def progress(self) -> int:
        """About how many source rows it has been through. Those that the source filters out never arrive."""
        selection, chunks = self.schema.selection, self._next.number - self.workers
        if not (selection and selection.condition) or self.task.source.rows_per_second:
            return self.rows
        return max(self.rows, min(self.estimate, chunks * self.task.mapping.settings.chunk_rows))

    def copy_next_chunk(self, reader: TableReader, writer: StageWriter) -> None:
        with self._lock:
            chunk = self._claim(reader, writer)
        if chunk is None:
            return
        table = self.task.mapping.table
        if self.whole:
            self.snapshot = reader.snapshot(table, self.schema)
        rows = self.snapshot.rows if self.snapshot else reader.read(table, self.schema, chunk)
        writer.write(self.stage, self._bounds.to_store(chunk), self._transformed(rows))

    @cached_property
    def _bounds(self) -> ChunkBounds:
        return ChunkBounds(self.task.mapping, self.schema)

    def _claim(self, reader: TableReader, writer: StageWriter) -> Chunk | None:
        mapping = self.task.mapping
        if self._done is None:
            done = {self._bounds.from_store(chunk): rows for chunk, rows in writer.begin(self.stage).items()}
            self._done, self.rows = {chunk.lower: chunk for chunk in done}, sum(done.values())
            self.handed_out = self.empty
        while not self.handed_out:
            number, lower = self._next.number, self._next.lower
            chunk = finished = self._done.pop(lower, None)
            if chunk is None and self._done:  # a gap that an earlier worker left, up to its next chunk
                chunk = Chunk(number, lower, min(self._done.values(), key=lambda later: later.number).lower)
            elif chunk is None and self.whole:
                chunk = Chunk(number, None, None)
            elif chunk is None:
                if self._splitter is None:
                    rows = mapping.settings.chunk_rows
                    self._splitter = reader.splitter(mapping.table, self.schema, rows, self.estimate)
                chunk = Chunk(number, lower, reader.bound_after(mapping.table, self._splitter, lower))
            self._next, self.handed_out = Chunk(chunk.number + 1, chunk.upper, None), chunk.upper is None
            if finished is None:
                return chunk
        return None

    def _transformed(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        for rows in blocks:
            if self.cancelled or self.error:
                raise _CancelledError
            yield self.transform(rows)
            self.rows, self.has_read = self.rows + len(rows), True


class _Connections:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._reader: TableReader | None = None
        self._writers: dict[Sink, StageWriter] = {}

    def reader(self) -> TableReader:
        self._reader = self._reader or self._source.reader()
        return self._reader

    def writer(self, sink: Sink) -> StageWriter:
        if sink not in self._writers:
            self._writers[sink] = StageWriter(sink)
        return self._writers[sink]

    def all(self) -> list[TableReader | StageWriter]:
        return [*filter(None, [self._reader]), *list(self._writers.values())]

    def close(self) -> None:
        ends, self._reader, self._writers = self.all(), None, {}
        for end in ends:
            end.close()


class ChunkCopier:
    """A job comes out of `ended` once no thread works on it: sealed, failed or cancelled."""

    def __init__(self, source: Source, wake: Callable[[], None]) -> None:
        self._source, self._wake = source, wake
        self._lock = threading.Lock()
        self._open: list[SnapshotJob] = []
        self._threads: dict[threading.Thread, _Connections] = {}
        self.ended: queue.SimpleQueue[SnapshotJob] = queue.SimpleQueue()

    def submit(self, job: SnapshotJob) -> None:
        with self._lock:
            self._open.append(job)
            for _ in range(self._source.copy_connections - len(self._threads)):
                connections = _Connections(self._source)
                thread = threading.Thread(target=self._work, args=[connections], name="copy", daemon=True)
                self._threads[thread] = connections
                thread.start()

    def close(self) -> None:
        with self._lock:
            jobs, self._open, threads = self._open, [], dict(self._threads)
        for job in jobs:
            job.cancelled = True
        for connections in threads.values():
            for end in connections.all():
                end.interrupt()
        for thread in threads:
            thread.join(1)

    def _work(self, connections: _Connections) -> None:
        try:
            while job := self._take():
                if not self._work_on(job, connections):
                    return
        finally:
            connections.close()

    def _take(self) -> SnapshotJob | None:
        """The first job that no thread has, so that small tables do not wait; or else the least served."""
        with self._lock:
            wanting = [
                job for job in self._open[: len(self._threads) + 1] if not (job.handed_out and job.workers)
            ]
            job = min(wanting, key=lambda job: job.workers, default=None)
            if job is None:
                del self._threads[threading.current_thread()]
            else:
                job.workers += 1
            return job

    def _work_on(self, job: SnapshotJob, connections: _Connections) -> bool:
        """False if this thread has retired."""
        sink, reader = job.task.cache.sink, None
        try:
            if job.cancelled:
                raise _CancelledError
            reader = connections.reader()
            job.copy_next_chunk(reader, connections.writer(sink))
        except Exception as error:
            connections.close()
            with self._lock:
                # The source may allow fewer connections than we would use.
                if reader is None and isinstance(error, UnavailableError) and len(self._threads) > 1:
                    del self._threads[threading.current_thread()]
                    job.workers -= 1
                    return False
            job.error, job.handed_out = job.error or error, True
        with self._lock:
            job.workers -= 1
            last = job.handed_out and not job.workers and job in self._open
            if last:
                self._open.remove(job)
        if last:
            self._seal(job, connections)
        return True

    def _seal(self, job: SnapshotJob, connections: _Connections) -> None:
        try:
            if job.error is None:
                connections.writer(job.task.cache.sink).seal(job.stage)
        except Exception as error:
            job.error = error
            connections.close()
        self.ended.put(job)
        self._wake()
