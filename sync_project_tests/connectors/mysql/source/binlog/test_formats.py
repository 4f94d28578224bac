import uuid

import pytest

from harness.binlogs import log_end, logged_since, only_on
from harness.servers import mysql_rows
from harness.syncing import numbers

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')"


@pytest.fixture
def set_global():
    """Sets a server's variable until the test ends."""
    undo = []

    def set_global(source, name, value):
        ((old,),) = source.execute(f"SELECT @@global.{name}")
        undo.append((source.server, name, old))
        source.execute(f"SET GLOBAL {name} = %s", [value])

    yield set_global
    for server, name, old in reversed(undo):
        server.execute(f"SET GLOBAL {name} = %s", [old])


def test_compressed_rows_and_statements_are_followed(sync, source, set_global):
    only_on(source, "mariadb", "8.0", "8.4", "9")
    source.execute(TABLE)
    sync.once()
    if source.server.flavor == "mariadb":
        set_global(source, "log_bin_compress", 1)
        set_global(source, "log_bin_compress_min_len", 10)
        wanted = {"Query_compressed", "Write_rows_compressed_v1", "Update_rows_compressed_v1"}
    else:
        source.execute("SET binlog_transaction_compression = ON")
        wanted = {"Transaction_payload"}
    start = log_end(source.server)

    source.execute(
        f"""INSERT INTO t SELECT n + 10, REPEAT('x', n) FROM {numbers(500)}; ALTER TABLE t ADD n INT DEFAULT 4;
            BEGIN; UPDATE t SET n = id; DELETE FROM t WHERE id > 400; COMMIT;
            XA START 'z'; UPDATE t SET v = REPEAT('y', 999) WHERE id < 50; XA END 'z'; XA PREPARE 'z'"""
    )
    try:
        assert sync.once() == []
    finally:
        source.execute("XA COMMIT 'z'")

    assert sync.settle() == []
    assert wanted <= logged_since(source.server, start)


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_partial_json_updates_give_whole_documents(sync, source, image):
    only_on(source, "8.0", "8.4", "9")
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, j JSON);
           INSERT INTO t SELECT 1, JSON_OBJECT('a', 'long enough', 'b', JSON_ARRAY(1, 2), 'c', REPEAT('x', 300))"""
    )
    sync.once()
    start = log_end(source.server)

    source.execute(
        f"""SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = {image};
            UPDATE t SET j = JSON_SET(j, '$.a', 'short'); UPDATE t SET j = JSON_REMOVE(j, '$.b[0]')"""
    )

    assert sync.settle() == ([] if image == "FULL" else ["t"])
    assert "Update_rows_partial" in logged_since(source.server, start)


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_columns_that_an_image_leaves_out_keep_their_values_or_get_their_defaults(sync, source, image):
    columns = "v TEXT, n INT DEFAULT 7, s VARCHAR(9) NOT NULL DEFAULT 'é', at TIMESTAMP NULL DEFAULT NOW()"
    tables = {"t": "id INT PRIMARY KEY", "u": "id INT NOT NULL UNIQUE", "bag": "id INT"}
    for table, key in tables.items():
        source.execute(
            f"""CREATE TABLE {table} ({key}, {columns});
                INSERT INTO {table} (id, v, n) VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)"""
        )
    sync.once()

    for table in tables:
        source.execute(
            f"""SET binlog_row_image = {image};
                INSERT INTO {table} (id) VALUES (4); INSERT INTO {table} (id, n) VALUES (5, NULL);
                UPDATE {table} SET n = n + 1; UPDATE {table} SET n = n + 1 WHERE id = 2;
                UPDATE {table} SET id = id + 1 ORDER BY id DESC; UPDATE {table} SET v = NULL WHERE id = 3;
                DELETE FROM {table} WHERE id = 4;
                INSERT INTO {table} (id) VALUES (5) ON DUPLICATE KEY UPDATE v = 'dup';
                SET binlog_row_image = FULL; UPDATE {table} SET s = 'full' WHERE id = 6"""
        )

    assert sync.settle() == []


@pytest.mark.parametrize("image", ["FULL", "MINIMAL", "NOBLOB"])
def test_replace_puts_the_columns_that_it_does_not_name_back_to_their_defaults(sync, source, image):
    source.execute(f"{TABLE}; CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t")
    sync.once()

    source.execute(
        f"""SET binlog_row_image = {image};
            BEGIN; /* note */ REPLACE t (id) VALUES (1); UPDATE u SET id = REPLACE(id, 2, 3); COMMIT"""
    )

    assert sync.settle() == (["t"] if source.server.flavor == "mariadb" and image != "FULL" else [])


def test_values_that_a_minimal_image_does_not_spell_out_still_arrive(sync, source):
    source.execute(
        """CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT, twice INT AS (n * 2) STORED);
           CREATE TABLE v (id INT PRIMARY KEY, n INT, twice INT AS (n * 2) VIRTUAL);
           CREATE TABLE lax (id INT PRIMARY KEY, n INT NOT NULL, e ENUM('x', 'y') NOT NULL, s TEXT NOT NULL);
           CREATE TABLE stamped (id INT PRIMARY KEY, n INT, at DATETIME(6) ON UPDATE NOW(6));
           INSERT INTO stamped (id) VALUES (1)"""
    )
    sync.once()

    source.execute(
        """SET binlog_row_image = MINIMAL, sql_mode = '';
           INSERT INTO t (n) VALUES (1), (2); UPDATE t SET n = 5 WHERE id = 1; INSERT INTO v (id, n) VALUES (1, 1);
           UPDATE v SET n = 3; INSERT INTO lax (id) VALUES (1); UPDATE stamped SET n = 1"""
    )

    assert "stamped" not in sync.settle()


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE t SET v = CONCAT(v, @suffix)",
        "INSERT INTO t VALUES (3, _latin1'\xe9')",
        "SELECT writes()",
        "LOAD DATA LOCAL INFILE '{file}' INTO TABLE t",
    ],
)
def test_a_write_logged_as_a_statement_is_copied_or_mended(sync, source, set_global, tmp_path, write):
    (file := tmp_path / "rows.tsv").write_text("8\tx\n9\ty\n")
    set_global(source, "local_infile", 1)
    source.execute(TABLE)
    source.execute("CREATE FUNCTION writes() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END")
    sync.once()

    with source.server.connect(source.name, local_infile=True, charset="latin1") as other:
        mysql_rows(other, "SET binlog_format = STATEMENT, @suffix = 'x'")
        mysql_rows(other, write.format(file=file))

    assert sync.settle() == (["t"] if write.startswith(("UPDATE", "INSERT")) else [])
    source.execute("INSERT INTO t VALUES (20, 'z')")
    assert sync.settle() == []


def test_housekeeping_and_the_text_of_statements_beside_rows_need_no_copy(sync, source):
    source.execute(TABLE)
    sync.once()
    user, mariadb = f"u{uuid.uuid4().hex[:8]}", source.server.flavor == "mariadb"

    source.execute(
        f"""SET {"binlog_annotate_row_events" if mariadb else "binlog_rows_query_log_events"} = ON;
            CREATE USER {user}; GRANT SELECT ON t TO {user}; DROP USER {user}; FLUSH PRIVILEGES; FLUSH TABLES t;
            ANALYZE TABLE t; OPTIMIZE TABLE t; CREATE VIEW w AS SELECT * FROM t; UPDATE w SET v = 'view';
            CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 'trigger';
            CREATE PROCEDURE p() INSERT INTO t VALUES (3, 'c'); CALL p();
            LOCK TABLES t WRITE; DELETE FROM t WHERE id = 1; UNLOCK TABLES"""
    )

    assert sync.settle() == []


def test_checksums_may_be_turned_off_and_on_at_any_time(sync, source, set_global):
    source.execute(TABLE)
    with sync.following() as seen:
        for id, checksum in enumerate(["NONE", "CRC32", "NONE"], 10):
            sync.wait_until_equal()
            set_global(source, "binlog_checksum", checksum)
            source.execute(f"INSERT INTO t VALUES ({id}, 'live')")
        sync.wait_until_equal()
    assert (seen.copied, seen.notices) == (["t"], [])

    for id, checksum in enumerate(["NONE", "CRC32", "NONE"], 20):
        source.execute(f"INSERT INTO t VALUES ({id}, 'before')")
        set_global(source, "binlog_checksum", checksum)
        source.execute(f"INSERT INTO t VALUES ({id + 10}, 'after')")
        assert (sync.settle(), sync.seen.notices) == ([], [])


def test_tagged_gtids_are_followed(sync, source, target):
    only_on(source, "8.4", "9")
    origin = uuid.uuid4()
    source.execute(f"SET gtid_next = 'AUTOMATIC:early'; {TABLE}")
    sync.once()

    for id, gtid in enumerate(
        ["AUTOMATIC:early", f"{origin}:Tag_1:70000", f"{origin}:70000", "AUTOMATIC"], 3
    ):
        source.execute(
            f"SET gtid_next = '{gtid}'; INSERT INTO t VALUES ({id}, 'x'); SET gtid_next = AUTOMATIC"
        )

    assert sync.settle() == []
    assert f"{origin}:tag_1:70000-70000" in str(target.execute("SELECT * FROM _sync.checkpoints"))


def test_old_temporal_formats_and_mariadbs_own_types_are_followed(mariadb_sync, mariadb_source, set_global):
    set_global(mariadb_source, "mysql56_temporal_format", 0)
    mariadb_source.execute(
        """CREATE TABLE t (id UUID PRIMARY KEY, a INET4, b INET6, d DATETIME, d3 DATETIME(3), t TIME, t6 TIME(6),
                           s TIMESTAMP NULL, s2 TIMESTAMP(2) NULL)"""
    )
    insert = """INSERT INTO t VALUES (%s, '10.0.0.0', '::ffff:1.2.3.0', '2024-02-29 23:59:58',
                '1000-01-01 00:00:00.123', '-838:59:59', '-00:00:01.000001', '2038-01-01', '1999-09-09 1:2:3.45')"""
    mariadb_source.execute(insert, ["123e4567-e89b-12d3-a456-426655440000"])
    mariadb_sync.once()

    mariadb_source.execute(insert, ["00000000-0000-4000-8000-000000000000"])
    mariadb_source.execute("UPDATE t SET b = 'fe80::', d = '9999-12-31' WHERE id LIKE '123%'")
    assert mariadb_sync.once() == []
    set_global(mariadb_source, "mysql56_temporal_format", 1)
    mariadb_source.execute("ALTER TABLE t FORCE; UPDATE t SET t = '1:2:3'")
    assert mariadb_sync.once() == []

    identifiers = "SELECT {} FROM t ORDER BY d"
    assert mariadb_sync.target.execute(
        identifiers.format("id::text, a::text, b::text, d, d3, t, t6, s::timestamp, s2::timestamp")
    ) == mariadb_source.execute(identifiers.format("*"))


def test_a_two_phase_alter_counts_only_if_it_commits(mariadb_sync, mariadb_source):
    mariadb_source.execute(f"{TABLE}, (3, 'a')")
    mariadb_sync.once()

    mariadb_source.execute("SET binlog_alter_two_phase = ON; ALTER TABLE t ADD n INT DEFAULT 5")
    with pytest.raises(Exception, match="Duplicate"):
        mariadb_source.execute("ALTER TABLE t ADD m INT, ADD UNIQUE (v(1))")
    mariadb_source.execute("INSERT INTO t VALUES (4, 'd', 6)")

    assert mariadb_sync.settle() == []
    assert list(mariadb_sync.columns("t")) == ["id", "v", "n"]
