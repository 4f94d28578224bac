import signal

from harness.syncing import Sync, traffic
from harness.waiting import wait_until
from sync_project.interfaces.reports import Selection
from sync_project.operations.status import read_status
from sync_project_tests.engine.test_following import BANK, transfer


def test_workers_that_race_write_each_change_once(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(BANK)
    with (
        traffic(sync.source, transfer),
        sync.process("--once") as a,
        sync.process("--once") as b,
        sync.process(),
    ):
        assert (a.wait(), b.wait()) == (0, 0)

    assert sync.settle() == []


def test_a_live_holder_does_the_work_that_others_ask_for(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a")
    sync.write(settings={"sink.buffer-flush.interval-ms": 3_600_000})
    with sync.following() as holder:
        wait_until(lambda: len(holder.copied) == 2)
        sync.source.execute("INSERT INTO a VALUES (1)")
        assert sync.settle() == []
        assert sync.once(copy_again=True, only=frozenset([Selection(("dst", sync.target.name, "b"))])) == []

    assert holder.copied[2:] == ["b"]
    assert sync.state("SELECT * FROM _sync.requests") == []


def test_a_frozen_worker_is_fenced_and_cannot_undo_newer_rows_when_it_wakes(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)")
    with sync.process() as frozen:
        sync.wait_until_equal()
        with sync.target.server.connect(sync.target.name, autocommit=False) as blocker:
            blocker.execute("LOCK TABLE t")
            source.execute("UPDATE t SET v = 1")
            wait_until(lambda: sync.target.execute("SELECT FROM pg_locks WHERE NOT granted"))
            frozen.send_signal(signal.SIGSTOP)
        sync.target.execute("UPDATE _sync.leases SET heartbeat = heartbeat - interval '1 min'")
        source.execute("UPDATE t SET v = 2")
        sync.settle()
        sync.target.execute("CREATE TABLE writes (v INT)")
        sync.target.execute("CREATE RULE r AS ON UPDATE TO t DO ALSO INSERT INTO writes VALUES (new.v)")

        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: read_status(sync.plan).holder)
        source.execute("UPDATE t SET v = 3")
        sync.wait_until_equal()

    assert sync.target.execute("SELECT * FROM writes") == [(3,)]


def test_renaming_a_script_or_moving_a_statement_copies_nothing(tmp_path, mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a")
    sync.once()
    first = Sync(tmp_path, source, sync.target, "first").write("CREATE TABLE a AS TABLE src.a")
    second = Sync(tmp_path, source, sync.target, "second").write("CREATE TABLE b AS TABLE src.b")
    source.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")

    assert first.settle("a") == []
    assert sync.target.execute("SELECT * FROM b") == []
    assert second.settle() == []


def test_a_table_has_one_writer_even_across_scripts(tmp_path, mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE log (n INT)")
    twin = Sync(tmp_path, source, sync.target, "twin")
    with traffic(source, lambda n: "INSERT INTO log VALUES (1)"), sync.following() as first:
        wait_until(lambda: first.copied)
        with twin.following() as second:
            wait_until(lambda: second.notices)

    assert "Another worker" in second.notices[0]
    assert twin.settle() == []


def test_status_says_when_a_run_is_needed(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    assert "copied" in read_status(sync.plan).work
    assert sync.state("SELECT 1") == []
    sync.once()
    assert read_status(sync.plan).work == ""
    sync.source.execute("INSERT INTO t VALUES (1)")
    assert "binlog" in read_status(sync.plan).work
