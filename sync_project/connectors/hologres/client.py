"""A connection to Hologres, or to a PostgreSQL server that stands in for it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from sync_project.connectors.common.watchdog import Sign
from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.sink.session import SinkSession
from sync_project.model.errors import BusyError, SyncError, TargetUnavailableError
from sync_project.model.schema import TableName

WRITE_SECONDS = 20
_BOUNDED = f"SET statement_timeout = {WRITE_SECONDS * 1000}"
_TRANSIENT = re.compile("not allowed in readonly mode|mismatches the version of the table|Invalid table id")


class HologresSession(SinkSession):
    """Every statement commits alone, but for DDL that `define` groups."""

    product = "Hologres"
    settings = f"""
        SET timezone = 'UTC'; SET datestyle = 'ISO'; SET extra_float_digits = 3; SET bytea_output = 'hex';
        SET lock_timeout = 2000; {_BOUNDED}
    """
    unlisted = Sign.UNLISTED
    before_write: Callable[[], None] | None = None

    @cached_property
    def version(self) -> str | None:
        """None on plain PostgreSQL. Ask outside a transaction, which the failure would spoil."""
        try:
            return str(self.value("SELECT hg_version()")).partition(" (")[0]
        except RefusedError as error:
            if isinstance(error.__cause__, psycopg.errors.UndefinedFunction):
                return None
            raise

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        writes = not statement.lstrip().startswith(("SELECT", "SET", "SHOW"))
        if writes and self.before_write and self.connection.info.transaction_status is TransactionStatus.IDLE:
            self.before_write()
        return super().execute(statement, parameters)

    def define(self, statements: Sequence[str]) -> None:
        if statements:
            if self.before_write:
                self.before_write()
            super().define(statements)

    def define_on(self, table: TableName, statements: Sequence[str], patience: float = 0) -> None:
        """For DDL that needs the table to itself. It is tried again for `patience` seconds."""
        deadline = time.monotonic() + patience
        while statements:
            try:
                self.wait_until_unused(table)
                return self.define(statements)
            except BusyError:
                if time.monotonic() >= deadline:
                    raise
        return None

    @contextmanager
    def unbounded(self) -> Iterator[None]:
        """Lifts the time limit, for statements that take longer on larger tables."""
        self.execute("SET statement_timeout = 0")
        try:
            yield
        finally:
            with suppress(SyncError):
                self.execute(_BOUNDED)

    def _classified(self, error: psycopg.Error) -> SyncError:
        if _TRANSIENT.search(error.diag.message_primary or ""):
            return TargetUnavailableError(
                f"Catalog {self.address.catalog} is unavailable: {self._detail(error)}"
            )
        return super()._classified(error)


def hologres(session: Session) -> HologresSession:
    """Narrows the type of a session that comes from the PostgreSQL connector."""
    assert isinstance(session, HologresSession)
    return session
