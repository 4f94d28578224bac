"""Keeps one table's trouble from holding up the others.

The worker's own thread is the main lane, in which tables move in step. A task that is delayed leaves it, and its
table is lent to a side lane until it has caught up.
"""

import queue
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from sync_project.engine.runtime.side_lane import SideLane
from sync_project.engine.state.lifecycle import CatchingUp, Delay, Obstacle, Streaming
from sync_project.engine.tasks.groups import with_dependents
from sync_project.engine.tasks.task import TableTask, by_cache
from sync_project.interfaces.reports import Observer, TableStatus

_MOST_LANES = 4
_RECALL_SECONDS = 2
_LOCK_PAUSE_SECONDS = 1
_RETURN_PAUSE_SECONDS = 1
_LONGEST_LOAN_SECONDS = 300  # The source keeps its log from where a table was lent.


class Lanes:
    """`returns` counts the lanes that have ended."""

    def __init__(self, observer: Observer, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._relay = _Relay(observer)
        self._lanes: list[SideLane] = []
        self._ended_at: dict[str, float] = {}
        self._returned_at = float("-inf")
        self.returns = 0

    @property
    def are_busy(self) -> bool:
        return bool(self._lanes)

    def left_lane_at(self, task: TableTask) -> float:
        return self._ended_at.get(task.handle, 0.0)

    def collect(self) -> bool:
        """Takes back the tables of the lanes that have ended. True if there were any.

        Tables that rejoin restart the main lane's reader, which needs time in between to get anywhere.
        """
        rested = time.monotonic() - self._returned_at > _RETURN_PAUSE_SECONDS
        ended = [lane for lane in self._lanes if lane.has_ended and (rested or lane.error)]
        self._relay.pass_on()
        for lane in ended:
            self._lanes.remove(lane)
            if lane.error:
                raise lane.error
            for cache, homes in lane.homes.items():
                cache.load(homes)
                cache.has_unpruned = True
            self._ended_at |= dict.fromkeys((task.handle for task in lane.lent), time.time())
            self.returns += 1
            self._returned_at = time.monotonic()
        return bool(ended)

    def dispatch(self, tasks: Collection[TableTask], wanted: Callable[[TableTask], bool]) -> None:
        """For the tasks of one source. Lanes are recalled for tasks that wait, or that the main one has `wanted`."""
        waiting = [task for task in tasks if task.state.delay and _is_moving(task) and not task.is_lent]
        waiting.sort(key=lambda task: (self.left_lane_at(task), not _is_blocked(task)))
        is_crowded = bool(waiting) and not self._has_room
        for lane in self._lanes:
            is_needed = is_crowded or any(map(wanted, lane.lent))
            if time.monotonic() - lane.began_at > (_RECALL_SECONDS if is_needed else _LONGEST_LOAN_SECONDS):
                lane.recalled = True
        leaving = with_dependents(waiting, tasks) if waiting else []
        all_have_left = all(task.state.delay or task.is_lent for task in leaving if _is_moving(task))
        while waiting and (self._has_room or not all_have_left):
            delay = waiting[0].state.delay
            assert delay is not None
            group = self._group([task for task in waiting if task.state.delay == delay], tasks)
            waiting = [task for task in waiting if task not in group]
            if self._has_room and self._is_due(group):
                self._start(list(group))

    def hurry(self, includes: Callable[[TableTask], bool]) -> None:
        for lane in self._lanes:
            lane.hurried = lane.hurried or any(map(includes, lane.lent))

    def close(self) -> None:
        for lane in self._lanes:
            lane.stop()
        self._relay.pass_on()

    @property
    def _has_room(self) -> bool:
        return sum(not lane.has_ended for lane in self._lanes) < _MOST_LANES

    def _group(self, delayed: list[TableTask], tasks: Collection[TableTask]) -> dict[TableTask, None]:
        """The delayed tasks and those that depend on them, which are given the same delay."""
        group = dict.fromkeys(with_dependents(delayed, tasks))
        moving = [task for task in group if _is_moving(task) and not task.is_lent]
        delay = _worst_delay(moving)
        for cache, own in by_cache(task for task in moving if task.state.delay != delay).items():
            with cache.transaction():
                for task in own:
                    task.delay(delay.obstacle, delay.reason)
        return group

    def _is_due(self, group: Collection[TableTask]) -> bool:
        if any(task.is_lent or task.id in task.cache.in_doubt for task in group):
            return False
        blocked = [task for task in group if _is_blocked(task) and _is_moving(task)]
        return all(time.time() - self.left_lane_at(task) > _LOCK_PAUSE_SECONDS for task in blocked)

    def _start(self, group: list[TableTask]) -> None:
        delay = _worst_delay([task for task in group if _is_moving(task)])
        for cache, own in by_cache(group).items():
            cache.lend({task.state.target_table for task in own})
        self._lanes.append(SideLane(group, delay, self._relay, self._wake))


def _is_moving(task: TableTask) -> bool:
    return isinstance(task.state.lifecycle.state, Streaming | CatchingUp)


def _is_blocked(task: TableTask) -> bool:
    return task.state.delay is not None and task.state.delay.obstacle is Obstacle.LOCK


def _worst_delay(tasks: Iterable[TableTask]) -> Delay:
    order = [Obstacle.LOCK, Obstacle.WORK, Obstacle.SLOWNESS, Obstacle.LOG]
    delays = [delay for task in tasks if (delay := task.state.delay)]
    return min(delays, key=lambda delay: (order.index(delay.obstacle), -delay.since))


class _Relay(Observer):
    """Keeps what side lanes tell, since the real observer is called only on the main thread."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def published(self, status: TableStatus) -> None:
        self._calls.put(partial(self._observer.published, status))

    def applied(self, status: TableStatus) -> None:
        self._calls.put(partial(self._observer.applied, status))

    def happened(self, status: TableStatus, event: str) -> None:
        self._calls.put(partial(self._observer.happened, status, event))

    def parked(self, status: TableStatus) -> None:
        self._calls.put(partial(self._observer.parked, status))

    def pass_on(self) -> None:
        while not self._calls.empty():
            self._calls.get()()
