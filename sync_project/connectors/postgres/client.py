"""A connection to PostgreSQL. It raises our own errors, by whether a retry can help."""

import re
import socket
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import psycopg
from psycopg import errors

from sync_project.connectors.common.masking import masked
from sync_project.connectors.common.ssh import LOOPBACK, forwarded_port
from sync_project.connectors.common.watchdog import SILENT, Sign, Watch
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.psycopg_internals import watch_waits
from sync_project.connectors.postgres.remedies import remedy
from sync_project.connectors.postgres.zero_dates import read_zero_dates
from sync_project.model.errors import (
    BusyError,
    DiskFullError,
    DriftError,
    SyncError,
    TableError,
    TargetUnavailableError,
    TooManyLocksError,
    UnavailableError,
)
from sync_project.model.schema import TableName

APPLICATION = "sync-project"
_SETTINGS = """
    SET timezone = 'UTC'; SET datestyle = 'ISO'; SET intervalstyle = 'postgres'; SET extra_float_digits = 3;
    SET bytea_output = 'hex'; SET search_path = pg_catalog, public; SET jit = off; SET row_security = off;
    SET statement_timeout = 0; SET lock_timeout = '2s'; SET idle_in_transaction_session_timeout = '15min';
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error
"""
# libpq gives no SQLSTATE for a failed log-in.
_REFUSED = re.compile(
    "authentication failed|no password|does not exist|pg_hba|certificate|permission|SSL was"
)
_TOO_MANY_CONNECTIONS = re.compile("too many|connection slots")
_IS_WORKING = """
    SELECT coalesce(state, '') NOT LIKE 'idle%' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')
    FROM pg_stat_activity WHERE pid = $1
"""
_SESSION_ID = "SELECT pg_backend_pid(), pg_postmaster_start_time()::text"
_BUSY = (errors.LockNotAvailable, errors.DeadlockDetected, errors.SerializationFailure)
DRIFT_ERRORS = (errors.UndefinedTable, errors.UndefinedColumn, errors.InvalidSchemaName)

_R = TypeVar("_R")
_session_pools: set[tuple[str, str, str]] = set()


@dataclass(frozen=True)
class Address:
    catalog: str
    options: PostgresOptions
    database: str
    secrets: Collection[str]

    def of_catalog(self) -> "Address":
        return replace(self, database=self.options.dbname)


class Session:
    """Connects on first use. Statements take `$1` parameters, so `%` in a name needs no care."""

    product = "PostgreSQL"
    settings = _SETTINGS
    unlisted = Sign.NOT_WORKING

    def __init__(self, address: Address, application: str = APPLICATION) -> None:
        self.address = address
        self.application = application
        self._connection: psycopg.Connection[Any] | None = None
        self._watch: Watch | None = None
        self._pid: int | None = None

    @property
    def connection(self) -> psycopg.Connection[Any]:
        return self._connected()

    def _connected(self) -> psycopg.Connection[Any]:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        with self.errors():
            return self.connection.execute(statement.encode(), parameters or None)

    def execute_all(self, statements: Iterable[str]) -> None:
        for statement in statements:
            self.execute(statement)

    def rows(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self.execute(statement, parameters).fetchall()

    def value(self, statement: str, parameters: Sequence[object] = ()) -> Any:
        row = self.execute(statement, parameters).fetchone()
        return row[0] if row else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, this is a savepoint."""
        with self.errors(), self.connection.transaction():
            yield

    def define(self, statements: Sequence[str]) -> None:
        """Run DDL, wholly or not at all."""
        with self.transaction():
            self.execute_all(statements)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._classified(error) from error

    @contextmanager
    def about(self, table: TableName) -> Iterator[None]:
        """Turns a refused statement into an error of this table."""
        try:
            yield
        except RefusedError as error:
            kind = DriftError if isinstance(error.__cause__, DRIFT_ERRORS) else TableError
            raise kind(
                f"{self.product} refused a statement on {table}: {error.detail}", remedy(error.__cause__)
            ) from error

    def watched(self, blocking: Callable[[], _R]) -> _R:
        """Watches a call that waits in libpq or on the socket, where psycopg does not see it."""
        assert self.connection and self._watch
        return self._watch.around(blocking)()

    def interrupt(self) -> None:
        """Make the thread that uses this session fail now. Closing it from here would not be safe."""
        if self._connection is not None:
            with suppress(OSError, psycopg.Error):
                descriptor = self._connection.fileno()
                with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
                    duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> psycopg.Connection[Any]:
        self._watch = None
        try:
            with ExitStack() as on_failure:
                connection = on_failure.enter_context(closing(self._open()))
                self._set_up(connection, self.settings)
                on_failure.pop_all()
        except psycopg.Error as error:
            detail = self._detail(error)
            kind = SyncError if _REFUSED.search(detail) else TargetUnavailableError
            raise kind(
                f"Cannot connect to catalog {self.address.catalog}: {detail}",
                "Check its endpoint, username, password, dbname and ssl options.",
            ) from None
        return connection

    def _open(self) -> psycopg.Connection[Any]:
        options = self.address.options
        files = {"sslrootcert": options.ssl_ca, "sslcert": options.ssl_cert, "sslkey": options.ssl_key}
        settings: dict[str, Any] = {name: str(path) for name, path in files.items() if path}
        return self._reach(
            host=options.host,
            port=options.port,
            user=options.username,
            password=options.password.get_secret_value(),
            dbname=self.address.database,
            sslmode=str(options.ssl_mode),
            connect_timeout=max(2, round(options.connect_timeout)),
            application_name=self.application,
            client_encoding="utf8",
            keepalives_idle=10,
            keepalives_interval=5,
            keepalives_count=4,
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
            **settings,
        )

    def _reach(self, **parameters: Any) -> psycopg.Connection[Any]:
        """Through a bastion, `host` is still the name that the certificate must have."""
        address, options = self.address, self.address.options
        if not options.ssh_hostname:
            return psycopg.connect(**parameters)
        try:
            with forwarded_port(
                address.catalog, options, address.secrets, options.host, options.port
            ) as port:
                parameters |= {"hostaddr": LOOPBACK, "port": port}
                return psycopg.connect(**parameters)
        except UnavailableError as error:
            raise TargetUnavailableError(error.cause, error.remedy) from None

    def _set_up(self, connection: psycopg.Connection[Any], settings: str) -> None:
        self._pid, self._watch = None, Watch(connection.fileno(), self._sign)
        watch_waits(connection, self._watch)
        read_zero_dates(connection)
        pid = connection.execute("SELECT pg_backend_pid()").fetchall()[0][0]
        if pid != connection.info.backend_pid:  # A pooler reports its own PID at the login.
            self._refuse_shared_sessions(connection)
        connection.execute(settings.encode())
        self._pid = pid

    def _refuse_shared_sessions(self, connection: psycopg.Connection[Any]) -> None:
        """A pooler in transaction mode gives two clients one session, or one client several.

        One in session mode is tried only once, since its pool may have no connection to spare later.
        """
        options = self.address.options
        server = f"{options.endpoint} {options.ssh_hostname}:{options.ssh_port}"
        pool = (server, options.username, self.address.database)
        if pool in _session_pools:
            return
        with closing(self._open()) as other:
            watch_waits(other, Watch(other.fileno(), lambda: Sign.NOT_WORKING))
            turns = (connection, connection, other, other) * 3
            sessions = [(client, client.execute(_SESSION_ID).fetchone()) for client in turns]
        if not len(set(sessions)) == len({session for _, session in sessions}) == 2:
            raise SyncError(
                f"Catalog {self.address.catalog} leads to a connection pooler in transaction mode, where our "
                "session settings would reach its other clients.",
                "Give the server's own endpoint, or that of a pool in session mode.",
            )
        _session_pools.add(pool)

    def _sign(self) -> Sign:
        if self._pid is None:
            return Sign.NOT_WORKING
        try:
            with closing(Probe(self.address)) as probe:
                working = probe.value(_IS_WORKING, [self._pid])
        except SyncError as error:
            away = isinstance(error, TargetUnavailableError) and not _TOO_MANY_CONNECTIONS.search(error.cause)
            return Sign.NOT_WORKING if away else Sign.UNKNOWN
        if working is None:
            return self.unlisted
        return Sign.WORKING if working else Sign.NOT_WORKING

    def _detail(self, error: psycopg.Error) -> str:
        if self._watch and self._watch.has_cut:
            return SILENT
        diag = error.diag
        parts = [diag.message_primary or str(error), diag.message_detail]
        text = ". ".join(" ".join(part.split()).rstrip(".")[:400] for part in parts if part)
        return masked(text, self.address.secrets) + "."

    def _classified(self, error: psycopg.Error) -> SyncError:
        detail, catalog = self._detail(error), self.address.catalog
        if isinstance(error, _BUSY):
            return BusyError(f"Another session of catalog {catalog} holds a lock: {detail}")
        if isinstance(error, errors.OutOfMemory) and "max_locks_per" in (error.diag.message_hint or ""):
            return TooManyLocksError(f"Catalog {catalog} has reached its max_locks_per_transaction.")
        if isinstance(error, errors.DiskFull):
            return DiskFullError(f"Catalog {catalog} is unavailable: {detail}")
        outage = (psycopg.OperationalError, psycopg.InterfaceError, errors.ReadOnlySqlTransaction)
        about_data = (error.sqlstate or "").startswith(("54", "55"))  # psycopg counts these as operational
        if (isinstance(error, outage) and not about_data) or self._connected().closed:
            return TargetUnavailableError(f"Catalog {catalog} is unavailable: {detail}")
        return RefusedError(catalog, detail)


class Probe(Session):
    """Asks about another session."""

    settings = "SET statement_timeout = 0; SET lock_timeout = 50"

    def _sign(self) -> Sign:
        return Sign.NOT_WORKING


class RefusedError(SyncError):
    """The server is reachable and rejected the statement."""

    def __init__(self, catalog: str, detail: str) -> None:
        super().__init__(f"Catalog {catalog} refused a statement: {detail}")
        self.detail = detail
