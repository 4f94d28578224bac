"""Stops a statement from outside, since MySQL itself waits at least a second for a lock."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import pymysql

from sync_project.connectors.mysql.client import Session
from sync_project.model.errors import SyncError

_INTERRUPTED = 1317
_IS_RUNNING = "SELECT 1 FROM information_schema.processlist WHERE id = %s AND command = 'Query'"


class KilledError(Exception):
    """The statement may have had its effect all the same."""


@contextmanager
def interrupted_after(seconds: float, session: Session) -> Iterator[None]:
    """Around one statement on the bare connection. Raises KilledError."""
    was_killed = False

    def kill() -> None:
        nonlocal was_killed
        with suppress(SyncError), closing(Session(session.address)) as other:
            if other.rows(_IS_RUNNING, [session.id]):  # Otherwise the time went on the network.
                was_killed = True
                other.rows("KILL QUERY %s", [session.id])

    timer = threading.Timer(seconds, kill)
    timer.start()
    try:
        yield
    except pymysql.Error as error:
        if not (was_killed and error.args[:1] == (_INTERRUPTED,)):
            raise
    finally:
        timer.cancel()
        timer.join()
        if was_killed:
            with suppress(SyncError):  # A kill that came too late must not hit a ROLLBACK.
                session.rows("DO 0")
    if was_killed:
        raise KilledError
