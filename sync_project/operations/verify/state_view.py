"""The state of a target's tasks, as someone who does not hold the lease can follow it."""

import time
from collections.abc import Callable

from sync_project.engine.compare.examination import MovedError
from sync_project.engine.runtime.requests import RequestQueue
from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import StoredState, TaskState
from sync_project.engine.tasks.ids import home
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import Goal, Selection
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.changes import Position
from sync_project.model.schema import TableName, TableSchema

_FRESH_SECONDS = 5
_POLL_SECONDS = 0.1
_STALL_SECONDS = 300


class StalledError(Exception):
    """The sync is running, and its checkpoint does not move."""


class StateView:
    """A table's state is loaded with that of all its shards, so it is kept for a while.

    `run` catches up with no worker.
    """

    def __init__(
        self, sink: Sink, queue: RequestQueue, lease: str, run: Callable[[Goal], object] | None
    ) -> None:
        self._sink, self.queue, self._lease, self.run = sink, queue, lease, run
        self._loaded: tuple[TableName, float, StoredState] | None = None

    def is_running(self) -> bool:
        return self._sink.lease.holder(self._lease) is not None

    def can_catch_up(self) -> bool:
        return self.run is not None or self.is_running()

    def stored(self, table: TableName, seconds: float) -> StoredState:
        if self._loaded is None or self._loaded[0] != table or time.monotonic() - self._loaded[1] >= seconds:
            self._loaded = table, time.monotonic(), StateStore(self._sink).load({table})
        return self._loaded[2]


class TaskView:
    """One task, as it was when this was made."""

    def __init__(
        self, view: StateView, mapping: TableMapping, task: str, source: Source, *, fresh: bool
    ) -> None:
        self._view, self._task, self._source, self._home = view, task, source, home(mapping, task)
        self._goal = Goal(only=frozenset({Selection.of(mapping)}), settles=False)
        self._poll_seconds = max(_POLL_SECONDS, mapping.settings.pace.poll_seconds / 5)
        stored = view.stored(self._home, 0 if fresh else _FRESH_SECONDS)
        self.state: TaskState | None = stored.tasks.get(task)
        self.layout: TableSchema | None = table.layout if (table := stored.tables.get(self._home)) else None
        self._shape = self._shape_in(stored)

    def checkpoint(self, seconds: float = _FRESH_SECONDS) -> Position | None:
        stored = self._view.stored(self._home, seconds)
        if self._shape_in(stored) != self._shape:
            raise MovedError
        text = stored.position(stored.tasks.get(self._task))
        return self._source.load_position(text) if text else None

    def catches_up(self) -> bool:
        """Has a running sync apply all that is committed now. False if there is none."""
        if self._view.run:
            self._view.run(self._goal)
            return self.checkpoint(0) is not None
        if not self._view.is_running():
            return False
        last, moved_at = None, time.monotonic()
        with self._view.queue.submitted(self._goal) as outcome:
            while outcome() is None:
                if not self._view.is_running():
                    return False
                if (now := self.checkpoint()) != last:
                    last, moved_at = now, time.monotonic()
                if time.monotonic() - moved_at > _STALL_SECONDS:
                    raise StalledError
                time.sleep(self._poll_seconds)
        return self.checkpoint(0) is not None

    def _shape_in(self, stored: StoredState) -> object:
        state, table = stored.tasks.get(self._task), stored.tables.get(self._home)
        return state and (state.phase, state.snapshot_id, state.source_schema, state.published, table)
