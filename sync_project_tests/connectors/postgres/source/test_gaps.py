"""Changes that the log lacks, or has in an order that a target cannot take."""

import pytest

from sync_project.connectors.postgres.source import row_buffer
from sync_project_tests.connectors.postgres.source.test_stream import KEYED, started

PARTITIONS = """PARTITION BY RANGE (id); CREATE TABLE mid PARTITION OF t DEFAULT PARTITION BY RANGE (id);
    CREATE TABLE leaf PARTITION OF mid DEFAULT"""
UPDATE = "UPDATE t SET v = v || 'z'"


def as_text(sync):
    """Only `v` has another type at the target."""
    sync.target.execute(f"CREATE TABLE t ({KEYED})")
    return sync.source.execute


@pytest.mark.parametrize("partitions", ["", PARTITIONS])
def test_rows_that_share_a_deferrable_key_for_a_moment_all_arrive(stream, partitions):
    run = as_text(stream)
    run(f"CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text) {partitions}")
    run(f"ALTER TABLE {'leaf' if partitions else 't'} REPLICA IDENTITY FULL")
    run("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    stream.settle()
    run("UPDATE t SET id = id + 1")
    run(
        "BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO t VALUES (2, 'x'); DELETE FROM t WHERE v = 'x'; COMMIT"
    )
    assert stream.settle() == []
    assert stream.target.execute("SELECT * FROM t ORDER BY id") == [(2, "a"), (3, "b"), (4, "c")]


def test_keys_that_shift_in_a_transaction_of_several_batches_all_arrive(stream, monkeypatch):
    run = started(stream, "id int, v text, PRIMARY KEY (id)")
    run("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    run("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(3, 6000) AS n")
    stream.settle()
    run("UPDATE t SET id = id + 1")
    assert stream.settle() == []
    monkeypatch.setattr(row_buffer, "_MOST_HELD_BYTES", 1000)
    run("UPDATE t SET id = id + 1")
    assert stream.settle() == ["t"]


@pytest.mark.parametrize(
    "steps",
    [
        [
            "ALTER TABLE mid DETACH PARTITION leaf",
            "UPDATE leaf SET v = 'z'",
            "ALTER TABLE mid ATTACH PARTITION leaf DEFAULT",
        ],
        ["ALTER TABLE leaf SET UNLOGGED", UPDATE, "ALTER TABLE leaf SET LOGGED"],
        ["ALTER PUBLICATION {} DROP TABLE t", UPDATE, "ALTER PUBLICATION {} ADD TABLE t"],
        ["ALTER PUBLICATION {} SET (publish = 'insert')", UPDATE],
        ["DROP PUBLICATION {}", UPDATE, "CREATE PUBLICATION {} FOR TABLE t"],
    ],
)
def test_a_gap_in_the_log_leads_to_one_new_copy(stream, steps):
    run = as_text(stream)
    run(f"CREATE TABLE t ({KEYED}) {PARTITIONS}; INSERT INTO t VALUES (1, 'a')")
    stream.settle()
    ((publication,),) = run("SELECT pubname FROM pg_publication")
    for step in steps:
        run(step.format(publication))
    assert stream.work
    assert stream.settle() == ["t"]
    run(UPDATE)
    assert stream.settle() == []


@pytest.mark.parametrize(
    ("column", "value", "change"),
    [
        ("mood", "sad", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("moods", "{sad}", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("pair", "(1,sad)", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("pair", "(1,sad)", "ALTER TYPE pair DROP ATTRIBUTE n"),
    ],
)
def test_a_change_to_a_type_that_respells_values_leads_to_a_new_copy(stream, column, value, change):
    run = as_text(stream)
    run(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (n int, m mood)"
    )
    run(f"CREATE TABLE t (id int PRIMARY KEY, v {column}); INSERT INTO t VALUES (1, '{value}')")
    stream.settle()
    run(change)
    assert stream.work
    assert stream.settle() == ["t"]


def test_a_new_label_costs_no_copy_until_it_is_renamed(stream):
    run = as_text(stream)
    run("CREATE TYPE mood AS ENUM (); CREATE TABLE t (id int PRIMARY KEY, v mood)")
    stream.settle()
    run("ALTER TYPE mood ADD VALUE 'a'")
    run("INSERT INTO t VALUES (1, 'a')")
    assert stream.settle() == []
    run("ALTER TYPE mood RENAME VALUE 'a' TO 'b'")
    assert stream.settle() == ["t"]
    run("ALTER TYPE mood ADD VALUE 'c'")
    run("INSERT INTO t VALUES (2, 'c'); ALTER TYPE mood RENAME VALUE 'c' TO 'd'")
    assert stream.settle() == ["t"]
