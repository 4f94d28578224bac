import pytest

PERIOD = ", s TIMESTAMP(6) AS ROW START, `end` TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, `end`)"


@pytest.mark.parametrize(("period", "image"), [("", "FULL"), ("", "MINIMAL"), (PERIOD, "FULL")])
def test_a_versioned_table_and_its_children_arrive_as_their_current_rows(mariadb_sync, period, image):
    sync, source = mariadb_sync, mariadb_sync.source
    child = "id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE ON DELETE"
    source.execute(
        f"""CREATE TABLE p (id INT PRIMARY KEY, v INT, w INT WITHOUT SYSTEM VERSIONING {period})
                WITH SYSTEM VERSIONING;
            CREATE TABLE c ({child} CASCADE); CREATE TABLE versioned ({child} SET NULL) WITH SYSTEM VERSIONING;
            CREATE TABLE keyless (v INT) WITH SYSTEM VERSIONING; INSERT INTO keyless VALUES (1), (1), (2);
            INSERT INTO p (id, v) SELECT seq, 0 FROM seq_1_to_6; UPDATE p SET v = 1;
            INSERT INTO c SELECT id, id FROM p; INSERT INTO versioned SELECT id, id FROM p"""
    )
    sync.settle()
    for statements in (
        "UPDATE p SET v = 2 WHERE id < 3; UPDATE p SET w = 5; UPDATE p SET id = 10 WHERE id = 1",
        "DELETE FROM p WHERE id IN (2, 3); INSERT INTO p (id) VALUES (2); INSERT INTO c VALUES (20, 2)",
        "UPDATE keyless SET v = 3 LIMIT 1; DELETE FROM keyless WHERE v = 2; DELETE FROM versioned WHERE id = 6",
        "DELETE HISTORY FROM p; DELETE HISTORY FROM keyless; DELETE HISTORY FROM versioned",
        "SET binlog_row_image = FULL; REPLACE INTO p (id, v) VALUES (4, 9)",
        "INSERT INTO p (id) VALUES (5) ON DUPLICATE KEY UPDATE v = 8",
    ):
        source.execute(f"SET binlog_row_image = {image}; {statements}")
        assert sync.settle() == [], statements
    assert sync.target.execute("SELECT id FROM p ORDER BY id") == [(2,), (4,), (5,), (6,), (10,)]
    assert sync.verify() == []


def test_versioning_can_be_added_and_dropped_and_columns_altered(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """SET system_versioning_alter_history = KEEP;
           CREATE TABLE t (id INT PRIMARY KEY, v INT, u TEXT UNIQUE); INSERT INTO t (id, v) VALUES (1, 1), (2, 2);
           CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)"""
    )
    sync.settle()
    for id, (change, copied) in enumerate(
        [
            ("ADD SYSTEM VERSIONING", ["c", "t"]),
            ("ADD n INT DEFAULT 4", []),
            ("DROP SYSTEM VERSIONING", ["c", "t"]),
        ],
        10,
    ):
        source.execute(f"ALTER TABLE t {change}; UPDATE t SET v = v + 1")
        assert sync.settle() == copied
        source.execute(
            f"""INSERT INTO t (id) VALUES ({id}); INSERT INTO c VALUES ({id}); UPDATE t SET v = 0;
                DELETE FROM t WHERE id = {id}"""
        )
        assert sync.settle() == []


def test_a_table_that_is_versioned_by_transaction_arrives(mariadb_sync):
    sync = mariadb_sync
    period = PERIOD.replace("TIMESTAMP(6)", "BIGINT UNSIGNED")
    sync.source.execute(f"CREATE TABLE t (id INT PRIMARY KEY {period}) WITH SYSTEM VERSIONING")
    sync.settle()
    sync.source.execute("INSERT INTO t (id) VALUES (1), (2); DELETE FROM t WHERE id = 1")
    sync.settle()
