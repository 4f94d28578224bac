"""Runs an ALTER on a real server and holds `apply_alter` to what the server did."""

import os
import re
import struct
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pymysql

from harness.servers import mysql_rows
from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.ddl.create_table import parse_create_table
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.replay import apply_alter
from sync_project.connectors.mysql.ddl.statement_parser import parse_statement
from sync_project.connectors.mysql.definition import BLOB_TYPES, INTEGER_BYTES

STRICT = "STRICT_TRANS_TABLES"
MODE_BITS = {
    "REAL_AS_FLOAT": 0,
    "ANSI_QUOTES": 2,
    "NO_BACKSLASH_ESCAPES": 20,
    STRICT: 21,
    "STRICT_ALL_TABLES": 22,
    "NO_ZERO_IN_DATE": 23,
    "NO_ZERO_DATE": 24,
    "PAD_CHAR_TO_FULL_LENGTH": 31,
    "TIME_TRUNCATE_FRACTIONAL": 32,
    "EMPTY_STRING_IS_NULL": 32,
    "TIME_ROUND_FRACTIONAL": 34,
}
REPLAYED, REFUSED, REJECTED = "replayed", "refused", "rejected by the server"
_BYTES = ("bit", "binary", "varbinary", "geometry", "vector", *BLOB_TYPES)


def rounds(default):
    return int(os.environ.get("SYNC_TEST_ROUNDS") or default)


class Oracle:
    """Works on the table `t`. `tracked` follows it by replay alone, until an ALTER is refused."""

    def __init__(self, database):
        self.database = database.name
        self.reason = ""
        self.connection = database.server.connect(database.name, use_unicode=False, conv={})
        version = self.run("SELECT @@version")[0][0].decode()
        major, minor, patch = map(int, re.findall(r"\d+", version)[:3])
        collations = {row[0].decode(): row[2].decode() for row in self.run("SHOW CHARACTER SET")}
        self.dialect = Dialect(
            "MariaDB" in version, major * 10000 + minor * 100 + patch, collations=collations
        )
        self._settle()

    def run(self, sql):
        return mysql_rows(self.connection, sql)

    def _settle(self, mode="ALLOW_INVALID_DATES", zone="+00:00", explicit=True):
        self.run(f"SET sql_mode='{mode}', time_zone='{zone}', explicit_defaults_for_timestamp={explicit:d}")

    def create(self, setup):
        self.run("SET foreign_key_checks=0; DROP TABLE IF EXISTS t, u, p; SET foreign_key_checks=1")
        self.table = "t"
        try:
            self.run(setup)
        except pymysql.MySQLError as error:
            self.reason = str(error)
            return False
        self.tracked = self.shown()
        self._check_defaults(self.tracked)
        return True

    def shown(self):
        self.text = self.run(f"SHOW CREATE TABLE {self.table}")[0][1].decode("utf-8", "surrogateescape")
        return parse_create_table(self.text, self.database, self.dialect)

    def rows(self, definition):
        # Multiplying makes the server print all the digits of a FLOAT.
        selected = ", ".join(
            "`{}`".format(column.name.replace("`", "``")) + " * 1e0" * (column.type in ("float", "double"))
            for column in definition.columns
        )
        return [
            {column.name: _value(column, cell) for column, cell in zip(definition.columns, row, strict=True)}
            for row in self.run(f"SELECT {selected} FROM {self.table}")
        ]

    def alter(self, sql, mode=STRICT, zone="+00:00", explicit=True):
        """Return the outcome, having checked all that a replay claims."""
        before, old_rows = self.tracked, self.rows(self.tracked)
        try:
            self._settle(mode, zone, explicit)
            self.run(sql)
        except pymysql.MySQLError as error:
            self.reason = str(error)
            return REJECTED
        finally:
            self._settle()
        bits = sum(1 << MODE_BITS[name] for name in mode.split(",") if name)
        dialect = replace(self.dialect, sql_mode=bits, time_zone=zone, explicit_timestamp_defaults=explicit)
        statement = parse_statement(sql, self.database, dialect)
        assert isinstance(statement, ddl.AlterTable)
        self.table = (statement.renamed_to or statement.table).name
        self.tracked = shown = self.shown()
        self._check_defaults(shown)
        try:
            altered = apply_alter(before, statement, dialect)
        except NotReplayableError as error:
            self.reason = error.reason
            if any(column.type in ("float", "double") and column.length for column in shown.columns):
                # MariaDB narrows a FLOAT(M,D) on paper only, and the next rebuild would round its values.
                self.run(f"ALTER TABLE {self.table} FORCE, ALGORITHM=COPY")
                self.tracked = self.shown()
            return REFUSED
        _check_definition(altered.definition, shown)
        self._check_rows(old_rows, altered)
        self._check_defaults(altered.definition)
        self.tracked = altered.definition
        return REPLAYED

    def _check_rows(self, old_rows, altered):
        added = {name: _default(altered.definition.find(name)) for name in altered.added}
        assert all(altered.definition.find(name).default_known for name in added)
        expected = [
            {
                altered.renames.get(name, name): value
                for name, value in row.items()
                if name not in altered.dropped
            }
            | added
            for row in old_rows
        ]
        actual = self.rows(altered.definition)
        assert _bag(actual) == _bag(expected), f"{actual} != {expected}"

    def _check_defaults(self, definition):
        if not definition.transactional:
            return
        self.run(f"SET foreign_key_checks=0; BEGIN; DELETE FROM {self.table}")
        try:
            self.run(f"INSERT INTO {self.table} () VALUES ()")
        except pymysql.MySQLError:
            return  # A check or a partitioning does not allow that row.
        else:
            (row,) = self.rows(definition)
        finally:
            self.run("ROLLBACK; SET foreign_key_checks=1")
        for column in definition.columns:
            if column.default_known:
                assert row[column.name] == _default(column), f"{row[column.name]!r} is stored in {column}"


def _bag(rows):
    return Counter(frozenset(row.items()) for row in rows)


def _value(column, cell):
    if cell is None:
        return None
    text = cell.decode("latin-1" if column.type in _BYTES else "utf-8", "surrogateescape")
    if column.type in ("float", "double"):
        return float(text)
    if column.type in (*INTEGER_BYTES, "decimal"):
        return Decimal(text)
    return text.rstrip("0").rstrip(".") if column.scale else text


def _default(column):
    if column.default is None:
        return None
    value = _value(column, column.default.encode("latin-1" if column.type in _BYTES else "utf-8"))
    return struct.unpack("f", struct.pack("f", value))[0] if column.type == "float" else value


def _check_definition(replayed, shown):
    """Equal, except where one of the two admits that it does not know."""
    assert [column.name for column in replayed.columns] == [column.name for column in shown.columns]
    for ours, theirs in zip(replayed.columns, shown.columns, strict=True):
        if not (ours.default_known and theirs.default_known):
            ours = replace(ours, default=theirs.default, default_known=theirs.default_known)
        labels = zip(ours.labels, theirs.labels, strict=True)
        ours = replace(ours, labels=tuple(None if printed is None else label for label, printed in labels))
        assert ours == theirs, f"{ours} != {theirs}"
    named = {key.name for key in replayed.foreign_keys}
    keys = [key if key.name in named else replace(key, name="") for key in shown.foreign_keys]
    assert Counter(replayed.foreign_keys) == Counter(keys), f"{replayed.foreign_keys} != {keys}"
    ours, theirs = (replace(table, columns=(), foreign_keys=()) for table in (replayed, shown))
    assert ours == theirs, f"{ours} != {theirs}"
