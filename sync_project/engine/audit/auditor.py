"""Runs the rolling comparison for one source's tasks. It is called on the worker's thread, and never waits."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, replace

from sync_project.engine.audit.conclusion import conclude
from sync_project.engine.audit.connections import Connections
from sync_project.engine.audit.schedule import Budget, due_at
from sync_project.engine.audit.turn import Turn, is_comparable
from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.examination import MovedError
from sync_project.engine.compare.repair import Repair
from sync_project.engine.sharing.helpers import Helpers
from sync_project.engine.state.lifecycle import Invalidated
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import Schedules, TargetEndpoint
from sync_project.interfaces.reports import Goal
from sync_project.model.errors import BusyError, SyncError

_BURST_SECONDS = 1.0
_LEAST_SHARE_SECONDS = 5.0
_LOOK_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 600
_WORTH_SHARING_RANGES = 10


@dataclass
class _Attempts:
    """At a task's present range. `error` has kept turns from ending since `failing_since`."""

    tries: int = 0
    served_at: float = 0.0
    retry_at: float = 0.0
    failing_since: float = 0.0
    error: SyncError | None = None


class Auditor:
    """A following run spreads its budget evenly. A run that ends does its share at once."""

    def __init__(
        self,
        schedules: Schedules,
        helpers: Mapping[TargetEndpoint, Helpers],
        mend: Callable[[TableTask, Repair], None],
        wake: Callable[[], None],
    ) -> None:
        self._schedules, self._settings, self._mend, self._wake = schedules, schedules.audit, mend, wake
        self._helpers, self._began_at = helpers, time.time()
        self._long_passes: set[TableTask] = set()
        self._budget: Budget | None = None
        self._turn: Turn | None = None
        self._connections: Connections | None = None
        self._repairs: list[tuple[TableTask, Repair]] = []
        self._attempts: dict[str, _Attempts] = defaultdict(_Attempts)
        self._look_at, self._takes_oldest = 0.0, False
        self.has_work = False

    @property
    def is_busy(self) -> bool:
        return self._turn is not None or bool(self._repairs)

    @property
    def is_mending(self) -> bool:
        return bool(self._repairs)

    @property
    def is_comparing_whole(self) -> bool:
        """Such a turn cannot be resumed."""
        return self._turn is not None and self._turn.is_whole

    @property
    def awaits_stream(self) -> bool:
        return self._turn is not None and self._turn.is_waiting

    @property
    def shared_targets(self) -> set[TargetEndpoint]:
        """Those with a pass that has ranges left for a helper."""
        return {task.mapping.target for task in self._long_passes if self.has_work and is_comparable(task)}

    def lasting_error(self, task: TableTask, seconds: float) -> SyncError | None:
        attempts = self._attempts[task.handle]
        return attempts.error if time.monotonic() - attempts.failing_since > seconds else None

    def step(self, tasks: Collection[TableTask], goal: Goal | None, owed: Collection[TableTask]) -> bool:
        """Compares the tasks of the goal that are due. Someone is waiting for those `owed`. True if it did anything."""
        if turn := self._turn:
            is_current = turn.follow()
            turn.hurried = bool(owed) or not (goal and goal.follow)
            if not turn.result.done():
                return False
            self._turn, self._look_at = None, 0.0
            self._collect(turn, is_current)
        elif self._repairs:
            self._repair(*self._repairs.pop(0))
        elif task := self._next(tasks, goal, owed):
            self._start(task, is_owed=task in owed, hurried=bool(owed) or not (goal and goal.follow))
        else:
            return False
        return True

    def close(self) -> None:
        turn, connections, self._connections = self._turn, self._connections, None
        if turn and connections:
            turn.cancel()
            turn.result.add_done_callback(lambda _: connections.close())
            wait([turn.result], 1)
        elif connections:
            connections.close()

    def _next(
        self, tasks: Collection[TableTask], goal: Goal | None, owed: Collection[TableTask]
    ) -> TableTask | None:
        now = time.monotonic()
        if not (goal or owed) or (now < self._look_at and goal and goal.follow and not owed):
            return None
        self._look_at = now + _LOOK_SECONDS
        budget = self._budget = self._budget or self._new_budget(tasks, goal)
        due = [task for task in owed if is_comparable(task)]
        if due and goal and goal.follow:
            budget.forgive(now)
        hurried, due = bool(due), due or (self._due(tasks, goal) if goal else [])
        due = [task for task in due if self._attempts[task.handle].retry_at <= now]
        resting = not hurried and budget.is_spent(now)
        self.has_work = bool(due) and not (resting and goal and not goal.follow)
        if not self.has_work:
            self.close()
        if resting or not due:
            return None
        # Turns alternate, so that neither a huge table nor many doubted ones keep the others waiting.
        self._takes_oldest = not self._takes_oldest
        if self._takes_oldest:
            return min(due, key=lambda task: task.state.audit.covered_at)
        return min(due, key=lambda task: self._attempts[task.handle].served_at)

    def _due(self, tasks: Collection[TableTask], goal: Goal) -> list[TableTask]:
        """A run that ends takes on what cannot wait for the next, but no table twice."""
        horizon = time.time() if goal.follow else self._began_at + self._seconds_to_next_run()
        return [
            task
            for task in tasks
            if is_comparable(task) and goal.includes(task.mapping)
            if due_at(audit := task.state.audit, self._settings) <= horizon
            if goal.follow or audit.needs_recheck or audit.current or audit.covered_at < self._began_at
        ]

    def _new_budget(self, tasks: Collection[TableTask], goal: Goal | None) -> Budget:
        credit, share = _BURST_SECONDS, self._settings.budget
        if not (goal and goal.follow):
            audits = [task.state.audit for task in tasks]
            times = [
                max(a.covered_at, a.compared_at, a.current.worked_at if a.current else 0) for a in audits
            ]
            idle = min(self._began_at - max(times, default=0), self._settings.interval or 0)
            credit = max(share * (self._seconds_to_next_run() or idle), _LEAST_SHARE_SECONDS)
        return Budget(share, credit, time.monotonic())

    def _seconds_to_next_run(self) -> float:
        schedules = self._schedules
        return schedules.next_materialization(self._began_at) - self._began_at if schedules.materialize else 0

    def _start(self, task: TableTask, *, is_owed: bool, hurried: bool) -> None:
        assert self._budget is not None
        audit, attempts = task.state.audit, self._attempts[task.handle]
        if audit.current is None or (is_owed and audit.doubt and not audit.current.doubt):
            audit, attempts.tries = audit.begun(time.time()), 0
        assert audit.current is not None
        if audit.current.doubt:  # a doubt that comes from now on needs a pass of its own
            task.cache.put_audit(task.id, audit)
        attempts.served_at = time.monotonic()
        self._connections = self._connections or Connections(task.source)
        helpers = self._helpers[task.mapping.target]
        self._turn = Turn(
            task, audit.current, self._connections, helpers, self._budget, self._wake, hurried=hurried
        )

    def _collect(self, turn: Turn, is_current: bool) -> None:
        task, attempts, now = turn.task, self._attempts[turn.task.handle], time.time()
        self._long_passes.discard(task)
        try:
            outcome = turn.result.result()
        except (MovedError, SyncError) as error:
            self._connections = None
            if is_current and isinstance(error, SyncError):
                self._fail(task, error)
            return
        if outcome.verdict.unreadable or (outcome.onward and outcome.onward.whole):
            self.close()  # a read may have broken off
        stored = task.state.audit.current if is_current else None
        if not is_current or (stored and stored.began_at > turn.current.began_at):
            return  # the task has changed, or another pass has taken this one's place
        findings = replace(turn.current.findings, seconds=turn.current.findings.seconds + turn.seconds)
        audit = replace(task.state.audit, current=replace(turn.current, findings=findings, worked_at=now))
        if outcome.onward:
            outcome = replace(outcome, onward=replace(outcome.onward, worked_at=now))
        conclusion = conclude(audit, outcome, attempts.tries, self._settings, now)
        onward = conclusion.audit.current
        if onward and not onward.whole and self._helpers[task.mapping.target].can_read(task.source):
            rows_left = task.state.counters.rows - onward.findings.rows
            if rows_left > _WORTH_SHARING_RANGES * task.mapping.settings.chunk_rows:
                self._long_passes.add(task)
        attempts.tries = attempts.tries + 1 if conclusion.again else 0
        attempts.error = attempts.error if conclusion.repairs else None
        self._repairs = [(task, repair) for repair in conclusion.repairs]
        with task.cache.transaction():
            task.cache.put_audit(task.id, conclusion.audit)
            if conclusion.event:
                task.report(conclusion.event)
            doubt = turn.current.doubt
            if doubt and not conclusion.audit.current and self._must_copy(task):
                rest = task.state.lifecycle.interruption.work / self._settings.budget
                task.cache.put_audit(task.id, replace(conclusion.audit, settled_at=now + rest))
                task.apply(Invalidated(f"{doubt.reason}, and not all of it can be compared"))

    def _must_copy(self, task: TableTask) -> bool:
        assert task.table.layout is not None
        misses_changes = Comparison(task.mapping, task.state, task.table.layout).misses_changes
        return misses_changes and self._settings.repairs and not task.state.audit.is_held

    def _repair(self, task: TableTask, repair: Repair) -> None:
        """A repair that was held up is not one that did not help, so it costs no try."""
        attempts = self._attempts[task.handle]
        try:
            if is_comparable(task):
                self._mend(task, repair)
            if delay := task.state.delay:
                raise BusyError(delay.reason)
        except BusyError as error:
            self._repairs, attempts.tries = [], 1
            self._fail(task, error)

    def _fail(self, task: TableTask, error: SyncError) -> None:
        attempts, now = self._attempts[task.handle], time.monotonic()
        if str(error) != str(attempts.error):
            task.observer.notice(f"{task.mapping.target_table} cannot be compared now. {error}")
        attempts.failing_since = attempts.failing_since if attempts.error else now
        pause = min(1 + (now - attempts.failing_since) / 4, _LONGEST_RETRY_SECONDS)
        attempts.error, attempts.retry_at = error, now + pause
