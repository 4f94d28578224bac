"""Deletes in a large table with no key."""

import pytest

from harness.waiting import wait_until
from sync_project.connectors.postgres.sink import row_hashes

INDEXES = "SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid"
READ = "SELECT n_tup_del, seq_tup_read FROM pg_stat_user_tables WHERE relid = 't'::regclass"


def test_rows_are_found_by_an_index_that_takes_any_value_and_outlasts_column_changes(mariadb_sync):
    sync, target = mariadb_sync, mariadb_sync.target
    sync.source.execute(
        """CREATE TABLE t (n INT, v MEDIUMTEXT, b BIT(3), f DOUBLE, spare INT);
           INSERT INTO t SELECT seq DIV 2, NULL, 1, seq DIV 2 / 3, 0 FROM seq_1_to_30000"""
    )
    sync.once()
    sync.source.execute("DELETE FROM t WHERE n = 1 LIMIT 1")
    sync.once()
    wait_until(lambda: target.execute(INDEXES) == [(1,)])
    sync.source.execute(
        """ALTER TABLE t CHANGE n m BIGINT, ADD more INT;
           INSERT INTO t (v) SELECT GROUP_CONCAT(MD5(seq)) FROM seq_1_to_1000"""
    )
    sync.once()
    target.execute("ANALYZE t")
    sessions = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    wait_until(lambda: target.execute(sessions) == [(0,)])
    ((deleted, read),) = target.execute(READ)
    sync.source.execute("DELETE FROM t WHERE m = 7 LIMIT 1; UPDATE t SET more = 1 WHERE m IS NULL")
    copied = sync.once()
    wait_until(lambda: target.execute(READ)[0][0] == deleted + 2)

    assert copied == []
    assert target.execute(READ)[0][1] - read < 30_000
    sync.source.execute("ALTER TABLE t DROP spare; DELETE FROM t WHERE m = 8")
    sync.settle()
    wait_until(
        lambda: target.execute(f"{INDEXES} AND pg_get_indexdef(indexrelid) !~ 'spare'") == [(1,)], timeout=20
    )


@pytest.mark.parametrize("deferred_trigger", [False, True])
def test_a_large_delete_builds_the_index_in_its_own_transaction_if_it_can(
    mariadb_sync, monkeypatch, deferred_trigger
):
    monkeypatch.setattr(row_hashes, "_build", lambda *_: None)
    sync, target = mariadb_sync, mariadb_sync.target
    sync.source.execute(
        """CREATE TABLE t (n INT, v LONGTEXT);
           INSERT INTO t SELECT a.seq, GROUP_CONCAT(MD5(b.seq)) FROM seq_1_to_40 a, seq_1_to_2000 b GROUP BY 1"""
    )
    sync.once()
    if deferred_trigger:
        target.execute(
            """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
               CREATE CONSTRAINT TRIGGER g AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION f()"""
        )
    sync.source.execute("UPDATE t SET n = -n")

    assert sync.settle() == []
    assert target.execute(INDEXES) == [(0 if deferred_trigger else 1,)]
