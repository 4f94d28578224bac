"""One database of a PostgreSQL server as a source."""

import copy
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

from sync_project.connectors.postgres.client import Address
from sync_project.connectors.postgres.names import columns_sql, table_sql
from sync_project.connectors.postgres.options import RESERVED_SCHEMAS, PostgresOptions
from sync_project.connectors.postgres.source.definitions import estimate_rows, read_definition
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.log import Log, NoLog
from sync_project.connectors.postgres.source.logical import LogicalLog
from sync_project.connectors.postgres.source.reader import PostgresReader
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.interfaces.source import ChangeStream, Cursor, Source
from sync_project.model.changes import Position
from sync_project.model.schema import Listing, SourceSchema, TableName
from sync_project.model.settings import Startup


class PostgresSource(Source):
    """`consumer` tells this sync from others that follow the database."""

    copy_connections = 4
    session_type = SourceSession
    reserved_schemas = RESERVED_SCHEMAS

    def __init__(
        self, catalog: str, options: PostgresOptions, database: str, consumer: str, secrets: Collection[str]
    ) -> None:
        self._session = self.session_type(Address(catalog, options, database, secrets))
        self._consumer, self._streams = consumer, options.binlog
        self._presentation = Presentation(database)

    def open_log(self) -> Log:
        return LogicalLog(self._session, self._consumer, self._presentation)

    @cached_property
    def _log(self) -> Log:
        return self.open_log() if self._streams else NoLog(self._session)

    def check_access(self) -> list[str]:
        address = self._session.address
        self._session.execute("SELECT 1")
        return [f"catalog {address.catalog}: {line}" for line in ("logged in", *self._log.check_access())]

    def listing(self) -> Listing:
        rows = self._session.rows(
            """SELECT nspname, relname, relkind IN ('r', 'p') FROM pg_namespace n
               LEFT JOIN pg_class ON n.oid = relnamespace AND relkind IN ('r', 'p', 'v', 'm')"""
        )
        rows = [row for row in rows if not self.reserved_schemas.fullmatch(row[0])]
        return Listing(
            frozenset(TableName(schema, name) for schema, name, is_table in rows if is_table),
            frozenset(schema for schema, _, _ in rows),
            frozenset(TableName(schema, name) for schema, name, is_table in rows if name and not is_table),
        )

    def describe(self, table: TableName) -> SourceSchema | None:
        with self._session.about(table):
            definition = read_definition(self._session, table)
            if definition is None:
                return None
            names = columns_sql(attribute.name for attribute in definition.attributes)
            self._session.execute(f"SELECT {names} FROM {table_sql(table)} LIMIT 0")
            self._log.keep(table)
            return self._presentation.schema(table, self._log.followed(table, definition))

    def respelt(self, schema: SourceSchema, names: Collection[str]) -> SourceSchema:
        return schema

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked._session = self._session.another()
        forked._log = self._log.fork(forked._session)
        return forked

    def has_spare_reader(self) -> bool:
        return self._log.has_spare_reader()

    def check_logged(self, table: TableName) -> None:
        """The stream tests this with every batch."""
        self._log.keep(table)

    def estimate_rows(self, table: TableName) -> int:
        with self._session.about(table):
            return estimate_rows(self._session, table)

    def has_rows(self, table: TableName) -> bool:
        with self._session.about(table):
            return bool(self._session.rows(f"SELECT 1 FROM {table_sql(table)} LIMIT 1"))

    def load_position(self, text: str) -> Position:
        return self._log.load(text)

    def end_position(self) -> Position:
        return self._log.end()

    def start_position(self, startup: Startup) -> Position:
        return self._log.start(startup)

    def locate(self, position: Position) -> Position:
        return self._log.locate(position)

    def retain(self, positions: Collection[Position]) -> None:
        self._log.retain(positions)

    def reader(self) -> PostgresReader:
        return PostgresReader(self._session.another(), self._log, self._presentation)

    def stream(self, cursors: Sequence[Cursor]) -> ChangeStream:
        return self._log.stream(cursors)

    def forget_reader(self) -> None:
        if isinstance(self._log, LogicalLog):
            self._log.forget()

    def close(self) -> None:
        if "_log" in vars(self):
            self._log.close()
        self._session.close()
