"""Does what a helper is assigned, each piece on a thread."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from sync_project.engine.audit.connections import Connections
from sync_project.engine.audit.shared_ranges import compare_range
from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.materialize.transform import shape_of
from sync_project.engine.sharing.helpers import state_in
from sync_project.engine.snapshot.chunk_copier import CopyConnections
from sync_project.engine.snapshot.snapshot_job import CancelledError
from sync_project.engine.snapshot.stage_feed import StageFeed
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import target_mappings
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Chunk, Source
from sync_project.model.errors import SyncError
from sync_project.model.schema import Listing
from sync_project.model.stored_schemas import Json, read_schema

_MOST_THREADS = 256
_KEPT_OPEN_SECONDS = 1.0

_Connections = CopyConnections | Connections


class Assignments:
    """For one thread. `sink` has the helper's own lease."""

    def __init__(self, plan: SyncPlan, endpoint: TargetEndpoint, sink: Sink) -> None:
        self._plan, self._endpoint, self._sink = plan, endpoint, sink
        self._pool, self._closed = ThreadPoolExecutor(_MOST_THREADS, "help"), threading.Event()
        self._sources: dict[SourceEndpoint, Source] = {}
        self._running: dict[Future[Json], tuple[int, Source, _Connections]] = {}
        self._spare: dict[_Connections, tuple[Source, float]] = {}
        self._stages: set[str] = set()
        self._done, self._active_at = Counter[str](), time.monotonic()

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    @property
    def expects_more(self) -> bool:
        return time.monotonic() - self._active_at < _KEPT_OPEN_SECONDS

    @property
    def summary(self) -> str:
        return f"copied {self._done['copied']:,} rows, compared {self._done['compared']:,}"

    def start(self, number: int, work: Json) -> None:
        """Raises SyncError if this worker would not do it as the holder does."""
        state, endpoint = state_in(work), self._plan.sources[work["source"]]
        source, mapping = self._source(endpoint, work["server"]), self._mapping(endpoint, state)
        if "chunk" in work:
            if mapping.query and work["stage"] not in self._stages:
                mapping.query.refresh()
            self._stages.add(work["stage"])
            feed, copying = StageFeed(mapping, state), self._connections(CopyConnections, source)
            assert isinstance(copying, CopyConnections)
            future = self._pool.submit(self._copy, feed, Chunk(*work["chunk"]), copying)
            self._running[future] = number, source, copying
        else:
            comparison = Comparison(mapping, state, read_schema(work["layout"]))
            comparing = self._connections(Connections, source)
            assert isinstance(comparing, Connections)
            self._running[self._pool.submit(self._compare, work, comparison, comparing)] = (
                number,
                source,
                comparing,
            )

    def wait(self, seconds: float) -> None:
        if self._running:
            wait(self._running, seconds, FIRST_COMPLETED)
        else:
            time.sleep(seconds)

    def finished(self) -> Iterator[tuple[int, Json]]:
        """Each piece's number and answer. Raises what a piece has raised."""
        now = time.monotonic()
        for connections in [each for each, (_, at) in self._spare.items() if now - at > _KEPT_OPEN_SECONDS]:
            del self._spare[connections]
            connections.close()
        for future in [each for each in self._running if each.done()]:
            answer = future.result()
            number, source, connections = self._running.pop(future)
            self._active_at = now
            self._done["compared" if "equal" in answer else "copied"] += answer["rows"]
            if answer.get("equal", True):
                self._spare[connections] = source, now
            else:
                connections.close()
            yield number, answer

    def close(self) -> None:
        self._closed.set()
        busy = [connections for *_, connections in self._running.values()]
        for connections in busy:
            connections.interrupt()
        self._pool.shutdown()
        for each in (*busy, *self._spare):
            each.close()
        for source in self._sources.values():
            source.close()

    def _source(self, endpoint: SourceEndpoint, identity: str) -> Source:
        if endpoint not in self._sources:
            self._sources[endpoint] = endpoint.connect()
        if self._sources[endpoint].server_identity() != identity:
            raise SyncError(
                f"Catalog {endpoint.catalog} leads to another server here than at the holder.",
                "Give an address that leads to one server.",
            )
        return self._sources[endpoint]

    def _mapping(self, source: SourceEndpoint, state: TaskState) -> TableMapping:
        listings = {source: Listing(frozenset({state.table}))}
        mapping = target_mappings(self._plan, self._endpoint, listings, {}).get(state.id)
        if mapping is None or (state.snapshot and state.snapshot.shape != shape_of(mapping)):
            raise SyncError(
                f"The script means something else for {state.table} here than at the holder.",
                "Give all workers the same variables and secrets.",
            )
        return mapping

    def _connections(self, kind: Callable[[Source], _Connections], source: Source) -> _Connections:
        for connections, (own, _) in reversed(self._spare.items()):
            if type(connections) is kind and own is source:
                del self._spare[connections]
                return connections
        return kind(source)

    def _copy(self, feed: StageFeed, stored: Chunk, connections: CopyConnections) -> Json:
        chunk, counts = feed.bounds.from_store(stored), list[int]()

        def count(rows: int) -> None:
            if self._closed.is_set():
                raise CancelledError
            counts.append(rows)

        feed.write(connections.writer(self._sink), chunk, feed.read(connections.reader(), chunk), count)
        return {"rows": sum(counts)}

    def _compare(self, work: Json, comparison: Comparison, connections: Connections) -> Json:
        target = SinkReader(connections.fork_of(self._sink))
        return compare_range(
            work, comparison, connections.source, connections.reader, target, connections.digests
        )
