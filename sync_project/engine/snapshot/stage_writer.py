"""One connection for filling stages."""

from collections.abc import Iterable, Iterator

from sync_project.engine.state.store import StateStore
from sync_project.engine.tasks.sink_reader import aliased, aliased_rows
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Chunk
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows


class StageWriter:
    """It serves one thread, under the lease of the sink that it was made from."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink.fork()
        self._store = StateStore(self._sink)

    def begin(self, stage: Destination) -> dict[Chunk, int]:
        """Makes the stage unless it is there. Returns the chunks that it has, with their numbers of rows."""
        done = self._store.chunks(stage.snapshot_id)
        if done and stage.snapshot_id not in self._sink.stages():  # someone has dropped it
            done = {}
            with self._sink.transaction():
                self._store.forget_chunks([stage.snapshot_id])
                self._store.forget_altered_values([stage.snapshot_id])
        self._sink.create_stage(aliased(stage))
        return done

    def write(self, stage: Destination, chunk: Chunk, blocks: Iterable[Rows]) -> None:
        """On a sink that is not atomic, what a failure leaves of a chunk is written over later."""
        count = zero_dates = 0

        def counted() -> Iterator[Rows]:
            nonlocal count, zero_dates
            for rows in blocks:
                count, zero_dates = count + len(rows), zero_dates + rows.zero_dates
                yield aliased_rows(stage, rows)

        with self._sink.transaction():
            self._sink.load(aliased(stage), counted())
            self._store.add_chunk(stage.snapshot_id, chunk, count, zero_dates)

    def rows_of(self, stage: Destination, chunk: Chunk) -> int | None:
        """None if the stage lacks the chunk."""
        done = self._store.chunks(stage.snapshot_id)
        return next((rows for each, rows in done.items() if each.number == chunk.number), None)

    def seal(self, stage: Destination) -> None:
        with self._sink.transaction():
            self._sink.index_stage(aliased(stage))

    def interrupt(self) -> None:
        self._sink.interrupt()

    def close(self) -> None:
        self._sink.close()
