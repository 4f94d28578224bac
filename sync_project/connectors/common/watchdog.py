"""Closes connections that have gone silent. A proxy or a frozen server keeps TCP alive, so keepalives miss them.

A statement may rightly take hours. So when a connection has been silent for a while, a second one asks the
server whether it is still working for the first.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import ParamSpec, TypeVar
from weakref import WeakSet

QUIET_SECONDS = 15.0
SILENT = "It has stopped answering."
_LOOK_SECONDS = 0.5
_BYTES_MOVED = slice(120, 136)  # tcpi_bytes_acked and tcpi_bytes_received in Linux's tcp_info

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Sign(Enum):
    """What a server says of a connection."""

    WORKING = auto()
    NOT_WORKING = auto()  # or the server cannot be reached
    UNLISTED = auto()  # by a server with several frontends, of which a later probe may reach the right one
    UNKNOWN = auto()  # it is there, but takes no more connections or will not say


PATIENCE_SECONDS = {Sign.NOT_WORKING: 0, Sign.UNLISTED: 600, Sign.UNKNOWN: 6 * 3600}


class Watch:
    """Watches one connection, on which one thread waits at a time. `ask` is called from another thread."""

    def __init__(self, descriptor: int, ask: Callable[[], Sign]) -> None:
        self._descriptor, self._ask = descriptor, ask
        self._wait: object = None
        self._seen: object = None
        self._seen_at: float | None = None
        self.has_cut = False
        _watchdog.add(self)

    def around(self, blocking: Callable[_P, _R]) -> Callable[_P, _R]:
        """A driver may wait once for every row, so this does not even read the clock."""

        def watched(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            self._wait = []  # A new list is the cheapest unique marker.
            try:
                return blocking(*args, **kwargs)
            finally:
                self._wait = None

        return watched

    def look(self) -> None:
        wait, now = self._wait, time.monotonic()
        if wait is not self._seen:
            self._seen, self._seen_at = wait, None if wait is None else now
        elif self._seen_at is not None and now - self._seen_at > QUIET_SECONDS:
            self._seen_at = None
            threading.Thread(target=self._examine, args=[wait], name="probe", daemon=True).start()

    def _examine(self, wait: object) -> None:
        """Closes the connection after two bad signs in a row, since the result may arrive during the first probe."""
        with suppress(OSError), socket.fromfd(self._descriptor, socket.AF_INET, socket.SOCK_STREAM) as own:
            suspect, moved, alive_at = False, _bytes_moved(own), time.monotonic()
            while self._wait is wait:
                sign = self._ask()
                before, moved = moved, _bytes_moved(own)
                if sign is Sign.WORKING or moved != before:
                    suspect, alive_at = False, time.monotonic()
                elif time.monotonic() - alive_at < PATIENCE_SECONDS[sign]:
                    suspect = False
                elif suspect and self._wait is wait:
                    self.has_cut = True
                    own.shutdown(socket.SHUT_RDWR)
                    return
                else:
                    suspect = True
                again = time.monotonic() + QUIET_SECONDS
                while self._wait is wait and time.monotonic() < again:
                    time.sleep(0.05)


def _bytes_moved(connection: socket.socket) -> bytes:
    """Returns the TCP byte counters, which tell a slow connection from a dead one. Only Linux has them."""
    with suppress(OSError, AttributeError):
        return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_MOVED.stop)[_BYTES_MOVED]
    return b""


class _Watchdog:
    """One thread for all the connections of a process."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._watches: WeakSet[Watch] = WeakSet()
        self._lock, self._started = threading.Lock(), False

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.add(watch)
            if not self._started:
                threading.Thread(target=self._look, name="watchdog", daemon=True).start()
                self._started = True

    def _look(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                for watch in self._watches:
                    watch.look()


_watchdog = _Watchdog()
os.register_at_fork(after_in_child=_watchdog.reset)
