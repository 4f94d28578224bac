from contextlib import closing

import pytest

from harness.syncing import numbers
from sync_project.interfaces.source import Chunk, Cursor
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup
from sync_project_tests.connectors.mysql.source.conftest import connect

MEGABYTE = 1 << 20
SHAPES = {
    "null": (", ".join(f"c{n} DECIMAL(65, 2)" for n in range(100)), 10_000),
    "label": (", ".join(f"c{n} ENUM('{'x' * 250}') NOT NULL" for n in range(20)), 6000),
    "padded": (", ".join(f"c{n} BINARY(250) DEFAULT ''" for n in range(20)), 6000),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.long_on_mysql
def test_rows_that_grow_when_decoded_come_in_small_batches(source, connected, shape):
    columns, count = SHAPES[shape]
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    table = TableName(source.name, "t")
    schema, start = connected.describe(table), connected.start_position(Startup())
    source.execute(f"INSERT INTO t (id) SELECT n FROM {numbers(count)}")

    with closing(connected.reader()) as reader:
        copied = [rows.table for rows in reader.read(table, schema, Chunk(0, None, None))]
        batches = reader.reread([Cursor("task", table, schema, start)]).batches(lambda: 60, MEGABYTE)
        logged = [event.rows.table for batch in batches for event in batch.events]
    for parts in (copied, logged):
        assert sum(map(len, parts)) == count
        assert max(part.nbytes for part in parts) < 13 * MEGABYTE < sum(part.nbytes for part in parts) / 2


@pytest.mark.parametrize(
    ("kind", "value"),
    [("DATE", "'2020-00-00'"), ("TEXT", "CHAR(0)"), ("TEXT CHARSET utf8", "_utf8 0xEDA0BD")],
    ids=["date", "nul", "surrogate"],
)
def test_values_that_will_be_altered_come_in_small_batches(mariadb_source, kind, value):
    source, table = mariadb_source, TableName(mariadb_source.name, "t")
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, v {kind})")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        schema, start = connected.describe(table), connected.start_position(Startup())
        source.execute(f"SET sql_mode = ''; INSERT INTO t SELECT seq, {value} FROM seq_1_to_100000")
        batches = reader.reread([Cursor("task", table, schema, start)]).batches(lambda: 60, MEGABYTE)
        counts = [len(event.rows) for batch in batches for event in batch.events]
    assert max(counts) < 70_000 < sum(counts) == 100_000


@pytest.mark.parametrize("where", ["column", "event"])
def test_compressed_rows_count_at_their_full_size(mariadb_source, where):
    source, table = mariadb_source, TableName(mariadb_source.name, "t")
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB {'COMPRESSED' * (where == 'column')})")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        schema, start = connected.describe(table), connected.start_position(Startup())
        source.execute(f"SET GLOBAL log_bin_compress = {where == 'event'}")
        try:
            source.execute("INSERT INTO t SELECT seq, REPEAT('x', 100000) FROM seq_1_to_300")
        finally:
            source.execute("SET GLOBAL log_bin_compress = 0")
        batches = reader.reread([Cursor("task", table, schema, start)]).batches(lambda: 60, MEGABYTE)
        logged = [event.rows.table for batch in batches for event in batch.events]
    assert sum(map(len, logged)) == 300
    assert max(part.nbytes for part in logged) < 13 * MEGABYTE


def test_transactions_of_many_narrow_rows_are_split_and_each_ends_its_batch(mariadb_source):
    source, table = mariadb_source, TableName(mariadb_source.name, "t")
    source.execute("CREATE TABLE t (n INT)")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        schema, start = connected.describe(table), connected.start_position(Startup())
        source.execute("INSERT INTO t SELECT seq FROM seq_1_to_50000;" * 3)
        batches = reader.reread([Cursor("task", table, schema, start)]).batches(lambda: 60, MEGABYTE)
        filled = [batch for batch in batches if batch.events]

    assert [batch.position is None for batch in filled] == [True, False] * 3
    assert all(2 * MEGABYTE < batch.unfinished.size < 3 * MEGABYTE for batch in filled[::2])


def test_one_large_row_before_many_small_ones_makes_no_huge_transaction(mariadb_source):
    source, table = mariadb_source, TableName(mariadb_source.name, "t")
    source.execute("CREATE TABLE t (v LONGTEXT)")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        schema, start = connected.describe(table), connected.start_position(Startup())
        small = "INSERT INTO t VALUES ('');" * 50
        source.execute(f"BEGIN; INSERT INTO t VALUES (REPEAT('x', 3000000)); {small} COMMIT")
        batches = reader.reread([Cursor("task", table, schema, start)]).batches(lambda: 60, MEGABYTE)
        (size,) = [batch.unfinished.size for batch in batches if batch.unfinished]

    assert 3_000_000 < size < 3_100_000
