"""'sink.mode' = 'history', on every sink that makes tables."""

from decimal import Decimal
from hashlib import sha256

import pytest

from harness.syncing import unlogged
from sync_project.engine.state.store import StateStore

HISTORY = {"sink.mode": "history"}


def versions(sync, table, columns):
    """For each id, the values of its versions in order, and then None if the last has ended."""
    found = {}
    for id, _, start, end, *values in sorted(
        sync.rows(table, f"id _version _valid_from _valid_to {columns}"), key=lambda row: row[:2]
    ):
        earlier = found.setdefault(id, [])
        assert end is None or start <= end
        assert not earlier or earlier[-1][1] <= start
        earlier.append((values[0] if len(values) == 1 else tuple(values), end))
    return {id: [value for value, _ in own] + [None] * bool(own[-1][1]) for id, own in found.items()}


def test_each_transaction_that_changes_a_row_gives_one_version(sync):
    sync.source.execute(
        """CREATE TABLE p (id INT PRIMARY KEY, v INT); INSERT INTO p VALUES (1, 10), (2, 20), (3, 30);
           CREATE TABLE c (id INT PRIMARY KEY, v INT, FOREIGN KEY (v) REFERENCES p (id)
                           ON DELETE CASCADE ON UPDATE CASCADE);
           INSERT INTO c VALUES (1, 1), (2, 2), (3, 3)"""
    )
    sync.write(settings=HISTORY).once()
    sync.source.execute(
        """UPDATE p SET v = 11 WHERE id = 1;
           BEGIN; UPDATE p SET v = 12 WHERE id = 1; UPDATE p SET v = 13 WHERE id = 1; COMMIT;
           BEGIN; UPDATE p SET v = 0 WHERE id = 1; UPDATE p SET v = 13 WHERE id = 1;
                  INSERT INTO p VALUES (9, 9); DELETE FROM p WHERE id = 9; COMMIT;
           DELETE FROM p WHERE id = 2; INSERT INTO p VALUES (2, 21);
           BEGIN; UPDATE c SET v = 2 WHERE id = 3; UPDATE p SET id = 4 WHERE id = 2; COMMIT"""
    )
    assert sync.once() == [] and sync.verify() == []
    assert versions(sync, "p", "v") == {1: [10, 11, 13], 2: [20, 21, None], 3: [30], 4: [21]}
    assert versions(sync, "c", "v") == {1: [1], 2: [2, None], 3: [3, 4]}

    sync.source.execute(unlogged("UPDATE p SET v = 31 WHERE id = 3; INSERT INTO p VALUES (5, 50)"))
    assert sync.repair() == []
    sync.source.execute(unlogged("UPDATE p SET v = 32 WHERE id = 3; DELETE FROM p WHERE id = 5"))
    sync.once(copy_again=True)
    sync.source.execute("TRUNCATE c; INSERT INTO c VALUES (1, 3)")
    sync.once()
    assert versions(sync, "p", "v") == {
        1: [10, 11, 13],
        2: [20, 21, None],
        3: [30, 31, 32],
        4: [21],
        5: [50, None],
    }
    assert versions(sync, "c", "v") == {1: [1, 3], 2: [2, None], 3: [3, 4, None]}


def test_no_schema_change_loses_or_rounds_an_old_version(sync):
    sync.source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6, 3), code VARCHAR(9), note VARCHAR(9));
           INSERT INTO t VALUES (1, 1.234, 'abc', 'old')"""
    )
    sync.write(settings={**HISTORY, "schema.change.behavior": "evolve"}).once()
    for change in (
        "UPDATE t SET code = '7'; ALTER TABLE t DROP note, ADD n INT DEFAULT 5",
        "ALTER TABLE t MODIFY price DECIMAL(3, 1), MODIFY code INT, MODIFY id BIGINT",
        "ALTER TABLE t CHANGE price cost DECIMAL(3, 1); UPDATE t SET code = 8",
    ):
        sync.source.execute(change)
        sync.once()
    found = [(Decimal(cost), *rest) for cost, *rest in versions(sync, "t", "cost code note n")[1]]
    assert found == [
        (Decimal("1.234"), "abc", "old", None),
        (Decimal("1.234"), "7", "old", 5),
        (Decimal("1.2"), "7", None, 5),
        (Decimal("1.2"), "8", None, 5),
    ]
    assert sync.verify() == []


def test_a_batch_whose_checkpoint_was_not_stored_gives_the_same_versions_again(sync, monkeypatch):
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0)")
    sync.write(settings=HISTORY).once()
    sync.source.execute(
        """UPDATE t SET v = 1; DELETE FROM t WHERE id = 2; UPDATE t SET v = 2;
           INSERT INTO t VALUES (2, 3), (3, 3); UPDATE t SET v = 4 WHERE id = 3"""
    )

    def save_counters(self, tasks, save=StateStore.save_counters):
        save(self, tasks := list(tasks))
        if tasks:
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(StateStore, "save_counters", save_counters)
        sync.once()
    sync.source.execute("UPDATE t SET v = 5 WHERE id = 1")
    assert sync.once() == []
    assert versions(sync, "t", "v") == {1: [0, 1, 2, 5], 2: [0, 1, 3], 3: [3, 4]}


def test_a_new_rule_hashes_the_old_versions_of_every_shard_and_clears_what_was_computed(sync):
    for name in ("t1", "t2"):
        sync.source.execute(
            f"""CREATE TABLE {name} (id INT PRIMARY KEY, born DATETIME, mail VARCHAR(9), pin INT, v INT);
                INSERT INTO {name} VALUES (1, '1977-01-02', 'hunter', 1, 0)"""
        )
    statement = "CREATE TABLE h AS TABLE src.`t[0-9]` ADD COLUMN low AS LOWER(mail);"
    sync.write(statement, HISTORY).once()
    sync.source.execute("UPDATE t1 SET v = 1; UPDATE t2 SET v = 1")
    sync.once()
    rules = {"columns.hash": ".*.born, .*.mail", "columns.hash.salt": "s", "columns.exclude": ".*.pin"}
    sync.write(statement, HISTORY | rules).once()
    born, mail = (sha256(f"s{text}".encode()).hexdigest() for text in ("1977-01-02 00:00:00", "hunter"))
    wanted = {(born, mail, None, 0), (born, mail, None, 1), (born, mail, mail, 1)}
    assert set(sync.rows("h", "born mail low v")) == wanted and sync.verify() == []
