"""The state of a target's units, as someone who does not hold the lease can follow it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sync_project.engine.demands import request_body
from sync_project.engine.roster import home
from sync_project.model.changes import Position
from sync_project.model.errors import SyncError
from sync_project.model.plan import Feed
from sync_project.model.reports import Goal, Selection
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.source import Source
from sync_project.model.state import StoredState, UnitState
from sync_project.model.target import BaseTarget

_FRESH_SECONDS = 5
_POLL_SECONDS = 0.1
_STALL_SECONDS = 300


class StalledError(Exception):
    """The sync is running, and its checkpoint does not move."""


class MovedError(Exception):
    """The unit was copied again or changed its columns."""


class Standings:
    """A table's state is loaded with that of all its shards, so it is kept for a while.

    `desk` is the target that has the requests of the sync whose `lease` this is. `run` catches up with no worker.
    """

    def __init__(
        self, target: BaseTarget, desk: BaseTarget, lease: str, run: Callable[[Goal], object] | None
    ) -> None:
        self._target, self._desk, self._lease, self.run = target, desk, lease, run
        self._loaded: tuple[TableName, float, StoredState] | None = None

    def is_running(self) -> bool:
        return self._target.lease.holder(self._lease) is not None

    def can_catch_up(self) -> bool:
        return self.run is not None or self.is_running()

    @contextmanager
    def request(self, goal: Goal) -> Iterator[Callable[[], bool]]:
        """Gives what tells whether the lease holder has answered."""
        requests = self._desk.requests
        request = requests.submit(self._lease, request_body(goal))
        try:
            yield lambda: requests.outcome(request) is not None
        finally:
            with suppress(SyncError):
                requests.withdraw(request)

    def stored(self, table: TableName, seconds: float) -> StoredState:
        if self._loaded is None or self._loaded[0] != table or time.monotonic() - self._loaded[1] >= seconds:
            self._loaded = table, time.monotonic(), self._target.state.load({table})
        return self._loaded[2]


class Standing:
    """One unit, as it was when this was made."""

    def __init__(self, standings: Standings, feed: Feed, unit: str, source: Source, *, fresh: bool) -> None:
        self._standings, self._unit, self._source, self._home = standings, unit, source, home(feed, unit)
        self._goal = Goal(only=frozenset({Selection.of(feed)}))
        self._poll_seconds = max(_POLL_SECONDS, feed.settings.pace.poll_seconds / 5)
        stored = standings.stored(self._home, 0 if fresh else _FRESH_SECONDS)
        self.state: UnitState | None = stored.units.get(unit)
        self.layout: TableSchema | None = table.layout if (table := stored.tables.get(self._home)) else None
        self._shape = self._shape_in(stored)

    def checkpoint(self, seconds: float = _FRESH_SECONDS) -> Position | None:
        stored = self._standings.stored(self._home, seconds)
        if self._shape_in(stored) != self._shape:
            raise MovedError
        state = stored.units.get(self._unit)
        text = stored.checkpoints.get(state.checkpoint or "") if state else None
        return self._source.load_position(text) if text else None

    def catches_up(self) -> bool:
        """Has a running sync apply all that is committed now. False if there is none."""
        if self._standings.run:
            self._standings.run(self._goal)
            return self.checkpoint(0) is not None
        if not self._standings.is_running():
            return False
        last, moved_at = None, time.monotonic()
        with self._standings.request(self._goal) as is_answered:
            while not is_answered():
                if not self._standings.is_running():
                    return False
                if (now := self.checkpoint()) != last:
                    last, moved_at = now, time.monotonic()
                if time.monotonic() - moved_at > _STALL_SECONDS:
                    raise StalledError
                time.sleep(self._poll_seconds)
        return self.checkpoint(0) is not None

    def _shape_in(self, stored: StoredState) -> object:
        state, table = stored.units.get(self._unit), stored.tables.get(self._home)
        return state and (state.phase, state.generation, state.source_schema, state.published, table)
