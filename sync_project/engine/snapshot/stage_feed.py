"""How a source table's rows get into a snapshot's stage, on whichever worker."""

from collections.abc import Callable, Iterable, Iterator

from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.materialize.transform import stamped
from sync_project.engine.rules.chunk_bounds import ChunkBounds
from sync_project.engine.rules.view import visible_rows
from sync_project.engine.snapshot.stage_writer import StageWriter
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.source import Chunk, TableReader
from sync_project.model.rows import Rows


class StageFeed:
    """For a task whose snapshot has begun. Any thread may use it."""

    def __init__(self, mapping: TableMapping, state: TaskState) -> None:
        assert state.snapshot is not None
        materializer = materializer_of(mapping)
        self.mapping, self.state, self.schema = mapping, state, materializer.schema_to_read(state)
        self.stage, self.bounds = materializer.stage(state), ChunkBounds(mapping, state.source)
        self._stamp, self._transform = state.snapshot.stamp, materializer.stage_transform(state)

    def read(self, reader: TableReader, chunk: Chunk) -> Iterator[Rows]:
        return reader.read(self.mapping.table, self.schema, chunk)

    def write(
        self, writer: StageWriter, chunk: Chunk, blocks: Iterable[Rows], count: Callable[[int], None]
    ) -> None:
        """`count` hears of each block's rows before they are written. It may raise."""

        def transformed() -> Iterator[Rows]:
            for rows in blocks:
                count(len(rows))
                seen = visible_rows(self.mapping, self.schema.view, rows)
                yield self._transform(stamped(self.mapping, self._stamp, seen))

        writer.write(self.stage, self.bounds.to_store(chunk), transformed())
