"""Stops a statement from outside, since MySQL has no time limit for writes and waits at least a second for a lock."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from sync_project.connectors.mysql.client import Session
from sync_project.model.errors import SyncError

_RETRY_SECONDS = 0.5
_IS_RUNNING = "SELECT 1 FROM information_schema.processlist WHERE id = %s AND command = 'Query'"


class Interrupter:
    """One timer serves many quick statements, since a thread for each would slow them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._deadline = self._timer_at = math.inf
        self._has_killed = False

    @contextmanager
    def after(self, seconds: float, error: Callable[[], SyncError]) -> Iterator[None]:
        """Around one statement. It may have had its effect although the error is raised."""
        with self._lock:
            self._deadline, self._has_killed = time.monotonic() + seconds, False
            self._set_timer()
        try:
            yield
        except SyncError:
            with self._lock:
                if not self._has_killed:  # A killed statement can fail with several codes.
                    raise
        finally:
            with self._lock:  # This waits for a kill that is under way.
                self._deadline = math.inf
            if self._has_killed:
                with suppress(SyncError):  # A kill that came too late must not hit a ROLLBACK.
                    self._session.rows("DO 0")
        if self._has_killed:
            raise error()

    def _set_timer(self) -> None:
        if self._deadline < self._timer_at:
            self._timer_at = self._deadline
            timer = threading.Timer(self._deadline - time.monotonic(), self._ring, [self._deadline])
            timer.daemon = True
            timer.start()

    def _ring(self, set_for: float) -> None:
        with self._lock:
            if set_for != self._timer_at:  # An earlier timer has taken its place.
                return
            self._timer_at = math.inf
            if time.monotonic() < self._deadline:
                self._set_timer()
                return
            with suppress(SyncError), closing(Session(self._session.address)) as other:
                # Otherwise the time went on the network, or it runs a trigger as another user and is hidden.
                if other.rows(_IS_RUNNING, [self._session.id]):
                    other.rows("KILL QUERY %s", [self._session.id])
                    self._has_killed = True
            if not self._has_killed:
                self._deadline = time.monotonic() + _RETRY_SECONDS
                self._set_timer()
