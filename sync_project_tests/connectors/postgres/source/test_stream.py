import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.source.cleanup import drop_slot, list_slots
from sync_project.engine.runtime.runner import run_sync
from sync_project.engine.stream import applier
from sync_project.interfaces.reports import Goal
from sync_project.model.errors import SyncError
from sync_project.operations.discovery import discover

KEYED = "id int PRIMARY KEY, v text"
LONG = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) AS n)"
SLOT = "FROM pg_replication_slots WHERE database = current_database()"


def started(sync, columns=KEYED):
    sync.create(columns)
    sync.source.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert sync.settle() == ["t"]
    return sync.source.execute


def published(sync):
    return sorted(name for (name,) in sync.source.execute("SELECT tablename FROM pg_publication_tables"))


def test_changes_are_followed_and_own_writes_are_no_work(stream):
    run = started(stream)
    assert not stream.work
    run("INSERT INTO t VALUES (3, 'c'); UPDATE t SET v = NULL WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2")
    run("BEGIN; DELETE FROM t; ROLLBACK; SET synchronous_commit = off; DELETE FROM t WHERE id = 3")
    assert stream.work
    assert stream.settle() == []
    assert not stream.work
    run("INSERT INTO t VALUES (5, 'e')")
    run_sync(stream.plan, Goal(follow=True, idle_seconds=0.5), stream.seen, threading.Event())
    assert not stream.differences()
    assert not stream.work


def test_long_work_is_done_in_step_since_the_log_has_one_reader(stream, monkeypatch):
    monkeypatch.setattr(applier, "QUICK_ROWS", 1)
    stream.create(KEYED, "u")
    run = started(stream)
    stream.write("INSERT INTO dst.t SELECT * FROM src.t; INSERT INTO dst.u SELECT * FROM src.u;").once()
    run("TRUNCATE t; INSERT INTO t VALUES (7, 'g'); INSERT INTO u VALUES (1, 'a')")
    with stream.following():
        stream.wait_until_equal("t", "u")


def test_the_rolling_comparison_goes_on_while_only_others_write_to_the_log(stream):
    started(stream)
    stream.write("SET 'verify.interval' = '1 s'; INSERT INTO dst.t SELECT * FROM src.t;")
    with stream.following():
        for _ in range(2):
            stream.target.execute("UPDATE t SET v = 'x'")
            stream.wait_until_equal()


def test_a_huge_transaction_appears_whole(stream):
    run, counts = started(stream), set()
    with stream.following():
        run("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(3, 12000) AS n")
        wait_until(
            lambda: counts.update(stream.target.execute("SELECT count(*) FROM t")[0]) or 12000 in counts
        )
    assert counts <= {2, 12000}


def test_values_that_the_log_leaves_out_are_found(stream):
    stream.source.execute(f"CREATE TABLE t ({KEYED}, n int, twice int GENERATED ALWAYS AS (n * 2) STORED)")
    stream.target.execute(f"CREATE TABLE t ({KEYED} NOT NULL, n int, twice int)")
    run = stream.source.execute
    run(f"INSERT INTO t SELECT n, {LONG} || n, 0 FROM generate_series(1, 3) AS n")
    stream.settle()
    run("UPDATE t SET n = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 4 WHERE id = 3")
    assert stream.settle() == []


def test_a_table_with_no_replica_identity_is_not_published_until_it_has_one(stream):
    stream.create("n int, v text")
    run = stream.source.execute
    run(f"INSERT INTO t VALUES (1, {LONG}), (2, NULL), (2, NULL)")
    assert "REPLICA IDENTITY FULL" in stream.attempt()["t"]
    run("UPDATE t SET n = n + 1; ALTER TABLE t REPLICA IDENTITY FULL")
    assert stream.settle() == ["t"]
    run("UPDATE t SET n = 7 WHERE n = 2; DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE n = 3)")
    assert stream.settle() == []


def test_a_transaction_that_is_open_when_a_table_joins_is_not_lost(stream):
    started(stream)
    stream.create(KEYED, "u")
    stream.write("INSERT INTO dst.t SELECT * FROM src.t; INSERT INTO dst.u SELECT * FROM src.u;")
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'u'::regclass"
    stream.source.execute("BEGIN; INSERT INTO u VALUES (1, 'a')")
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(stream.once)
        wait_until(lambda: stream.source.execute(waiting) or run.done())
        stream.source.execute("COMMIT")
        assert run.result() == ["u"]
    assert not stream.differences("u")
    stream.write().once()
    assert published(stream) == ["t"]


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE t; INSERT INTO t VALUES (7, 'g')",
        "ALTER TABLE t ALTER v TYPE text USING upper(v)",
        "ALTER TABLE t DROP v, ADD v text DEFAULT 'new'",
        f"DROP TABLE t; CREATE TABLE t ({KEYED}); INSERT INTO t VALUES (7, 'g')",
        f"SELECT pg_drop_replication_slot(slot_name) {SLOT}; DELETE FROM t WHERE id = 1",
    ],
)
def test_what_the_log_cannot_replay_leads_to_a_new_copy(stream, change):
    run = started(stream)
    run(change)
    assert stream.work
    assert stream.settle() == ["t"]
    run("INSERT INTO t VALUES (8, 'h')")
    assert stream.settle() == []


def test_a_new_column_or_a_vacuum_costs_no_copy(stream):
    run = started(stream.write("INSERT INTO dst.t SELECT id, v FROM src.t;"))
    run("ALTER TABLE t ADD w int; INSERT INTO t VALUES (3, 'c', 1)")
    run("VACUUM FULL t")
    assert stream.once() == []
    assert stream.target.execute("SELECT v FROM t ORDER BY id") == [("a",), ("b",), ("c",)]


def test_a_partitioned_table_is_followed_through_its_partitions(stream):
    stream.target.execute(f"CREATE TABLE t ({KEYED})")
    run = stream.source.execute
    run(
        f"""CREATE TABLE t ({KEYED}) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
            CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT"""
    )
    stream.settle()
    run("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c'); UPDATE t SET id = 12 WHERE id = 2")
    assert stream.settle() == []
    run("ALTER TABLE t DETACH PARTITION high")
    assert stream.settle() == ["t"]


def test_the_slot_moves_past_much_log_of_other_tables(stream):
    run = started(stream)
    run("SELECT pg_logical_emit_message(true, 'other', repeat('x', 17000000))")
    assert stream.work
    stream.settle()
    assert run(f"SELECT pg_current_wal_lsn() - confirmed_flush_lsn < 1e6 {SLOT}") == [(True,)]


def test_looking_makes_nothing_and_a_slot_can_be_dropped(stream):
    stream.create(KEYED)
    made = f"SELECT slot_name {SLOT} UNION ALL SELECT pubname FROM pg_publication"
    assert discover(stream.plan).mappings and stream.work
    assert stream.source.execute(made) == []
    stream.once()
    endpoint = f"127.0.0.1:{stream.source.server.port}"
    options = PostgresOptions(endpoint=endpoint, username="postgres", password="", dbname="postgres")
    (slot,) = list_slots("src", options, ())
    assert (slot.database, slot.tables) == (stream.source.name, ("public.t",))
    drop_slot("src", options, (), slot.name)
    assert stream.source.execute(made) == []


def test_each_missing_right_is_named(stream):
    stream.create(KEYED)
    run, user = stream.source.execute, f"reader_{stream.source.name}"
    run(f"CREATE ROLE {user} LOGIN; GRANT SELECT ON t TO {user}")
    stream.write(username=user)
    with pytest.raises(SyncError, match="REPLICATION"):
        stream.once()
    run(f"ALTER ROLE {user} REPLICATION")
    with pytest.raises(SyncError, match="GRANT CREATE"):
        stream.once()
    run(f"GRANT CREATE ON DATABASE {stream.source.name} TO {user}")
    assert "owner" in stream.attempt()["t"]
    run(f"ALTER TABLE t OWNER TO {user}")
    stream.settle()
    run("INSERT INTO t VALUES (1, 'a')")
    assert stream.settle() == []


def test_a_hologres_catalog_on_postgres_follows_in_the_same_way(stream):
    run = started(stream.write(type="hologres"))
    run("UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert stream.settle() == []
