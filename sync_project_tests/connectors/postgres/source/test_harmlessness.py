"""What a sync makes on its source must not get in the application's way."""

import pytest

from harness.waiting import wait_until
from sync_project.operations.check import check
from sync_project_tests.connectors.postgres.source.test_stream import KEYED, SLOT, published, started

T, U = (f"INSERT INTO dst.{name} SELECT * FROM src.{name};" for name in "tu")


def slots(sync):
    names = sync.source.execute(f"SELECT slot_name {SLOT} ORDER BY 1")
    assert names == sync.source.execute("SELECT pubname FROM pg_publication ORDER BY 1")
    return names


def test_a_table_that_loses_its_key_leaves_the_publication_until_it_has_one(stream):
    run = started(stream)
    with stream.following():
        run("ALTER TABLE t DROP CONSTRAINT t_pkey")
        wait_until(lambda: not published(stream))
    run("UPDATE t SET v = 'z'; DELETE FROM t WHERE id = 2")
    ((end,),) = run("SELECT pg_current_wal_flush_lsn()::text")
    assert "replica identity" in stream.attempt()["t"]
    assert run(f"SELECT confirmed_flush_lsn >= '{end}' {SLOT}") == [(True,)]
    run("ALTER TABLE t ADD PRIMARY KEY (id)")
    assert stream.settle() == ["t"]


def test_a_parked_table_leaves_the_publication_when_it_loses_its_identity(stream):
    stream.create("id int PRIMARY KEY, day date")
    stream.source.execute("INSERT INTO t VALUES (1, 'infinity')")
    assert "cannot hold" in stream.attempt()["t"]
    stream.source.execute("ALTER TABLE t REPLICA IDENTITY NOTHING")
    stream.attempt()
    assert stream.source.execute("DELETE FROM t RETURNING id") == [(1,)]


def test_a_generated_column_under_a_full_identity_leaves_the_table_writable(stream):
    run = stream.source.execute
    stream.target.execute("CREATE TABLE u (id int PRIMARY KEY, n int, twice int)")
    run("CREATE TABLE u (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED)")
    run("ALTER TABLE u REPLICA IDENTITY FULL; INSERT INTO u VALUES (1, 1), (2, 2)")
    stream.write(U).settle("u")
    run("UPDATE u SET n = 5; DELETE FROM u WHERE id = 2")
    assert stream.settle("u") == []


@pytest.mark.parametrize(("binlog", "count"), [("true", 1), ("false", 0)])
def test_a_slot_goes_with_the_last_table_that_other_scripts_take_over(stream, binlog, count):
    stream.create(KEYED)
    stream.create(KEYED, "u")
    stream.write(T + U).once()
    (old,) = slots(stream)
    stream.path = stream.path.rename(stream.path.with_name("renamed.sql"))
    check(stream.write(T + U, binlog=binlog).plan)
    assert published(stream) == ["t", "u"]
    stream.write(T, binlog=binlog).once()
    assert old in slots(stream)
    stream.source.execute("INSERT INTO t VALUES (1, 'a'); INSERT INTO u VALUES (1, 'a')")
    stream.write(T + U, binlog=binlog).settle("t", "u")
    assert old not in slots(stream) and len(slots(stream)) == count


def test_moving_a_statement_away_costs_the_others_no_copy(stream):
    stream.create(KEYED)
    stream.create(KEYED, "u")
    stream.write(T + U).once()
    first, stream.path = stream.path, stream.path.with_name("second.sql")
    stream.write(U).once()
    stream.path = first
    stream.source.execute("INSERT INTO t VALUES (1, 'a')")
    assert stream.write(T).settle() == []
