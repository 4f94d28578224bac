import pytest


@pytest.fixture
def beat(source):
    """A system table such as managed hosts add."""
    name = f"mysql.beat_{source.name}"
    source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, v BIGINT); CREATE TABLE t (id INT PRIMARY KEY)")
    yield name
    source.execute(f"SET binlog_format = ROW; DROP TABLE {name}")


def test_housekeeping_in_system_tables_and_ddl_on_a_namesake_need_no_copy(sync, source, beat):
    sync.once()
    other = f"{source.name}_other"
    source.execute(
        f"""SET binlog_format = STATEMENT;
            /* rds internal mark */ CREATE TABLE IF NOT EXISTS {beat} (id INT);
            INSERT INTO {beat}(id, v) values (1, UNIX_TIMESTAMP()) ON DUPLICATE KEY UPDATE v = VALUES(v);
            UPDATE {beat} SET v = (SELECT COUNT(*) FROM t) WHERE id IN (1); DELETE FROM {beat} WHERE id = 1;
            CREATE DATABASE {other}; CREATE TABLE {other}.t (a INT); ALTER TABLE {other}.t ADD b INT;
            /*M! SET STATEMENT sql_mode = '' FOR */ ALTER TABLE {other}.t COMMENT "b"; DROP DATABASE {other}"""
    )

    assert sync.settle() == []


@pytest.mark.parametrize("value", ["writes()", "(SELECT n FROM calling)"])
def test_a_stored_function_behind_a_write_to_a_system_table_leads_to_a_copy(sync, source, beat, value):
    source.execute(
        """INSERT INTO t VALUES (1);
           CREATE FUNCTION writes() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END;
           CREATE VIEW calling AS SELECT writes() AS n"""
    )
    sync.once()
    source.execute(f"SET binlog_format = STATEMENT; INSERT INTO {beat} VALUES (1, {value})")

    assert sync.settle() == ["t"]
    assert sync.target.execute("SELECT * FROM t") == []
