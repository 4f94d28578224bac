"""Reads a task's rows back."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.key_ranges import Terms, range_sql
from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.starrocks.client import Session
from sync_project.connectors.starrocks.names import destination_name, literal, live_sql, scope_sql
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.altering import constant, found_columns
from sync_project.connectors.starrocks.sink.encoding import TEXT, parsed, printed
from sync_project.connectors.starrocks.tables import inspect
from sync_project.connectors.starrocks.types import repeats_hours
from sync_project.model.destination import Destination
from sync_project.model.errors import TableError, not_unique
from sync_project.model.rows import arrow_type, as_type, key_text, positions_in
from sync_project.model.types import Kind

VALUES_PER_QUERY = 1000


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
    def __init__(self, session: Session, database: str, into: Destination) -> None:
        self._session, self._database, self._into = session, database, into
        self._table, self._zone = destination_name(into), TableOptions.read(into.options).time_zone
        self._columns = found_columns(into.table, into.layout, inspect(session, database, self._table))

    def scan(self, names: Sequence[str], match: pa.Table | None) -> Generator[pa.Table, None, None]:
        if match is None:
            yield from self._blocks(names, range_sql(self._into.within, self._terms))
            return
        self._check_exact(match.column_names)
        for start in range(0, match.num_rows, VALUES_PER_QUERY):
            part = match.slice(start, VALUES_PER_QUERY)
            read = list(dict.fromkeys([*names, *part.column_names]))
            for rows in self._blocks(read, self._among_sql(part)):
                yield rows.filter(pc.is_valid(positions_in(rows, part))).select(names)

    def spellings(self, match: pa.Table, limit: int) -> pa.Table | None:
        """Plain ASCII can equal only text of the same fold, or text that is not plain ASCII."""
        names, where = match.column_names, scope_sql(self._into)
        self._check_exact(names)
        text = next(name for name in names if match.schema.field(name).type == TEXT)
        values, column = match.column(text).to_pylist(), self._sql(text)
        if len(values) <= VALUES_PER_QUERY and all(
            value.isascii() and value.isprintable() for value in values
        ):
            folds = ", ".join(literal(value.rstrip(" ").lower()) for value in values)
            where += f" AND (lower(rtrim({column})) IN ({folds}) OR {column} NOT REGEXP '^[ -~]*$')"
        query = self._select_sql(names, f"{where} LIMIT {limit + 1}", "DISTINCT ")
        found = self._typed(names, self._session.rows(query))
        return found.drop_null() if found.num_rows <= limit else None

    def check_unique(self, key: Sequence[str]) -> None:
        grouped = (
            f"{live_sql(self._into)} GROUP BY {', '.join(map(self._sql, key))} HAVING count(*) > 1 LIMIT 1"
        )
        if found := self._session.rows(self._select_sql(key, grouped)):
            raise not_unique(self._into.table, key_text(self._typed(key, found), key, 0))

    def _check_exact(self, names: Sequence[str]) -> None:
        layout = self._into.layout
        for name in set(names) - set(layout.key):
            kind = layout.column(name).type.kind
            # A decimal that StarRocks has itself turned into text may have more zeros than ours.
            padded = kind is Kind.DECIMAL and self._columns[name].type.name == "VARCHAR"
            repeats = kind is Kind.INSTANT and repeats_hours(self._zone)
            if padded or repeats or not self._columns[name].type.is_plain:
                raise TableError(f"rows cannot be found exactly by {name}, as it is stored in StarRocks")

    def _blocks(self, names: Sequence[str], condition: str) -> Iterator[pa.Table]:
        query = self._select_sql(names, f"{live_sql(self._into)} AND {condition}")
        with closing(self._session.blocks(query)) as blocks:
            yield from (self._typed(names, block) for block in blocks)

    def _among_sql(self, match: pa.Table) -> str:
        """The condition matches every combination of the columns' values."""
        return " AND ".join(f"{column} IN ({values})" for column, values in self._terms(match))

    def _terms(self, rows: pa.Table) -> Terms:
        """Each column, with its distinct values."""
        layout, terms = self._into.layout, []
        for name in rows.column_names:
            kind = layout.column(name).type
            texts = printed(
                as_type(rows.column(name), kind), kind, in_key=name in layout.key, zone=self._zone
            )
            values = (constant(text, self._columns[name]) for text in set(texts.to_pylist()))
            terms.append((self._sql(name), ", ".join(values)))
        return terms

    def _select_sql(self, names: Sequence[str], where: str, distinct: str = "") -> str:
        picked = ", ".join(
            f"hex({self._sql(name)})" if self._columns[name].type.is_binary else self._sql(name)
            for name in names
        )
        return (
            f"SELECT {distinct}{picked} FROM {quoted(self._database)}.{quoted(self._table)} t WHERE {where}"
        )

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
