"""Reads a table with one COPY, so that all its rows are of one moment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

import pyarrow as pa

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.copying_out import copy_texts
from sync_project.connectors.postgres.names import quoted, table_sql
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.log import Log
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.values import typed
from sync_project.interfaces.source import Chunk, Snapshot
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, SourceSchema, TableName


class PostgresReader:
    def __init__(self, session: SourceSession, log: Log, presentation: Presentation) -> None:
        self._session, self._log, self._presentation = session, log, presentation
        session.execute("SET statement_timeout = 0")

    def splitter(self, table: TableName, schema: SourceSchema, rows: int, estimate: int) -> object:
        return table

    def bound_after(self, table: TableName, splitter: object, lower: str | None) -> str | None:
        return None

    def read(self, table: TableName, schema: SourceSchema, chunk: Chunk) -> Iterator[Rows]:
        with self._session.about(table):
            self._log.before_read(self._session, table, Definition.of(schema))
        return self._rows(table, schema, ExitStack())

    def snapshot(self, table: TableName, schema: SourceSchema) -> Snapshot:
        held = ExitStack()
        with self._session.about(table):
            self._log.before_read(self._session, table, Definition.of(schema))
            position, exact = held.enter_context(self._log.snapshot(self._session, table))
        return Snapshot(position, exact, self._rows(table, schema, held))

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _rows(self, table: TableName, schema: SourceSchema, held: ExitStack) -> Iterator[Rows]:
        definition = Definition.of(schema)
        columns = [attribute.column for attribute in definition.attributes]
        with held, self._session.about(table):
            for block in copy_out(self._session, table, columns, definition.key):
                yield self._presentation.copied(table, schema, block)


def copy_out(
    session: Session, table: TableName, columns: Sequence[Column], key: Sequence[str], clauses: str = ""
) -> Iterator[pa.Table]:
    names = [column.name for column in columns]
    query = f"SELECT {', '.join(map(quoted, names))} FROM {table_sql(table)} {clauses}"
    with closing(copy_texts(session, query, names)) as blocks:
        for block in blocks:
            yield typed(block, columns, table, key)
