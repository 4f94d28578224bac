"""The tables of `_sync`, and their format version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from sync_project.connectors.common.sql_records import SqlRecords, numbered
from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import STATE_SCHEMA
from sync_project.connectors.postgres.sink.pipelined_session import PipelinedSession
from sync_project.connectors.postgres.tables import ensure_schema
from sync_project.interfaces.records import FORMAT_VERSION
from sync_project.model.errors import SyncError

_LOCK = "SELECT pg_advisory_xact_lock(hashtext('sync-project'), 0)"
# Hologres runs these statements too.
_TABLES = """
CREATE TABLE _sync.format (version integer NOT NULL);
CREATE TABLE _sync.leases (
    id text PRIMARY KEY, token text NOT NULL, holder text NOT NULL,
    pid integer NOT NULL, heartbeat timestamptz NOT NULL);
CREATE TABLE _sync.requests (
    id bigint PRIMARY KEY, lease text NOT NULL, body text NOT NULL,
    error text, asked_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE _sync.tables (
    table_schema text, table_name text, lease text NOT NULL, state text,
    PRIMARY KEY (table_schema, table_name));
CREATE TABLE _sync.checkpoints (id text PRIMARY KEY, position text NOT NULL);
CREATE TABLE _sync.units (
    id text PRIMARY KEY, table_schema text NOT NULL, table_name text NOT NULL,
    source_database text NOT NULL, source_table text NOT NULL, phase text NOT NULL, note text NOT NULL,
    checkpoint text, counters text NOT NULL, state text NOT NULL);
CREATE TABLE _sync.chunks (
    stage text, number bigint, lower_bound text, upper_bound text,
    row_count bigint NOT NULL, zero_dates bigint NOT NULL);
CREATE TABLE _sync.altered_values (
    table_schema text NOT NULL, table_name text NOT NULL, key jsonb, column_name text NOT NULL,
    original text NOT NULL, generation text NOT NULL);
CREATE TABLE _sync.history (
    at timestamptz NOT NULL DEFAULT now(), table_schema text NOT NULL, table_name text NOT NULL,
    unit text NOT NULL, event text NOT NULL);
CREATE TABLE _sync.doubts (unit text PRIMARY KEY)
"""
TABLES = tuple(statement.strip() for statement in _TABLES.split(";"))
KEYLESS_TABLES = ("_sync.chunks", "_sync.altered_values", "_sync.history")
INDEXES = (
    "CREATE INDEX ON _sync.chunks (stage)",
    "CREATE INDEX ON _sync.altered_values (generation, md5(key::text))",
)
_sessions_with_state: WeakSet[Session] = WeakSet()


def is_installed(session: Session) -> bool:
    if session in _sessions_with_state:
        return True
    version = session.value("SELECT version FROM _sync.format") if has_table(session, "format") else None
    if version not in (None, FORMAT_VERSION):
        raise SyncError(
            f"The state in schema _sync of catalog {session.address.catalog} has format {version}, "
            f"and this release reads format {FORMAT_VERSION}.",
            "Upgrade sync-project.",
        )
    if version is not None:
        _sessions_with_state.add(session)
    return version is not None


def has_table(session: Session, name: str) -> bool:
    query = "SELECT count(*) FROM pg_tables WHERE schemaname = '_sync' AND tablename = $1"
    return bool(session.value(query, [name]))


def lock_leases(session: Session) -> None:
    """Until its transaction ends, no other worker changes who holds a lease or a table."""
    session.execute(_LOCK)


def install(session: Session) -> None:
    if is_installed(session):
        return
    with installing(session), session.transaction():
        lock_leases(session)
        if not is_installed(session):
            create(session, [*TABLES, *INDEXES])


def create(session: Session, statements: Sequence[str]) -> None:
    """The version comes last, so that this can be repeated if it breaks off."""
    ensure_schema(session, STATE_SCHEMA)
    if not has_table(session, "format"):
        session.define(statements)
    session.execute("INSERT INTO _sync.format VALUES ($1)", [FORMAT_VERSION])


@contextmanager
def installing(session: Session) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise SyncError(
            f"Cannot create schema _sync in catalog {session.address.catalog}: {error.detail}",
            "Grant CREATE on the database, or create that schema with this user as its owner.",
        ) from None


class PostgresRecords(SqlRecords):
    table_prefix = "_sync."

    def __init__(self, session: PipelinedSession) -> None:
        self._session = session

    def is_installed(self) -> bool:
        return is_installed(self._session)

    def run(self, statement: str, values: Sequence[object]) -> Sequence[Any]:
        """In a transaction, a write waits to go with the next read or with the commit."""
        if not self._session.is_pipelining:
            cursor = self._session.execute(numbered(statement), values)
            return cursor.fetchall() if cursor.description else ()
        sent = self._session.send(numbered(statement), values)
        if not statement.startswith("SELECT"):
            return ()
        self._session.flush()
        return sent.rows
