"""Locks that others hold on a source table."""

import pytest

from harness.waiting import wait_until
from sync_project.engine.stream.streamer import Streamer
from sync_project.operations.status import read_status

PARTITIONED = "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT"


def blocked(stream):
    return {
        each.mapping.table.name: each.note for each in read_status(stream.plan).mappings if each.is_blocked
    }


@pytest.mark.parametrize(
    "layout", [PARTITIONED, pytest.param("", marks=pytest.mark.long)], ids=["parts", "plain"]
)
def test_a_locked_table_that_needs_a_copy_holds_up_no_other(stream, layout):
    run = stream.source.execute
    run(f"CREATE TABLE t (id int PRIMARY KEY) {layout}")
    stream.target.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream.create("id int PRIMARY KEY", "u")
    stream.write("INSERT INTO dst.t SELECT * FROM src.t; INSERT INTO dst.u SELECT * FROM src.u;").once()
    run("TRUNCATE t; INSERT INTO t VALUES (1)")
    with stream.source.server.connect(stream.source.name, autocommit=False) as holder:
        holder.execute("LOCK t IN ACCESS EXCLUSIVE MODE")
        with stream.following() as seen:
            run("INSERT INTO u VALUES (1)")
            stream.wait_until_equal("u")
            assert "has locked public.t" in wait_until(lambda: blocked(stream), timeout=20)["t"]
            run("INSERT INTO u VALUES (2)")
            stream.wait_until_equal("u")
            holder.rollback()
            stream.wait_until_equal("t")
            wait_until(lambda: not blocked(stream))
    assert seen.copied == ["t"]


def test_locked_tables_whose_large_values_have_to_be_read_leave_together(stream, monkeypatch):
    run, locked = stream.source.execute, ["t0", "t1", "t2"]
    for name in [*locked, "u"]:
        stream.create("id int PRIMARY KEY, n int, v text", name)
        run(f"ALTER TABLE {name} ALTER v SET STORAGE EXTERNAL")
        run(f"INSERT INTO {name} VALUES (1, 1, repeat('x', 10000))")
    stream.write(
        "".join(f"INSERT INTO dst.{name} SELECT * FROM src.{name};" for name in [*locked, "u"])
    ).once()
    run("".join(f"UPDATE {name} SET n = 2;" for name in [*locked, "u"]))
    left, delay = [], Streamer._delay
    monkeypatch.setattr(Streamer, "_delay", lambda self, *why: (left.append(len(why)), delay(self, *why)))
    with stream.source.server.connect(stream.source.name, autocommit=False) as holder:
        holder.execute(f"LOCK {', '.join(locked)} IN ACCESS EXCLUSIVE MODE")
        with stream.following() as seen:
            stream.wait_until_equal("u")
            notes = blocked(stream)
            assert all(f"has locked public.{name}" in notes[name] for name in locked)
            assert left[0] == len(locked)
            holder.rollback()
            stream.wait_until_equal(*locked)
    assert seen.copied == []
