import pytest

from harness.syncing import numbers, unlogged


@pytest.mark.parametrize("kind", ["DATE", "DATETIME(3)", "TIMESTAMP"])
def test_a_zero_date_in_a_key_is_minus_infinity_on_every_path(sync, source, target, kind):
    source.execute(
        f"""SET sql_mode = ''; CREATE TABLE t (day {kind} NOT NULL DEFAULT 0, n INT, v INT, PRIMARY KEY (day, n));
            INSERT INTO t VALUES (0, 1, 1), (0, 2, 2), (0, 3, 3), ('2024-01-01', 1, 4), ('2024-01-01', 4, 5)"""
    )
    sync.write(source_options={"scan.incremental.snapshot.chunk.size": 2}).once()
    source.execute(
        f"""UPDATE t SET v = 7 WHERE v = 1; DELETE FROM t WHERE v = 2; SET binlog_row_image = MINIMAL;
            UPDATE t SET day = 0 WHERE v = 5; INSERT INTO t (n, v) VALUES (5, 8); SET binlog_row_image = FULL;
            INSERT INTO t SELECT 0, n + 10, 0 FROM {numbers(9000)}"""
    )
    assert sync.write().once() == []
    zeros = "SELECT n, v FROM t WHERE day = '-infinity' AND n < 11 ORDER BY n"
    assert target.execute(zeros) == [(1, 7), (3, 3), (4, 5), (5, 8), (10, 0)]
    assert sync.verify() == []

    source.execute(unlogged("UPDATE t SET v = 9 WHERE v = 3"))
    assert sync.verify() == ["different: day = '0000-00-00', n = 3 (in v)"]
    assert (sync.repair(), sync.seen.copied) == ([], [])


def test_a_zero_date_cascades_whether_or_not_the_child_has_it_in_its_key(sync, source, target):
    key = "FOREIGN KEY (day) REFERENCES p (day) ON DELETE CASCADE ON UPDATE CASCADE"
    source.execute(
        f"""SET sql_mode = ''; CREATE TABLE p (day DATE PRIMARY KEY); INSERT INTO p VALUES (0), ('2024-01-01');
            CREATE TABLE keyed (n INT, day DATE, PRIMARY KEY (n, day), {key});
            INSERT INTO keyed VALUES (1, 0), (2, '2024-01-01')"""
    )
    sync.once()
    source.execute("DELETE FROM p WHERE day = 0; UPDATE p SET day = 0")
    assert sync.once() == []
    assert target.execute("SELECT n, day::text FROM keyed") == [(2, "-infinity")]

    source.execute(
        f"CREATE TABLE c (n INT PRIMARY KEY, day DATE, {key}); INSERT INTO c VALUES (1, 0), (2, NULL)"
    )
    sync.once()
    source.execute("DELETE FROM p")
    sync.once()
    assert target.execute("SELECT n FROM c UNION ALL SELECT -n FROM keyed") == [(2,)]
