def test_a_zero_date_in_a_key_stays_one(sync):
    sync.source.execute(
        """SET sql_mode = ''; CREATE TABLE t (d DATE PRIMARY KEY, v INT);
           INSERT INTO t VALUES (0, 1), ('2024-01-01', 2)"""
    )
    sync.target.execute("CREATE TABLE r (d DATE PRIMARY KEY, v INT)")
    sync.once()
    sync.source.execute("UPDATE t SET v = 3 WHERE v = 1")
    sync.once()
    assert (sync.rows("r", "d v")[0], sync.verify()) == (("0000-00-00", 3), [])

    sync.source.execute("DELETE FROM t WHERE v = 3")
    sync.once()
    assert sync.rows("r", "v") == [(2,)]
