"""Calls to servers that may never answer, kept off the threads that Dagster needs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not keep the process from ending."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


class BackgroundPoll(Generic[T]):
    """Runs a repeated call in the background, one at a time. A late result is returned by the next `ask`."""

    PATIENCE_SECONDS = 2.0
    STALE_SECONDS = 60.0

    def __init__(self) -> None:
        self._pending: Future[T] | None = None
        self._asked_at = 0.0
        self._was_fast = True

    def ask(self, call: Callable[[], T]) -> T | None:
        """Returns None if there is no result yet. It does not wait for a server that was slow last time."""
        stale = time.monotonic() - self._asked_at > self.STALE_SECONDS
        self._asked_at = started = time.monotonic()
        if self._pending is None or (stale and self._pending.done()):

            def note_speed(_: Future[T]) -> None:
                self._was_fast = time.monotonic() - started < self.PATIENCE_SECONDS

            self._pending = in_background(call)
            self._pending.add_done_callback(note_speed)
            wait([self._pending], self.PATIENCE_SECONDS if self._was_fast else 0)
        if not self._pending.done():
            return None
        answered, self._pending = self._pending, None
        return answered.result()
