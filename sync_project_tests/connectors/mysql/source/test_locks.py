from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.waiting import wait_until
from sync_project.interfaces.source import Chunk, Cursor
from sync_project.model.errors import BusyError
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup


def test_a_locked_table_is_busy_for_a_copy_and_for_the_log(source, connected):
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL)")
    table = TableName(source.name, "t")
    schema, start = connected.describe(table), connected.start_position(Startup())
    source.execute("INSERT INTO t (id) VALUES (1); LOCK TABLES t WRITE")
    message = f"of catalog src holds a lock on {table}"

    with closing(connected.reader()) as reader, pytest.raises(BusyError, match=message):
        list(reader.read(table, schema, Chunk(0, None, None)))
    with pytest.raises(BusyError, match=message) as raised:
        for _ in connected.stream([Cursor("task", table, schema, start)]).batches(lambda: 0, 1 << 20):
            pass
    assert raised.value.task == "task"
    holder = source.execute("SELECT CONNECTION_ID()")[0][0]
    if source.server.flavor not in ("mariadb", "5.7"):  # These do not list their locks by default.
        assert raised.value.cause.startswith(f"Session {holder} (user root)")


def test_a_table_under_an_exclusive_lock_stays_listed_and_the_others_can_be_described(source, connected):
    source.execute(
        "CREATE TABLE a (id INT); CREATE TABLE z (id INT); CREATE TABLE other (id INT) ENGINE=MyISAM"
    )
    a, z, other = (TableName(source.name, name) for name in ("a", "z", "other"))
    source.execute("LOCK TABLES z WRITE")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(source.server.execute, f"RENAME TABLE {a} TO {a}2, {z} TO {z}2")
        try:
            wait_until(lambda: any("metadata lock" in str(row) for row in source.execute("SHOW PROCESSLIST")))
            assert {a, z, other} <= connected.listing().tables
            assert connected.describe(other).table.names == ["id"]
            with pytest.raises(BusyError, match=f"a lock on {a}"):
                connected.describe(a)
        finally:
            source.execute("UNLOCK TABLES")
