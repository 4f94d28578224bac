from contextlib import suppress
from random import Random

import pymysql
import pytest

from harness.syncing import numbers
from sync_project.engine.materialize.mirror.writer import MirrorWriter

GOES, NULLED = "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL ON UPDATE CASCADE"
# For each table, what its columns a and b refer to. The table `bag` has no key.
FAMILIES = {
    "deletes": {"p": [], "q": [], "c": [("p", GOES), ("q", GOES)], "bag": [("c", GOES), ("p", GOES)]},
    "nulls": {"p": [], "q": [], "c": [("p", GOES)], "bag": [("c", NULLED), ("q", GOES)]},
    "tree": {"p": [("p", "ON DELETE CASCADE")], "c": [("p", GOES)]},
}


@pytest.fixture
def updates(monkeypatch):
    seen, update = [], MirrorWriter.update
    monkeypatch.setattr(MirrorWriter, "update", lambda self, each: seen.append(each) or update(self, each))
    return seen


def test_the_deletes_of_many_transactions_cascade_as_one(mariadb_sync, updates):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        f"""CREATE TABLE p (id INT PRIMARY KEY, v INT); INSERT INTO p SELECT n, 0 FROM {numbers(400)};
            CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) {GOES});
            INSERT INTO c SELECT n, n % 400 FROM {numbers(800)}"""
    )
    sync.once()
    for n in range(300):
        source.execute(
            f"UPDATE p SET v = 1 WHERE id = {n}; DELETE FROM c WHERE id = {n}; DELETE FROM p WHERE id = {n}"
        )

    assert sync.settle() == []
    assert sum(update.match.num_rows for update in updates) == 300
    assert len(updates) < 30


def test_a_null_that_one_delete_sets_saves_a_row_from_the_next(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        f"""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2), (3), (4);
            CREATE TABLE c (id INT PRIMARY KEY, a INT UNIQUE, b INT,
              FOREIGN KEY (a) REFERENCES p (id) {NULLED}, FOREIGN KEY (b) REFERENCES p (id) {GOES});
            CREATE TABLE g (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES c (a) {GOES});
            INSERT INTO c VALUES (1, 1, 2), (2, 4, 3); INSERT INTO g VALUES (1, 1), (2, 4)"""
    )
    sync.once()
    source.execute(";".join(f"DELETE FROM p WHERE id = {n}" for n in range(1, 5)))

    assert sync.settle() == []
    assert sync.target.execute("SELECT * FROM g") == [(1, None)]


@pytest.mark.parametrize("family", FAMILIES)
def test_deletes_among_other_writes_cascade_in_their_order(mariadb_sync, family):
    sync, source, tables, random = mariadb_sync, mariadb_sync.source, FAMILIES[family], Random(family)
    for name, parents in tables.items():
        keys = [
            f", FOREIGN KEY ({own}) REFERENCES {to} (id) {rule}"
            for own, (to, rule) in zip("ab", parents, strict=False)
        ]
        source.execute(
            f"CREATE TABLE {name} (id INT {'' if name == 'bag' else 'PRIMARY KEY'}, a INT, b INT{''.join(keys)})"
        )
    inserts = ["INSERT INTO {table} VALUES ({id}, NULLIF({a}, 0), {b})"]
    deletes = ["DELETE FROM {table} WHERE id = {id}"]
    others = ["UPDATE {table} SET b = {b} WHERE id = {id}", "UPDATE {table} SET id = {a} WHERE id = {id}"]
    others += ["SET STATEMENT foreign_key_checks = 0 FOR DELETE FROM {table} WHERE id = {id}"]

    def write(count, statements):
        for _ in range(count):
            values = {name: random.randrange(12) for name in ("id", "a", "b")}
            with suppress(pymysql.IntegrityError):
                source.execute(random.choice(statements).format(table=random.choice([*tables]), **values))

    sync.once()
    for _ in range(4):
        for statements in (deletes, deletes + inserts, deletes * 3 + inserts + others):
            write(80, inserts)
            source.execute("ANALYZE TABLE p")  # A statement ends a stretch.
            write(20, statements)
            source.execute("ANALYZE TABLE p")
        assert sync.settle() == []
