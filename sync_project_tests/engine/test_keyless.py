from harness.syncing import numbers, traffic
from harness.waiting import wait_until


def test_twins_are_kept_exactly(sync, source):
    source.execute(
        """CREATE TABLE t (s VARCHAR(5), f FLOAT, b BLOB, j JSON, flag BOOL);
           INSERT INTO t VALUES ('a', 0.1, 0x00, '{"k": 1.5}', 1), ('A', 0.1, NULL, NULL, 0), ('', NULL, '', '[]', 0);
           INSERT INTO t SELECT * FROM t; INSERT INTO t SELECT * FROM t"""
    )
    sync.once()
    source.execute(
        """DELETE FROM t WHERE BINARY s = 'a' LIMIT 3; UPDATE t SET s = NULL WHERE s = '' LIMIT 1;
           INSERT INTO t (s) VALUES ('x'), ('x'); ALTER TABLE t ADD n INT DEFAULT 2, MODIFY f DOUBLE;
           DELETE FROM t WHERE s = 'x' LIMIT 1; UPDATE t SET flag = 5 WHERE f > 0 LIMIT 2"""
    )

    assert sync.settle() == []
    source.execute("SET sql_log_bin = 0; INSERT INTO t SELECT * FROM t LIMIT 4; DELETE FROM t LIMIT 1")
    sync.once(copy_again=True)
    assert sync.differences() == []


def test_a_unique_key_with_no_nulls_serves_as_the_key(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(
        "CREATE TABLE t (a INT UNIQUE, b INT NOT NULL UNIQUE); INSERT INTO t VALUES (NULL, 1)"
    )
    sync.settle()

    assert sync.statuses[0].schema.key == ("b",)


def test_a_table_with_no_key_is_copied_exactly_while_twins_pour_in(sync, source):
    source.execute(f"CREATE TABLE t (v INT); INSERT INTO t SELECT n % 3 FROM {numbers(1000)}")
    writes = ["INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)", "DELETE FROM t WHERE v = 2 LIMIT 1"]
    # MySQL does not tell where a snapshot stands, so there it takes a moment with no write.
    writes = writes * 10 + ["DO SLEEP(0.5)"] * (source.server.flavor != "mariadb")
    with traffic(source, lambda n: writes[n % len(writes)]) as done:
        wait_until(lambda: done)
        sync.once()
        sync.once(copy_again=True)

    assert sync.settle() == []
