import threading

import pytest

from harness.waiting import wait_until
from sync_project.cli.progress import reporters
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal
from sync_project.model.status import Phase
from sync_project_tests.console.shell import mysql_catalog, postgres_catalog

TYPES = {
    "BOOLEAN": "boolean",
    "TINYINT": "smallint",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "DECIMAL": "numeric(10,0)",
    "NUMERIC(12, 3)": "numeric(12,3)",
    "FLOAT": "real",
    "DOUBLE PRECISION": "double precision",
    "CHAR(2)": "character varying(2)",
    "VARCHAR(2147483647)": "text",
    "string": "text",
    "BYTES": "bytea",
    "DATE": "date",
    "TIME": "interval",
    "TIMESTAMP(9)": "timestamp without time zone",
    "TIMESTAMP_LTZ(3)": "timestamp with time zone",
    "TIMESTAMP(3) WITH LOCAL TIME ZONE": "timestamp with time zone",
}


@pytest.fixture
def dw(shell, target):
    shell.run(postgres_catalog(target) + "USE CATALOG dw")
    return shell


def test_flink_types_become_those_that_a_sync_would_make(dw, target):
    columns = ", ".join(f"`{name}` {name}" for name in TYPES)
    dw.run(f"CREATE TABLE dw.{target.name}.`new.All \"types\"` ({columns}) WITH ('connector' = 'postgres')")
    assert {row[0]: row[-1] for row in dw.run('DESCRIBE `new.All "types"`').rows} == TYPES


def test_a_table_is_created_altered_and_dropped(dw, target):
    dw.run(
        """CREATE TABLE t (id TINYINT COMMENT 'it''s 100%', day DATE NOT NULL, PRIMARY KEY (id, day) NOT ENFORCED)
               COMMENT 'mine' PARTITIONED BY (day) WITH ('schemaname' = 'ods');
           CREATE TABLE IF NOT EXISTS `ods.t` (other INT);
           ALTER TABLE `ods.t` RENAME TO u;
           ALTER TABLE `ods.u` ADD city STRING COMMENT 'where';
           ALTER TABLE `ods.u` RENAME city TO town;
           ALTER TABLE `ods.u` ADD (a INT, b INT);
           ALTER TABLE `ods.u` MODIFY id TINYINT COMMENT 'which';
           ALTER TABLE IF EXISTS gone ADD a INT"""
    )
    assert [row[:6] for row in dw.run("DESCRIBE `ods.u`").rows] == [
        ("id", "SMALLINT", False, "PRI(id, day)", None, "which"),
        ("day", "DATE", False, "PRI(id, day)", "PARTITION", None),
        ("town", "STRING", True, None, None, "where"),
        ("a", "INT", True, None, None, None),
        ("b", "INT", True, None, None, None),
        ("table_comment", None, None, None, None, "mine"),
    ]
    assert dw.names("DROP TABLE `ods.u`; DROP TABLE IF EXISTS `ods.u`; SHOW TABLES") == []


def test_a_mistake_in_table_ddl_is_explained_and_changes_nothing(dw, target):
    before = dw.run("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, name STRING); DESCRIBE t")
    target.execute("CREATE VIEW v AS SELECT id FROM t")
    for statement, words in {
        "CREATE TABLE t (id INT)": "already a table",
        "CREATE TABLE u (id TEXT)": "STRING",
        "CREATE TABLE u (id ARRAY<INT>)": "ARRAY is not supported",
        "CREATE TABLE u (id DECIMAL(3, 4))": "0 to 3",
        "CREATE TABLE u (id INT, id INT)": "already a column",
        "CREATE TABLE u (id INT, PRIMARY KEY (di) NOT ENFORCED)": "does not have",
        "CREATE TABLE u (id INT, t AS PROCTIME())": "computed columns",
        "CREATE TABLE `_sync.u` (id INT)": "is kept for",
        "CREATE TABLE u (id INT) WITH ('dbname' = 'postgres')": "another place",
        "CREATE TABLE u (id INT) WITH ('conector' = 'postgres')": "Did you mean 'connector'",
        "ALTER TABLE t SET ('table_property.binlog.ttl' = '5')": "no properties",
        "ALTER TABLE t SET ('mutatetype' = 'insertorignore')": "hint",
        "ALTER TABLE t ADD (fine INT, name INT)": "already has a column",
        "ALTER TABLE t ADD n INT NOT NULL": "Leave out NOT NULL",
        "ALTER TABLE t RENAME nmae TO n": "Did you mean `name`",
        "ALTER TABLE t MODIFY id BIGINT COMMENT 'wide'": "has: INT",
        "ALTER TABLE t RENAME TO dw.postgres.u": "another catalog or database",
        "ALTER TABLE t RENAME TO `ods.u`": "another schema",
        "ALTER TABLE t DROP name": "SET, RENAME, ADD or MODIFY",
        "DROP TABLE v": "a view is not a table",
    }.items():
        assert words in dw.refusal(statement), statement
    assert dw.names("SHOW TABLES") == ["t"] and dw.run("DESCRIBE t") == before


@pytest.fixture
def sync(dw, mariadb_source):
    """Runs a sync of the table `t`."""
    mariadb_source.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1)")
    dw.run(mysql_catalog(mariadb_source))
    dw.script("shop", "CREATE TABLE dw.t AS TABLE src.t")
    plan = dw.console.project.plan(dw.root / "syncs/shop.sql")
    with reporters() as reporter:
        yield lambda stop=None: run_sync(
            plan, Goal(follow=bool(stop)), reporter("shop"), stop or threading.Event()
        )


def test_a_table_that_takes_the_name_of_a_synced_one_is_filled_or_refused(dw, sync, target):
    sync()
    assert "`shop` will make and fill" in dw.run("DROP TABLE t").message
    dw.run("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, note STRING)")
    sync()
    assert target.execute("SELECT * FROM t") == [(1, 1, None)]

    target.execute("CREATE TABLE mine (id int PRIMARY KEY, n int); INSERT INTO mine VALUES (7, 7)")
    dw.run("ALTER TABLE t RENAME TO old; ALTER TABLE mine RENAME TO t")
    assert [status.phase for status in sync()] == [Phase.PARKED]
    assert target.execute("SELECT * FROM t") == [(7, 7)]


def test_nothing_slips_under_a_running_sync(dw, sync, mariadb_source, target):
    sync()
    stop = threading.Event()
    worker = threading.Thread(target=sync, args=[stop])
    worker.start()
    try:
        mariadb_source.execute("INSERT INTO t VALUES (2, 2)")
        wait_until(lambda: len(target.execute("SELECT * FROM t")) == 2)
        dw.run("ALTER TABLE t RENAME n TO m")
        assert "resync" in dw.refusal("ALTER TABLE t ADD n INT")
        mariadb_source.execute("INSERT INTO t VALUES (3, 3)")
        wait_until(lambda: len(target.execute("SELECT * FROM t")) == 3, 20)
        assert target.execute("SELECT n FROM t ORDER BY id") == [(1,), (2,), (3,)]

        dw.run("DROP TABLE t")
        assert "Stop the sync" in dw.refusal("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
        mariadb_source.execute("INSERT INTO t VALUES (4, 4)")
        wait_until(lambda: dw.names("SHOW TABLES") and len(target.execute("SELECT * FROM t")) == 4, 20)
    finally:
        stop.set()
        worker.join()
