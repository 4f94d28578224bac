"""These fail when PyMySQL or psycopg moves a private name that we use, or when another module uses one."""

import ast
from contextlib import closing
from pathlib import Path

import psycopg
import pymysql
import pytest

from sync_project import connectors
from sync_project.connectors.mysql import pymysql_internals
from sync_project.connectors.postgres import psycopg_internals


class RecordingWatch:
    def __init__(self):
        self.calls = set()

    def around(self, blocking):
        return lambda *args, **kwargs: self.calls.add(blocking.__name__) or blocking(*args, **kwargs)


@pytest.fixture
def connection(mariadb_server):
    yield (opened := mariadb_server.connect())
    if opened.open:
        opened.close()


def test_pymysql_waits_where_we_watch_and_takes_a_new_timeout(connection):
    pymysql_internals.watch_waits(connection, watch := RecordingWatch())
    connection.query("DO 1")
    assert watch.calls == {"readinto", "_write_bytes"}

    pymysql_internals.set_timeout(connection, 0.05)
    with pytest.raises(pymysql.OperationalError, match="timed out"):
        connection.query("DO SLEEP(1)")


def test_pymysql_hands_over_rows_unparsed(connection):
    number = pymysql_internals.start_raw_query(connection, "SELECT 'abc'")
    assert pymysql_internals.read_raw(connection, 8) == bytes([4, 0, 0, number, 3]) + b"abc"

    pymysql_internals.force_close(connection)
    assert not connection.open
    with pytest.raises(pymysql.ProgrammingError, match="no table"):
        pymysql_internals.raise_error_packet(b"\xff\x7a\x04#42S02no table")


def test_pymysql_has_a_switch_that_requires_tls():
    assert pymysql.connect(ssl={"check_hostname": False}, defer_connect=True)._ssl_required is True


def test_psycopg_waits_where_we_watch_and_makes_errors_of_results(target):
    with closing(target.server.connect(target.name)) as connection:
        psycopg_internals.watch_waits(connection, watch := RecordingWatch())
        connection.execute("SELECT 1")
        error = psycopg_internals.error_of(connection.pgconn.exec_(b"SELECT 1 / 0"))

    assert watch.calls == {"wait"}
    assert isinstance(error, psycopg.errors.DivisionByZero)


def test_no_other_module_uses_private_names():
    own = ("self", "cls", "super()", "other", "fork", "forked")
    undocumented = ("error_from_result", "raise_mysql_exception")
    users = {
        path.name
        for path in Path(connectors.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and not node.attr.startswith(("__", "_replace"))
        if node.attr in undocumented or (node.attr.startswith("_") and ast.unparse(node.value) not in own)
    }
    assert users == {"pymysql_internals.py", "psycopg_internals.py"}
