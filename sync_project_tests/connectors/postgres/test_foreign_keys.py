"""Foreign keys with actions that a user has put on the target."""

import pytest

ACTIONS = "ON DELETE CASCADE ON UPDATE CASCADE"


def family(sync, source_keys="", target_keys=ACTIONS):
    keys = [f", FOREIGN KEY ({t}) REFERENCES {t} (id) {source_keys}" * bool(source_keys) for t in "pc"]
    sync.source.execute(
        f"""CREATE TABLE p (id INT PRIMARY KEY, code INT UNIQUE);
            CREATE TABLE c (id INT PRIMARY KEY, p INT, up INT, code INT{keys[0]});
            CREATE TABLE g (id INT PRIMARY KEY, c INT{keys[1]});
            INSERT INTO p VALUES (1, 5), (3, 6); INSERT INTO g VALUES (0, NULL);
            INSERT INTO c VALUES (10, 1, NULL, NULL), (11, 3, 10, 6); INSERT INTO g VALUES (100, 10), (101, 11)"""
    )
    sync.once()
    sync.target.execute(
        f"""ALTER TABLE p ADD UNIQUE (code);
            ALTER TABLE c ADD CONSTRAINT to_p FOREIGN KEY (p) REFERENCES p {target_keys},
                ADD FOREIGN KEY (up) REFERENCES c {target_keys},
                ADD CONSTRAINT to_code FOREIGN KEY (code) REFERENCES p (code) {target_keys};
            ALTER TABLE g ADD FOREIGN KEY (c) REFERENCES c {target_keys}"""
    )
    return sync


@pytest.mark.parametrize("actions", [ACTIONS, "ON DELETE SET NULL"])
def test_rows_that_move_away_before_their_parent_goes_stay(mariadb_sync, actions):
    sync = family(mariadb_sync, target_keys=actions)
    for change in (
        "INSERT INTO p VALUES (2, 7); UPDATE c SET p = 2 WHERE p = 1; DELETE FROM p WHERE id = 1",
        "DELETE FROM c WHERE id = 10; UPDATE c SET up = NULL; UPDATE g SET c = 11; DELETE FROM p WHERE id = 2",
    ):
        sync.source.execute(change)
        assert sync.settle() == []
    sync.source.execute("TRUNCATE p; INSERT INTO p VALUES (3, 6)")
    assert sync.settle() == ["p"]


def test_a_cascade_that_the_source_has_too_needs_no_copy(mariadb_sync):
    sync = family(mariadb_sync, source_keys=ACTIONS)
    sync.source.execute("DELETE FROM p WHERE id = 3")

    assert sync.settle() == []
    assert [status.rows for status in sync.statuses] == [1, 2, 1]


@pytest.mark.parametrize(
    ("change", "key"),
    [("DELETE FROM p WHERE id = 1", "to_p"), ("UPDATE p SET code = 9 WHERE id = 3", "to_code")],
)
def test_a_key_that_the_source_breaks_stops_the_parent_and_changes_no_child(mariadb_sync, change, key):
    sync = family(mariadb_sync)
    sync.source.execute(change)

    assert key in sync.attempt()["p"]
    assert not sync.differences("c", "g")


def test_a_cascade_into_a_table_of_the_users_runs(mariadb_sync):
    sync = family(mariadb_sync)
    sync.target.execute(
        "CREATE TABLE own (g INT REFERENCES g ON DELETE CASCADE); INSERT INTO own VALUES (100), (101)"
    )
    sync.source.execute("DELETE FROM g WHERE id = 100")

    assert (sync.settle(), sync.target.execute("SELECT * FROM own")) == ([], [(101,)])
