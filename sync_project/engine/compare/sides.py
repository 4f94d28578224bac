"""Reads a task's rows from the source and from the target, in forms that are equal if the rows are."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing

import pyarrow as pa

from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import Side
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.source import Chunk, Rereader, Source, TableReader
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName

Reading = tuple[Side, Generator[pa.Table, None, None]]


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
            yield from map(self.expected, found)
        else:
            yield from self._chunks(self._cutter()[0], self.reader)

    def readings(self) -> list[list[Reading]]:
        """All rows, in a list for each thread. A large table is read on two connections."""
        cutter, is_large = self._cutter()

        def second_share() -> Generator[pa.Table, None, None]:
            with closing(self.source.reader()) as reader:
                yield from self._chunks(cutter, reader)

        return [
            [(Side.SOURCE, self._chunks(cutter, self.reader))],
            [(Side.TARGET, self.target_rows()), (Side.WRITTEN, self.written_keys())],
            *[[(Side.SOURCE, second_share())]] * (is_large and self.source.copy_connections > 1),
        ]

    def check_suspects(self, suspects: int, surplus: int, rows: int) -> None:
        """Before the suspects are read again, for sides that give up if there are too many."""

    def target_rows(self, keys: pa.Table | None = None) -> Generator[pa.Table, None, None]:
        return self._target.scan(self.comparison.into, self.comparison.columns, keys)

    def written_keys(self, keys: pa.Table | None = None) -> Generator[pa.Table, None, None]:
        comparison = self.comparison
        if comparison.written and comparison.counts_extra:
            yield from map(self._read_back, self._target.scan(comparison.written, comparison.key, keys))

    def _cutter(self) -> tuple["_Cutter", bool]:
        mapping, schema = self.comparison.mapping, self.comparison.schema
        estimate, rows = self.source.estimate_rows(mapping.table), mapping.settings.chunk_rows
        return _Cutter(
            mapping.table, self.reader.splitter(mapping.table, schema, rows, estimate)
        ), estimate > 2 * rows

    def _chunks(self, cutter: "_Cutter", reader: TableReader) -> Generator[pa.Table, None, None]:
        while chunk := cutter.next_chunk(reader):
            yield from self._chunk(chunk, reader)

    def _chunk(self, chunk: Chunk, reader: TableReader) -> Iterator[pa.Table]:
        return map(self.expected, reader.read(self.comparison.mapping.table, self.comparison.schema, chunk))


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
