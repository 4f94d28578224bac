"""A MySQL or MariaDB database as a target. It serves INSERT INTO alone."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql import describing, row_access
from sync_project.connectors.mysql.catalog import MySqlCatalog
from sync_project.connectors.mysql.client import Address, RefusedError, about, quoted
from sync_project.connectors.mysql.options import MYSQL_CAPABILITIES, OWN_PREFIX, MySqlOptions
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.sink import altered_values, state_tables
from sync_project.connectors.mysql.sink.foreign_keys import ForeignKeys
from sync_project.connectors.mysql.sink.key_listing import KeyListing
from sync_project.connectors.mysql.sink.lease import MySqlLease
from sync_project.connectors.mysql.sink.locked_tables import LockedTables
from sync_project.connectors.mysql.sink.result_table import ResultTable, native_columns
from sync_project.connectors.mysql.sink.result_writer import ResultWriter
from sync_project.connectors.mysql.sink.session import SinkSession, grant_remedy, writing_to
from sync_project.connectors.mysql.sink.stage import Stage, stage_sql
from sync_project.connectors.mysql.sink.state_tables import MySqlRecords
from sync_project.connectors.mysql.sink.values import as_table
from sync_project.interfaces.catalog import TableDescription
from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Destination, NetChanges, TableKind, Written
from sync_project.model.errors import BusyError, SyncError, TableError, not_unique
from sync_project.model.rows import Rows, key_text
from sync_project.model.schema import TableName
from sync_project.model.stages import task_of_stage

_DENIED = (1044, 1142)
_READS_PER_WRITE = 100
# Preparing a statement tests the privileges for it, and does not run it.
_NEEDED = (
    "CREATE TABLE _sync_probe (id INT PRIMARY KEY)",
    "INSERT INTO _sync_probe VALUES (1)",
    "UPDATE _sync_probe SET id = 1",
    "DELETE FROM _sync_probe",
)


class MySqlSink(Sink):
    capabilities = MYSQL_CAPABILITIES
    lease: MySqlLease

    def __init__(
        self,
        catalog: str,
        options: MySqlOptions,
        database: str,
        secrets: Collection[str],
        lease: MySqlLease | None = None,
    ) -> None:
        self._address, self._is_fork = Address(catalog, options, secrets), lease is not None
        self._session = lease.session() if lease else SinkSession(self._address, database)
        self._tables: dict[tuple[str, str], ResultTable] = {}
        self._key_listing = KeyListing(self._session)
        self._results = ResultWriter(self._foreign_keys())
        self._locked = LockedTables(self._session)
        self.lease = lease or MySqlLease(self._session)
        self.records = MySqlRecords(self._session)

    def fork(self) -> Self:
        address, database = self._address, self._session.database
        return type(self)(address.catalog, address.options, database, address.secrets, self.lease)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        if not self._is_fork:
            self.lease.release()
        self._session.close()

    def exists(self) -> bool:
        return self._session.has_database()

    def check_access(self, namespaces: Collection[str]) -> list[str]:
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
        session, found, has_met_lock = self._session, {}, False
        for table in tables:
            try:
                with suppress(TableError), writing_to(table):  # `describe` says what is wrong
                    if has_met_lock:
                        session.probe(quoted(table.name))
                    found[table] = bool(session.rows(f"SELECT 1 FROM {quoted(table.name)} LIMIT 1"))
            except BusyError:  # a write will meet the same lock, and name it
                found[table] = has_met_lock = True
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._results = ResultWriter(self._foreign_keys())
        try:
            with self.lease.guarding(self._session):
                with self._locked.failing_if_found():
                    yield
                self._results.finish()
        except BaseException:
            if not self._session.is_hurried:  # Describing them all again would slow the search for locks.
                self._tables.clear()
            raise

    def expect_writes(self) -> None:
        self._locked.begin_batch()

    def limit_writes(self, seconds: float) -> None:
        self._session.write_limit = seconds

    def contested_tables(
        self, written: Collection[TableName], altered: Collection[TableName]
    ) -> Mapping[TableName, str]:
        return {table: error.cause for table, error in self._locked.found.items()}

    def stages(self) -> set[str]:
        names = (name for (name,) in self._session.rows("SHOW TABLES LIKE %s", [f"{OWN_PREFIX}%"]))
        own = (name.removeprefix(OWN_PREFIX) for name in names if name.startswith(OWN_PREFIX))
        return set(filter(task_of_stage, own))

    def create_stage(self, stage: Destination) -> None:
        """A table of keys is made inside a transaction, which DDL on the same connection would commit."""
        is_keys = stage.kind is TableKind.KEYS
        with (
            writing_to(stage.table),
            closing(self.lease.session()) if is_keys else nullcontext(self._session) as session,
        ):
            table = Stage(session, stage)
            self.lease.check(session)
            session.execute(table.creation_sql(*[table.results] * is_keys))

    def drop_stage(self, name: str) -> None:
        self.lease.check(self._session)
        self._session.execute(f"DROP TABLE IF EXISTS {stage_sql(name)}")

    def load(self, stage: Destination, blocks: Iterable[Rows]) -> None:
        with writing_to(stage.table):
            for rows in blocks:
                Stage(self._session, stage).insert(rows.table)
                altered_values.keep(self._session, stage, rows)

    def count(self, into: Destination, limit: int | None = None) -> int:
        table = stage_sql(into.snapshot_id) if into.staged else quoted(into.table.name)
        query = f"SELECT COUNT(*) FROM (SELECT 1 FROM {table} LIMIT {limit or 2**63}) AS found"
        with writing_to(into.table):
            if self._session.is_hurried and not into.staged:
                self._session.probe(table)
            return int(self._session.value(query))

    def pages(self, place: Destination, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Unlike `scan`, this sees what the open transaction has written."""
        return Stage(self._session, place).pages(columns)

    def check_unique(self, stage: Destination, into: Destination) -> None:
        staged, key = Stage(self._session, stage), into.schema.key
        columns = staged.columns_sql(key)
        if found := self._session.rows(
            f"SELECT {columns} FROM {staged.sql} GROUP BY {columns} HAVING COUNT(*) > 1 LIMIT 1"
        ):
            raise not_unique(into.table, key_text(as_table([*map(into.schema.column, key)], found), key, 0))

    def copy_rows(self, stage: Destination, into: Destination) -> None:
        staged = Stage(self._session, stage)
        if into.staged:
            columns = staged.columns_sql(into.schema.names)
            self._session.execute(
                f"INSERT INTO {stage_sql(into.snapshot_id)} ({columns}) SELECT {columns} FROM {staged.sql}"
            )
            return
        self._results.write_stage(into, self._table(into), staged)

    def linked_tables(self, tables: Collection[TableName]) -> Collection[tuple[TableName, TableName]]:
        return self._foreign_keys().links(tables)

    def merge_insert(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> None:
        self._tables.clear()  # its owner may have altered the table
        with writing_to(into.table):
            super().merge_insert(stage, into, keys, old_keys)

    def describe(self, table: TableName) -> TableDescription | None:
        """Generated columns take no values, so they are left out."""
        address, database = self._address, self._session.database
        native = native_columns(self._session, table)
        with closing(MySqlCatalog(address.catalog, address.options, address.secrets)) as catalog:
            found = catalog.describe(database, TableName(database, table.name)) if native else None
        if found is None:
            return None
        schema = found.schema
        columns = tuple(c for c in schema.columns if c.name in schema.key or not native[c.name].generated)
        return replace(found, schema=replace(schema, columns=columns))

    def unique_keys(self, table: TableName) -> Sequence[Sequence[str]]:
        query = """SELECT index_name, column_name, nullable = '' AND sub_part IS NULL AND index_type = 'BTREE'
                   FROM information_schema.statistics
                   WHERE table_schema = DATABASE() AND table_name = %s AND non_unique = 0 ORDER BY 1, seq_in_index"""
        indexes = [[*parts] for _, parts in groupby(self._session.rows(query, [table.name]), itemgetter(0))]
        return [[name for _, name, _ in parts] for parts in indexes if all(part[2] for part in parts)]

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
        return row_access.lookup(self._session.open(), table, [known[name] for name in columns], keys)

    def write(self, into: Destination, changes: NetChanges) -> Written:
        session = self._session
        with writing_to(into.table):
            if into.staged:
                grown = Stage(session, into).write(changes)
            else:
                self._locked.attempt(into, partial(self._write_results, into, changes))
                grown = 0  # an INSERT's rows are counted by its keys
            forgotten = altered_values.forget_rows(session, into, changes.rows.table)
            staying = changes.only(pc.invert(changes.gone)).rows
            return Written(grown, altered_values.keep(session, into, staying) - forgotten)

    def search_cost(self, into: Destination, gone: pa.Table) -> int:
        with writing_to(into.table):
            read = self._locked.attempt(into, lambda: self._probed(into, gone).rows_read_to_find(gone))
        return (read or 0) // _READS_PER_WRITE

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        with writing_to(into.table):
            return Stage(self._session, into).distinct(match.column_names, limit)

    def scan(
        self, into: Destination, columns: Sequence[str], match: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        table = Stage(self._session, into) if into.staged else self._table(into)
        try:
            with about(into.table):
                yield from table.scan(columns, match, into.within)
        except pa.ArrowException:  # such as a zero date
            raise TableError(f"{into.table} holds a value that the sync did not write.") from None

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        return self._table(into).read_back

    def _write_results(self, into: Destination, changes: NetChanges) -> None:
        rows, gone = changes.rows.table, changes.gone
        try:
            table = self._probed(into, rows)
            self._results.write(into, table, rows.filter(gone), rows.filter(pc.invert(gone)))
        except BaseException:  # its owner may be altering it
            self._tables.pop((into.task, into.snapshot_id), None)
            raise

    def _probed(self, into: Destination, rows: pa.Table) -> ResultTable:
        table = self._table(into)
        if self._locked.is_searching:
            table.probe(rows)
        return table

    def _foreign_keys(self) -> ForeignKeys:
        return ForeignKeys(self._session, self._key_listing)

    def _table(self, into: Destination) -> ResultTable:
        name = into.task, into.snapshot_id
        if name not in self._tables or self._tables[name].schema != into.schema:
            self._tables[name] = ResultTable(self._session, into)
        return self._tables[name]
