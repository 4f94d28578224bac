"""A MySQL or MariaDB database as a target. It serves INSERT INTO alone."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql import describing, row_access
from sync_project.connectors.mysql.browser import MySqlBrowser
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.session import Address, RefusedError, about, quoted
from sync_project.connectors.mysql.sink import altered_values, publishing, staging, state_tables
from sync_project.connectors.mysql.sink.foreign_keys import GuardedDeletes
from sync_project.connectors.mysql.sink.lease import MySqlLease
from sync_project.connectors.mysql.sink.result_table import ResultTable, native_columns
from sync_project.connectors.mysql.sink.session import TargetSession, grant_remedy, writing_to
from sync_project.connectors.mysql.sink.stage import Stage, stage_sql
from sync_project.connectors.mysql.sink.state import MySqlRequests, MySqlState
from sync_project.model.browsing import TableDescription
from sync_project.model.errors import BusyError, SyncError, TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName
from sync_project.model.state import Counters
from sync_project.model.target import Destination, DriftError, NetChanges, Written

_DENIED = (1044, 1142)
# Preparing a statement tests the privileges for it, and does not run it.
_NEEDED = (
    "CREATE TABLE _sync_probe (id INT PRIMARY KEY)",
    "INSERT INTO _sync_probe VALUES (1)",
    "UPDATE _sync_probe SET id = 1",
    "DELETE FROM _sync_probe",
)


class MySqlTarget:
    atomic = True

    def __init__(self, catalog: str, options: MySqlOptions, database: str, secrets: Collection[str]) -> None:
        self._address = Address(catalog, options, secrets)
        self._session = TargetSession(self._address, database)
        self._tables: dict[tuple[str, str], ResultTable] = {}
        self._used_up: list[str] = []
        self._deletes = GuardedDeletes(self._session)
        self.lease = MySqlLease(self._session)
        self.state = MySqlState(self._session)
        self.requests = MySqlRequests(self._session)

    def exists(self) -> bool:
        return self._session.has_database()

    def verify(self, namespaces: Collection[str]) -> list[str]:
        session = self._session
        if not self.exists():
            return []
        place = f"database {session.database} of catalog {self._address.catalog}"
        version, read_only = session.rows("SELECT VERSION(), @@read_only")[0]
        if read_only not in (0, "OFF"):
            raise SyncError(f"The server of {place} is read-only.", "Point the catalog at the primary.")
        state_tables.is_installed(session)
        for statement in _NEEDED:
            try:
                session.execute("PREPARE probe FROM %s", [statement])
            except RefusedError as error:
                if error.code in _DENIED:
                    raise SyncError(
                        f"The user may not write to {place}.", grant_remedy(session.database)
                    ) from None
        return [f"Logged in to {place}, version {version}.", f"May create tables in {place}."]

    def occupancy(self, tables: Collection[TableName], /) -> dict[TableName, bool]:
        session, found = self._session, {}
        for table in tables:
            with suppress(RefusedError):  # `describe` says what is wrong
                found[table] = bool(session.rows(f"SELECT 1 FROM {quoted(table.name)} LIMIT 1"))
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._used_up, self._deletes = [], GuardedDeletes(self._session)
        try:
            with self.lease.guarding(self._session):
                yield
                self._deletes.finish()
        except BaseException:
            self._tables.clear()
            raise
        for generation in self._used_up:
            with suppress(BusyError):  # a later sweep gets it
                self._session.execute(f"DROP TABLE IF EXISTS {stage_sql(generation)}")

    def stage_writer(self) -> staging.MySqlStageWriter:
        return staging.MySqlStageWriter(self.lease)

    def stages(self) -> set[str]:
        return staging.stages(self._session)

    def sweep_stages(self, units: Collection[str], wanted: Collection[str]) -> None:
        staging.sweep(self._session, self.lease, units, wanted)

    def describe(self, table: TableName) -> TableDescription | None:
        """Generated columns take no values, so they are left out."""
        address, database = self._address, self._session.database
        native = native_columns(self._session, table)
        with closing(MySqlBrowser(address.catalog, address.options, address.secrets)) as browser:
            found = browser.describe(database, TableName(database, table.name)) if native else None
        if found is None:
            return None
        schema = found.schema
        columns = tuple(c for c in schema.columns if c.name in schema.key or not native[c.name].generated)
        return replace(found, schema=replace(schema, columns=columns))

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        with writing_to(into.table):
            table = Stage(self._session, into) if into.staged else self._table(into)
            return table.fetch(match, columns)

    def lookup(self, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        table = TableName(self._session.database, table.name)
        with closing(Server(self._address)) as server:
            native = describing.describe(server, table)
        known = {column.name: column for column in native.definition.columns} if native else {}
        if not known.keys() >= set(columns):
            raise TableError(f"{table} is gone, or has lost a column.")
        return row_access.lookup(self._session.opened, table, [known[name] for name in columns], keys)

    def publish_shared(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> Counters:
        with writing_to(into.table):
            with closing(self.lease.session()) as aside:  # DDL would commit the transaction
                noted = Stage(aside, keys)
                aside.execute(noted.creation_sql(noted.results))
            self._tables.clear()
            counters = publishing.publish(self._session, self._deletes, stage, into, keys, old_keys)
        self._used_up += [used.generation for used in (stage, old_keys) if used]
        return counters

    def write(self, into: Destination, changes: NetChanges) -> Written:
        session = self._session
        with writing_to(into.table):
            if into.staged:
                grown = Stage(session, into).write(changes)
            else:
                self._write_results(into, changes)
                grown = 0  # an INSERT's rows are counted by its keys
            forgotten = altered_values.forget_rows(session, into, changes.rows.table)
            staying = changes.only(pc.invert(changes.gone)).rows
            return Written(grown, altered_values.keep(session, into, staying) - forgotten)

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        assert into.staged and assign is None and not returning, "An INSERT only takes rows from its stage."
        with writing_to(into.table):
            return Written(-Stage(self._session, into).delete(match))

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        with writing_to(into.table):
            return Stage(self._session, into).distinct(match.column_names, limit)

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        table = Stage(self._session, into) if into.staged else self._table(into)
        try:
            with about(into.table):
                yield from table.scan(columns, keys)
        except pa.ArrowException:  # such as a zero date
            raise TableError(f"{into.table} holds a value that the sync did not write.") from None

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        return self._table(into).read_back

    def close(self) -> None:
        self.lease.release()
        self._session.close()

    def _table(self, into: Destination) -> ResultTable:
        name = into.unit, into.generation
        if name not in self._tables or self._tables[name].schema != into.schema:
            self._tables[name] = ResultTable(self._session, into)
        return self._tables[name]

    def _write_results(self, into: Destination, changes: NetChanges) -> None:
        """Deletes come first: the table may take a new key for one that is going."""
        table, rows, key = self._table(into), changes.rows.table, into.schema.key
        gone, staying = rows.filter(changes.gone), rows.filter(pc.invert(changes.gone))
        if key:
            self._deletes.call_off(into, rows)
            self._deletes.delete(into, table, gone.select(key))
        table.upsert(staying)
        if not key and self._deletes.delete_twins(into, table, gone) != gone.num_rows:
            raise DriftError(f"{into.table} lacks a row that the source has deleted or changed.")
