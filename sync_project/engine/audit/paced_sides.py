"""The two sides as the rolling comparison reads them: on one thread, and in key ranges where it can."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import Side
from sync_project.engine.compare.examination import MOST_DIFFERENCES
from sync_project.engine.compare.sides import Reading, Sides
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.source import Chunk, Source, TableReader
from sync_project.model.destination import KeyRange
from sync_project.model.rows import packed, positions_in, unpacked

_MOST_UNMATCHED = 200_000
_FEW_EXTRA = 10
_ROWS_AT_A_CUT = 100


class NeedsWholeError(Exception):
    """A range is not enough to judge by."""


@dataclass(frozen=True)
class Cut:
    """Where one range ends and the next begins: in the source's own text, and as a packed key of the target."""

    bound: str | None
    key: str


class WholeSides(Sides):
    """`rest` is called after each chunk, with its number of rows."""

    def __init__(
        self,
        comparison: Comparison,
        source: Source,
        reader: TableReader,
        target: SinkReader,
        rest: Callable[[int], None],
    ) -> None:
        super().__init__(comparison, source, reader, target)
        self._rest = rest

    def readings(self) -> list[list[Reading]]:
        return [
            [
                (Side.SOURCE, self.source_rows()),
                (Side.TARGET, self.target_rows()),
                (Side.WRITTEN, self.written_keys()),
            ]
        ]

    def _chunk(self, chunk: Chunk, reader: TableReader) -> Iterator[pa.Table]:
        count = 0
        for rows in super()._chunk(chunk, reader):
            count += rows.num_rows
            yield rows
        self._rest(count)


class RangeSides(Sides):
    """One chunk of the source, and the target's rows from above `start` up to the chunk's highest key, or to `end`.

    The ranges cover the target however it sorts its keys. If it sorts them otherwise than the source, rows turn up
    on one side only. They are cleared when they are looked up, and if they are many the table is taken whole.
    """

    def __init__(
        self,
        comparison: Comparison,
        source: Source,
        reader: TableReader,
        target: SinkReader,
        start: Cut,
        end: Cut | None = None,
    ) -> None:
        super().__init__(comparison, source, reader, target)
        self.last_key, self._end_key = _key(start.key, comparison), _key(end.key if end else "", comparison)
        upper = end.bound if end else _bounds(self)(start.bound)
        self.chunk = Chunk(0, start.bound, upper)
        self._keys = [comparison.key_schema.empty_table()]
        self._unmatched = self._keys.copy()

    @property
    def rows(self) -> int:
        """Those read from the source so far."""
        return sum(keys.num_rows for keys in self._keys)

    def readings(self) -> list[list[Reading]]:
        return [
            [(Side.SOURCE, self._source()), (Side.TARGET, self._range()), (Side.WRITTEN, self._written())]
        ]

    def source_rows(self, keys: pa.Table | None = None) -> Generator[pa.Table, None, None]:
        if keys is None or not self.finds_by_key:
            raise NeedsWholeError
        return super().source_rows(keys)

    def check_suspects(self, suspects: int, surplus: int, rows: int) -> None:
        """Only the whole table tells whether a repair would delete most of it."""
        if suspects > MOST_DIFFERENCES or surplus > max(rows - 1, _FEW_EXTRA):
            raise NeedsWholeError

    def _source(self) -> Generator[pa.Table, None, None]:
        for rows in self._chunk(self.chunk, self.reader):
            self._keys.append(rows.select(self.comparison.key))
            yield rows

    def _range(self) -> Generator[pa.Table, None, None]:
        comparison, keys, is_last = self.comparison, pa.concat_tables(self._keys), self.chunk.upper is None
        if self._end_key is not None:
            upper = self._end_key
        elif keys.num_rows or is_last:
            upper = None if is_last else _highest(keys)
        else:
            return
        lower, self.last_key = self.last_key, upper
        into, count = replace(comparison.into, within=KeyRange(lower, self.last_key)), 0
        with closing(self._target.scan(into, comparison.columns, None)) as blocks:
            for rows in blocks:
                if (count := count + rows.num_rows) > keys.num_rows + _MOST_UNMATCHED:
                    raise NeedsWholeError
                if comparison.written:
                    found = rows.select(comparison.key)
                    self._unmatched.append(found.filter(pc.is_null(positions_in(found, keys))))
                yield rows

    def _written(self) -> Generator[pa.Table, None, None]:
        """It only matters for the rows that the source lacks whether an INSERT wrote them."""
        if (keys := pa.concat_tables(self._unmatched)).num_rows:
            yield from self.written_keys(keys)


def cuts_after(sides: Sides, bound: str | None) -> Iterator[Cut]:
    """The ends of the next ranges, told from a few rows at each. The table's last range has none."""
    comparison, reader, table = sides.comparison, sides.reader, sides.comparison.mapping.table
    after_chunk = _bounds(sides)
    few = reader.splitter(table, comparison.schema, _ROWS_AT_A_CUT, 0)
    while (lower := after_chunk(bound)) and (bound := reader.bound_after(table, few, lower)):
        blocks = reader.read(table, comparison.schema, Chunk(0, lower, bound))
        found = [sides.expected(rows).select(comparison.key) for rows in blocks]
        if not any(keys.num_rows for keys in found):
            return
        yield Cut(bound, packed(_highest(pa.concat_tables(found))))


def _bounds(sides: Sides) -> Callable[[str | None], str | None]:
    mapping, reader = sides.comparison.mapping, sides.reader
    rows, estimate = mapping.settings.chunk_rows, sides.source.estimate_rows(mapping.table)
    splitter = reader.splitter(mapping.table, sides.comparison.schema, rows, estimate)
    return lambda lower: reader.bound_after(mapping.table, splitter, lower)


def _key(stored: str, comparison: Comparison) -> pa.Table | None:
    """The key's columns may have been renamed or widened since it was stored."""
    if not stored:
        return None
    try:
        return unpacked(stored).rename_columns(comparison.key).cast(comparison.key_schema)
    except pa.ArrowException:
        raise NeedsWholeError from None


def _highest(keys: pa.Table) -> pa.Table:
    """Most collations ignore letter case."""
    folded = [pc.utf8_lower(each) if each.type == pa.large_string() else each for each in keys.columns]
    order = [(f"key{n}", "descending") for n in range(len(folded))]
    return keys.take(pc.select_k_unstable(pa.table(folded, [name for name, _ in order]), 1, order))
