"""One step of a pass, which a thread takes with connections of its own. It only reads."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import islice

from sync_project.engine.audit.connections import Connections
from sync_project.engine.audit.paced_sides import Cut, NeedsWholeError, RangeSides, WholeSides, cuts_after
from sync_project.engine.audit.schedule import Budget
from sync_project.engine.audit.shared_ranges import SharedRanges
from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import needing_room
from sync_project.engine.compare.examination import MovedError
from sync_project.engine.compare.orphan_rows import orphan_rows_verdict
from sync_project.engine.compare.sides import Sides
from sync_project.engine.compare.task_verdict import task_verdict
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.sharing.helpers import Helpers
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.source import Chunk, Rereader, Source, TableReader
from sync_project.model.audit import Pass
from sync_project.model.changes import Position
from sync_project.model.errors import SyncError, TableError, unforeseen
from sync_project.model.rows import packed
from sync_project.model.stored_schemas import schema_json

LARGE_ROWS = 1000
_POLL_SECONDS = 0.02
_NEAR_SECONDS = 2


@dataclass(frozen=True)
class Outcome:
    """`onward` is where the pass goes on, or None at its end. If it `empties` the table, a repair has to wait."""

    verdict: Verdict
    onward: Pass | None = None
    empties: bool = False


class Turn:
    """The worker's thread calls `follow` between its transactions, which is all that this learns of the task.

    While it is `hurried`, it takes no rest. `seconds` is the work that it has done.
    """

    def __init__(
        self,
        task: TableTask,
        current: Pass,
        connections: Connections,
        helpers: Helpers,
        budget: Budget,
        wake: Callable[[], None],
        *,
        hurried: bool,
    ) -> None:
        self.task, self.current, self.hurried = task, current, hurried
        self.seconds, self.is_waiting, self.is_whole = 0.0, False, False
        self.result = Future[Outcome]()
        self._connections, self._budget, self._wake = connections, budget, wake
        self._helpers = helpers
        self._state, self._layout, self._shape = task.state, task.table.layout, _shape(task)
        self._position, self._moved = task.position, threading.Event()
        self._has_new_end = False
        # One shard looks for the rows that belong to none.
        shards = [each.id for each in task.cache.siblings(task.state) if each.is_streaming]
        self._leads = bool(task.mapping.shard) and not task.mapping.settings.shares_table
        self._leads &= all(task.id < id for id in shards)
        self._resumed_at = time.monotonic()
        threading.Thread(target=self._run, name="audit", daemon=True).start()

    def follow(self) -> bool:
        """False once the task has changed so that the outcome is worthless."""
        if _shape(self.task) != self._shape:
            self._moved.set()
        else:
            self._position = self.task.position
        if self._has_new_end:
            self._has_new_end = False
            self.task.source.end_position()  # a stream may pass others' log only up to an end that its source gave
        return not self._moved.is_set()

    def cancel(self) -> None:
        self._moved.set()
        self._connections.interrupt()

    def checkpoint(self) -> Position | None:
        if self._moved.is_set():
            raise MovedError
        return self._position

    def catches_up(self) -> bool:
        end = self._connections.source.end_position()
        self._has_new_end = not (self._position and self._position.covers(end))
        self._wait(lambda: self._position is not None and self._position.covers(end))
        return True

    def _run(self) -> None:
        try:
            with needing_room():
                outcome = self._compare()
        except Exception as error:
            self._charge()
            self._connections.close()
            # No fault of a comparison may end the sync.
            self.result.set_exception(
                error if isinstance(error, MovedError | SyncError) else unforeseen(error)
            )
        else:
            self._charge()
            self.result.set_result(outcome)
        self._wake()

    def _compare(self) -> Outcome:
        assert self._layout is not None
        self._yield_to_stream()
        comparison, current = Comparison(self.task.mapping, self._state, self._layout), self.current
        in_ranges = comparison.shares_key_order and isinstance(self._connections.reader, Rereader)
        if in_ranges and not current.whole:
            try:
                return self._range(comparison)
            except NeedsWholeError:
                return Outcome(Verdict(self.task.mapping, self.task.id), replace(current, whole=True))
        self.is_whole = True
        verdict = self._verdict(comparison, lambda: WholeSides(*self._sides(comparison), self._rest))
        return self._last(verdict)

    def _range(self, comparison: Comparison) -> Outcome:
        current, sides, shared = self.current, list[RangeSides](), list[SharedRanges]()
        start = Cut(current.source_bound, current.target_key)

        def opened() -> Sides:
            end = None
            if sharing := self._share(comparison):
                shared.append(sharing)
                stack.enter_context(sharing.under_way(self._moved.is_set))
                end = sharing.start
            sides.append(RangeSides(*self._sides(comparison), start, end))
            return sides[0]

        with ExitStack() as stack:
            verdict = self._verdict(comparison, opened)
        others = sum(each.rows_read for each in shared)
        self._moved.wait(self._connections.source.seconds_owed_for(others) if others else 0)
        self._discount(verdict.rows + others)
        if verdict.problem or (bound := sides[0].chunk.upper) is None:
            return self._last(replace(verdict, surplus=0))
        end = Cut(bound, "" if sides[0].last_key is None else packed(sides[0].last_key))
        if shared and verdict.passed:
            end, rows = shared[0].equal()
            verdict = replace(verdict, rows=verdict.rows + rows)
        return Outcome(verdict, replace(current, source_bound=end.bound, target_key=end.key))

    def _share(self, comparison: Comparison) -> SharedRanges | None:
        assert self._layout is not None
        helpers, source = self._helpers, self._connections.source
        takers = helpers.present[: source.copy_connections - 1]
        if not (takers and helpers.can_read(source)):
            return None
        found = cuts_after(Sides(*self._sides(comparison)), self.current.source_bound)
        cuts = list(islice(found, len(takers) + 1))
        task = helpers.about(self.task.mapping, self._state, source) | {"layout": schema_json(self._layout)}
        return SharedRanges(helpers, takers, task, cuts) if len(cuts) > 1 else None

    def _last(self, verdict: Verdict) -> Outcome:
        task = self.task
        if verdict.unreadable:
            rows = self._state.counters.rows
            return Outcome(verdict, empties=rows >= LARGE_ROWS and not self._source_has(rows // 2))
        if verdict.differences:
            rows = verdict.target_rows
            return Outcome(verdict, empties=rows >= LARGE_ROWS and 2 * verdict.surplus > rows)
        sink = self._connections.fork_of(task.cache.sink)
        if self._leads and (orphans := orphan_rows_verdict(task.mapping, task.id, sink)):
            others = orphans.rows >= LARGE_ROWS and orphans.rows > task.table_rows
            return Outcome(orphans, empties=others)
        return Outcome(verdict)

    def _verdict(self, comparison: Comparison, sides: Callable[[], Sides]) -> Verdict:
        blank, connections = Verdict(self.task.mapping, self.task.id), self._connections
        return task_verdict(blank, comparison, connections.source, sides, connections.digests, self)

    def _sides(self, comparison: Comparison) -> tuple[Comparison, Source, TableReader, SinkReader]:
        connections = self._connections
        target = SinkReader(connections.fork_of(self.task.cache.sink))
        return comparison, connections.source, connections.reader, target

    def _source_has(self, count: int) -> bool:
        """Whether a new copy would bring so many rows."""
        source, table = self._connections.source, self.task.mapping.table
        with suppress(TableError), closing(source.reader()) as reader:
            schema = source.describe(table)
            for rows in reader.read(table, schema, Chunk(0, None, None)) if schema else ():
                if (count := count - len(rows)) <= 0:
                    return True
            return False
        return True  # then the copy fails too, and says why

    def _rest(self, rows: int) -> None:
        self._discount(rows)
        self._wait(lambda: self.hurried or not self._budget.is_spent(time.monotonic()))
        self._yield_to_stream()

    def _yield_to_stream(self) -> None:
        """Waits until the sync is close behind its source."""
        near = _NEAR_SECONDS + self.task.mapping.settings.flush_seconds
        while not self.hurried:
            began = time.monotonic()
            self.catches_up()
            if time.monotonic() - began < near:
                return

    def _discount(self, rows: int) -> None:
        """Waiting for the source's rate limit is no work."""
        if limit := self._connections.source.rows_per_second:
            self._resumed_at = min(self._resumed_at + rows / limit, time.monotonic())

    def _wait(self, until: Callable[[], bool]) -> None:
        self._charge()
        while self.checkpoint() and not until():
            self.is_waiting = True
            self._moved.wait(_POLL_SECONDS)
        self.is_waiting, self._resumed_at = False, time.monotonic()

    def _charge(self) -> None:
        now = time.monotonic()
        self._budget.spend(now - self._resumed_at, now)
        self.seconds, self._resumed_at = self.seconds + now - self._resumed_at, now


def is_comparable(task: TableTask) -> bool:
    state = task.cache.states.get(task.id)
    return bool(
        state and state.is_streaming and not (state.delay or task.is_lent or task.id in task.cache.in_doubt)
    )


def _shape(task: TableTask) -> object:
    if not is_comparable(task):
        return None
    state = task.state
    return state.snapshot_id, state.source_schema, state.published, task.table.layout
