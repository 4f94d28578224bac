"""A script from a MariaDB database into any sink."""

import datetime
import struct
from collections import Counter
from decimal import Decimal

from harness.comparing import source_columns, source_rows
from harness.syncing import Sync, mysql_catalog, options_sql
from sync_project.connectors.starrocks.sink.lease import SILENCE_SECONDS


class SinkSync(Sync):
    """`target` is an adapter from `sinks`."""

    def write(self, statements=None, settings=None, source_options=None, target_options=None):
        options = options_sql({**self.target.catalog, **(target_options or {})}).removeprefix(", ")
        self.catalog_sql = f"CREATE CATALOG dst WITH ({options});\nUSE CATALOG dst;\n"
        self.path.write_text(
            mysql_catalog("src", self.source, source_options)
            + self.catalog_sql
            + "".join(f"SET '{key}' = '{value}';\n" for key, value in (settings or {}).items())
            + (statements or f"CREATE DATABASE {self.target.name} AS DATABASE src.{self.source.name};")
        )
        return self

    def insert(self, statement):
        """Names the source's tables in full: beside a MySQL target, `src.t` could mean a database of that."""
        return self.write(statement.replace("src.", f"src.{self.source.name}."))

    def outwait_lease(self):
        """Where a sink cannot see that a worker has died, moves the clock past the silence that it waits for."""
        if guard := getattr(self.target, "guard", None):
            guard.age_leases()
        if double := getattr(self.target, "double", None):
            double.faults.advance_clock(SILENCE_SECONDS)

    def rows(self, table, columns):
        """Sorted, for columns with spaces between their names."""
        found = self.target.rows(table, columns.split())
        return None if found is None else sorted(found, key=repr)

    def differences(self, *tables):
        tables = tables or [row[0] for row in self.source.execute("SHOW TABLES")]
        return [found for table in tables if (found := self.difference(table))]

    def difference(self, table, into=None):
        columns = source_columns(self.source, table)
        rows = self.target.rows(into or table, [name for name, _ in columns])
        if rows is None:
            return f"{into or table} or one of its columns is missing"
        wanted = source_rows(self.source, table, columns)
        found = Counter(
            tuple(_plain(v, kind) for v, (_, kind) in zip(row, columns, strict=True)) for row in rows
        )
        return (
            ""
            if wanted == found
            else f"{table}: missing {[*wanted - found][:3]}, extra {[*found - wanted][:3]}"
        )


def _plain(value, kind):
    """A sink may store a value as text, provided that the text says all of it."""
    if value is None:
        return None
    if kind == "float":
        return struct.pack("f", float(value))
    if isinstance(value, str):
        value = _read(value, kind)
    return value.replace(tzinfo=None) if isinstance(value, datetime.datetime) else value


def _read(text, kind):
    if kind in ("decimal", "bigint"):
        return Decimal(text)
    if kind in ("datetime", "timestamp"):
        return datetime.datetime.fromisoformat(text)
    if kind == "time":
        hours, minutes, seconds = map(float, text.lstrip("-").split(":"))
        return (-1 if text[0] == "-" else 1) * datetime.timedelta(
            hours=hours, minutes=minutes, seconds=seconds
        )
    if "binary" in kind:
        return bytes.fromhex(text.removeprefix("\\x"))
    return {"double": float, "bit": lambda bits: int(bits, 2)}.get(kind, str)(text)


def needs(*abilities):
    def mark(test):
        test.needs = set(abilities)
        return test

    return mark
