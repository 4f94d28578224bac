"""A Hologres database as a target."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from sync_project.connectors.hologres.browser import HologresBrowser
from sync_project.connectors.hologres.lease import HologresLease
from sync_project.connectors.hologres.publishing import Publication
from sync_project.connectors.hologres.reshaping import reshape
from sync_project.connectors.hologres.session import HologresSession, hologres
from sync_project.connectors.hologres.sharing import SharedPublication
from sync_project.connectors.hologres.state import HologresState
from sync_project.connectors.hologres.storage import (
    restored,
    stored_destination,
    stored_name,
    stored_rows,
    takes,
    with_primary_key,
)
from sync_project.connectors.hologres.tables import calls_sql, checked_properties, creation_sql
from sync_project.connectors.hologres.writing import HologresRowWriter
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.lease import PostgresLease
from sync_project.connectors.postgres.names import destination_sql, stage_sql, table_sql
from sync_project.connectors.postgres.staging import PostgresStageWriter
from sync_project.connectors.postgres.target import PostgresTarget
from sync_project.model.errors import BusyError, TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.state import Counters
from sync_project.model.target import Destination, Reshape


class HologresStageWriter(PostgresStageWriter):
    """A stage has its key from the start, so that a chunk can be written over what is left of it."""

    def __init__(self, lease: PostgresLease) -> None:
        super().__init__(lease)
        self._writer = HologresRowWriter(self._session)

    def seal(self, stage: Destination) -> None:
        pass

    def _create(self, stage: Destination) -> None:
        layout = replace(stored_destination(stage).layout, partitioned_by=())
        self._session.define([tables.create_sql(stage_sql(stage.generation), layout, keyed=True)])

    def _store(self, stage: Destination, rows: Rows) -> None:
        self._writer.load(stage, rows)


class HologresTarget(PostgresTarget):
    atomic = False
    session_type = HologresSession
    browser_type = HologresBrowser
    writer_type = HologresRowWriter
    lease_type = HologresLease
    state_type = HologresState
    stage_writer_type = HologresStageWriter
    database_clauses = ""
    needs_temp = False
    copies_in_binary = False
    _used_up: Sequence[str] = ()

    def create_statements(self, into: Destination) -> list[str]:
        creation = creation_sql(into.table, stored_destination(into).layout)
        return [*creation, *calls_sql(into.table, checked_properties(dict(into.options), into.layout))]

    def foreign_columns(self, table: TableName, layout: TableSchema, names: Collection[str]) -> set[str]:
        return tables.foreign_columns(self._session, table, layout, names, stored_name)

    def verify_adoptable(self, into: Destination) -> None:
        layout = with_primary_key(stored_destination(into).layout)
        with self._session.about(into.table):
            tables.verify_adoptable(self._session, into.table, layout, takes)
            by = tables.partition_columns(self._session, table_sql(into.table))
        if by and by != layout.partitioned_by:
            raise TableError(
                f"{into.table} exists and is partitioned by {', '.join(by)}.",
                "Say so in the PARTITIONED BY clause of a CTAS.",
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._used_up = []
        try:
            with self.lease.guarding(self._session):
                yield
        except Exception:
            self._writer.reset()
            raise
        for table in self._used_up:  # only now has the state stopped needing it
            with suppress(BusyError):
                self._session.define([f"DROP TABLE IF EXISTS {table}"])

    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> Counters:
        session = hologres(self._session)
        self._writer.reset()
        with session.about(into.table), session.unbounded():
            return Publication(session, stage, into, old).run()

    def publish_shared(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> Counters:
        session = hologres(self._session)
        self._writer.reset()
        with session.about(into.table), session.unbounded():
            publication = SharedPublication(session, stage, into)
            counters = publication.run(keys, old_keys)
        used_up = [destination_sql(used) for used in (stage, old_keys) if used]
        self._used_up = [*self._used_up, publication.claims, *used_up]
        return counters

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        keys = None if keys is None else stored_rows(Rows(keys), into.layout).table
        blocks = super().scan(stored_destination(into), [*map(stored_name, columns)], keys)
        with hologres(self._session).unbounded(), closing(blocks):
            for rows in blocks:
                try:
                    yield restored(rows, tuple(columns), into.layout)
                except ValueError:
                    raise TableError(f"{into.table} holds a value that the sync did not write.") from None

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        natively, layout = super().read_back(stored_destination(into)), into.layout
        return lambda rows: restored(
            natively(stored_rows(Rows(rows), layout).table), tuple(rows.column_names), layout
        )

    def reshape(self, change: Reshape) -> None:
        session, defaults = hologres(self._session), change.defaults or pa.table({})
        self._writer.reset()
        with session.about(change.table), session.unbounded():
            reshape(session, change)
        # Hologres adds no column with a default.
        if given := [name for name in defaults.column_names if not defaults.column(name).null_count]:
            everything = Destination("", change.table, change.new, change.new, "")
            self.rewrite_columns(everything, {}, defaults.select(given))

    def drop(self, table: TableName) -> None:
        self._writer.reset()
        super().drop(table)

    def _server_name(self) -> str:
        return hologres(self._session).version or f"{super()._server_name()} standing in for Hologres"
