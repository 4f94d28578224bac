"""One adapter for each kind of target. To put a new one under the contract, write one and add it to SINKS.

An adapter is a context manager, made from the test's `request`, that has a fresh database and offers:

- `name`, of that database, and `catalog`, the options that reach it
- `rows(table, columns)`: lists of what its driver reads, or None if the table or a column is missing
- `execute(statement)`, for SQL that every target reads alike
- `can`: which of ABILITIES it has
- `slow`, if any: the abilities and test files whose tests only `make test-long` runs

A sink in INSERT_ONLY makes no tables, so it runs only the tests that need `inserts` and nothing else.

If the variable that `live` names holds a URL, the tests use that server in place of a local one.
"""

import os
import uuid

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from sync_project_tests.connectors.duckdb.adapter import DuckDbSink
from sync_project_tests.connectors.hologres.imitation import SHIM, Guard
from sync_project_tests.connectors.iceberg.adapter import IcebergSink
from sync_project_tests.connectors.mysql.sink.adapter import MySqlSink
from sync_project_tests.connectors.starrocks.sink import StarRocksSink

ABILITIES = frozenset(
    {
        "foreign keys",
        "inserts",
        "keyless",
        "long keys",
        "no NUL",
        "own keys",
        "padded CHAR",
        "partitions",
        "soft-delete",
        "views",
        "write policies",
    }
)


class PostgresSink:
    type, live, can = "postgres", "SYNC_TEST_POSTGRES_URL", ABILITIES

    def __init__(self, request, name=None):
        self._request, self._url = request, os.environ.get(self.live or "")
        self.name = name or f"target_{uuid.uuid4().hex[:8]}"

    def __enter__(self):
        self._address = conninfo_to_dict(self._url) if self._url else self._local_address()
        self._administer(f"CREATE DATABASE {self.name}")
        self.connection = self._connect(dbname=self.name)
        self.connection.execute("SET timezone = 'UTC'")
        address = self._address
        self.catalog = {
            "type": self.type,
            "endpoint": f"{address['host']}:{address.get('port', 5432)}",
            "username": address["user"],
            "password": address.get("password", ""),
            "dbname": self.name,
        }
        return self

    def __exit__(self, *_):
        self.connection.close()
        self._administer(f"DROP DATABASE {self.name}{'' if self._url else ' WITH (FORCE)'}")

    def execute(self, statement, parameters=None):
        cursor = self.connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []

    def rows(self, table, columns):
        picked = sql.SQL(", ").join(map(sql.Identifier, columns))
        try:
            return self.execute(
                sql.SQL("SELECT {} FROM {}").format(picked, sql.Identifier(*table.split(".")))
            )
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
            return None

    def _local_address(self):
        return {
            "host": "127.0.0.1",
            "port": self._request.getfixturevalue("postgres_server").port,
            "user": "postgres",
        }

    def _connect(self, **changes):
        return psycopg.connect(**{**self._address, **changes}, autocommit=True, prepare_threshold=None)

    def _administer(self, statement):
        with self._connect() as connection:
            connection.execute(statement)


class StandInSink(PostgresSink):
    """A hologres catalog that points at plain PostgreSQL."""

    type, live, can = "hologres", None, ABILITIES - {"foreign keys", "keyless"}


class HologresSink(StandInSink):
    live, guard = "SYNC_TEST_HOLOGRES_URL", None

    def __enter__(self):
        super().__enter__()
        if not self._url:
            self.execute(SHIM)
            self.guard = Guard(self)
            self.guard.install(self._request.getfixturevalue("monkeypatch"))
        return self

    def __exit__(self, *_):
        super().__exit__()
        assert not (self.guard and self.guard.violations), self.guard.violations


SINKS = {
    "postgres": PostgresSink,
    "hologres": HologresSink,
    "hologres-on-postgres": StandInSink,
    "starrocks": StarRocksSink,
    "mysql": MySqlSink,
    "duckdb": DuckDbSink,
    "iceberg": IcebergSink,
}
INSERT_ONLY = {"mysql"}
