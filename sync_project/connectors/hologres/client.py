"""A connection to Hologres, or to a PostgreSQL server that stands in for it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from sync_project.connectors.common.watchdog import Sign
from sync_project.connectors.postgres.client import DRIFT_ERRORS, RefusedError, Session
from sync_project.connectors.postgres.sink.session import SinkSession
from sync_project.model.errors import BusyError, SyncError, TargetUnavailableError
from sync_project.model.schema import TableName

WRITE_SECONDS = 20
_REFRESH = "SELECT hologres.hg_internal_refresh_meta(10)"
_FIXED_PLAN_FOR_MANY_ROWS = "SET hg_experimental_enable_fixed_dispatcher_for_multi_values = on"
_LOOKS_UP_TABLES = re.compile(r"\b(to_regclass|pg_class|pg_namespace|pg_tables|hg_table_properties)\b")
# A wait for a storage lock ignores lock_timeout. It ends with the statement's time, or after five minutes.
_STORAGE_LOCK = re.compile("Cannot acquire lock in time|due to statement timeout")
# Hologres gives most of these the SQLSTATE of an internal error.
_TRANSIENT = re.compile(
    # A worker is away, or overloaded.
    "kConnectError|Connection refused|ERPC_ERROR_CONNECTION_CLOSED|connection has been closed"
    "|not allowed in readonly mode|Resource busy|not allowed in recovering state|workers or shards are unhealthy"
    "|Fail to fetch table group meta|Failed to get table.*from StoreMaster"
    # DDL has not reached every node, or has met the statement.
    "|mismatches the version of the table|Invalid table id|Refresh meta timeout|replay not finished yet"
    "|could not open relation with OID|query Table not found|schema version update timed out"
    "|Cannot find index full ID"
)


class HologresSession(SinkSession):
    """Every statement commits alone, but for DDL that `define` groups."""

    product = "Hologres"
    settings = f"""
        SET timezone = 'UTC'; SET datestyle = 'ISO'; SET extra_float_digits = 3; SET bytea_output = 'hex';
        SET lock_timeout = 2000; SET statement_timeout = {WRITE_SECONDS * 1000}
    """
    unlisted = Sign.UNLISTED
    has_pipeline_mode = False
    before_write: Callable[[], None] | None = None
    _version: str | None = None
    _limit = WRITE_SECONDS

    @property
    def version(self) -> str | None:
        """None on plain PostgreSQL."""
        return self._version if self.connection else None

    def is_on(self, setting: str) -> bool:
        """For a setting of Hologres's own, which a version may lack."""
        with suppress(RefusedError):
            return bool(self.version) and self.value(f"SHOW {setting}") == "on"
        return False

    def catch_up(self) -> None:
        """Waits for DDL that was run through another frontend, which reaches this one late."""
        if self.version and self._is_idle:
            with suppress(RefusedError):
                super().execute(_REFRESH)

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        if _LOOKS_UP_TABLES.search(statement):
            self.catch_up()
        try:
            return self._send(statement, parameters)
        except RefusedError as error:
            if not (isinstance(error.__cause__, DRIFT_ERRORS) and self.version and self._is_idle):
                raise
        self.catch_up()
        return self._send(statement, parameters)

    def define(self, statements: Sequence[str]) -> None:
        if statements:
            self.catch_up()
            if self.before_write:
                self.before_write()
            super().define(statements)

    def define_on(self, table: TableName, statements: Sequence[str], patience: float = 0) -> None:
        """For DDL that needs the table to itself. It is tried again for `patience` seconds."""
        deadline = time.monotonic() + patience
        while statements:
            try:
                self.wait_until_unused(table)
                # Other tables wait with the first session, so it leaves a long wait to a fork.
                with self._limited(self._limit if self.is_fork else WRITE_SECONDS):
                    return self.define(statements)
            except BusyError:
                if time.monotonic() >= deadline:
                    raise
        return None

    def unbounded(self) -> AbstractContextManager[None]:
        """Lifts the time limit, for statements that take longer on larger tables."""
        return self._limited(0)

    @contextmanager
    def _limited(self, seconds: int) -> Iterator[None]:
        before, self._limit = self._limit, seconds
        try:
            self.execute(f"SET statement_timeout = {seconds * 1000}")
            yield
        finally:
            self._limit = before
            with suppress(SyncError):
                self.execute(f"SET statement_timeout = {before * 1000}")

    @property
    def _is_idle(self) -> bool:
        return self.connection.info.transaction_status is TransactionStatus.IDLE

    def _send(self, statement: str, parameters: Sequence[object]) -> psycopg.Cursor[Any]:
        writes = not statement.lstrip().startswith(("SELECT", "SET", "SHOW"))
        if writes and self.before_write and self._is_idle:
            self.before_write()
        return super().execute(statement, parameters)

    def _set_up(self, connection: psycopg.Connection[Any], settings: str) -> None:
        super()._set_up(connection, settings)
        try:
            self._version = connection.execute("SELECT hg_version()").fetchall()[0][0].partition(" (")[0]
        except psycopg.errors.UndefinedFunction:
            return
        with suppress(psycopg.ProgrammingError):
            connection.execute(_FIXED_PLAN_FOR_MANY_ROWS)

    def _classified(self, error: psycopg.Error) -> SyncError:
        catalog, message = self.address.catalog, error.diag.message_primary or ""
        if self._version and _STORAGE_LOCK.search(message):
            return BusyError(f"Another session of catalog {catalog} may hold a lock: {self._detail(error)}")
        if _TRANSIENT.search(message):
            return TargetUnavailableError(f"Catalog {catalog} is unavailable: {self._detail(error)}")
        return super()._classified(error)


def hologres(session: Session) -> HologresSession:
    """Narrows the type of a session that comes from the PostgreSQL connector."""
    assert isinstance(session, HologresSession)
    return session
