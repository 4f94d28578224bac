import json
import os
from random import Random

import pytest

from sync_project.connectors.postgres.sink import altered_values
from sync_project.operations.check import check
from sync_project_tests.connectors.mysql.decoding.random_values import every_column, random_row


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNC_TEST_SEEDS", "1"))))
def test_random_values_of_every_type_are_equal_by_copy_by_binlog_and_at_the_source(sync, source, seed):
    random, columns = Random(seed), every_column(source.server.flavor)
    source.execute("SET sql_mode = '', innodb_strict_mode = 0")
    source.execute(f"CREATE TABLE logged (id INT PRIMARY KEY, {', '.join(sql for _, sql in columns)})")
    sync.once()
    for id in range(40):
        source.execute(
            f"INSERT INTO logged VALUES ({id}, {', '.join(map(str, random_row(random, columns)))})"
        )
    source.execute(
        "UPDATE logged SET id = id + 100 WHERE id < 10; DELETE FROM logged WHERE id > 35 AND id < 99"
    )
    source.execute("CREATE TABLE copied LIKE logged; INSERT INTO copied SELECT * FROM logged")

    assert sync.settle() == ["copied"]
    assert sync.verify() == []


def test_types_become_the_documented_ones_and_comments_come_along(sync, source, target):
    source.execute(
        """CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY COMMENT 'it''s the key', a TINYINT NOT NULL, b BOOL,
           c INT UNSIGNED, d DECIMAL(7,2), e FLOAT, f BIT(1), g BIT(5), h CHAR(3), i ENUM('x'), j BLOB, k POINT,
           l DATETIME(3), m TIMESTAMP NULL, n TIME, o YEAR) COMMENT '100% rows';
           CREATE VIEW v AS SELECT id FROM t"""
    )
    sync.once()

    assert list(sync.columns("t").values()) == [
        *("numeric(20,0)", "smallint", "boolean", "bigint", "numeric(7,2)", "real", "boolean", "bit(5)"),
        *("character varying(3)", "text", "bytea", "bytea", "timestamp without time zone"),
        *("timestamp with time zone", "interval", "smallint"),
    ]
    comments = "SELECT col_description('t'::regclass, 1), obj_description('t'::regclass)"
    assert target.execute(comments) == [("it's the key", "100% rows")]
    assert target.execute(
        "SELECT table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = 'public' AND (is_nullable = 'NO' OR table_name <> 't')"
    ) == [("t", "id")]


def test_geometry_is_ewkb_by_both_paths(sync, source, target):
    point = "ST_GeomFromText('POINT(1 2)', 3857)"
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, g GEOMETRY); INSERT INTO t VALUES (1, {point})")
    sync.once()
    source.execute(f"INSERT INTO t VALUES (2, {point})")
    sync.once()

    ewkb = bytes.fromhex("0101000020110f0000000000000000f03f0000000000000040")
    assert target.execute("SELECT g FROM t") == [(ewkb,), (ewkb,)]


def test_originals_of_altered_values_are_kept_while_their_rows_have_them(sync, source, target):
    source.execute(
        """SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id INT PRIMARY KEY, d DATE, s TEXT);
           INSERT INTO t VALUES (1, '2019-02-31', 'a\\0b'), (2, '0000-00-00', ''), (3, '2019-00-01', '')"""
    )
    sync.settle()
    source.execute("INSERT INTO t VALUES (4, '2020-04-31', ''); UPDATE t SET d = '2020-01-01' WHERE id = 3")
    sync.settle()

    assert target.execute("SELECT key, column_name, original FROM _sync.altered_values ORDER BY 1, 2") == [
        ([1], "d", "2019-02-31"),
        ([1], "s", '"a\\u0000b"'),
        ([4], "d", "2020-04-31"),
    ]
    assert [(s.rows, s.altered_values, s.zero_dates) for s in sync.statuses] == [(4, 3, 1)]


def test_originals_that_are_sent_in_parts_stay_with_their_keys(mariadb_sync, monkeypatch):
    monkeypatch.setattr(altered_values, "_SENT_AT_ONCE", 3)
    monkeypatch.setattr(altered_values, "_SPELT_BYTES", 500)
    sync = mariadb_sync
    rows = """INSERT INTO t SELECT seq, IF(seq % 3, CONCAT(2000 + seq, '-00-00'), NULL),
              CONCAT(seq, '"\\\\', IF(seq % 4, CHAR(0), '')) FROM seq_{}"""
    sync.source.execute("SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, d DATE, s TEXT)")
    sync.source.execute(rows.format("1_to_40"))
    sync.once()
    sync.source.execute(f"DELETE FROM t WHERE id = 1; {rows.format('41_to_80')}")
    sync.once()

    dates = [([n], "d", f"{2000 + n}-00-00") for n in range(2, 81) if n % 3]
    texts = [([n], "s", json.dumps(f'{n}"\\\0')) for n in range(2, 81) if n % 4]
    kept = sync.target.execute("SELECT key, column_name, original FROM _sync.altered_values ORDER BY 2, 1")
    assert (kept, sync.statuses[0].altered_values) == (dates + texts, len(kept))


@pytest.mark.parametrize(("kind", "value"), [("VARCHAR(9)", "'a\\0b'"), ("DATE", "'2020-00-00'")])
def test_a_key_is_never_altered(mariadb_sync, kind, value):
    sync = mariadb_sync
    sync.source.execute(f"SET sql_mode = ''; CREATE TABLE t (n INT, k {kind}, PRIMARY KEY (n, k))")
    sync.once()
    sync.source.execute(f"INSERT INTO t VALUES (41, {value})")

    assert "41" in sync.attempt()["t"]
    assert sync.target.execute("SELECT * FROM t") == []


def test_surrogate_halves_are_counted_beside_nul(mariadb_sync):
    sync, source, target = mariadb_sync, mariadb_sync.source, mariadb_sync.target
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARSET utf8);
           INSERT INTO t VALUES (1, _utf8 0xEDA0BD), (2, 'a\\0')"""
    )
    sync.once()
    source.execute("INSERT INTO t VALUES (3, _utf8 0xEDB88000)")
    sync.once()

    assert target.execute("SELECT s FROM t ORDER BY id") == [("\ufffd",), ("a\ufffd",), ("\ufffd\ufffd",)]
    originals = target.execute("SELECT original FROM _sync.altered_values ORDER BY key")
    assert originals == [(r'"\ud83d"',), (r'"a\u0000"',), (r'"\ude00\u0000"',)]
    assert (sync.statuses[0].altered_values, sync.verify()) == (3, [])


def test_names_that_postgres_cannot_take_get_a_stable_suffix(mariadb_sync):
    sync, long = mariadb_sync, "é" * 40
    sync.source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, `{long}1` INT, `{long}2` INT, xmin INT)")
    sync.source.execute("INSERT INTO t VALUES (1, 2, 3, 4); CREATE TABLE t_pkey (id INT PRIMARY KEY)")
    sync.once()
    sync.source.execute(f"UPDATE t SET `{long}2` = 5, xmin = 6")
    sync.once()

    assert sync.target.execute("SELECT * FROM t") == [(1, 2, 5, 6)]
    assert list(sync.columns("t"))[3].startswith("xmin_")


def test_labels_and_defaults_that_the_server_prints_badly_arrive_whole(sync, source):
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, e ENUM('😀', 'a🙂', 'why?'), b VARBINARY(3) DEFAULT x'ff00fe');
           INSERT INTO t (id, e) VALUES (1, 1)"""
    )
    sync.settle()
    source.execute("INSERT INTO t (id, e) VALUES (2, 1)")
    assert sync.settle() == []
    source.execute("INSERT INTO t (id, e) VALUES (3, 2), (4, 3)")
    sync.settle()


def test_a_default_from_a_client_in_another_character_set_reaches_old_rows(sync, source):
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    sync.once()
    with source.server.connect(source.name, charset="latin1") as connection, connection.cursor() as cursor:
        cursor.execute("ALTER TABLE t ADD `é` VARCHAR(3) DEFAULT 'ü€'; SET character_set_connection = ascii")
        cursor.execute("ALTER TABLE t ADD lossy VARCHAR(3) DEFAULT 'é'")

    sync.settle()


def test_timestamps_stay_the_same_instants_whatever_the_server_time_zone_says(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL); INSERT INTO t VALUES (1, NOW())"
    )
    sync.write(settings={"server-time-zone": "+13:45"}).settle()

    assert any("+13:45, differs from the server" in line for line in check(sync.plan).passed)
