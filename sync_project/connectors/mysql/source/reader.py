"""Reads tables for a copy."""

import threading
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sync_project.connectors.mysql.client import about
from sync_project.connectors.mysql.concealing import concealed
from sync_project.connectors.mysql.native import native_of
from sync_project.connectors.mysql.row_access import read_clause, rows_with
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import NoQuietMomentError, pinned_snapshot
from sync_project.connectors.mysql.source.binlog.stream import BinlogStream
from sync_project.connectors.mysql.source.chunking import KeySplitter, chunk_sql
from sync_project.connectors.mysql.source.long_keys import describe_with_usable_key
from sync_project.connectors.mysql.source.selecting import condition_sql, selected_columns
from sync_project.interfaces.source import Chunk, Cursor, Snapshot
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema, TableName


class RateLimit:
    """Limits the rows that all of a server's readers read in a second."""

    def __init__(self, rows_per_second: int | None) -> None:
        self.rows_per_second = rows_per_second
        self._lock = threading.Lock()
        self._free_at = 0.0

    def wait_for(self, rows: int) -> float:
        """The seconds to wait before these rows may be handed on."""
        if self.rows_per_second is None:
            return 0
        with self._lock:
            now = time.monotonic()
            self._free_at = max(self._free_at, now) + rows / self.rows_per_second
            return self._free_at - now


class MySqlReader:
    def __init__(self, server: Server, limit: RateLimit) -> None:
        self._server, self._limit = server, limit
        self._session = server.connect()
        self._interrupted = threading.Event()

    def splitter(self, table: TableName, schema: SourceSchema, rows: int, estimate: int) -> KeySplitter:
        rows = min(rows, self._limit.rows_per_second or rows)
        with about(table):
            return KeySplitter(self._session, table, native_of(schema).definition, rows, estimate)

    def bound_after(self, table: TableName, splitter: object, lower: str | None) -> str | None:
        assert isinstance(splitter, KeySplitter)
        with about(table):
            return splitter.bound_after(lower, self._session)

    def read(self, table: TableName, schema: SourceSchema, chunk: Chunk) -> Iterator[Rows]:
        clause = chunk_sql(table, native_of(schema).definition, chunk)
        # A limit is on the rows that the server goes through, and only those that arrive can be counted.
        if self._limit.rows_per_second is None and (condition := condition_sql(schema)):
            clause += f" AND {condition}"
        with about(table):
            yield from self._limited(read_clause(self._session, table, selected_columns(schema), clause))

    def lookup(self, table: TableName, schema: SourceSchema, keys: pa.Table) -> Iterator[Rows]:
        definition = native_of(schema).definition
        return self._limited(rows_with(self._session, table, definition.columns, keys, definition.key))

    def reread(self, cursors: Sequence[Cursor]) -> BinlogStream:
        return BinlogStream(self._server, cursors, follow=False)

    def snapshot(self, table: TableName, schema: SourceSchema) -> Snapshot:
        native = native_of(schema)
        try:
            position = pinned_snapshot(self._server, self._session, [table, *native.related])
        except NoQuietMomentError:
            raise TableError(
                f"{table} has to be read in one piece, and was never left alone for long enough to start.",
                "Give it a primary key.",
            ) from None
        # The log is read from here on with this schema, so nothing may have changed it in between.
        now = describe_with_usable_key(self._server, table)
        now = now and now.respelt([column.name for column in native.definition.columns])
        if now and schema.view.patterns:
            now = concealed(now, schema.view.excluded, [column.name for column in schema.view.hashed])
        if now != native:
            raise TableError(f"{table} changed as its copy began.")
        return Snapshot(position, native.definition.transactional, self._read_whole(table, schema))

    def interrupt(self) -> None:
        self._interrupted.set()
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _limited(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in batches:
            self._interrupted.wait(self._limit.wait_for(len(rows)))
            yield rows

    def _read_whole(self, table: TableName, schema: SourceSchema) -> Iterator[Rows]:
        yield from self.read(table, schema, Chunk(0, None, None))
        self._session.rows("COMMIT")
