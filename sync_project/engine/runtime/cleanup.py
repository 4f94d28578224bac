"""Keeps a target's state from growing: drops what crashes, edits and deleted scripts have left there.

A pipeline sweeps the stages of the tasks that it has. This is for all the others.
"""

import secrets
import time
from contextlib import closing
from dataclasses import replace

from sync_project.engine.runtime.assigner import TargetDatabase
from sync_project.engine.state.cache import StateCache
from sync_project.engine.state.lifecycle import Lifecycle, Restarted, SnapshotSeen
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.stages import makers, named_tasks, needed_stages, possible_users, sweep_stages
from sync_project.interfaces.plan import SyncPlan, TargetEndpoint
from sync_project.interfaces.reports import Observer
from sync_project.model.errors import BusyError, SyncError
from sync_project.model.stages import task_of_stage

SWEEP_SECONDS = 3600.0
ABANDONED_SECONDS = 7 * 86_400.0
_RENEWAL_SECONDS = 86_400


class Cleanup:
    """With nothing to clear away, it lists the stages and writes nothing."""

    def __init__(
        self, plan: SyncPlan, endpoint: TargetEndpoint, target: TargetDatabase, observer: Observer
    ) -> None:
        self._plan, self._endpoint, self._observer = plan, endpoint, observer
        self._cache, self._tasks = target.cache, target.tasks
        self._swept_at: float | None = None

    def run(self, *, ending: bool = False) -> None:
        """Between transactions. It acts at the first call, then hourly, and at the end of a run."""
        hourly = self._swept_at is not None and time.monotonic() - self._swept_at > SWEEP_SECONDS
        due = hourly or self._swept_at is None
        try:
            if due:
                self._swept_at = time.monotonic()
                self._renew_snapshots()
                self._sweep()
            if hourly or ((due or ending) and self._cache.has_unpruned):
                self._cache.prune()
        except BusyError:  # another sync is at it
            pass
        except SyncError as error:  # no reason to stop syncing, and the next write will notice an outage
            self._observer.notice(f"Leftovers could not be cleared away. {error}")

    def _renew_snapshots(self) -> None:
        """So that a copy which takes days, or came from another script, does not look abandoned."""
        name, now = self._plan.name, time.time()
        for task in self._tasks.values():
            snapshot = task.state.snapshot
            if (
                snapshot
                and not task.is_lent
                and (snapshot.sync != name or now - snapshot.seen_at > _RENEWAL_SECONDS)
            ):
                task.apply(SnapshotSeen(name))

    def _sweep(self) -> None:
        cache, sink = self._cache, self._cache.sink
        # Stages are listed before the state is read, since each is entered there before it is made.
        stages = sink.stages() - needed_stages([task.state for task in self._tasks.values()])
        stages = {stage for stage in stages if task_of_stage(stage) not in self._tasks}
        if not stages:
            return
        homes = cache.store.homes()
        users = {maker: possible_users(maker, homes) for maker in makers(stages)}
        if orphans := {maker for maker, tables in users.items() if not tables}:
            sweep_stages(sink, orphans, ())
        tasks = cache.store.load(set().union(*users.values())).tasks.values()
        named = named_tasks(self._plan, self._endpoint, tasks)
        needed = needed_stages(
            [replace(u, lifecycle=Lifecycle()) if self._is_abandoned(u, named) else u for u in tasks]
        )
        users = {maker: users[maker] for maker in makers(stages - needed) - named - orphans}
        held = cache.tables.keys() - cache.lent
        ours = {maker for maker, tables in users.items() if tables <= held}
        self._drop([cache], ours, named)
        users = {maker: tables - held for maker, tables in users.items() if maker not in ours}
        if users:
            # Under a lease of its own, so that these tables are free again at once.
            with closing(self._endpoint.connect()) as sweeper:
                if sweeper.lease.acquire(secrets.token_hex(12), f"the cleanup of sync {self._plan.name}"):
                    borrowed = StateCache(sweeper)
                    taken = borrowed.claim(set().union(*users.values())).keys()
                    free = {maker for maker, tables in users.items() if not tables & taken}
                    self._drop([cache, borrowed], free, named)
                    borrowed.prune()
                    sweeper.lease.erase()

    def _drop(self, caches: list[StateCache], made_by: set[str], named: set[str]) -> None:
        """Between them the caches hold every table that could use these tasks' stages, so no other worker does."""
        if not made_by:
            return
        for cache in caches:
            states = [cache.states[id] for id in made_by if id in cache.states]
            if abandoned := [state for state in states if self._is_abandoned(state, named)]:
                with cache.transaction():
                    for state in abandoned:
                        cache.apply(state.id, Restarted())
        sweep_stages(caches[-1].sink, made_by, [state for cache in caches for state in cache.states.values()])

    def _is_abandoned(self, task: TaskState, named: set[str]) -> bool:
        """Another sync may only be paused, and would want its copy to go on."""
        snapshot = task.snapshot
        if snapshot is None or task.id in named:
            return False
        return snapshot.sync == self._plan.name or time.time() - snapshot.seen_at > ABANDONED_SECONDS
