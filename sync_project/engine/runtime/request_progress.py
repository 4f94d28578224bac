"""How far one source's tasks are with a request."""

import time
from collections.abc import Collection

from sync_project.engine.audit.auditor import Auditor
from sync_project.engine.audit.schedule import is_owed
from sync_project.engine.runtime.assigner import Assigner
from sync_project.engine.runtime.requests import Request
from sync_project.engine.state.lifecycle import Obstacle
from sync_project.engine.tasks.task import TableTask, positions_of
from sync_project.interfaces.plan import SourceEndpoint
from sync_project.model.errors import SyncError
from sync_project.model.status import Phase

_CLAIM_PATIENCE_SECONDS = 30
LOCK_PATIENCE_SECONDS = 120


class RequestProgress:
    """A request first catches up with the log, and then waits for the doubts that are open at that moment."""

    def __init__(self, endpoint: SourceEndpoint, assigner: Assigner, auditor: Auditor) -> None:
        self._endpoint, self._assigner, self._auditor = endpoint, assigner, auditor

    @property
    def _tasks(self) -> Collection[TableTask]:
        return self._assigner.tasks.values()

    def note_doubts(self, request: Request) -> None:
        if request.goal.settles and self._endpoint not in request.audits and self._has_caught_up(request):
            own = (task for task in self._tasks if request.goal.includes(task.mapping))
            request.audits[self._endpoint] = {task.handle: task.state.audit for task in own}

    def satisfies(self, request: Request, *, with_share: bool) -> bool:
        """A run's own request also waits for its share of the rolling comparison."""
        if not self._has_caught_up(request):
            return False
        if not request.goal.settles:
            return True
        busy = with_share and (self._auditor.has_work or self._auditor.is_busy)
        return self._endpoint in request.audits and not (
            busy or self.owed(request) or self._auditor.is_mending
        )

    def blockage(self, request: Request) -> SyncError | None:
        """Why a request has failed that it `satisfies`, as when a lock has outlasted its patience."""
        audits = request.audits.get(self._endpoint, {})
        for task in (task for task in self._tasks if request.goal.includes(task.mapping)):
            if self._is_given_up(task, request):
                return SyncError(task.status.note, "It goes on with no new copy once the lock is released.")
            if task.handle in audits and task.state.is_streaming:
                name = task.mapping.target_table
                if is_owed(audits[task.handle], task.state.audit):
                    error = self._auditor.lasting_error(task, 0)
                    return SyncError(f"{name} may have missed a change, and could not be compared. {error}")
                if task.state.audit.is_held:
                    return SyncError(f"{name}: {task.state.audit.difference}")
        return None

    def _has_caught_up(self, request: Request) -> bool:
        if self._endpoint not in request.ends:
            return False
        patient = time.monotonic() - request.since < _CLAIM_PATIENCE_SECONDS
        if patient and any(map(request.goal.includes, self._assigner.elsewhere)):
            return False
        if any(task.id in task.cache.in_doubt and not task.is_lent for task in self._tasks):
            return False
        if any(map(request.goal.includes, self._assigner.deferred)):
            return False
        awaited = (
            t for t in self._tasks if request.goal.includes(t.mapping) and not self._is_given_up(t, request)
        )
        unfinished = any(
            task.state.phase is Phase.COPYING
            or task.state.delay
            or task.is_lent
            or (request.goal.copy_again and task.handle not in request.renewed)
            for task in awaited
        )
        return (
            not unfinished
            and (not self._has_repair(request) or bool(self.blockage(request)))
            and self.has_reached(request)
        )

    def owed(self, request: Request) -> list[TableTask]:
        """The tasks whose comparison the request is waiting for."""
        audits = request.audits.get(self._endpoint, {})
        return [
            task
            for task in self._tasks
            if task.handle in audits and task.state.is_streaming
            if is_owed(audits[task.handle], task.state.audit) and not self._is_given_up(task, request)
            if not self._auditor.lasting_error(task, LOCK_PATIENCE_SECONDS)
        ]

    def has_reached(self, request: Request) -> bool:
        end = request.ends[self._endpoint]
        return all(
            each.covers(end)
            for each in positions_of(
                t for t in self._tasks if t.state.is_streaming and not (t.state.delay or t.is_lent)
            )
        )

    def _is_given_up(self, task: TableTask, request: Request) -> bool:
        delay = task.state.delay
        if delay is None or delay.obstacle is not Obstacle.LOCK:
            return False
        return min(time.time() - delay.since, time.monotonic() - request.since) > LOCK_PATIENCE_SECONDS

    def _has_repair(self, request: Request) -> bool:
        return bool(request.goal.repair) and self._endpoint not in request.repaired

    def can_repair(self, request: Request) -> bool:
        tasks = (task for task in self._tasks if request.goal.includes(task.mapping))
        return (
            self._has_repair(request)
            and self.has_reached(request)
            and not any(t.state.delay or t.is_lent for t in tasks)
        )
