import pytest

KEYED = "CREATE TABLE t (PRIMARY KEY (code) NOT ENFORCED) AS TABLE src.o ADD COLUMN code AS LOWER(name) FIRST"


@pytest.fixture
def sync(mariadb_sync):
    mariadb_sync.source.execute(
        """CREATE TABLE o (id INT PRIMARY KEY, name VARCHAR(9), qty INT, f BOOL);
           INSERT INTO o VALUES (1, 'A', 7, 0), (2, 'B', 8, 1)"""
    )
    return mariadb_sync


def test_computed_columns_follow_their_inputs_and_their_script(sync):
    script = "CREATE TABLE t PARTITIONED BY (half) AS TABLE src.o ADD COLUMN (half AS qty / 2 COMMENT 'c' AFTER id)"
    sync.write(script).once()
    assert list(sync.columns("t")) == ["id", "half", "name", "qty", "f"]
    for change, copied, halves in [
        ("ALTER TABLE o ADD x INT DEFAULT 1, CHANGE name label TEXT; UPDATE o SET qty = qty + 2", [], [4, 5]),
        ("SET binlog_row_image = MINIMAL; UPDATE o SET x = 2", [], [4, 5]),
        ("UPDATE o SET qty = 0 WHERE id = 1", ["o"], [0, 5]),
        ("UPDATE o SET f = 3", [], [0, 5]),
    ]:
        sync.source.execute(change)
        assert sync.once() == copied
        assert sync.target.execute("SELECT array_agg(half ORDER BY id) FROM t") == [(halves,)]

    assert sync.write(script.replace("qty / 2", "qty / 5")).once() == ["o"]
    assert sync.target.execute("SELECT sum(half), sum(x), sum(f) FROM t") == [(2, 4, 6)]


def test_rows_may_swap_the_values_of_a_key_of_the_tables_own(sync):
    sync.write(KEYED).once()
    sync.source.execute(
        "BEGIN; UPDATE o SET name = 'b' WHERE id = 1; UPDATE o SET name = 'a' WHERE id = 2; COMMIT"
    )

    assert sync.once() == []
    assert sync.target.execute("SELECT code, id FROM t ORDER BY 1") == [("a", 2), ("b", 1)]
    assert sync.statuses[0].schema.key == ("code",)


@pytest.mark.parametrize("soft", ["true", "false"])
@pytest.mark.parametrize("twins", ["(3, 'a', 0, 0)", "(3, 'z', 0, 0), (4, 'Z', 0, 0)"])
def test_a_key_that_is_not_unique_is_an_error_and_loses_no_row(sync, twins, soft):
    sync.write(KEYED, {"sink.soft-delete": soft}).once()
    sync.source.execute(f"INSERT INTO o VALUES {twins}")

    assert "not unique" in sync.attempt()["o"]
    assert sync.target.execute("SELECT code, id FROM t ORDER BY 1") == [("a", 1), ("b", 2)]
