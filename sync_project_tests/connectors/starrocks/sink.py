"""A fresh StarRocks database, as the contract suite wants one: on the double, or on a live cluster.

SYNC_TEST_STARROCKS_URL names a live one, as in starrocks://root:password@127.0.0.1:9030?load-url=127.0.0.1:8080
"""

import os
import re
import uuid
from contextlib import ExitStack
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql

from sync_project_tests.support.starrocks import StarRocksDouble


class StarRocksSink:
    live, can = "SYNC_TEST_STARROCKS_URL", frozenset({"inserts", "own keys", "soft-delete"})
    slow = frozenset({"inserts"})

    def __init__(self, _request=None, name=None):
        self.name, self.double = name or f"target_{uuid.uuid4().hex[:8]}", None

    def __enter__(self):
        with ExitStack() as stack:
            if not (given := os.environ.get(self.live or "")):
                self.double = double = stack.enter_context(StarRocksDouble(frontends=2))
                # The follower comes first, so that requests are redirected twice.
                hosts = ";".join(f"127.0.0.1:{port}" for port in reversed(double.http_ports))
                given = f"starrocks://root@127.0.0.1:{double.query_port}?load-url={hosts}"
            self._url = url = urlsplit(given)
            self.catalog = {
                "type": "starrocks",
                "endpoint": f"{url.hostname}:{url.port or 9030}",
                "username": unquote(url.username),
                "password": unquote(url.password or ""),
                "dbname": self.name,
                "sink.buffer-flush.interval-ms": 100,
                "sink.retry.interval-ms": 10 if self.double else 1000,
                **dict(parse_qsl(url.query)),
            }
            self._run(f"CREATE DATABASE {self.name}", None)
            if not self.double:
                stack.callback(self._run, f"DROP DATABASE {self.name} FORCE", None)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def execute(self, statement):
        if keyed := re.fullmatch(r"(CREATE TABLE \w+ \((\w+) [\w()]+) PRIMARY KEY(.*\))", statement):
            start, key, rest = keyed.groups()
            rest = rest.replace("TIMESTAMP", "DATETIME")
            statement = (
                f"{start} NOT NULL{rest} PRIMARY KEY ({key}) DISTRIBUTED BY HASH ({key}) "
                "PROPERTIES ('replication_num' = '1')"
            )
        return self._run(statement, self.name)

    def rows(self, table, columns):
        try:
            return self.execute(f"SELECT {', '.join(f'`{name}`' for name in columns)} FROM `{table}`")
        except pymysql.Error as error:
            if re.search("Unknown table|cannot be resolved|not found", str(error)):
                return None
            raise

    def _run(self, statement, database):
        if self.double:
            return self.double.execute(statement, database=database)
        login = {"user": self.catalog["username"], "password": self.catalog["password"], "database": database}
        with pymysql.connect(
            host=self._url.hostname, port=self._url.port or 9030, autocommit=True, **login
        ) as link:
            cursor = link.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())
