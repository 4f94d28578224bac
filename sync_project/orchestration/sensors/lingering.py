"""Lets a tick with nothing to do wait for a change, since Dagster's next tick is five seconds away."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import cache, partial

import dagster as dg

from sync_project.interfaces.reports import SyncStatus
from sync_project.model.errors import SyncError
from sync_project.operations.status import watching_logs
from sync_project.orchestration import internals
from sync_project.orchestration.background import in_background
from sync_project.startup import UP_THREADS, is_under_up

TICK_SECONDS = 4.25  # a tick that is still under way at the daemon's next round misses that round
_LOOK_SECONDS = 0.2


class Lingering:
    """For one tick. It waits only under `up`, where it keeps no sensor of others from its turn."""

    def __init__(self, context: dg.SensorEvaluationContext, name: str) -> None:
        self._context, self._name = context, name
        self._deadline = time.monotonic() + TICK_SECONDS

    def until_news(self, status: SyncStatus, following_run: str | None) -> bool:
        """True as soon as the run has ended or, with none, a source has moved. False if the time is up."""
        is_idle = status.checkpoints and not (status.holder or status.work or status.problems)
        if not (is_under_up() and (following_run or is_idle)) or time.monotonic() > self._deadline:
            return False
        places = _places(internals.sensor_threads(self._context.instance))
        if not places.acquire(blocking=False):
            return False
        try:
            if following_run:
                return self._until(partial(self._has_ended, following_run))
            moved = in_background(partial(self._until_moved, status))
            return bool(wait([moved], self._deadline - time.monotonic()).done and moved.result())
        finally:
            places.release()

    @property
    def is_paused(self) -> bool:
        """Dagster would launch the run of a sensor that was stopped during its tick."""
        return internals.is_stopped(self._context, self._name)

    def _has_ended(self, run_id: str) -> bool:
        run = self._context.instance.get_run_by_id(run_id)
        return run is None or run.is_finished

    def _until_moved(self, status: SyncStatus) -> bool:
        with suppress(SyncError), watching_logs(status) as has_moved:  # The next tick reports a fault.
            return self._until(has_moved)
        return False

    def _until(self, has_come: Callable[[], bool]) -> bool:
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(min(left, _LOOK_SECONDS))
            if has_come():
                return True
        return False


@cache
def _places(sensor_threads: int) -> threading.Semaphore:
    """Half of the threads stay free for the ticks that do not wait."""
    return threading.Semaphore(min(sensor_threads, UP_THREADS) // 2)
