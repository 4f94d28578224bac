"""What a MySQL table's own types, collations and indexes do to an INSERT."""

import pytest

from sync_project_tests.contract.test_contract import VALUES


def test_values_arrive_whole_in_a_first_copy_by_the_log_and_in_a_new_copy(sync):
    kinds = {
        **VALUES,
        "BIT(64)": ("1", "18446744073709551615"),
        "BIT(1)": ("0", "1"),
        "JSON": ("'1'", "'[]'"),
    }
    kinds |= {"VARCHAR(3) CHARSET latin1": ("'é'", "'%s'"), "ENUM('a', 'b')": ("'a'", "'b'")}
    columns = ", ".join(f"c{n} {kind} NULL" for n, kind in enumerate(kinds))
    sync.source.execute(f"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, {columns})")
    sync.target.execute(f"CREATE TABLE r LIKE {sync.source.name}.t")
    rows = [*zip(*kinds.values(), strict=True), ["NULL"] * len(kinds)]
    for again in (False, False, True):
        sync.source.execute("INSERT INTO t VALUES " + ", ".join(f"(NULL, {', '.join(row)})" for row in rows))
        sync.once(copy_again=again)
        assert sync.target.execute("SELECT * FROM r ORDER BY id") == [
            *sync.source.execute("SELECT * FROM t ORDER BY id")
        ]
    assert len(sync.target.execute(r"SHOW TABLES LIKE '\_sync\_stage%'")) == 1  # the keys


@pytest.mark.long_on_mysql
def test_keys_that_the_collation_finds_equal_are_an_error_and_overwrite_nothing(sync):
    sync.source.execute(
        "CREATE TABLE t (k VARCHAR(5) COLLATE utf8mb4_bin PRIMARY KEY, n INT); INSERT INTO t VALUES ('a', 1)"
    )
    sync.target.execute("CREATE TABLE r (k VARCHAR(5) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)")
    sync.once()
    sync.source.execute("UPDATE t SET k = 'A'")
    assert sync.once() == []
    sync.source.execute("INSERT INTO t VALUES ('a', 2)")

    assert "letter case" in sync.attempt()["t"]
    assert sync.rows("r", "k n") == [("A", 1)]


@pytest.mark.long_on_mysql
def test_a_second_unique_index_never_leads_to_a_row_of_someone_else(sync):
    table = "(id INT PRIMARY KEY, mail VARCHAR(5) UNIQUE)"
    sync.source.execute(f"CREATE TABLE t {table}; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    sync.target.execute(f"CREATE TABLE r {table}; INSERT INTO r VALUES (9, 'z')")
    sync.once()
    sync.source.execute(
        """BEGIN; UPDATE t SET mail = 'x' WHERE id = 1; UPDATE t SET mail = 'c' WHERE id = 2;
           UPDATE t SET mail = 'b' WHERE id = 1; COMMIT"""
    )
    assert sync.once() == []
    sync.source.execute("INSERT INTO t VALUES (3, 'z')")

    assert "error 1062" in sync.attempt()["t"]
    assert sync.rows("r", "id mail") == [(1, "b"), (2, "c"), (9, "z")]


@pytest.mark.long_on_mysql
def test_a_table_with_no_key_loses_only_the_rows_that_the_source_deleted(sync):
    sync.source.execute("CREATE TABLE t (v VARCHAR(5), f FLOAT); INSERT INTO t VALUES ('a', 0.1), ('a', 0.1)")
    sync.target.execute("CREATE TABLE r (v VARCHAR(5), f FLOAT); INSERT INTO r VALUES ('A', 0.1)")
    sync.once()
    sync.source.execute("DELETE FROM t LIMIT 1; INSERT INTO t VALUES (NULL, NULL)")
    for again in (False, True):
        assert bool(sync.once(copy_again=again)) == again
        assert sync.rows("r", "v") == [("A",), ("a",), (None,)]


@pytest.mark.long_on_mysql
def test_what_the_table_would_change_or_could_not_roll_back_is_refused(sync):
    sync.source.execute("CREATE TABLE t (k VARCHAR(5) PRIMARY KEY, v TEXT, n INT)")
    sync.source.execute("INSERT INTO t VALUES ('a ', REPEAT('x', 300), NULL)")
    for definition, cause in {
        "(k VARCHAR(5) PRIMARY KEY, v TEXT, n INT) ENGINE = MyISAM": "MyISAM",
        "(k VARCHAR(5) PRIMARY KEY, v TINYTEXT, n INT)": "error 1406",
        "(k CHAR(5) PRIMARY KEY, v TEXT, n INT)": "would not store the key",
        "(k VARCHAR(5) PRIMARY KEY, v TEXT, n INT AUTO_INCREMENT UNIQUE)": "has NULL in n",
    }.items():
        sync.target.execute(f"DROP TABLE IF EXISTS r; CREATE TABLE r {definition}")
        assert cause in sync.attempt()["t"]
        assert sync.rows("r", "k") == []
