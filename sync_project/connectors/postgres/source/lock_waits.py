"""Keeps short the waits of a stream that all tables share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.model.errors import BusyError
from sync_project.model.schema import TableName

_BRIEF_MILLISECONDS, _HURRIED_MILLISECONDS = 500, 20
_HURRY_LASTS_SECONDS = 5


class LockWaits:
    """Tables are often locked together, and their waits must not add up. So this outlasts a stream."""

    def __init__(self) -> None:
        self._timed_out_at = float("-inf")

    @contextmanager
    def reading(self, session: SourceSession, table: TableName) -> Iterator[None]:
        """As `SourceSession.about`."""
        hurried = time.monotonic() - self._timed_out_at < _HURRY_LASTS_SECONDS
        wait = _HURRIED_MILLISECONDS if hurried else _BRIEF_MILLISECONDS
        try:
            with session.about(table), session.transaction():
                session.execute("SELECT set_config('lock_timeout', $1, true)", [str(wait)])
                yield
        except BusyError:
            self._timed_out_at = time.monotonic()
            raise
