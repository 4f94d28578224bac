"""A connection to MySQL. It raises our own errors, by whether a retry can help."""

import re
import socket
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pymysql
from pymysql.cursors import DictCursor

from sync_project.connectors.common.masking import masked
from sync_project.connectors.common.ssh import forwarded_socket
from sync_project.connectors.common.watchdog import SILENT, Sign, Watch
from sync_project.connectors.mysql import pymysql_internals
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.model.errors import BusyError, SyncError, TableError, UnavailableError
from sync_project.model.schema import TableName

SILENCE_SECONDS = 30
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}
_SETTINGS = """SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_quote_show_create = 1,
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0, lock_wait_timeout = 1,
    net_write_timeout = 3600, wait_timeout = 86400
    /*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */
    /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"""
_REFUSED_LOGINS = {1044, 1045, 1130, 1251, 1698, 1820, 1862, 2026, 2059, 2061, 3118, 3159, 4151}
_OUTAGES = {1040, 1053, 1152, 1158, 1159, 1160, 1161, 1203, 1213, 1226, 1317, 1412, 1927, 3024, 4031}
_LOCK_WAIT_TIMEOUT = 1205
_LOCK_HOLDER = """SELECT processlist_id, processlist_user
    FROM performance_schema.metadata_locks JOIN performance_schema.threads ON thread_id = owner_thread_id
    WHERE object_schema = %s AND object_name = %s AND lock_status = 'GRANTED' AND processlist_id IS NOT NULL
    ORDER BY lock_type IN ('EXCLUSIVE', 'SHARED_NO_READ_WRITE') DESC, processlist_id LIMIT 1"""
DISK_FULL = re.compile(
    r"^Disk (is )?full|^The table .* is full|No space left on device|^Got error 28\b|No more room in \w+ file"
)
_TOO_MANY_CONNECTIONS = re.compile(
    "Too many connections|max_user_connections|max_connections_per_hour|limit of connections"
)
_ON_THE_NETWORK = re.compile("(to|from) (net|client)$")


@dataclass(frozen=True)
class Address:
    catalog: str
    options: MySqlOptions
    secrets: Collection[str]


class RefusedError(SyncError):
    """The server is reachable and rejected the statement."""

    def __init__(self, catalog: str, code: int, detail: str) -> None:
        super().__init__(f"Catalog {catalog} refused a statement: {detail}")
        self.code = code
        self.detail = detail


class _LockWaitError(BusyError):
    """The server does not say which table was locked, so `about` adds that."""

    def __init__(self, address: Address) -> None:
        super().__init__(f"Another session of catalog {address.catalog} holds a lock.")
        self.address = address


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def table_sql(table: TableName) -> str:
    return f"{quoted(table.namespace)}.{quoted(table.name)}"


class Session:
    """An answer is waited for while the server works on it, but for no more than `patience` seconds.

    The server hides a session that runs another user's trigger. `own_lock` is a named lock that still shows it.
    """

    unlisted = Sign.NOT_WORKING
    own_lock = ""
    _watch: Watch | None = None

    def __init__(self, address: Address, patience: float | None = None) -> None:
        self.address = address
        self.connection, self.socket = self._connect()
        if self.socket.family != socket.AF_UNIX:
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    self.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._configure()
        self._start_watch()
        pymysql_internals.set_timeout(self.connection, patience)

    def rows(self, statement: str, parameters: Sequence[object] | None = None) -> Sequence[Any]:
        with self.errors(), self.connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())

    def value(self, statement: str, parameters: Sequence[object] | None = None) -> Any:
        rows = self.rows(statement, parameters)
        return rows[0][0] if rows else None

    def raw_rows(self, statement: str, parameters: Sequence[object] | None = None) -> Sequence[Any]:
        """Returns text as bytes, since it may not be UTF-8."""
        self.connection.use_unicode = False
        try:
            return self.rows(statement, parameters)
        finally:
            self.connection.use_unicode = True

    @contextmanager
    def errors(self) -> Iterator[None]:
        catalog = self.address.catalog
        try:
            yield
        except (pymysql.Error, OSError) as error:
            code, detail = self._explained(error)
            if code == _LOCK_WAIT_TIMEOUT:
                raise _LockWaitError(self.address) from None
            if code in _OUTAGES or code < 1000 or 2000 <= code < 3000 or DISK_FULL.search(detail):
                raise UnavailableError(f"Catalog {catalog} is unavailable: {detail}") from None
            raise RefusedError(catalog, code, detail) from None

    def interrupt(self) -> None:
        """Make the thread that uses this session fail now."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # below TLS, which is not thread-safe

    def close(self) -> None:
        with suppress(pymysql.Error, OSError):
            self.connection.close()

    def _identify(self) -> int:
        return int(self.value("SELECT CONNECTION_ID()"))  # A proxy's handshake has an ID of its own.

    def _start_watch(self) -> None:
        self.id = self._identify()
        self._watch = Watch(self.socket.fileno(), lambda: self._sign(self.id))
        pymysql_internals.watch_waits(self.connection, self._watch)

    def _sign(self, id: int) -> Sign:
        try:
            with closing(_Probe(self.address, SILENCE_SECONDS)) as probe:
                process = probe.process(id)
                if not process and self.own_lock and probe.value("SELECT IS_USED_LOCK(%s)", [self.own_lock]):
                    return Sign.WORKING
        except SyncError as error:
            away = isinstance(error, UnavailableError) and not _TOO_MANY_CONNECTIONS.search(error.cause)
            return Sign.NOT_WORKING if away else Sign.UNKNOWN
        if process is None:
            return self.unlisted
        working = process.get("Command") == "Query" and not _ON_THE_NETWORK.search(str(process.get("State")))
        return Sign.WORKING if working else Sign.NOT_WORKING

    def _configure(self) -> None:
        self.rows(_SETTINGS)
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def _connect(self) -> "tuple[pymysql.Connection[Any], socket.socket]":
        catalog, options, secrets = self.address.catalog, self.address.options, self.address.secrets
        try:
            connection = pymysql.connect(
                host=options.hostname,
                port=options.port,
                user=options.username,
                password=options.password.get_secret_value().encode(),  # PyMySQL would take it as Latin-1
                charset="utf8mb4",
                autocommit=True,
                connect_timeout=options.connect_timeout,
                read_timeout=options.connect_timeout,
                program_name="sync-project",
                ssl=None if options.ssl_mode == "disabled" else _tls_context(options),
                ssl_disabled=options.ssl_mode == "disabled",
                defer_connect=True,
            )
            server = options.hostname, options.port
            through = forwarded_socket(catalog, options, secrets, *server) if options.ssh_hostname else None
            return connection, pymysql_internals.connect(connection, options.ssl_mode, through)
        except (pymysql.Error, OSError) as error:
            code, detail = self._explained(error)
            lasting = code in _REFUSED_LOGINS or isinstance(error, OSError) or "CERTIFICATE_VERIFY" in detail
            raise (SyncError if lasting else UnavailableError)(
                f"Cannot connect to catalog {catalog}: {detail}",
                "Check its hostname, port, username, password and ssl options.",
            ) from None

    def _explained(self, error: Exception) -> tuple[int, str]:
        coded = isinstance(error, pymysql.Error) and len(error.args) == 2
        code, text = error.args if coded else (0, str(error))
        if self._watch and self._watch.has_cut:
            return code, SILENT
        return code, masked(str(text or "The connection is closed"), self.address.secrets).rstrip(".") + "."


class _Probe(Session):
    def process(self, id: int) -> dict[str, Any] | None:
        """Every user sees their own connections. Info may be cut inside a character, so decoding is lenient."""
        self.connection.use_unicode = False
        with self.errors(), self.connection.cursor(DictCursor) as cursor:
            cursor.execute("SHOW PROCESSLIST")
            rows = [
                {name: v.decode(errors="replace") if isinstance(v, bytes) else v for name, v in row.items()}
                for row in cursor
            ]
        return next((row for row in rows if str(row.get("Id")) == str(id)), None)

    def _start_watch(self) -> None:
        pass

    def _configure(self) -> None:
        pass


@contextmanager
def naming_lock(table: TableName) -> Iterator[None]:
    """Says that a lock which was not granted is on this table, and who holds it if the server tells."""
    try:
        yield
    except _LockWaitError as error:
        holder = "Another session"
        with suppress(SyncError), closing(_Probe(error.address, SILENCE_SECONDS)) as probe:
            for id, user in probe.rows(_LOCK_HOLDER, [table.namespace, table.name]):
                holder = f"Session {id} (user {user})"
        raise BusyError(f"{holder} of catalog {error.address.catalog} holds a lock on {table}.") from None


@contextmanager
def about(table: TableName) -> Iterator[None]:
    """Turns a refused statement into an error of this table."""
    try:
        with naming_lock(table):
            yield
    except RefusedError as error:
        remedy = "Grant SELECT on it." if error.code in (1044, 1142, 1143) else ""
        raise TableError(f"Cannot read {table}: {error.detail}", remedy) from error


def _tls_context(options: MySqlOptions) -> ssl.SSLContext:
    """Loading the system's authorities is slow, so it is done only where they count."""
    if options.ssl_mode.startswith("verify") or options.ssl_ca:
        context = ssl.create_default_context(cafile=options.ssl_ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's own certificates fail it.
        context.check_hostname = options.ssl_mode == "verify-identity"
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if options.ssl_cert:
        context.load_cert_chain(options.ssl_cert, options.ssl_key)
    return context
