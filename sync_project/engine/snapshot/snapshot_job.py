"""The filling of one stage: which chunks are left, and how one of them is copied here or by a helper."""

import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass, field

from sync_project.engine.sharing.helpers import Helpers
from sync_project.engine.snapshot.stage_feed import StageFeed
from sync_project.engine.snapshot.stage_writer import StageWriter
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.source import Chunk, Snapshot, TableReader
from sync_project.model.destination import Destination

_WORTH_SHARING_ROWS = 10_000


class CancelledError(Exception):
    pass


@dataclass(eq=False)
class SnapshotJob:
    """Its threads use nothing of the task but its mapping, its source and a fork of its sink."""

    task: TableTask
    feed: StageFeed
    helpers: Helpers | None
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
    def stage(self) -> Destination:
        return self.feed.stage

    @property
    def is_shared(self) -> bool:
        """A small table is copied sooner than it is handed over."""
        least = min(_WORTH_SHARING_ROWS, self.task.mapping.settings.chunk_rows)
        return (
            bool(self.helpers) and not (self.whole or self.empty) and max(self.estimate, self.rows) >= least
        )

    @property
    def progress(self) -> int:
        """About how many source rows it has been through. Those that the source filters out never arrive."""
        selection, chunks = self.feed.schema.selection, self._next.number - self.workers
        if not (selection and selection.condition) or self.task.source.rows_per_second:
            return self.rows
        return max(self.rows, min(self.estimate, chunks * self.task.mapping.settings.chunk_rows))

    def next_chunk(self, reader: TableReader, writer: StageWriter) -> Chunk | None:
        with self._lock:
            return self._claim(reader, writer)

    def copy(self, chunk: Chunk, reader: TableReader, writer: StageWriter) -> None:
        if self.whole:
            self.snapshot = reader.snapshot(self.task.mapping.table, self.feed.schema)
        rows = self.snapshot.rows if self.snapshot else self.feed.read(reader, chunk)
        self.feed.write(writer, chunk, rows, self._count)

    def delegate(
        self, chunk: Chunk, helper: str, writer: Callable[[], StageWriter], is_abandoned: Callable[[], bool]
    ) -> int | None:
        """Returns the chunk's rows, or None if the helper has gone without writing it."""
        assert self.helpers is not None
        work = self.helpers.about(self.task.mapping, self.feed.state, self.task.source)
        work |= {"stage": self.stage.snapshot_id, "chunk": astuple(self.feed.bounds.to_store(chunk))}
        answer = self.helpers.ask(helper, work, is_abandoned)
        rows: int | None = answer["rows"] if answer else writer().rows_of(self.stage, chunk)
        if rows:
            self._count(rows)
        return rows

    def _claim(self, reader: TableReader, writer: StageWriter) -> Chunk | None:
        mapping = self.task.mapping
        if self._done is None:
            done = {
                self.feed.bounds.from_store(chunk): rows for chunk, rows in writer.begin(self.stage).items()
            }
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
                    self._splitter = reader.splitter(mapping.table, self.feed.schema, rows, self.estimate)
                chunk = Chunk(number, lower, reader.bound_after(mapping.table, self._splitter, lower))
            self._next, self.handed_out = Chunk(chunk.number + 1, chunk.upper, None), chunk.upper is None
            if finished is None:
                return chunk
        return None

    def _count(self, rows: int) -> None:
        if self.cancelled or self.error:
            raise CancelledError
        self.rows, self.has_read = self.rows + rows, True
