"""A copy reads no more of its source than the query needs."""


def rows_sent(source):
    return int(source.execute("SHOW GLOBAL STATUS LIKE 'Rows_sent'")[0][1])


def test_a_copy_and_a_comparison_leave_rows_at_the_source(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT, note TEXT)")
    sync.source.execute("INSERT INTO t SELECT seq, seq % 10000, 'x' FROM seq_1_to_30000; ANALYZE TABLE t")
    sync.target.execute("CREATE TABLE few (id int PRIMARY KEY)")
    sync.write(
        "CREATE TEMPORARY VIEW v AS SELECT id, n AS m FROM src.t; INSERT INTO few SELECT id FROM v WHERE m = 7"
    )
    before = rows_sent(sync.source)
    assert sync.once() == ["t"]
    assert not sync.verify()
    assert rows_sent(sync.source) - before < 10_000
    assert sync.seen.progress["t"] > 20_000
    sync.source.execute("UPDATE t SET n = 15 - n WHERE id IN (7, 8)")
    assert sync.once() == []
    assert sync.target.execute("SELECT id FROM few ORDER BY id") == [(8,), (10007,), (20007,)]


def test_hashes_and_flags_are_filtered_as_the_query_sees_them(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, mail TEXT, paid TINYINT(1))")
    sync.source.execute("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 0), (3, 'c', 2), (4, NULL, 1)")
    sync.target.execute("CREATE TABLE out (id int PRIMARY KEY, paid text)")
    sync.write(
        """INSERT INTO `out` SELECT id, CAST(paid AS STRING) FROM src.t /*+ OPTIONS('columns.hash' = 't.mail') */
           WHERE id <> 3 AND paid AND mail <> 'a'""",
        settings={"columns.hash.salt": "a salt that is long enough"},
    )
    sync.once()
    assert sync.target.execute("SELECT * FROM out") == [(1, "1")]
