"""Tables whose rows in the binlog are not simply the rows that SELECT returns."""

from datetime import date

import pytest

from harness.databases import MySqlDatabase
from harness.syncing import Sync
from sync_project.connectors.mysql.source.binlog import interpreter


@pytest.fixture
def mysql8_sync(tmp_path, shared_server, target):
    with MySqlDatabase(shared_server("8.0")) as source:
        yield Sync(tmp_path, source, target)


def rows(sync, query):
    return sorted(sync.target.execute(query))


def test_a_primary_key_on_a_nullable_column_replaces_its_nulls(sync, source):
    source.execute("CREATE TABLE t (a INT, v INT); INSERT INTO t VALUES (NULL, 1), (5, 2)")
    sync.once()
    source.execute("SET sql_mode = ''; ALTER TABLE t ADD PRIMARY KEY (a)")
    sync.once()

    assert rows(sync, "SELECT a, v FROM t") == [(0, 1), (5, 2)]


def test_stored_columns_that_a_rebuild_computes_again_are_copied(sync, source):
    source.execute(
        """CREATE TABLE a (id INT PRIMARY KEY, n SMALLINT, ts TIMESTAMP NULL, d DATE AS (DATE(ts)) STORED);
           CREATE TABLE b LIKE a; CREATE TABLE c (id INT PRIMARY KEY, n SMALLINT, d INT AS (id + 1) STORED);
           SET time_zone = '+08:00';
           INSERT INTO a (id, ts) VALUES (1, '2024-03-01 02:00'); INSERT INTO b (id, ts) SELECT id, ts FROM a"""
    )
    sync.once()
    source.execute(
        """SET time_zone = '+00:00', old_alter_table = 1;
           ALTER TABLE a MODIFY n BIGINT; ALTER TABLE c MODIFY n BIGINT; OPTIMIZE TABLE b, c"""
    )

    assert sync.once() == ["a", "b"]
    assert rows(sync, "SELECT d FROM a UNION ALL SELECT d FROM b") == [(date(2024, 2, 29),)] * 2


def test_virtual_columns_hold_what_select_returns_with_no_new_copy(sync, source):
    code = "CONCAT('INV-', id)" if source.server.flavor == "mariadb" else "CONCAT('INV-', n)"
    source.execute(
        f"""CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT, ts TIMESTAMP NULL,
              code VARCHAR(9) AS ({code}), low VARCHAR(9) AS (LOWER(code)), d DATE AS (DATE(ts)))"""
    )
    sync.once()
    source.execute(
        """SET time_zone = '+08:00'; INSERT INTO t (n) VALUES (1), (2), (3);
           UPDATE t SET ts = '2024-03-01 02:00' WHERE id = 2; DELETE FROM t WHERE id = 3"""
    )

    assert sync.once() == []
    assert rows(sync, "SELECT low, d FROM t") == [("inv-1", None), ("inv-2", date(2024, 2, 29))]


def test_writes_reach_merge_tables_and_their_members_alike(sync, source):
    source.execute("CREATE TABLE a (id INT PRIMARY KEY) ENGINE=MyISAM; CREATE TABLE b LIKE a")
    sync.once()
    source.execute(
        """CREATE TABLE m (id INT PRIMARY KEY) ENGINE=MERGE UNION=(a, b) INSERT_METHOD=LAST;
           INSERT INTO m VALUES (1)"""
    )
    sync.once()
    assert rows(sync, "SELECT id FROM b") == [(1,)]

    source.execute("INSERT INTO a VALUES (1)")
    assert sync.once() == ["m"]
    assert rows(sync, "SELECT id FROM m") == [(1,), (1,)]

    source.execute("UPDATE m SET id = 2; DROP TABLE m")
    sync.once()
    assert rows(sync, "SELECT id FROM a UNION ALL SELECT id FROM b") == [(2,), (2,)]


def test_a_blackhole_table_stays_empty(sync, source):
    if ("BLACKHOLE",) not in source.execute("SELECT engine FROM information_schema.engines"):
        source.execute("INSTALL SONAME 'ha_blackhole'")
    source.execute("CREATE TABLE t (id INT PRIMARY KEY) ENGINE=BLACKHOLE")
    sync.once()
    source.execute("INSERT INTO t VALUES (1)")

    assert sync.once() == []
    assert rows(sync, "SELECT id FROM t") == []


def test_binary_labels_arrive_as_bytes(sync, source):
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, e ENUM(0xE9, 'a') CHARSET binary, s SET('é', 'b') CHARSET binary);
           INSERT INTO t VALUES (1, 1, 3)"""
    )
    sync.once()
    source.execute("INSERT INTO t VALUES (2, 1, 1), (3, 2, 2)")

    assert sync.once() == []
    assert rows(sync, "SELECT * FROM t") == [
        (1, b"\xe9", b"\xc3\xa9,b"),
        (2, b"\xe9", b"\xc3\xa9"),
        (3, b"a", b"b"),
    ]


def test_a_generated_key_that_the_server_hides_is_followed(mysql8_sync):
    sync, source = mysql8_sync, mysql8_sync.source
    source.execute("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a INT)")
    source.execute("SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
    try:
        sync.once()
        source.execute("INSERT INTO t VALUES (7), (7)")
        assert sync.once() == []
        source.execute("ALTER TABLE t ADD b BIGINT UNSIGNED DEFAULT 5 FIRST; INSERT INTO t VALUES (6, 8)")
        sync.once()
    finally:
        source.execute("SET GLOBAL show_gipk_in_create_table_and_information_schema = ON")

    assert rows(sync, "SELECT my_row_id, b, a FROM t") == [(1, 5, 7), (2, 5, 7), (3, 6, 8)]


def test_an_unforeseen_fault_in_one_tables_events_costs_only_that_table_a_copy(mariadb_sync, monkeypatch):
    sync, decoder_for = mariadb_sync, interpreter.decoder_for
    sync.source.execute("CREATE TABLE odd (odd INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY)")
    sync.once()
    sync.source.execute("INSERT INTO odd VALUES (1); INSERT INTO t VALUES (1)")

    def failing(server, definition, table_map):
        if definition.find("odd"):
            raise TypeError
        return decoder_for(server, definition, table_map)

    monkeypatch.setattr(interpreter, "decoder_for", failing)

    assert sync.settle() == ["odd"]


@pytest.mark.parametrize("kind", ["TEXT CHARSET latin1", "BLOB"])
def test_a_hash_index_is_the_key_only_while_its_values_are_short(mariadb_sync, kind):
    sync, keys = mariadb_sync, "SELECT FROM pg_index WHERE indisprimary AND indrelid = 't'::regclass"
    long = "(SELECT GROUP_CONCAT(SHA2(seq, 512)) FROM seq_1_to_60)"
    sync.source.execute(f"CREATE TABLE t (u {kind} NOT NULL UNIQUE, n INT); INSERT INTO t VALUES ('a', 1)")
    assert sync.settle() and sync.target.execute(keys)
    sync.source.execute("INSERT INTO t VALUES (REPEAT('é', 1300), 2)")  # PostgreSQL would compress this one.
    assert sync.settle() and not sync.target.execute(keys)
    sync.source.execute(
        f"""INSERT INTO t VALUES ({long}, 3); ALTER TABLE t ADD more INT; UPDATE t SET n = n + 1;
            DELETE FROM t WHERE n = 3"""
    )
    assert sync.settle() == sync.verify() == []
