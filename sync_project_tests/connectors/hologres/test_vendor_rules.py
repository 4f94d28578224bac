"""Where Hologres's manuals and its own client differ from PostgreSQL."""

from contextlib import closing

import psycopg
import pyarrow as pa
import pytest

from harness.waiting import wait_until
from sync_project.connectors.hologres import storage
from sync_project.connectors.hologres.sink.binding import key_lists
from sync_project.connectors.hologres.sink.lease import HologresLease
from sync_project.model.errors import BusyError, LeaseLostError, SyncError, TargetUnavailableError
from sync_project.model.schema import TableName
from sync_project.model.types import DataType, Kind
from sync_project.operations.check import check

SORTED = "CREATE TABLE t WITH ('table_property.{}' = '{}') AS TABLE src.t"


def sorting(sink):
    query = "SELECT property_value FROM hologres.hg_table_properties WHERE table_name = 't' AND property_key ~ '_key'"
    return [value for (value,) in sink.execute(query)]


def test_what_files_cannot_be_sorted_by_is_refused_before_the_copy(sync):
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT, price DECIMAL(5, 2) NOT NULL)")
    for key, value, cause in [
        ("clustering_key", "price", "cannot sort files by a DECIMAL"),
        ("time_to_live_in_seconds", "86399", "under a day"),
        ("event_time_column", "n", "n of public.t can be NULL"),
    ]:
        (problem,) = check(sync.write(SORTED.format(key, value)).plan).problems
        assert cause in str(problem)
    assert "can be NULL" in sync.attempt()["t"]
    sync.source.execute("ALTER TABLE t MODIFY n INT NOT NULL")
    assert sync.settle() == ["t"]
    assert sorting(sync.target) == ["n"]


def test_a_column_that_gets_null_or_is_dropped_leaves_the_clustering_key(sync):
    sync.source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b INT NOT NULL); INSERT INTO t VALUES (1, 1, 1)"
    )
    sync.write(SORTED.format("clustering_key", "a,b:desc")).settle()
    assert sorting(sync.target) == ["a,b:desc"]
    sync.source.execute("ALTER TABLE t MODIFY a INT; INSERT INTO t VALUES (2, NULL, 2)")
    sync.settle()
    assert sorting(sync.target) == ["b:desc"]
    sync.source.execute("ALTER TABLE t DROP b; INSERT INTO t VALUES (3, 3)")
    sync.settle()
    assert sorting(sync.target) == []


@pytest.mark.parametrize(
    ("model", "advice"),
    [("hg_enable_slpm", "slpm_grant('{}.admin'"), ("hg_experimental_enable_spm", "spm_grant('{}_admin'")],
)
def test_a_simple_permission_model_gets_no_grant(sync, sink, model, advice):
    sink.guard.settings[model] = "on"
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    with closing(sync.write().plan.targets[0].connect()) as target:
        assert "hg_experimental_disable_pg_locks = off" in target.check_access(["public"])[-1]
        target._session.execute("SET ROLE pg_monitor")
        with pytest.raises(SyncError) as refusal:
            target.check_access(["public"])
    assert refusal.value.remedy == f"Run: CALL {advice.format(sink.name)}, 'pg_monitor');"
    sync.once()
    sink.execute("GRANT SELECT ON t TO PUBLIC")
    sync.source.execute("ALTER TABLE t MODIFY n BIGINT")
    assert sync.settle() == ["t"]


def test_numbers_partition_as_integer_until_one_is_too_large_and_older_tables_stay(sync, sink):
    names = ("small", "big", "old")
    for name in names:
        sync.source.execute(
            f"""CREATE TABLE {name} (id INT, p BIGINT, v TEXT, PRIMARY KEY (id, p));
                INSERT INTO {name} VALUES (1, -1, 'a'), (2, 10, 'b'), (3, 9, 'c')"""
        )
    sink.execute("CREATE TABLE old (id int, p bigint, v text, PRIMARY KEY (id, p)) PARTITION BY LIST (p)")
    sync.write("".join(f"CREATE TABLE {n} PARTITIONED BY (p) AS TABLE src.{n};" for n in names)).settle()
    sync.source.execute(
        "INSERT INTO big VALUES (4, 5000000000, 'd'); INSERT INTO old VALUES (4, 5000000000, 'd')"
    )
    assert sync.settle() == ["big"]
    for change in (
        "ALTER TABLE {} ADD w INT",
        "UPDATE {} SET v = 'x\\0'",
        "UPDATE {} SET v = 'y', p = p + 1",
    ):
        for name in names:
            sync.source.execute(change.format(name))
        assert sync.once() == []

    assert sync.differences() == []
    assert [sync.columns(name)["p"] for name in names] == ["integer", "text", "bigint"]
    assert sink.execute("SELECT * FROM _sync.altered_values") == []


def test_a_table_is_declared_with_the_types_and_constraints_that_hologres_wants(sync, shell):
    sync.source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, p TINYINT, n INT); INSERT INTO t VALUES (1, 5, 2)"
    )
    shell.run(
        """CREATE TABLE r (id INT, p TINYINT, n INT, PRIMARY KEY (id, p) NOT ENFORCED) PARTITIONED BY (p)
           WITH ('connector' = 'hologres', 'table_property.clustering_key' = 'n')"""
    )
    sync.insert("INSERT INTO r SELECT * FROM src.t").once()
    sync.source.execute("UPDATE t SET p = 7")
    sync.once()
    assert sync.rows("r", "id p n") == [(1, 7, 2)]


def test_passing_errors_are_not_refusals(sync):
    with closing(sync.write().plan.targets[0].connect()) as target:
        for text, kind in {
            "the workers or shards are unhealthy": TargetUnavailableError,
            "Get rundown is not allowed in recovering state": TargetUnavailableError,
            "fail to execute query Table not found": TargetUnavailableError,
            "Cannot find index full ID: 86": TargetUnavailableError,
            "Cannot acquire lock in time, current owners": BusyError,
            "canceling statement due to statement timeout": BusyError,
        }.items():
            with pytest.raises(SyncError, match=text) as raised:
                target._session.execute(f"DO $$ BEGIN RAISE internal_error USING MESSAGE = '{text}'; END $$")
            assert type(raised.value) is kind


def test_only_a_fork_lets_ddl_wait_without_limit(sync, sink):
    noting = "CREATE TABLE {} AS SELECT current_setting('statement_timeout')"
    with closing(sync.write().plan.targets[0].connect()) as first, closing(first.fork()) as fork:
        for name, target in {"a": first, "b": fork}.items():
            with target._session.unbounded():
                target._session.define_on(TableName("public", name), [noting.format(name)])

    assert sink.execute("SELECT * FROM a, b") == [("20s", "0")]


def test_changes_lock_no_table_and_are_counted(sync, sink):
    sync.source.execute(
        """CREATE TABLE a (id INT PRIMARY KEY, v INT); INSERT INTO a SELECT seq, 0 FROM seq_1_to_9;
           CREATE TABLE b (id INT, v VARCHAR(5), PRIMARY KEY (id, v));
           INSERT INTO b SELECT seq DIV 2, seq MOD 2 FROM seq_1_to_9;
           CREATE TABLE c LIKE a; INSERT INTO c SELECT * FROM a"""
    )
    sync.write(
        "CREATE TABLE a AS TABLE src.a; CREATE TABLE b AS TABLE src.b; CREATE TABLE c PARTITIONED BY (v) AS TABLE src.c"
    ).once()
    sink.guard.locking.clear()
    sync.source.execute(
        """BEGIN; DELETE FROM b WHERE (id, v) IN ((1, '0'), (2, '1'));
           DELETE FROM a WHERE id < 4; UPDATE a SET v = 1 WHERE id > 7; INSERT INTO a VALUES (10, 0);
           DELETE FROM c WHERE id < 4; UPDATE c SET v = 1 WHERE id > 7; INSERT INTO c VALUES (10, 0); COMMIT"""
    )
    assert sync.settle() == []

    often = ("public", "_sync.units", "_sync.checkpoints", "UPDATE _sync.leases")
    assert [text for text in sink.guard.locking if any(name in text for name in often)] == []
    assert sink.execute("SELECT counters::json ->> 'rows' FROM _sync.units") == [("7",)] * 3


def test_the_heartbeat_locks_no_table_and_its_failure_is_told(sync, sink, monkeypatch):
    monkeypatch.setattr(HologresLease, "beat_seconds", 0.02)
    with closing(sync.write().plan.targets[0].connect()) as target:
        assert target.lease.acquire("a", "first")
        first = sink.execute("SELECT heartbeat FROM _sync.leases")
        wait_until(lambda: sink.execute("SELECT heartbeat FROM _sync.leases") > first)
        assert sink.guard.locking == []
        sink.execute("ALTER TABLE _sync.leases ADD CONSTRAINT frozen CHECK (false) NOT VALID")
        wait_until(lambda: target.lease._beat_failure)
        monkeypatch.setattr("sync_project.connectors.hologres.sink.lease._FRESH_SECONDS", 0)
        with pytest.raises(LeaseLostError, match="frozen"), target.transaction():
            target._session.execute("DELETE FROM _sync.doubts")


def test_a_column_with_a_default_is_overwritten(sync, sink):
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    sink.execute("CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 5)")
    sync.settle()
    sync.source.execute("UPDATE t SET v = NULLIF(v + 1, 3)")
    assert sync.settle() == []
    sink.execute("UPDATE t SET v = 9")
    sync.once(copy_again=True)
    assert sync.differences() == []


def test_a_table_that_another_frontend_has_made_is_found(sync):
    endpoint = sync.write().plan.targets[0]
    with closing(endpoint.connect()) as one, closing(endpoint.connect()) as other:
        other._session.execute("SELECT 1")
        one._session.define(['CREATE TABLE "public"."a" (id int)'])
        with pytest.raises(psycopg.errors.UndefinedTable):
            other._session.connection.execute('SELECT * FROM "public"."a"')
        assert other._session.rows('SELECT * FROM "public"."a"') == []
        one._session.define(['CREATE TABLE "public"."b" (id int)'])
        assert other._session.value("SELECT to_regclass($1)", ['"public"."b"'])


def test_times_of_any_year_are_spelt_as_keys(sink):
    spelt = storage.conversion_sql("v", "timestamp with time zone", DataType(Kind.INSTANT), "text")
    times = ["0900-01-02 03:04:05.000000", "9999-01-02 03:04:05.120000", "-infinity"]
    sink.execute("SET timezone = 'UTC'")
    rows = psycopg.RawCursor(sink.connection).execute(
        f"SELECT {spelt} FROM unnest($1::timestamptz[]) v", [times]
    )
    assert [text for (text,) in rows] == times


def test_long_lists_of_keys_are_split_into_statements_that_hologres_takes():
    numbers = pa.array(map(str, range(5000)), pa.large_string())
    lists = list(key_lists(pa.table({"a": numbers, "名" * 20: numbers}), ["integer", "text"]))

    assert max(len(condition.encode()) for condition, _ in lists) < 100_000
    assert [value for _, values in lists for value in values[::2]] == numbers.to_pylist()
