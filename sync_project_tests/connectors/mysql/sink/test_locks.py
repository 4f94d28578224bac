"""Locks that others hold in a MySQL target."""

import pytest

from harness.waiting import wait_until


@pytest.mark.parametrize("holding", ["SELECT * FROM r FOR UPDATE", "LOCK TABLES r READ"])
def test_a_locked_table_holds_up_no_other(sync, holding):
    for database, names in ((sync.source, "tu"), (sync.target, "rs")):
        for name in names:
            database.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT)")
    sync.source.execute("INSERT INTO t VALUES (1, 1)")
    sync.target.execute(f"GRANT PROCESS ON *.* TO {sync.target.name}")
    sync.insert("INSERT INTO r SELECT * FROM src.t; INSERT INTO s SELECT * FROM src.u").once()
    with sync.following() as seen:
        with sync.target.server.connect(sync.target.name) as other, other.cursor() as cursor:
            cursor.execute("BEGIN")
            cursor.execute(holding)
            sync.source.execute("UPDATE t SET n = 2; INSERT INTO u VALUES (1, 1)")
            wait_until(lambda: sync.rows("s", "id n") == [(1, 1)], timeout=4.5)
            told = f"connection {other.thread_id()} (user root)" if "UPDATE" in holding else "holds a lock"
            wait_until(lambda: told in str(sync.target.execute("SELECT state FROM _sync_units")))
        wait_until(lambda: sync.rows("r", "id n") == [(1, 2)])
    assert seen.copied == []
