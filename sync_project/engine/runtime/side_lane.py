"""A thread that takes some delayed tables past their obstacle, with connections and a state cache of its own."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from sync_project.engine.state.cache import StateCache
from sync_project.engine.state.lifecycle import CatchingUp, Delay, Obstacle, Rejoined, Streaming
from sync_project.engine.stream.streamer import Streamer
from sync_project.engine.tasks.task import TableTask, by_cache, positions_of
from sync_project.interfaces.reports import Observer
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.errors import SyncError, TargetUnavailableError
from sync_project.model.status import Phase

_IDLE_SECONDS = 0.05
_NEAR_SECONDS = 0.5
_CALM_SECONDS = 30
_NO_READER_PAUSE_SECONDS = 5


class SideLane:
    """It ends when its tasks have caught up, when one is delayed anew or leaves the stream, or when it is recalled.

    All that it has done is then in the target. `lent` are the main lane's tasks, whose state it never touches.
    """

    def __init__(
        self, lent: Sequence[TableTask], delay: Delay, observer: Observer, wake: Callable[[], None]
    ) -> None:
        self.lent, self.began_at = lent, time.monotonic()
        self.homes = {
            cache: {task.state.target_table for task in own} for cache, own in by_cache(lent).items()
        }
        self.hurried = self.recalled = self._stopped = False
        self.error: Exception | None = None
        self._delay, self._observer, self._wake = delay, observer, wake
        self._source = lent[0].source.fork()
        self._sinks: list[Sink] = []
        self._ready = threading.Event()
        self.has_ended = False
        self._thread = threading.Thread(target=self._run, name="lane", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """For the end of a run. What the lane was writing may or may not commit."""
        self._stopped = True
        self._ready.set()
        for sink in list(self._sinks):
            sink.interrupt()
        self._thread.join(1)

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                source = stack.enter_context(closing(self._source))
                tasks = self._own_tasks(stack, source)
                streamer = stack.enter_context(closing(Streamer(source, self._ready.set)))
                try:
                    rejoins = self._advance(streamer, source, tasks)
                except TargetUnavailableError:
                    raise
                except SyncError:
                    # The main lane deals with outages of the source, and with a log that is lost.
                    rejoins = True
                for cache, own in by_cache(tasks).items():
                    with cache.transaction():
                        for task in (
                            task for task in own if rejoins and task.state.checkpoint and task.state.delay
                        ):
                            task.apply(Rejoined())
        except Exception as error:
            self.error = error
        self.has_ended = True
        self._wake()

    def _own_tasks(self, stack: ExitStack, source: Source) -> list[TableTask]:
        tasks = []
        for main, lent in by_cache(self.lent).items():
            self._sinks.append(sink := stack.enter_context(closing(main.sink.fork())))
            cache, peers = StateCache(sink), dict[str, TableTask]()
            cache.load(self.homes[main])
            # Tasks of other sources stand still meanwhile, but they are still the script's.
            for each in (task for task in list(lent[0].peers.values()) if task.id in cache.states):
                peers[each.id] = TableTask(
                    each.id, each.mapping, cache, peers, source, self._observer, each.sync
                )
            tasks += [peers[task.id] for task in lent]
        return tasks

    def _advance(self, streamer: Streamer, source: Source, tasks: Sequence[TableTask]) -> bool:
        """Returns whether the tasks can rejoin the main lane."""
        copying = [task for task in tasks if task.state.phase is Phase.COPYING]
        moving = [task for task in tasks if isinstance(task.state.lifecycle.state, Streaming | CatchingUp)]
        publishes, lingers = (
            self._delay.obstacle is not Obstacle.LOG,
            self._delay.obstacle is Obstacle.SLOWNESS,
        )
        streamer.slow_at, streamer.hurry = time.monotonic(), True
        end, asked_at, has_moved = None, 0.0, False
        can_pause = False  # not while it reads a long transaction, which the next lane would begin again
        while not self._stopped and not (self.recalled and can_pause):
            self._ready.clear()
            if any(task.id in task.cache.in_doubt or not task.state.checkpoint for task in moving):
                return not streamer.has_delayed
            if streamer.has_delayed:
                return False
            streamer.arrange(moving, None)
            if publishes and streamer.publish(
                [task for task in copying if task.state.phase is Phase.COPYING]
            ):
                has_moved = can_pause = True
                continue
            if not (streamer.is_reading or source.has_spare_reader()):
                # The main lane has to read for these tasks, and each try at a lock takes its reader back.
                if self._delay.obstacle is Obstacle.LOCK and not has_moved:
                    self._ready.wait(_NO_READER_PAUSE_SECONDS)
                return True
            positions = positions_of(moving)
            can_pause = end is not None and all(position.covers(end) for position in positions)
            if end is None or can_pause:
                now = time.monotonic()
                calm = not lingers or self.hurried or now - streamer.slow_at > _CALM_SECONDS
                if can_pause and now - asked_at < _NEAR_SECONDS and calm:
                    return True
                end, asked_at = source.end_position(), time.monotonic()
            if streamer.read():
                has_moved = can_pause = True
            else:
                self._ready.wait(_IDLE_SECONDS)
        return False
