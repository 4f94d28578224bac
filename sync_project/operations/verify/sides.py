"""Reads a task's rows from the source and from the target, in forms that are equal if the rows are."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext

import pyarrow as pa

from sync_project.engine.repair.comparison import Comparison
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.source import Chunk, Rereader, Source, TableReader
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName


class Sides:
    """Given `keys`, a side has at least the rows with those keys. Each side is read by one thread at a time."""

    def __init__(
        self, comparison: Comparison, source: Source, reader: TableReader, target: SinkReader
    ) -> None:
        self.comparison, self.source, self.reader, self._target = comparison, source, reader, target
        self._read_back = target.read_back(comparison.into)
        self.finds_by_key = bool(comparison.source_key) and isinstance(reader, Rereader)

    def expected(self, rows: Rows) -> pa.Table:
        return self._read_back(self.comparison.expected(rows))

    def source_rows(self, keys: pa.Table | None = None) -> Generator[pa.Table, None, None]:
        comparison = self.comparison
        if keys is not None and self.finds_by_key and isinstance(self.reader, Rereader):
            found = self.reader.lookup(
                comparison.mapping.table, comparison.schema, comparison.source_keys(keys)
            )
        else:
            found = self._chunks(self._cutter()[0], self.reader)
        yield from map(self.expected, found)

    def source_shares(self) -> list[Generator[pa.Table, None, None]]:
        """All rows, in shares for a thread each. A large table is read on two connections."""
        cutter, is_large = self._cutter()

        def share(
            reader: Callable[[], AbstractContextManager[TableReader]],
        ) -> Generator[pa.Table, None, None]:
            with reader() as own:
                yield from map(self.expected, self._chunks(cutter, own))

        second = is_large and self.source.copy_connections > 1
        return [
            share(lambda: nullcontext(self.reader)),
            *[share(lambda: closing(self.source.reader()))] * second,
        ]

    def target_rows(self, keys: pa.Table | None = None) -> Generator[pa.Table, None, None]:
        return self._target.scan(self.comparison.into, self.comparison.columns, keys)

    def written_keys(self) -> Generator[pa.Table, None, None]:
        comparison = self.comparison
        if comparison.written and comparison.counts_extra:
            yield from map(self._read_back, self._target.scan(comparison.written, comparison.key, None))

    def _cutter(self) -> tuple["_Cutter", bool]:
        mapping, schema = self.comparison.mapping, self.comparison.schema
        estimate, rows = self.source.estimate_rows(mapping.table), mapping.settings.chunk_rows
        return _Cutter(
            mapping.table, self.reader.splitter(mapping.table, schema, rows, estimate)
        ), estimate > 2 * rows

    def _chunks(self, cutter: "_Cutter", reader: TableReader) -> Iterator[Rows]:
        while chunk := cutter.next_chunk(reader):
            yield from reader.read(self.comparison.mapping.table, self.comparison.schema, chunk)


class _Cutter:
    """Chunks as for a snapshot, so that no read keeps DDL on the source waiting for long."""

    def __init__(self, table: TableName, splitter: object) -> None:
        self._table, self._splitter = table, splitter
        self._lock = threading.Lock()
        self._last: Chunk | None = None

    def next_chunk(self, reader: TableReader) -> Chunk | None:
        with self._lock:
            if self._last and self._last.upper is None:
                return None
            number, lower = (self._last.number + 1, self._last.upper) if self._last else (0, None)
            self._last = Chunk(number, lower, reader.bound_after(self._table, self._splitter, lower))
            return self._last
