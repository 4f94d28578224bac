"""Unique indexes and foreign keys that a user puts on the tables of INSERTs."""

import pytest

from sync_project_tests.contract.driving import needs

COLUMNS = {"p": "id, pos, boss", "c": "id, p, pos", "k": "p, pos"}


def tables(actions):
    return f"""CREATE TABLE p (id INT PRIMARY KEY, pos INT NOT NULL UNIQUE, boss INT,
                               FOREIGN KEY (boss) REFERENCES p (id));
        CREATE TABLE c (id INT PRIMARY KEY, p INT, pos INT UNIQUE, FOREIGN KEY (p) REFERENCES p (id) {actions});
        CREATE TABLE k (p INT, pos INT UNIQUE, FOREIGN KEY (p) REFERENCES p (id))"""


def assert_equal(sync):
    for table, names in COLUMNS.items():
        query = f"SELECT {names} FROM {table}"
        assert sorted(sync.target.execute(query), key=str) == sorted(sync.source.execute(query), key=str)


@needs("inserts", "foreign keys")
@pytest.mark.parametrize("actions", ["", "ON DELETE CASCADE ON UPDATE CASCADE"])
def test_constraints_that_the_source_keeps_judge_only_the_outcome(sync, actions):
    sync.source.execute(
        f"""{tables(actions)}; INSERT INTO p VALUES (1, 1, NULL), (2, 2, 1), (3, 3, 1), (4, 4, NULL);
            INSERT INTO c VALUES (10, 1, 1), (20, 2, 2), (40, 4, 4); INSERT INTO k VALUES (1, 1), (2, 2)"""
    )
    sync.target.execute(tables(actions))
    sync.insert("; ".join(f"INSERT INTO {t} ({c}) SELECT * FROM src.{t}" for t, c in COLUMNS.items())).once()
    sync.target.execute(
        """ALTER TABLE p ADD note VARCHAR(9); UPDATE p SET note = 'mine' WHERE id = 2;
           CREATE TABLE own (p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
           INSERT INTO own VALUES (2), (4)"""
    )
    rotation = "UPDATE {0} SET pos = -pos; UPDATE {0} SET pos = -pos % 3 + 1 WHERE pos > -4;"
    for change, copy_again in (
        (
            f"""UPDATE c SET pos = 9 WHERE id = 40; INSERT INTO p VALUES (5, 5, NULL), (6, 6, 5);
                UPDATE p SET boss = 6 WHERE id = 5; UPDATE c SET p = 6 WHERE p = 4; DELETE FROM p WHERE id = 4;
                UPDATE p SET pos = 4 WHERE id = 5; {"".join(map(rotation.format, "pck"))}""",
            False,
        ),
        (
            """UPDATE p SET pos = 0 WHERE id = 1; UPDATE p SET pos = 2 WHERE id = 2;
               UPDATE p SET pos = 3 WHERE id = 1; INSERT INTO p VALUES (7, 7, 7); UPDATE c SET p = 7 WHERE p = 6;
               UPDATE p SET boss = NULL WHERE id = 5; DELETE FROM p WHERE id = 6""",
            True,
        ),
    ):
        sync.source.execute(f"BEGIN; {change.rstrip(';')}; COMMIT")
        assert bool(sync.once(copy_again=copy_again)) == copy_again
        assert_equal(sync)
        assert sync.target.execute("SELECT p, note FROM own JOIN p ON id = p") == [(2, "mine")]
        assert sync.target.execute("SELECT count(*) FROM own") == [(1,)]
