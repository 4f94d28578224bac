"""Statements that work alike on a user's table and on one of ours."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

import pyarrow as pa
from pymysql.cursors import SSCursor

from sync_project.connectors.common.key_ranges import Terms, range_sql
from sync_project.connectors.common.row_blocks import in_blocks
from sync_project.connectors.mysql.client import Session, quoted
from sync_project.connectors.mysql.sink.session import SinkSession
from sync_project.connectors.mysql.sink.values import as_table, batches, literals
from sync_project.model.destination import KeyRange
from sync_project.model.schema import TableSchema

_Row = TypeVar("_Row")
_MOST_INSERTED = 10_000
_MOST_MATCHED = 500  # from 1000 on, MariaDB makes a list into a table, which has a collation of its own


class Table(ABC):
    def __init__(self, session: SinkSession, sql: str, schema: TableSchema) -> None:
        self.session, self.sql, self.schema = session, sql, schema

    @abstractmethod
    def column_sql(self, name: str) -> str: ...

    def readable_sql(self, name: str) -> str:
        return self.column_sql(name)

    def identical_sql(self, name: str, value: str) -> str:
        return f"{self.column_sql(name)} <=> {value}"

    def columns_sql(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.column_sql, names))

    def is_empty(self) -> bool:
        return not self.session.rows(f"SELECT 1 FROM {self.sql} LIMIT 1")

    def fetch(
        self, match: pa.Table, names: Sequence[str], condition: str = "TRUE", ending: str = ""
    ) -> pa.Table:
        query = f"SELECT {', '.join(map(self.readable_sql, names))} FROM {self.sql} WHERE {condition} AND"
        found = [
            row for where in self._matches(match) for row in self.session.rows(f"{query} ({where}) {ending}")
        ]
        return as_table([self.schema.column(name) for name in names], found)

    def scan(self, names: Sequence[str], keys: pa.Table | None, within: KeyRange) -> Iterator[pa.Table]:
        """Reads on a new connection, and closes it afterwards."""
        columns, session = [self.schema.column(name) for name in names], Session(self.session.address)
        query = f"SELECT {', '.join(map(self.readable_sql, names))} FROM {quoted(self.session.database)}.{self.sql}"
        with closing(session), session.errors():
            cursor = session.connection.cursor(SSCursor)
            for where in [range_sql(within, self._terms)] if keys is None else self._matches(keys):
                cursor.execute(f"{query} WHERE {where}")
                yield from (as_table(columns, rows) for rows in in_blocks(cursor))

    def insert(self, rows: pa.Table, ending: str = "") -> None:
        start = f"INSERT INTO {self.sql} ({self.columns_sql(rows.column_names)}) VALUES"
        for part in self._parts("UPDATE" if ending else "INSERT", rows):
            for values in batches([f"({','.join(row)})" for row in literals(part)], ",", _MOST_INSERTED):
                self.session.execute(f"{start} {values} {ending}")

    def delete(self, match: pa.Table) -> int:
        return sum(
            self.session.execute(f"DELETE FROM {self.sql} WHERE {where}")
            for part in self._parts("DELETE", match)
            for where in self._matches(part)
        )

    def delete_equal_rows(self, rows: pa.Table) -> int:
        """For each of these rows, takes away one that equals it."""
        removed = 0
        for row, count in self._singly("DELETE", list(Counter(literals(rows)).items())):
            where = self._same_row_sql(rows.column_names, row)
            removed += self.session.execute(f"DELETE FROM {self.sql} WHERE {where} LIMIT {count}")
        return removed

    def rows_read_to_find(self, rows: pa.Table) -> int:
        """The server's estimate for `delete_equal_rows`, going by the first of them."""
        where = self._same_row_sql(rows.column_names, literals(rows.slice(0, 1))[0])
        plan = self.session.explain(f"SELECT 1 FROM {self.sql} WHERE {where}")
        return int(plan["rows"] or 0) * int(rows.num_rows)

    def equal_sql(self, names: Sequence[str], values: Sequence[str]) -> str:
        return " AND ".join(f"{self.column_sql(n)} = {value}" for n, value in zip(names, values, strict=True))

    def _portions(self, verb: str, count: int, *, singly: bool) -> Iterable[range]:
        return [range(count)]

    def _parts(self, verb: str, rows: pa.Table) -> Iterator[pa.Table]:
        return (rows.slice(each.start, len(each)) for each in self._portions(verb, len(rows), singly=False))

    def _singly(self, verb: str, rows: Sequence[_Row]) -> Iterator[_Row]:
        return (rows[number] for each in self._portions(verb, len(rows), singly=True) for number in each)

    def _same_row_sql(self, names: Sequence[str], values: Sequence[str]) -> str:
        return " AND ".join(map(self.identical_sql, names, values))

    def _terms(self, bound: pa.Table) -> Terms:
        return list(zip(map(self.column_sql, bound.column_names), literals(bound)[0], strict=True))

    def _matches(self, match: pa.Table) -> Iterator[str]:
        """Not every server uses an index for a list of tuples."""
        names, rows = match.column_names, literals(match)
        if len(names) > 1:
            return batches([f"({self.equal_sql(names, row)})" for row in rows], " OR ", _MOST_MATCHED)
        lists = batches([row[0] for row in rows], ",", _MOST_MATCHED)
        return (f"{self.column_sql(names[0])} IN ({values})" for values in lists)
