"""A table that falls behind reads a copy of the slot, or the slot itself if the server has none to spare."""

import pytest

from harness.waiting import wait_until
from sync_project.engine.runtime import side_lane
from sync_project.operations.status import read_status

SLOTS = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND "


@pytest.fixture
def pair(stream):
    for table in "tu":
        stream.create("id int PRIMARY KEY", table)
    stream.write("INSERT INTO dst.t SELECT * FROM src.t; INSERT INTO dst.u SELECT * FROM src.u;").once()
    return stream


def locking_t(pair):
    holder = pair.target.server.connect(pair.target.name, autocommit=False)
    holder.execute("LOCK t IN SHARE MODE")
    return holder


def is_blocked(pair):
    return any(each.is_blocked for each in read_status(pair.plan).mappings)


def test_a_blocked_table_reads_a_copy_of_the_slot_and_rejoins_with_no_new_copy(pair):
    run = pair.source.execute
    with pair.following() as seen, locking_t(pair) as holder:
        run("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
        wait_until(lambda: run(SLOTS + "temporary") == [(1,)])
        run("INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)")
        pair.wait_until_equal("u")

        assert is_blocked(pair)
        holder.rollback()
        pair.wait_until_equal("t")
        wait_until(lambda: not is_blocked(pair) and run(SLOTS + "temporary") == [(0,)])
        run("INSERT INTO t VALUES (3); INSERT INTO u VALUES (3)")
        pair.wait_until_equal("t", "u")
    assert seen.copied == pair.settle("t", "u") == []


def test_a_blocked_table_catches_up_when_every_slot_is_taken(pair, monkeypatch):
    monkeypatch.setattr(side_lane, "_NO_READER_PAUSE_SECONDS", 0.2)
    with pair.source.server.connect(pair.source.name) as other:
        other.execute(
            """SELECT pg_create_physical_replication_slot('taken_' || n, false, true) FROM generate_series(
                   (SELECT count(*) + 1 FROM pg_replication_slots), current_setting('max_replication_slots')::int) n"""
        )
        with pair.following() as seen, locking_t(pair) as holder:
            pair.source.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
            pair.wait_until_equal("u")
            holder.rollback()
            pair.wait_until_equal("t")
    assert seen.copied == []
