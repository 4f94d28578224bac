"""Reads a unit's rows back."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.session import quoted
from sync_project.connectors.starrocks.database import Database
from sync_project.connectors.starrocks.encoding import parsed, printed
from sync_project.connectors.starrocks.names import destination_name, scope_sql
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.reshaping import constant, found_columns
from sync_project.connectors.starrocks.types import repeats_hours
from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type, as_type
from sync_project.model.schema import DELETED_AT
from sync_project.model.target import Destination
from sync_project.model.types import Kind

VALUES_PER_QUERY = 1000
_BLOCK_ROWS = 10_000


def live_sql(into: Destination) -> str:
    return scope_sql(into) + (f" AND t.{quoted(DELETED_AT)} IS NULL" if into.soft_delete else "")


def read_back(into: Destination, rows: pa.Table) -> pa.Table:
    """Of two instants that print alike, the earlier is read."""
    zone = TableOptions.read(into.options).time_zone
    for index, name in enumerate(rows.column_names if repeats_hours(zone) else ()):
        data_type = into.layout.column(name).type
        if data_type.kind is Kind.INSTANT and name not in into.layout.key:
            local = pc.local_timestamp(rows.column(index).cast(pa.timestamp("us", zone)))
            earliest = pc.assume_timezone(local, zone, ambiguous="earliest")
            rows = rows.set_column(index, name, earliest.cast(arrow_type(data_type)))
    return rows


class Scanner:
    def __init__(self, database: Database, into: Destination) -> None:
        self._database, self._into = database, into
        self._table, self._zone = destination_name(into), TableOptions.read(into.options).time_zone
        self._columns = found_columns(into.table, into.layout, database.inspect(self._table))

    def scan(self, names: Sequence[str], keys: pa.Table | None) -> Generator[pa.Table, None, None]:
        starts = range(0, keys.num_rows, VALUES_PER_QUERY) if keys is not None else ()
        tests = (
            ["1 = 1"] if keys is None else (self._among_sql(keys.slice(n, VALUES_PER_QUERY)) for n in starts)
        )
        for test in tests:
            query = self._select_sql(names, f"{live_sql(self._into)} AND {test}")
            with closing(self._database.session.blocks(query, _BLOCK_ROWS)) as blocks:
                for block in blocks:
                    yield self._typed(names, block)

    def _among_sql(self, match: pa.Table) -> str:
        """It finds every mix of the columns' values."""
        columns = zip(*self._keys(match, match.column_names), strict=True)
        tests = (
            f"{self._sql(name)} IN ({', '.join(constant(text, self._columns[name]) for text in set(texts))})"
            for name, texts in zip(match.column_names, columns, strict=False)
        )
        return " AND ".join(tests) or "1 = 0"

    def _keys(self, rows: pa.Table, names: Sequence[str]) -> Iterator[tuple[str, ...]]:
        layout = self._into.layout
        types = {name: layout.column(name).type for name in names}
        columns = (
            printed(
                as_type(rows.column(name), kind), kind, in_key=name in layout.key, zone=self._zone
            ).to_pylist()
            for name, kind in types.items()
        )
        return zip(*columns, strict=True)

    def _read(self, names: Sequence[str], where: str, distinct: str = "") -> pa.Table:
        return self._typed(names, self._database.session.rows(self._select_sql(names, where, distinct)))

    def _select_sql(self, names: Sequence[str], where: str, distinct: str = "") -> str:
        picked = ", ".join(map(self._sql, names))
        return f"SELECT {distinct}{picked} FROM {self._database.sql(self._table)} t WHERE {where}"

    def _typed(self, names: Sequence[str], rows: Sequence[tuple[str, ...]]) -> pa.Table:
        layout, columns = self._into.layout, {}
        try:
            for n, name in enumerate(names):
                texts, data_type = [row[n] for row in rows], layout.column(name).type
                columns[name] = parsed(texts, data_type, in_key=name in layout.key, zone=self._zone)
        except ValueError as error:
            raise TableError(f"{self._into.table} holds a value that the sync did not write.") from error
        return pa.table(columns)

    def _sql(self, name: str) -> str:
        return f"t.{quoted(self._columns[name].name)}"
