"""A StarRocks database as a target."""

import json
import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from sync_project.connectors.mysql.session import RefusedError, quoted
from sync_project.connectors.starrocks import editing, reshaping, scanning, staging, tables
from sync_project.connectors.starrocks.clauses import read_clauses
from sync_project.connectors.starrocks.database import Database
from sync_project.connectors.starrocks.grants import missing_grants
from sync_project.connectors.starrocks.lease import StarRocksLease
from sync_project.connectors.starrocks.names import column_names, destination_name, scope_sql, table_name
from sync_project.connectors.starrocks.options import StarRocksOptions, TableOptions
from sync_project.connectors.starrocks.publishing import Publication
from sync_project.connectors.starrocks.session import Address, DeniedError, about
from sync_project.connectors.starrocks.state import StarRocksRequests, StarRocksState
from sync_project.connectors.starrocks.writing import Writer, originals
from sync_project.model.errors import SyncError
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.state import Counters
from sync_project.model.target import Destination, NetChanges, Reshape, Written

_OLDEST_VERSION = (3, 3, 5)


class StarRocksTarget:
    atomic = False

    def __init__(
        self, catalog: str, options: StarRocksOptions, database: str, secrets: Collection[str]
    ) -> None:
        self._address = Address(catalog, options, secrets)
        self.lease = StarRocksLease(self._address, database)
        self._database = Database(self._address, database, self.lease)
        self._session, self._writer = self._database.session, Writer(self._database)
        self.state = StarRocksState(self._database.records, self.lease)
        self.requests = StarRocksRequests(self._database.records, self.lease)
        self._in_zone: set[str] = set()

    def exists(self) -> bool:
        self._verify_version()
        try:
            tables.table_names(self._session, self._database.name)
        except DeniedError:
            return True
        except RefusedError as error:
            if re.search(r"(?i)unknown database|database.*not (?:found|exist)", error.detail):
                return False
            raise
        return True

    def create(self) -> None:
        self._session.rows(f"CREATE DATABASE IF NOT EXISTS {quoted(self._database.name)}")

    def verify(self, namespaces: Collection[str]) -> list[str]:
        place = f"database {self._database.name} of catalog {self._address.catalog}"
        exists = self.exists()
        if missing := missing_grants(self._session, self._database.name, exists=exists):
            raise SyncError(
                f"The user may not do all that a sync does in {place}.", f"Run: {' '.join(missing)}"
            )
        self._database.loader.verify()
        return [
            f"Logged in to catalog {self._address.catalog}, StarRocks {self._session.version}, by SQL and by HTTP.",
            f"May create, load and alter tables in {place}.",
        ]

    def create_statements(self, into: Destination) -> list[str]:
        options = TableOptions.read(into.options)
        clauses = tables.completed(read_clauses(options.clauses), into.table, into.layout)
        columns = list(tables.wanted_columns(into.layout, options.time_zone).values())
        return [tables.create_sql(self._database.sql(table_name(into.table.name)), columns, clauses)]

    def occupancy(self, tables_: Collection[TableName], /) -> dict[TableName, bool]:
        present = tables.table_names(self._session, self._database.name) if tables_ else set()
        query = "SELECT 1 FROM {} LIMIT 1"
        return {
            table: bool(self._session.rows(query.format(self._database.sql(table_name(table.name)))))
            for table in tables_
            if table_name(table.name) in present
        }

    def foreign_columns(self, table: TableName, layout: TableSchema, names: Collection[str]) -> set[str]:
        ours = {name.lower() for name in column_names(layout).values()}
        theirs = self._database.inspect(table_name(table.name)).keys() - ours
        return {name for name in names if name.lower() in theirs}

    def count(self, into: Destination, limit: int) -> int:
        rows = f"SELECT 1 FROM {self._database.sql(destination_name(into))} t WHERE {scope_sql(into)}"
        with about(into.table):
            return len(self._session.rows(f"{rows} LIMIT {limit:d}"))

    def verify_adoptable(self, into: Destination) -> None:
        self.create_statements(into)
        if existing := self._database.inspect(table_name(into.table.name)):
            wanted = tables.wanted_columns(into.layout, TableOptions.read(into.options).time_zone)
            tables.verify_adoptable(into.table, existing, wanted)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The state is saved only once every row is visible."""
        self.lease.check_locally()
        try:
            yield
            self._writer.flush()
            self.state.commit()
        finally:
            self._writer.forget()
            self.state.forget()

    def stage_writer(self) -> staging.StarRocksStageWriter:
        return staging.StarRocksStageWriter(Database(self._address, self._database.name, self.lease))

    def stages(self) -> set[str]:
        return staging.stages(self._database)

    def sweep_stages(self, units: Collection[str], wanted: Collection[str]) -> None:
        staging.sweep(self._database, units, wanted)

    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> Counters:
        database, table = self._database, table_name(into.table.name)
        with self._changing(into.table, table):
            Publication(database, stage, into, old).run()
            found = database.records.read("chunk", "original", prefix=stage.generation)
            self.state.put({("chunk", id): None for id in found["chunk"]})
            staging.forget(database, into.generation)
            zero_dates = sum(json.loads(record)["zero_dates"] for record in found["chunk"].values())
            return Counters(database.count(table, scope_sql(into)), 0, len(found["original"]), zero_dates)

    def write(self, into: Destination, changes: NetChanges) -> Written:
        with about(into.table):
            if into.generation not in self._in_zone:
                staging.verify_zone(self._database, into)
                self._in_zone.add(into.generation)
            self._writer.add(into, changes.rows.table, changes.gone)
        self.lease.save_apart(kept := originals(into, changes.rows))
        gone = 0 if into.soft_delete else changes.gone.true_count
        return Written(changes.fresh.true_count + changes.fleeting - gone, len(kept))

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        with self._changing(into.table, destination_name(into)):
            return editing.Editor(self._database, into).edit(self._writer, match, assign, returning)

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        with self._changing(into.table, destination_name(into)):
            return editing.Editor(self._database, into).spellings(match, limit)

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        with about(into.table):
            yield from scanning.Scanner(self._database, into).scan(columns, keys)

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        return partial(scanning.read_back, into)

    def clear(self, into: Destination) -> Written:
        with self._changing(into.table, destination_name(into)):
            return editing.clear(self._database, into)

    def reshape(self, change: Reshape) -> None:
        with self._changing(change.table, table_name(change.table.name)):
            reshaping.reshape(self._database, change)

    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        with self._changing(into.table, destination_name(into)):
            reshaping.rewrite_columns(self._database, into, moves, values)

    def drop(self, table: TableName) -> None:
        with self._changing(table, name := table_name(table.name)):
            self._database.define(f"DROP TABLE IF EXISTS {self._database.sql(name)}")

    def close(self) -> None:
        self.lease.release()
        self._database.close()

    @contextmanager
    def _changing(self, table: TableName, stored_as: str) -> Iterator[None]:
        self.state.write_ahead()
        self._writer.flush(stored_as)
        with about(table):
            yield

    def _verify_version(self) -> None:
        version = re.match(r"(\d+)\.(\d+)\.(\d+)", self._session.version)
        if version and tuple(map(int, version.groups())) < _OLDEST_VERSION:
            raise SyncError(
                f"Catalog {self._address.catalog} is StarRocks {version[0]}, whose DATETIME has no microseconds.",
                f"Use {'.'.join(map(str, _OLDEST_VERSION))} or newer.",
            )
