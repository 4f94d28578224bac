"""A record store in SQL tables, one for each kind of record."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from sync_project.interfaces.records import RecordKind

_AT_A_TIME = 200


class SqlRecords(ABC):
    """A statement is built with `?` for each value. No user's text is ever part of it."""

    table_prefix: ClassVar[str]
    _installed = False

    @abstractmethod
    def is_installed(self) -> bool:
        """Raises SyncError if the tables have a format that this release cannot read."""

    @abstractmethod
    def run(self, statement: str, values: Sequence[object]) -> Sequence[Any]: ...

    def upsert_sql(self, key: Sequence[str], fields: Sequence[str]) -> str:
        assignments = ", ".join(f"{name} = excluded.{name}" for name in fields)
        return f"ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {assignments}' if fields else 'NOTHING'}"

    def read(self, kind: RecordKind, fields: Sequence[str], **where: Collection[object]) -> list[Any]:
        self._installed = self._installed or self.is_installed()
        query = f"SELECT {', '.join(fields)} FROM {self.table_prefix}{kind.name} WHERE"
        conditions = _conditions(where) if self._installed else ()
        return [row for condition, values in conditions for row in self.run(f"{query} {condition}", values)]

    def count(self, kind: RecordKind, **where: Collection[object]) -> int:
        return sum(count for (count,) in self.read(kind, ["count(*)"], **where))

    def write(self, kind: RecordKind, records: Sequence[Mapping[str, object]]) -> None:
        table = self.table_prefix + kind.name
        for start in range(0, len(records), _AT_A_TIME):
            group = records[start : start + _AT_A_TIME]
            names = list(group[0])
            fields = [name for name in names if name not in kind.key]
            if len(fields) < len(kind.fields):
                self._update(table, kind.key, fields, group)
                continue
            rows = ", ".join([f"({', '.join('?' * len(names))})"] * len(group))
            conflict = self.upsert_sql(kind.key, fields) if kind.key else ""
            values = [record[name] for record in group for name in names]
            self.run(f"INSERT INTO {table} ({', '.join(names)}) VALUES {rows} {conflict}", values)

    def delete(self, kind: RecordKind, days_old: int = 0, **where: Collection[object]) -> None:
        table = self.table_prefix + kind.name
        for condition, values in _conditions(where):
            age = f" AND {table}.{kind.time_field} < now() - interval '{days_old:d}' day" if days_old else ""
            rows = f"FROM {table} WHERE {condition}{age}"
            # In MySQL, a DELETE that finds nothing still waits for other workers' rows.
            if self.run(f"SELECT 1 {rows} LIMIT 1", values):
                self.run(f"DELETE {rows}", values)

    def _update(
        self, table: str, key: Sequence[str], fields: Sequence[str], records: Sequence[Mapping[str, object]]
    ) -> None:
        is_record = " AND ".join(f"{name} = ?" for name in key)
        cases = " ".join([f"WHEN {is_record} THEN ?"] * len(records))
        assignments = ", ".join(f"{name} = CASE {cases} END" for name in fields)
        values = [record[name] for field in fields for record in records for name in (*key, field)]
        values += [record[name] for record in records for name in key]
        self.run(f"UPDATE {table} SET {assignments} WHERE {' OR '.join([is_record] * len(records))}", values)


def numbered(statement: str) -> str:
    """With `$1`, `$2` and so on in place of each `?`."""
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


def _conditions(where: Mapping[str, Collection[object]]) -> Iterator[tuple[str, list[object]]]:
    """Each is short enough for one statement."""
    lists = [list(dict.fromkeys(values)) for values in where.values()]
    parts = [[values[n : n + _AT_A_TIME] for n in range(0, len(values), _AT_A_TIME)] for values in lists]
    for groups in itertools.product(*parts):
        tests = (
            f"{name} IN ({', '.join('?' * len(group))})" for name, group in zip(where, groups, strict=True)
        )
        yield " AND ".join(tests) or "true", [value for group in groups for value in group]
