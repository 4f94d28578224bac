"""A PostgreSQL database as a target."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import pyarrow as pa

from sync_project.connectors.postgres import publishing, scanning, sharing, staging, tables
from sync_project.connectors.postgres.browser import PostgresBrowser
from sync_project.connectors.postgres.lease import PostgresLease
from sync_project.connectors.postgres.names import (
    STATE_SCHEMA,
    destination_sql,
    fitted,
    fitted_column,
    quoted,
    scope_sql,
    stage_sql,
    table_sql,
)
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.reshaping import reshape
from sync_project.connectors.postgres.session import Address, RefusedError, Session
from sync_project.connectors.postgres.state import PostgresRequests, PostgresState
from sync_project.connectors.postgres.writing import BY_INDEX, RowWriter
from sync_project.model.browsing import TableDescription
from sync_project.model.errors import SyncError
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.state import Counters
from sync_project.model.target import Destination, NetChanges, Reshape, Written


class PostgresTarget:
    """A dialect replaces the parts that are named here."""

    atomic = True
    session_type = Session
    browser_type = PostgresBrowser
    writer_type = RowWriter
    lease_type = PostgresLease
    state_type = PostgresState
    stage_writer_type = staging.PostgresStageWriter
    database_clauses = "ENCODING 'UTF8' TEMPLATE template0"
    needs_temp = True
    copies_in_binary = True

    def __init__(
        self, catalog: str, options: PostgresOptions, database: str, secrets: Collection[str]
    ) -> None:
        self._address = Address(catalog, options, fitted(database), secrets)
        self._session = self.session_type(self._address)
        self._writer = self.writer_type(self._session)
        self.lease = self.lease_type(self._session)
        self.state = self.state_type(self._session)
        self.requests = PostgresRequests(self._session)

    def exists(self) -> bool:
        try:
            self._session.execute("SELECT 1")
        except SyncError:
            with closing(self.session_type(self._address.of_catalog())) as session:
                query = "SELECT count(*) FROM pg_database WHERE datname = $1"
                if not session.value(query, [self._address.database]):
                    return False
            raise
        return True

    def create(self) -> None:
        with closing(self.session_type(self._address.of_catalog())) as session:
            try:
                session.execute(f"CREATE DATABASE {quoted(self._address.database)} {self.database_clauses}")
            except RefusedError as error:
                if not self.exists():  # else another worker was quicker
                    raise SyncError(
                        f"Cannot create database {self._address.database} in catalog {self._address.catalog}: "
                        f"{error.detail}",
                        "Create it, or give the user CREATEDB.",
                    ) from None

    def verify(self, namespaces: Collection[str]) -> list[str]:
        if not self.exists():
            return []
        session = self._session
        user, standby, may_create, may_use_temp = session.rows(
            """SELECT current_user, pg_is_in_recovery(),
                      has_database_privilege(current_database(), 'CREATE'),
                      has_database_privilege(current_database(), 'TEMP')"""
        )[0]
        place = f"database {self._address.database} of catalog {self._address.catalog}"
        if standby:
            raise SyncError(f"The server of {place} is a standby.", "Point the catalog at the primary.")
        database = f"DATABASE {quoted(self._address.database)}"
        missing = [] if may_use_temp or not self.needs_temp else [f"TEMP ON {database}"]
        for namespace in sorted({STATE_SCHEMA, *namespaces}):
            allowed = session.value(
                """SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
                   FROM pg_namespace WHERE nspname = $1""",
                [fitted(namespace)],
            )
            if allowed is None and not may_create:
                missing.append(f"CREATE ON {database}")
            elif allowed is False:
                missing.append(f"USAGE, CREATE ON SCHEMA {quoted(namespace)}")
        if missing:
            grants = " ".join(f"GRANT {right} TO {quoted(user)};" for right in dict.fromkeys(missing))
            raise SyncError(f"The user may not create tables in {place}.", f"Run: {grants}")
        return [f"Logged in to {place}, {self._server_name()}.", f"May create tables in {place}."]

    def create_statements(self, into: Destination) -> list[str]:
        return publishing.creation_statements(into.table, into.layout)

    def occupancy(self, tables_: Collection[TableName], /) -> dict[TableName, bool]:
        return tables.occupancy(self._session, tables_)

    def foreign_columns(self, table: TableName, layout: TableSchema, names: Collection[str]) -> set[str]:
        return tables.foreign_columns(self._session, table, layout, names, fitted_column)

    def count(self, into: Destination, limit: int) -> int:
        scope, parameters = scope_sql(into)
        rows = f"SELECT 1 FROM {table_sql(into.table)} t WHERE {scope} LIMIT {limit:d}"
        with self._session.about(into.table):
            return int(self._session.value(f"SELECT count(*) FROM ({rows}) AS some_rows", parameters))

    def verify_adoptable(self, into: Destination) -> None:
        with self._session.about(into.table):
            tables.verify_adoptable(self._session, into.table, into.layout)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.lease.guarding(self._session):
                self._session.execute(BY_INDEX)
                self._writer.begin()
                yield
                self._writer.finish()
        except Exception:
            with suppress(SyncError):
                self._writer.reset()
            raise

    def stage_writer(self) -> staging.PostgresStageWriter:
        return self.stage_writer_type(self.lease)

    def stages(self) -> set[str]:
        return staging.stages(self._session)

    def sweep_stages(self, units: Collection[str], wanted: Collection[str]) -> None:
        staging.sweep(self._session, self.lease, units, wanted)

    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> Counters:
        with self._session.about(into.table):
            self._writer.scratch.forget(stage_sql(stage.generation))
            self._writer.scratch.forget(table_sql(into.table))
            self._writer.forget_partitions()
            return publishing.publish(self._session, stage, into, old)

    def describe(self, table: TableName) -> TableDescription | None:
        address = self._address
        with closing(self.browser_type(address.catalog, address.options, address.secrets)) as browser:
            return browser.describe(address.database, table)

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        with self._session.about(into.table):
            return self._writer.fetch(into, match, columns)

    def lookup(self, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        address = self._address
        browser = self.browser_type(address.catalog, address.options, address.secrets)
        browser.borrow(address.database, self._session)
        with self._session.about(table):
            return browser.lookup(address.database, table, keys, columns)

    def publish_shared(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> Counters:
        with self._session.about(into.table):
            for used in filter(None, [stage, into, old_keys]):
                self._writer.scratch.forget(destination_sql(used))
            self._writer.forget_partitions()
            return sharing.publish_shared(self._session, self.lease, stage, into, keys, old_keys)

    def write(self, into: Destination, changes: NetChanges) -> Written:
        with self._session.about(into.table):
            return self._writer.write(into, changes)

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        with self._session.about(into.table):
            return self._writer.edit(into, match, assign, returning)

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        with self._session.about(into.table):
            return self._writer.spellings(into, match, limit)

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        with self._session.about(into.table):
            yield from scanning.scan(self._session, into, columns, keys, binary=self.copies_in_binary)

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        return scanning.read_back(self._session, into)

    def clear(self, into: Destination) -> Written:
        with self._session.about(into.table):
            return self._writer.clear(into)

    def reshape(self, change: Reshape) -> None:
        with self._session.about(change.table):
            self._writer.settle(change.table)
            reshape(self._session, change)
            self._writer.scratch.forget(table_sql(change.table))

    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        with self._session.about(into.table):
            self._writer.rewrite_columns(into, moves, values)

    def drop(self, table: TableName) -> None:
        with self._session.about(table):
            self._writer.settle(table)
            self._writer.scratch.forget(table_sql(table))
            self._session.execute(f"DROP TABLE IF EXISTS {table_sql(table)}")
            self._session.execute(
                "DELETE FROM _sync.altered_values WHERE (table_schema, table_name) = ($1, $2)",
                [table.namespace, table.name],
            )

    def close(self) -> None:
        self.lease.release()
        self._session.close()

    def _server_name(self) -> str:
        return f"PostgreSQL {self._session.value('SHOW server_version').split()[0]}"
