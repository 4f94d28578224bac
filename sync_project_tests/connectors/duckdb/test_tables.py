"""Names, types and changes for which DuckDB differs from the other targets."""

from contextlib import closing

import duckdb
import pytest

from harness.syncing import unlogged
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project_tests.console.shell import Shell
from sync_project_tests.contract.test_contract import SMALL


def test_nul_json_and_wide_decimals_are_kept_as_they_are(sync):
    sync.source.execute(
        r"""CREATE TABLE t (id DECIMAL(2, 2) PRIMARY KEY, v TEXT, j JSON, p POINT);
            INSERT INTO t VALUES (-0.5, 'a\0b', '{"a": "\\u0000", "n": 1.10}', POINT(1, 2)), (0, '', '1', NULL)"""
    )
    sync.once()
    for scale in (20, 30):
        sync.source.execute(
            f"ALTER TABLE t MODIFY id DECIMAL({scale + 30}, {scale}); UPDATE t SET v = CONCAT(v, 'c')"
        )
        sync.once()

    assert sync.rows("t", "id v j") == [
        ("-0.5" + "0" * 29, "a\0bcc", r'{"a": "\u0000", "n": 1.10}'),
        ("0." + "0" * 30, "cc", "1"),
    ]
    assert sync.verify() == []


def test_names_that_differ_only_in_case_stay_apart(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.source.execute("CREATE TABLE T (id INT PRIMARY KEY); INSERT INTO T VALUES (7)")
    for change in ("CHANGE v V VARCHAR(5)", "DROP n", "ADD N INT DEFAULT 9", "MODIFY N INT FIRST"):
        sync.source.execute(f"ALTER TABLE t {change}; UPDATE T SET id = id + 1")
        sync.once()
        assert sync.verify() == []

    (other,) = {name for (name,) in sync.target.execute("SHOW TABLES")} - {"t"}
    assert sync.rows(other, "id") == [(11,)]
    assert sync.rows("t", "id V") == [(1, "a"), (2, "b")]


def test_shards_may_spell_a_column_in_two_ways(sync):
    sync.source.execute(
        f"{SMALL.replace(' t ', ' s2 ')}; {SMALL.replace(' t ', ' s3 ').replace(' v ', ' V ')}"
    )
    sync.write("CREATE TABLE merged AS TABLE src.`s[0-9]`").once()
    sync.source.execute(f"{SMALL.replace(' t ', ' s1 ').replace(' v ', ' V ')}; UPDATE s3 SET V = 'x'")
    sync.once()

    assert sync.verify() == []


def test_twins_are_marked_one_by_one_beside_a_column_named_rowid(sync):
    sync.source.execute(
        "CREATE TABLE t (rowid INT, d TIME); INSERT INTO t VALUES (0, 1), (0, 1), (0, 1), (1, NULL)"
    )
    sync.write(settings={"sink.soft-delete": "true"}).once()
    sync.source.execute("DELETE FROM t WHERE rowid = 0 LIMIT 1")
    assert sync.once() == []
    sync.source.execute(unlogged("UPDATE t SET rowid = 2 WHERE rowid = 1"))
    sync.once(copy_again=True)

    found = sorted((n, bool(at)) for n, at in sync.rows("t", "rowid _deleted_at"))
    assert found == [(0, False), (0, False), (0, True), (1, True), (2, False)]


def test_rows_and_columns_change_in_one_batch_under_a_users_index(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.target.execute("CREATE INDEX mine ON t (n)")
    sync.source.execute(
        """UPDATE t SET n = 5 WHERE id = 1; ALTER TABLE t MODIFY n BIGINT, CHANGE v w VARCHAR(9);
           DELETE FROM t WHERE id = 2; ALTER TABLE t ADD x INT DEFAULT 3; INSERT INTO t VALUES (4, 'd', 4, 4)"""
    )

    assert sync.settle() == []
    assert sync.target.execute("SELECT index_name FROM duckdb_indexes()") == [("mine",)]


def test_a_collation_merges_no_keys(sync):
    sync.source.execute(
        "CREATE TABLE t (k VARCHAR(5) BINARY PRIMARY KEY, n INT); INSERT INTO t VALUES ('a', 1)"
    )
    sync.target.execute("CREATE TABLE r (k VARCHAR COLLATE NOCASE PRIMARY KEY, n INT)")
    sync.insert("INSERT INTO r SELECT * FROM src.t").once()
    sync.source.execute("INSERT INTO t VALUES ('A', 2)")
    sync.once()

    assert sync.rows("r", "k n") == [("A", 2), ("a", 1)]


def test_a_table_that_cannot_hold_the_rows_is_not_adopted(sync):
    sync.source.execute(SMALL)
    sync.target.execute("CREATE TABLE t (id INT, n TINYINT, own INT NOT NULL)")

    note = sync.attempt()["t"]
    assert "n is TINYINT" in note and "own is NOT NULL" in note


def test_an_odd_path_and_a_schema_named_like_the_file_can_be_synced_and_browsed(sync, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    path = "~/it''s [a] *#%é/sink.v2.db"
    sync.source.execute(SMALL)
    sync.write("CREATE TABLE `sink.t` AS TABLE src.t", target_options={"path": path}).once()
    assert [each.name for each in (tmp_path / "home/it's [a] *#%é").iterdir()] == ["sink.v2.db"]
    shell = Shell(tmp_path)
    shell.run(f"CREATE CATALOG dw WITH ('type' = 'duckdb', 'path' = '{path}'); USE CATALOG dw")

    assert (shell.names("SHOW DATABASES"), shell.names("SHOW TABLES")) == (["sink"], ["sink.t"])
    assert shell.names("DESCRIBE `sink.t`") == ["id", "v", "n"]
    assert shell.names("SELECT v FROM `sink.t` WHERE n = 2") == ["b"]
    with closing(sync.plan.targets[0].connect()) as sink:
        assert sink.describe(TableName("sink", "t")).schema.key == ("id",)


def test_values_are_upserted_from_the_console(sync, tmp_path):
    sync.target.execute("CREATE TABLE r (id INT PRIMARY KEY, v TEXT)")
    Shell(tmp_path).run(
        f"{sync.catalog_sql} INSERT INTO r VALUES (1, 'a'); INSERT INTO r VALUES (1, 'b'), (1, 'c')"
    )

    assert sync.rows("r", "id v") == [(1, "c")]


@pytest.mark.parametrize("path", [":memory:", "md:sink", "a?b/sink.db", "syncs", "sink.csv", "other.duckdb"])
def test_what_is_not_the_databases_file_is_refused(sync, tmp_path, path):
    (tmp_path / "sink.csv").write_text("a\n1\n")
    with pytest.raises(SyncError, match="'path'"):
        sync.write(target_options={"path": path}).once()


def test_a_statement_cannot_read_other_files(sync, tmp_path):
    with closing(sync.plan.targets[0].connect()) as sink:
        sink.create_database()
        with sink._session.holding() as cursor, pytest.raises(duckdb.PermissionException):
            cursor.execute("FROM read_text(?)", [str(sync.path)])
