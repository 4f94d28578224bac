"""Random writes, DDL, locks and restarts, after which the target equals the source."""

import os
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from random import Random

import psycopg
import pymysql
import pytest

SEEDS = int(os.environ.get("SYNC_TEST_SEEDS", "1"))
TABLES = ["a", "b", "c", "d"]
COLUMNS = ["v", "w", "x", "y", "z"]
TYPES = [
    *(
        "BOOL",
        "SMALLINT",
        "INT UNSIGNED",
        "BIGINT",
        "DECIMAL(6,2)",
        "DECIMAL(12,4)",
        "FLOAT",
        "DOUBLE",
        "BIT(4)",
    ),
    *("CHAR(3)", "VARCHAR(12)", "VARCHAR(30) CHARSET latin1", "TEXT", "VARBINARY(9)", "DATE", "DATETIME(3)"),
    *("ENUM('1','2')", "ENUM('1','2','3')", "ENUM('3','1')", "SET('1','2')", "TIME"),
]
VALUES = ["NULL", "0", "1", "2", "3", "-7.25", "20240229", "'é'", "'a\\tb'", "70000"]
KEYS = [", PRIMARY KEY (id)", ", PRIMARY KEY (id)", "", ", UNIQUE (id)"]


class Workload:
    """Statements that the server refuses are part of the game."""

    def __init__(self, source, seed):
        self.source, self.random = source, Random(seed)

    def play(self, statements):
        for _ in range(statements):
            move = self.random.choices([self.write, self.transaction, self.alter, self.rare], [12, 3, 3, 1])[
                0
            ]
            for statement in move():
                with suppress(pymysql.MySQLError):
                    self.source.execute(statement)

    def create(self, table):
        pick = self.random.choice
        on_delete = pick(["CASCADE", "SET NULL"])
        link = pick(
            [
                "",
                "",
                f", FOREIGN KEY (up) REFERENCES {pick(TABLES)} (id) ON DELETE {on_delete}",
            ]
        )
        link += pick(["", " ON UPDATE CASCADE"]) if link else ""
        return f"CREATE TABLE {table} (id INT NOT NULL, up INT, v {pick(TYPES)}, w {pick(TYPES)}{pick(KEYS)}{link})"

    def write(self):
        pick, id = self.random.choice, self.random.randrange(30)
        table, column, value = pick(TABLES), pick(COLUMNS[:3]), pick(VALUES)
        rows = ", ".join(f"({self.random.randrange(30)}, {pick(['NULL', id])})" for _ in range(4))
        yield pick(
            [
                f"INSERT IGNORE INTO {table} (id, up) VALUES {rows}",
                f"INSERT IGNORE INTO {table} (id, up) VALUES {rows}",
                f"REPLACE INTO {table} (id, {column}) VALUES ({id}, {value})",
                f"UPDATE {table} SET {column} = {value} WHERE id % 3 = {id % 3}",
                f"UPDATE IGNORE {table} SET id = id + 1 WHERE id > {id} ORDER BY id DESC",
                f"DELETE FROM {table} WHERE id >= {id} ORDER BY id LIMIT 2",
            ]
        )

    def transaction(self):
        yield from ["BEGIN", *self.write(), "SAVEPOINT s", *self.write()]
        yield self.random.choice(["ROLLBACK TO s", "DO 0"])
        yield from [*self.write(), self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"])]

    def alter(self):
        pick = self.random.choice

        def clause():
            column, place = pick(COLUMNS), pick(["", "", "FIRST", "AFTER id"])
            definition = f"{pick(TYPES)} {pick(['', '', 'DEFAULT 1', 'NOT NULL'])} {place}"
            return pick(
                [
                    f"ADD {column} {definition}",
                    f"ADD {column} {definition}",
                    f"DROP {column}",
                    f"MODIFY {column} {definition}",
                    f"CHANGE {column} {pick(COLUMNS)} {definition}",
                    pick(["DROP PRIMARY KEY", "ADD PRIMARY KEY (id)", "ADD INDEX (up)", "COMMENT 'x'"]),
                ]
            )

        yield f"ALTER TABLE {pick(TABLES)} {', '.join(clause() for _ in range(pick([1, 1, 2])))}"

    def rare(self):
        one, other = self.random.sample(TABLES, 2)
        yield from self.random.choice(
            [
                [f"TRUNCATE {one}"],
                [f"DROP TABLE {one}", self.create(one)],
                [f"RENAME TABLE {one} TO e, {other} TO {one}, e TO {other}"],
                ["FLUSH BINARY LOGS"],
                [
                    "SET binlog_row_image = MINIMAL",
                    *self.write(),
                    *self.write(),
                    "SET binlog_row_image = FULL",
                ],
                ["SET foreign_key_checks = 0", *self.write(), "SET foreign_key_checks = 1"],
            ]
        )


@contextmanager
def locked_target(target, random):
    lock = random.choice(["SELECT * FROM {}", "SELECT * FROM {} FOR UPDATE", "LOCK {}"])
    with target.server.connect(target.name, autocommit=False) as holder:
        with suppress(psycopg.Error):  # it may not be there yet
            holder.execute(lock.format(random.choice(TABLES)))
        yield
        holder.rollback()


@contextmanager
def locked_source(source, random):
    with source.server.connect(source.name) as holder:
        with suppress(pymysql.MySQLError):
            holder.cursor().execute(f"LOCK TABLES {random.choice(TABLES)} WRITE")
        yield


def wait_for_a_bystander(sync):
    sync.source.execute("UPDATE bystander SET n = n + 1")
    sync.wait_until_equal("bystander")


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.long_on_mysql
def test_the_target_equals_the_source_after_random_changes_and_restarts(sync, source, seed):
    workload = Workload(source, seed)
    random = workload.random
    source.execute("SET sql_mode = '', foreign_key_checks = 0")
    for table in TABLES:
        for creation in (workload.create(table), f"CREATE TABLE {table} (id INT PRIMARY KEY, up INT)"):
            with suppress(pymysql.MySQLError):
                source.execute(creation)
    source.execute("SET foreign_key_checks = 1")
    source.execute("CREATE TABLE bystander (n INT); INSERT INTO bystander VALUES (0)")
    behavior = random.choice(["keep-dropped", "evolve"])
    sync.write(settings={"schema.change.behavior": behavior, "scan.incremental.snapshot.chunk.size": 7})

    for _ in range(8):
        with ExitStack() as worker:
            mode = random.choice(["stopped", "stopped", "following", "killed"])
            if mode != "stopped":
                worker.enter_context(sync.following() if mode == "following" else sync.process())
                sync.once()
            locks = mode != "stopped" and random.random() < 0.7
            with locked_target(sync.target, random) if locks else nullcontext():
                workload.play(random.randrange(10, 70))
                if locks:
                    with locked_source(source, random):
                        wait_for_a_bystander(sync)
        sync.settle()
