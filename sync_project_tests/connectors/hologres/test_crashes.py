"""A worker that dies at any write, or loses its lease, leaves nothing that the next cannot put right."""

import itertools
import random
from contextlib import closing

import psycopg
import pytest

from sync_project.engine.state.store import StateStore
from sync_project.model.errors import LeaseLostError
from sync_project.model.schema import TableName
from sync_project_tests.connectors.hologres.imitation import CrashError

TABLES = """
    CREATE TABLE t (id INT PRIMARY KEY, day VARCHAR(5), n INT, old INT);
    CREATE TABLE child (id INT, t INT, PRIMARY KEY (id, t), FOREIGN KEY (t) REFERENCES t (id) ON UPDATE CASCADE);
    INSERT INTO t VALUES (1, 'mon', 1, 1), (2, 'mon', 2, 2), (3, 'tue', 3, 3), (4, 'tue', 4, 4);
    INSERT INTO child VALUES (1, 1), (1, 2)"""
SCRIPT = """CREATE TABLE t PARTITIONED BY (day) WITH ('table_property.distribution_key' = 'id') AS TABLE src.t;
            CREATE TABLE child AS TABLE src.child"""
CHANGES = {
    "first copy": None,
    "rows": """UPDATE t SET day = 'wed' WHERE id < 3; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (5, 'mon', 5);
               UPDATE t SET id = id + 10 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 1""",
    "columns": "ALTER TABLE t CHANGE n m INT, ADD k INT DEFAULT 7; UPDATE t SET m = 9 WHERE id = 1",
    "new table": "ALTER TABLE t MODIFY n BIGINT; UPDATE t SET n = 5000000000, day = 'wed' WHERE id = 1",
}


def survives(sync, change, write):
    """Returns how many writes there were if the worker did not get as far as this one."""
    sink, guard = sync.target, sync.target.guard
    sync.source.execute(f"DROP TABLE IF EXISTS child, t; {TABLES}")
    sink.execute("DROP SCHEMA IF EXISTS _sync CASCADE; DROP TABLE IF EXISTS t, child")
    sync.write(SCRIPT, settings={"scan.incremental.snapshot.chunk.size": 2})
    if change:
        sync.once()
        sync.source.execute("ALTER TABLE t DROP old")
        sync.once()
        sync.source.execute(change)

    def is_never_half_filled(_statement):
        rows = sink.rows("t", ["id"])
        assert len(rows) >= (2 if "DELETE" in change else 4) if change else rows is None or len(rows) >= 4

    guard.before_write, start = is_never_half_filled, guard.count
    try:
        with guard.crashing(write):
            sync.once()
        return guard.count - start
    except CrashError:
        sync.source.execute("UPDATE t SET day = 'thu' WHERE id = 1")
        sync.settle()
        assert (4, 4) in sync.rows("t", "id old"), f"a kept column was lost at write {write}"
        assert sink.execute("SELECT count(*) FROM _sync.doubts") == [(0,)]
        assert sink.execute("SELECT tablename FROM pg_tables WHERE tablename ~ '^(stage|_sync)_'") == []
        return None
    finally:
        guard.before_write = lambda _statement: None


@pytest.mark.parametrize("change", CHANGES)
def test_a_crash_at_some_writes_converges(sync, change):
    writes = survives(sync, CHANGES[change], 10**6)
    crashes = [survives(sync, CHANGES[change], n) for n in random.Random(change).sample(range(writes - 3), 2)]

    assert None in crashes


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("change", CHANGES)
def test_a_crash_at_every_write_converges(sync, change):
    assert next(n for n in itertools.count() if survives(sync, CHANGES[change], n)) > 10


def test_a_silent_holder_is_replaced_and_writes_no_more(sync):
    endpoint, table = sync.plan.targets[0], TableName("public", "t")
    with closing(endpoint.connect()) as first, closing(endpoint.connect()) as second:
        assert first.lease.acquire("a", "first")
        assert first.lease.claim([table]) == {}
        assert not second.lease.acquire("a", "second")
        assert second.lease.acquire("b", "second")
        assert second.lease.claim([table]) == {table: "first"}
        sync.target.execute("UPDATE _sync.leases SET pid = 0 WHERE id = 'a'")  # stops its heartbeat

        with pytest.raises(LeaseLostError), first.transaction():
            StateStore(first).save_checkpoints({"c": "late"})
        assert second.lease.claim([table]) == {}
        assert sync.target.execute("SELECT * FROM _sync.checkpoints") == []


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TEMP TABLE u (id int)",
        "SELECT pg_advisory_lock(1)",
        "CREATE TABLE u (id numeric(5,0) PRIMARY KEY)",
        "ALTER TABLE t ALTER COLUMN v TYPE bigint",
        "UPDATE t SET id = 2",
        "UPDATE t SET v = pg_backend_pid()",
        "SELECT * FROM unnest($1::text[], $2::text[])",
        'CREATE TABLE u (id bigint PRIMARY KEY) PARTITION BY LIST ("id")',
        "DELETE FROM t; DELETE FROM t",
    ],
)
def test_the_guard_fails_what_hologres_refuses(sink, statement):
    sink.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    with pytest.raises(AssertionError):
        psycopg.RawCursor(sink.connection).execute(statement)
    sink.guard.violations.clear()
