from collections import Counter
from random import Random

import pytest

from sync_project_tests.connectors.mysql.ddl import random_ddl
from sync_project_tests.connectors.mysql.ddl.corpus import SCRIPTS
from sync_project_tests.connectors.mysql.ddl.oracle import REFUSED, REJECTED, REPLAYED, Oracle, rounds

_TABLE_MAP = 19


@pytest.fixture
def oracle(source):
    oracle = Oracle(source)
    with oracle.connection:
        yield oracle


@pytest.mark.parametrize("script", SCRIPTS)
def test_everyday_alters_are_replayed_as_the_server_ran_them(oracle, script):
    setup, *steps = SCRIPTS[script]
    assert oracle.create(setup), oracle.reason
    for step in steps:
        sql = step.sql if " TABLE t " in step.sql or " ON t" in step.sql else f"ALTER TABLE t {step.sql}"
        print(sql)
        outcome = oracle.alter(sql, **step.settings)
        if step.everywhere or outcome != REJECTED:
            assert outcome == step.outcome, oracle.reason


def test_random_alters_are_replayed_exactly_or_refused(oracle):
    outcomes = Counter()
    for seed in range(rounds(6)):
        random = Random(seed)
        while not oracle.create(setup := random_ddl.table(random)):
            pass
        print(seed, setup)
        for _ in range(30):
            arguments = random_ddl.alter(random, oracle.tracked, oracle.dialect)
            print(arguments)
            outcomes[oracle.alter(*arguments)] += 1
    assert outcomes[REPLAYED] > outcomes[REFUSED] > 0


def _logged_column_count(oracle, server):
    """Insert a row, and read the number of columns from its table map."""
    oracle.run("FLUSH BINARY LOGS; DELETE FROM t; INSERT INTO t () VALUES ()")
    log = oracle.run("SHOW BINARY LOGS")[-1][0].decode()
    start = next(
        int(row[1]) for row in oracle.run(f"SHOW BINLOG EVENTS IN '{log}'") if row[2] == b"Table_map"
    )
    event = (server.folder / "data" / log).read_bytes()[start:]
    assert event[4] == _TABLE_MAP
    return event[19 + 8 + len(oracle.database) + 2 + len("t") + 2]


@pytest.mark.parametrize(
    ("table", "alters"),
    [
        (
            "(a INT, b TEXT, c VARCHAR(700), UNIQUE (c))",
            ["ADD UNIQUE (b)", "MODIFY c VARCHAR(800)", "DROP b"],
        ),
        ("(a INT, b INT AS (a), c INT)", ["ADD UNIQUE h (a) USING HASH", "ADD d INT INVISIBLE", "FORCE"]),
        ("(a INT, b INT)", ["ADD INDEX ((a + b))", "ADD UNIQUE ((a - b))", "ADD c INT"]),
        ("(a INT, UNIQUE (a) USING HASH) ENGINE=MEMORY", ["ADD b INT, ADD UNIQUE (b) USING HASH"]),
        ("(a VARCHAR(300), b TEXT, FULLTEXT (b), UNIQUE (a))", ["ENGINE=MyISAM", "ADD c INT"]),
    ],
)
def test_hidden_columns_account_for_the_whole_table_map(oracle, source, table, alters):
    assert oracle.create(f"CREATE TABLE t {table}"), oracle.reason
    for alter in ["COMMENT ''", *alters]:
        oracle.alter(f"ALTER TABLE t {alter}")
        expected = len(oracle.tracked.columns) + oracle.tracked.hidden_columns
        assert _logged_column_count(oracle, source.server) == expected, alter


def test_labels_and_defaults_that_the_server_prints_inexactly_are_unknown(oracle):
    assert oracle.create(
        "CREATE TABLE t (e ENUM('😀', 'é', 'x?') DEFAULT '😀', l ENUM('x?') CHARSET latin1,"
        " f FLOAT DEFAULT 912.3456, s VARCHAR(3) DEFAULT '😀', b VARBINARY(3) DEFAULT 0xFF81)"
    )
    emoji, latin, single, text, binary = oracle.tracked.columns
    assert emoji.labels in ((None, "é", None), ("😀", "é", None))
    assert latin.labels == ("x?",)
    assert not single.default_known
    for column, stored in ((emoji, "😀"), (text, "😀"), (binary, "\xff\x81")):
        assert not column.default_known or column.default == stored


def test_mariadbs_own_features_are_read(mariadb_source):
    oracle = Oracle(mariadb_source)
    with oracle.connection:
        assert oracle.create(
            "CREATE TABLE t (id INT NOT NULL, a INT DEFAULT (-id) COMMENT 'c', b INT DEFAULT (id IS NOT NULL),"
            " c TEXT DEFAULT ('a' COLLATE utf8mb4_bin), d DATE DEFAULT (DATE'2020-01-02' + INTERVAL id DAY),"
            " s DATE DEFAULT '2020-01-01', e DATE DEFAULT '2021-01-01', PERIOD FOR p (s, e),"
            " UNIQUE (id, p WITHOUT OVERLAPS)) PAGE_COMPRESSED=1 COMMENT 'WITH SYSTEM VERSIONING'"
        ), oracle.reason
        table = oracle.tracked
        assert (table.key, table.comment, table.columns[1].comment) == (None, "WITH SYSTEM VERSIONING", "c")
        assert all(column.nullable and not column.default_known for column in table.columns[1:5])
        period = ", s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)"
        for columns in ("", period):
            assert oracle.create(f"CREATE TABLE t (a INT PRIMARY KEY {columns}) WITH SYSTEM VERSIONING")
            assert (oracle.tracked.versioned, oracle.tracked.key.columns) == (True, ("a",))
