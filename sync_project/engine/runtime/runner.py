"""Runs a sync: gets the lease, or helps its holder and has that do the work, and rides out outages of the targets."""

import os
import socket
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace

from sync_project.engine.rules.unmatched import has_patterns, new_patterns, stored_tasks, unmatched_patterns
from sync_project.engine.runtime.helper import helping
from sync_project.engine.runtime.overview import listed_sources, read_overview
from sync_project.engine.runtime.requests import Request, RequestQueue
from sync_project.engine.runtime.supervisor import OUTAGE_PATIENCE_SECONDS, pause_after
from sync_project.engine.runtime.worker import Worker
from sync_project.engine.tasks.ids import lease_id, lease_order, missing_database
from sync_project.interfaces.plan import SyncPlan, TargetEndpoint
from sync_project.interfaces.reports import Goal, Observer, TableStatus
from sync_project.interfaces.sink import Sink, as_mirror
from sync_project.model.errors import DiskFullError, SyncError, TargetInUseError, TargetUnavailableError

# A run that ends when idle is started again by a sensor. Dagster can prune a run's records only once it has ended.
LONGEST_RUN_SECONDS = 86_400.0
_POLL_SECONDS = 0.2
_WELL_SECONDS = 10
_ROOMY_SECONDS = 3600
_LONGEST_WAIT_FOR_ROOM_SECONDS = 300


def run_sync(plan: SyncPlan, goal: Goal, observer: Observer, stop: threading.Event) -> list[TableStatus]:
    """Returns the statuses of the goal's mappings, among which a parked one has failed. Raises SyncError."""
    return _Run(plan, goal, observer, stop).to_the_end()


class _Run:
    def __init__(self, plan: SyncPlan, goal: Goal, observer: Observer, stop: threading.Event) -> None:
        self._plan, self._observer, self._stop = plan, observer, stop
        self._goal = replace(goal, holder=goal.holder or f"process {os.getpid()} on {socket.gethostname()}")
        self._request = None if goal.follow else Request(goal)
        self._connected_at: float | None = None
        idle = float("inf") if goal.idle_seconds is None else goal.idle_seconds
        self._ends_at = time.monotonic() + max(LONGEST_RUN_SECONDS, idle)

    def to_the_end(self) -> list[TableStatus]:
        failures, down_since, said = 0, time.monotonic(), ""
        patience = (self._goal.idle_seconds or float("inf")) if self._goal.follow else OUTAGE_PATIENCE_SECONDS
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                return self._attempt()
            except TargetUnavailableError as error:
                self._observer.interrupted()
                now = time.monotonic()
                lasted = now - self._connected_at if self._connected_at and self._connected_at > began else 0
                if self._was_well(error, lasted):
                    failures = 0
                down_since = down_since if failures else now
                gives_up = now - down_since > patience or not (self._goal.follow or self._connected_at)
                if gives_up and not isinstance(error, TargetInUseError):
                    raise
                if not failures or error.cause != said:
                    self._observer.notice(f"{error.cause} Trying again.")
                # A snapshot that starts over each time must not keep the source busy for nothing.
                wasted = lasted if failures and isinstance(error, DiskFullError) else 0
                said, failures = error.cause, failures + 1
                self._pause(max(pause_after(failures), min(wasted, _LONGEST_WAIT_FOR_ROOM_SECONDS)))
        return []

    def _was_well(self, error: TargetUnavailableError, lasted: float) -> bool:
        """Whether this is a new outage. A write may take long to fill the disk again, and be no progress."""
        if isinstance(error, DiskFullError):
            return self._goal.follow and lasted > _ROOMY_SECONDS
        return lasted > _WELL_SECONDS

    def _attempt(self) -> list[TableStatus]:
        with ExitStack() as stack:
            endpoints = lease_order(self._plan)
            targets = {endpoint: stack.enter_context(closing(endpoint.connect())) for endpoint in endpoints}
            self._prepare(targets)
            self._connected_at = time.monotonic()
            first, *others = targets.values()
            queue = RequestQueue(first, lease_id(self._plan))
            helped = [endpoint for endpoint, sink in targets.items() if sink.capabilities.takes_helpers]
            if not self._acquire(first, queue if self._request else None, helped):
                return self._statuses()
            if not all(self._acquire(target, None, ()) for target in others):
                return []
            self._check_patterns(targets)
            if self._request:
                self._request.ends.clear()
            worker = Worker(
                self._plan, targets, queue, self._goal, self._request, self._observer, self._ends_at
            )
            return worker.run(self._stop)

    def _prepare(self, targets: Mapping[TargetEndpoint, Sink]) -> None:
        for endpoint, target in targets.items():
            if not target.exists():
                if error := missing_database(endpoint, self._plan):
                    raise error
                as_mirror(target).create_database()

    def _check_patterns(self, targets: Mapping[TargetEndpoint, Sink]) -> None:
        plan = self._plan
        if not has_patterns(plan):
            return
        stored = {task.id: task for each in targets.items() for task in stored_tasks(plan, *each)}
        if new_patterns(plan, stored):
            with listed_sources(plan) as sources:
                for error in (
                    *sources.problems,
                    *unmatched_patterns(plan, sources.connected, sources.listings, stored),
                ):
                    raise error

    def _acquire(self, sink: Sink, queue: RequestQueue | None, helped: Collection[TargetEndpoint]) -> bool:
        """False if the lease is no longer needed: its holder has answered our request, or the wait was called off."""
        lease, outcome, said, idle_for = lease_id(self._plan), None, False, None
        with ExitStack() as stack:
            while not sink.lease.acquire(lease, self._goal.holder):
                if not said and (holder := sink.lease.holder(lease)):
                    self._observer.notice(f"Waiting for the worker that runs this sync: {holder.name}.")
                    said = True
                if queue and outcome is None:
                    outcome = stack.enter_context(queue.submitted(self._goal))
                idle_for = idle_for or stack.enter_context(
                    helping(self._plan, self._goal.holder, helped, self._observer)
                )
                self._pause(_POLL_SECONDS)
                is_idle = idle_for() > (self._goal.idle_seconds or float("inf"))
                error = outcome() if outcome else None
                if error:
                    raise SyncError(error)
                if error is not None or self._stop.is_set() or is_idle:
                    return False
            return True

    def _statuses(self) -> list[TableStatus]:
        if self._request is None or self._stop.is_set():
            return []
        with listed_sources(self._plan) as sources:
            overview = read_overview(self._plan, sources)
        statuses = [task.status for task in overview.tasks]
        if sources.problems and not self._goal.is_met_by(each.mapping for each in statuses):
            raise sources.problems[0]
        return [each for each in statuses if self._goal.includes(each.mapping)]

    def _pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not self._stop.wait(min(left, _POLL_SECONDS)):
            self._observer.tick()
