"""A user's foreign keys between the target and another database of its server."""

import pytest

from harness.databases import MySqlDatabase


@pytest.mark.long_on_mysql
def test_keys_to_and_from_another_database_are_checked_and_run(sync):
    target = sync.target
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, boss INT, kind INT)")
    sync.source.execute("INSERT INTO t VALUES (1, NULL, 1), (2, 1, 1)")
    with MySqlDatabase(target.server) as other:
        other.execute(
            f"""CREATE TABLE kinds (id INT PRIMARY KEY); INSERT INTO kinds VALUES (1);
                GRANT SELECT, INSERT, UPDATE, DELETE ON {other.name}.* TO {target.name}"""
        )
        target.execute(
            f"""CREATE TABLE r (id INT PRIMARY KEY, boss INT, kind INT, FOREIGN KEY (boss) REFERENCES r (id),
                                CONSTRAINT known_kind FOREIGN KEY (kind) REFERENCES {other.name}.kinds (id))"""
        )
        sync.once()
        other.execute(
            f"""CREATE TABLE notes (r INT, FOREIGN KEY (r) REFERENCES {target.name}.r (id) ON DELETE CASCADE);
                INSERT INTO notes VALUES (1), (2)"""
        )
        sync.source.execute("DELETE FROM t WHERE id = 2")
        assert sync.once() == []
        assert other.execute("SELECT r FROM notes") == [(1,)]

        sync.source.execute("INSERT INTO t VALUES (3, 1, 9)")
        assert "known_kind" in sync.attempt()["t"]
        assert sync.rows("r", "id") == [(1,)]
        other.execute("DROP TABLE notes")
        target.execute("DROP TABLE r")


@pytest.mark.long_on_mysql
@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same database", "another"])
def test_a_changed_primary_key_sets_off_no_action_for_a_value_that_stays(sync, is_elsewhere):
    target = sync.target
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, code INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    target.execute("CREATE TABLE r (id INT PRIMARY KEY, code INT UNIQUE)")
    sync.once()
    with MySqlDatabase(target.server) as other:
        home = other if is_elsewhere else target
        home.execute(
            f"""CREATE TABLE own (code INT, FOREIGN KEY (code) REFERENCES {target.name}.r (code) ON DELETE CASCADE);
                INSERT INTO own VALUES (1), (2);
                GRANT SELECT, INSERT, UPDATE, DELETE ON {other.name}.* TO {target.name}"""
        )
        sync.source.execute("DELETE FROM t WHERE id = 2; UPDATE t SET id = 11")
        assert sync.once() == []
        assert (sync.rows("r", "id code"), home.execute("SELECT code FROM own")) == ([(11, 1)], [(1,)])
