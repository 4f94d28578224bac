import time
from contextlib import closing

import pyarrow as pa

from harness.syncing import numbers
from sync_project.model.schema import TableName
from sync_project_tests.connectors.mysql.source.conftest import connect


def test_lookups_through_a_fork_obey_the_rate_limit(mariadb_source):
    mariadb_source.execute(f"CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM {numbers(50)}")
    table, keys = TableName(mariadb_source.name, "t"), pa.table({"id": range(50)})
    with (
        closing(connect(mariadb_source, options={"scan.snapshot.rows-per-second": "100"})) as connected,
        closing(connected.fork()) as forked,
        closing(forked.reader()) as reader,
    ):
        schema, began = connected.describe(table), time.monotonic()

        assert sum(map(len, reader.lookup(table, schema, keys))) == 50
        assert time.monotonic() - began >= 0.5
        assert forked.rows_per_second == 100
