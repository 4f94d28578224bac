"""Threads that fill stages from one source. Each has one chunk at a time read, here or by a helper."""

import queue
import threading
from collections.abc import Callable
from contextlib import nullcontext

from sync_project.engine.sharing.helpers import HOLDER
from sync_project.engine.snapshot.snapshot_job import CancelledError, SnapshotJob
from sync_project.engine.snapshot.stage_writer import StageWriter
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source, TableReader
from sync_project.model.errors import UnavailableError


class CopyConnections:
    """Those of one thread. `place` is the worker that read its last chunk."""

    def __init__(self, source: Source) -> None:
        self._source, self.place = source, HOLDER
        self._reader: TableReader | None = None
        self._writers: dict[Sink, StageWriter] = {}

    def reader(self) -> TableReader:
        self._reader = self._reader or self._source.reader()
        return self._reader

    def writer(self, sink: Sink) -> StageWriter:
        if sink not in self._writers:
            self._writers[sink] = StageWriter(sink)
        return self._writers[sink]

    def interrupt(self) -> None:
        for end in self._all():
            end.interrupt()

    def close(self) -> None:
        ends, self._reader, self._writers = self._all(), None, {}
        for end in ends:
            end.close()

    def _all(self) -> list[TableReader | StageWriter]:
        return [*filter(None, [self._reader]), *list(self._writers.values())]


class ChunkCopier:
    """A job comes out of `ended` once no thread works on it: sealed, failed or cancelled."""

    def __init__(self, source: Source, wake: Callable[[], None]) -> None:
        self._source, self._wake = source, wake
        self._lock = threading.Lock()
        self._open: list[SnapshotJob] = []
        self._threads: dict[threading.Thread, CopyConnections] = {}
        self._cutter, self._cutting = CopyConnections(source), threading.Lock()
        self._closed = threading.Event()
        self.ended: queue.SimpleQueue[SnapshotJob] = queue.SimpleQueue()

    def submit(self, job: SnapshotJob) -> None:
        with self._lock:
            self._open.append(job)
            for _ in range(self._source.copy_connections - len(self._threads)):
                connections = CopyConnections(self._source)
                thread = threading.Thread(target=self._work, args=[connections], name="copy", daemon=True)
                self._threads[thread] = connections
                thread.start()

    def close(self) -> None:
        with self._lock:
            jobs, self._open, threads = self._open, [], dict(self._threads)
        for job in jobs:
            job.cancelled = True
        self._closed.set()
        for connections in (*threads.values(), self._cutter):
            connections.interrupt()
        for thread in threads:
            thread.join(1)

    def _work(self, connections: CopyConnections) -> None:
        try:
            while job := self._take():
                if not self._work_on(job, connections):
                    return
        finally:
            connections.close()
            with self._cutting:
                if not self._threads:
                    self._cutter.close()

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

    def _work_on(self, job: SnapshotJob, connections: CopyConnections) -> bool:
        """False if this thread has retired."""
        helpers, is_connected = job.helpers if job.is_shared else None, False
        try:
            if job.cancelled:
                raise CancelledError
            with helpers.least_busy(connections.place) if helpers else nullcontext(HOLDER) as place:
                connections.place = place
                if place == HOLDER:
                    reader, is_connected = connections.reader(), True
                    writer = connections.writer(job.task.cache.sink)
                    if chunk := job.next_chunk(reader, writer):
                        job.copy(chunk, reader, writer)
                else:
                    connections.close()
                    with self._cutting:
                        self._cutter.reader()
                    is_connected = True
                    self._delegate(job, connections)
        except Exception as error:
            connections.close()
            with self._lock:
                # The source may allow fewer connections than we would use.
                if not is_connected and isinstance(error, UnavailableError) and len(self._threads) > 1:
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

    def _delegate(self, job: SnapshotJob, connections: CopyConnections) -> None:
        """A chunk that a helper fails at is copied here, so that any fault is met as it would be without helpers."""
        sink = job.task.cache.sink
        with self._cutting:
            try:
                chunk = job.next_chunk(self._cutter.reader(), self._cutter.writer(sink))
            except Exception:
                self._cutter.close()
                raise
        if chunk is None:
            return
        rows = job.delegate(chunk, connections.place, lambda: connections.writer(sink), self._closed.is_set)
        if rows is None:
            job.copy(chunk, connections.reader(), connections.writer(sink))
        else:
            self._closed.wait(self._source.seconds_owed_for(rows))

    def _seal(self, job: SnapshotJob, connections: CopyConnections) -> None:
        try:
            if job.error is None:
                connections.writer(job.task.cache.sink).seal(job.stage)
        except Exception as error:
            job.error = error
            connections.close()
        self.ended.put(job)
        self._wake()
