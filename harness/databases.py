"""A fresh database for one test, dropped when the test ends."""

import contextlib
import uuid

import pymysql

from harness.servers import mysql_rows, postgres_rows


class MySqlDatabase:
    """A database and one session of root's in it, so `SET` and `BEGIN` carry over between calls."""

    def __init__(self, server, name=None):
        self.server = server
        self.name = name or f"source_{uuid.uuid4().hex[:8]}"

    def __enter__(self):
        self.server.execute(f"CREATE DATABASE `{self.name}`")
        self.connection = self.server.connect(self.name)
        return self

    def __exit__(self, *_):
        with contextlib.suppress(pymysql.Error):  # The test may have closed it.
            self.connection.close()
        self.server.execute(
            f"SET lock_wait_timeout = 30, foreign_key_checks = 0; DROP DATABASE IF EXISTS `{self.name}`"
        )

    def execute(self, sql, args=None):
        return mysql_rows(self.connection, sql, args)


class PostgresDatabase:
    """A database and one session of the superuser's in it."""

    def __init__(self, server):
        self.server = server
        self.name = f"target_{uuid.uuid4().hex[:8]}"

    def __enter__(self):
        self.server.execute(f'CREATE DATABASE "{self.name}"')
        # A prepared statement would fail once the table that it reads gains a column.
        self.connection = self.server.connect(self.name, prepare_threshold=None)
        return self

    def __exit__(self, *_):
        self.connection.close()
        self.server.execute(f'DROP DATABASE IF EXISTS "{self.name}" WITH (FORCE)')

    def execute(self, sql, args=None):
        return postgres_rows(self.connection, sql, args)
