"""Connections to a source. Their outages are not reported as a target's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from sync_project.connectors.common.lock_waits import LockWaits
from sync_project.connectors.postgres.client import Address, RefusedError, Session
from sync_project.model.errors import (
    BusyError,
    SyncError,
    TableError,
    TargetUnavailableError,
    UnavailableError,
)
from sync_project.model.schema import TableName


class SourceSession(Session):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._interrupted = threading.Event()

    def another(self) -> "SourceSession":
        return type(self)(self.address)

    @contextmanager
    def about(self, table: TableName) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise TableError(f"{self.product} refused to read {table}: {error.detail}") from error
        except UnavailableError as error:
            if is_busy(error):
                raise BusyError(
                    f"Another session of catalog {self.address.catalog} has locked {table}."
                ) from error
            raise

    @contextmanager
    def reading(self, table: TableName, waits: LockWaits) -> Iterator[None]:
        """As `about`, for a stream that all tables share."""
        try:
            with self.about(table), self.transaction():
                self.execute("SELECT set_config('lock_timeout', $1, true)", [f"{waits.seconds}s"])
                yield
        except BusyError:
            waits.note_timeout()
            raise

    def pause(self, seconds: float) -> None:
        """Raises once the session is interrupted."""
        if self._interrupted.wait(seconds):
            raise UnavailableError(f"The connection to catalog {self.address.catalog} is closed.")

    def interrupt(self) -> None:
        self._interrupted.set()
        super().interrupt()

    def close(self) -> None:
        self._interrupted.set()
        super().close()

    def _connect(self) -> psycopg.Connection[Any]:
        self.pause(0)
        try:
            return super()._connect()
        except TargetUnavailableError as error:
            raise UnavailableError(error.cause, error.remedy) from None

    def _classified(self, error: psycopg.Error) -> SyncError:
        found = super()._classified(error)
        return UnavailableError(found.cause) if isinstance(found, TargetUnavailableError) else found


def is_busy(error: SyncError) -> bool:
    """Whether another session has the lock or the slot."""
    kinds = (psycopg.errors.LockNotAvailable, psycopg.errors.ObjectInUse, psycopg.errors.DeadlockDetected)
    return isinstance(error.__cause__, kinds)
