"""A destination's rows in a set of files: finding them, and converting their values."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.types import IcebergType

from sync_project.connectors.iceberg.files import File, FileSet
from sync_project.connectors.iceberg.types import accepts, as_numbers, decoded, encoded
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError

_SCAN_ROWS = 16_384


@dataclass(frozen=True)
class TaskRows:
    """Rows have Iceberg's types in here, but for what `encode` takes and `scan` gives."""

    files: FileSet
    into: Destination

    def stored(self, name: str) -> IcebergType:
        found = next((each.field_type for each in self.files.schema.fields if each.name == name), None)
        if found is None:
            raise DriftError(f"{self.into.table} has lost its column {name}.")
        if not accepts(found, self.into.layout.column(name).type):
            raise DriftError(f"The column {name} of {self.into.table} was given another type.")
        return found

    def encode(self, rows: pa.Table) -> pa.Table:
        column = self.into.layout.column
        return pa.table(
            {n: encoded(rows.column(n), column(n).type, self.stored(n)) for n in rows.column_names}
        )

    def own(self, rows: pa.Table, *, live: bool = False) -> pa.ChunkedArray:
        tests = [pc.equal(rows.column(name), value).fill_null(False) for name, value in self.into.scope]
        if live and self.into.has_marks:
            tests.append(pc.is_null(rows.column(self.into.schema.end_column)))
        return reduce(pc.and_, tests, pa.chunked_array([pa.repeat(True, len(rows))]))

    def own_files(self, match: pa.Table | None = None) -> list[File]:
        """Those that may have rows of the task."""
        files = list(self.files.files.values()) if match is None else self.files.candidates(match)
        scope = pa.table({name: pa.array([value], pa.large_string()) for name, value in self.into.scope})
        return [file for file in files if not len(scope) or self.files.may_hold(file, scope)[0].as_py()]

    def count(self) -> int:
        if not (names := [name for name, _ in self.into.scope]):
            return self.files.row_count
        return sum(pc.sum(self.own(self.files.read(file, names))).as_py() or 0 for file in self.own_files())

    def scan(self, columns: Sequence[str], match: pa.Table | None) -> Generator[pa.Table, None, None]:
        into, within = self.into, self.into.within.map(self.encode)
        match = None if match is None else self.encode(match)
        names = [*columns, *(name for name, _ in into.scope), *[into.schema.end_column] * into.has_marks]
        names += [
            n for each in (match, within.lower, within.upper) if each is not None for n in each.column_names
        ]
        names = [name for name in dict.fromkeys(names) if self.stored(name)]
        for file in self.own_files(match):
            if self._is_outside(file, within.lower, within.upper):
                continue
            rows = self.files.read(file, names)
            wanted = self.own(rows, live=True)
            if match is not None:
                wanted = pc.and_(wanted, pc.is_valid(positions(rows, match)))
            if within.lower is not None:
                wanted = pc.and_(wanted, _above(rows, within.lower))
            if within.upper is not None:
                wanted = pc.and_not(wanted, _above(rows, within.upper))
            rows = rows.select(columns).filter(wanted)
            for start in range(0, len(rows), _SCAN_ROWS):
                part = rows.slice(start, _SCAN_ROWS)
                yield pa.table({n: decoded(part.column(n), into.layout.column(n).type) for n in columns})

    def _is_outside(self, file: File, lower: pa.Table | None, upper: pa.Table | None) -> bool:
        for bound, end, beyond in ((lower, 1, pc.less), (upper, 0, pc.greater)):
            ends = None if bound is None else self.files.bounds(file, bound.column_names[0])
            if bound is not None and ends and beyond(ends[end], bound.column(0)[0]).as_py():
                return True
        return False


def positions(rows: pa.Table, others: pa.Table) -> pa.ChunkedArray:
    """For each row, the number of the first of `others` that equals it in their columns. Null equals null."""
    return pc.index_in(identities(rows.select(others.column_names)), identities(others).combine_chunks())


def identities(rows: pa.Table) -> pa.ChunkedArray:
    """One value for each row, which only equal rows share."""
    if rows.num_columns == 1:
        return rows.column(0)
    pieces = []
    for values in map(as_numbers, rows.columns):
        values = values if values.type == pa.large_binary() else values.cast(pa.large_string())
        sizes = pc.binary_length(values).cast(pa.large_string())
        pieces += [each.cast(pa.large_binary()).fill_null(b"") for each in (sizes, values)]
    return pc.binary_join_element_wise(*pieces, pa.scalar(b":", pa.large_binary()))


def assigned(
    rows: pa.Table, where: pa.ChunkedArray, values: dict[str, pa.Scalar | pa.ChunkedArray]
) -> pa.Table:
    """Where the mask is true, these columns get these values."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    return pa.table(columns | {name: pc.if_else(where, new, columns[name]) for name, new in values.items()})


def _above(rows: pa.Table, bound: pa.Table) -> pa.ChunkedArray:
    above = pa.scalar(False)
    for name in reversed(bound.column_names):
        values, limit = rows.column(name), bound.column(name)[0]
        above = pc.or_kleene(pc.greater(values, limit), pc.and_kleene(pc.equal(values, limit), above))
    return above.fill_null(False)
