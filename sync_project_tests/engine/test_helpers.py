"""Other workers take chunks and ranges off the one that holds a sync."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.databases import MySqlDatabase
from harness.syncing import Recorder, mysql_catalog, traffic, unlogged
from harness.waiting import wait_until
from sync_project.cli.progress import Reporter
from sync_project.connectors.mysql.source.reader import MySqlReader
from sync_project.connectors.mysql.source.source import MySqlSource
from sync_project.engine.runtime.helper import help_sync
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal
from sync_project.operations.status import read_status

CHUNKS = {"scan.incremental.snapshot.chunk.size": 200, "scan.snapshot.rows-per-second": 3000}
ROWS = 4000
IN_A_CHUNK = """SELECT FROM _sync.leases JOIN pg_stat_activity ON application_name = 'sync-project ' || token
                WHERE holder LIKE '%%process {}' AND state = 'idle in transaction'"""


@pytest.fixture
def sync(mariadb_sync):
    mariadb_sync.source.execute("CREATE TABLE first (id INT PRIMARY KEY)")
    return mariadb_sync.write(settings=CHUNKS)


def fill(source, name="t", key="id INT", value="seq", rows=ROWS):
    """The table turns up with all its rows at once."""
    source.execute(
        unlogged(
            f"""CREATE TABLE {name} ({key} PRIMARY KEY, v INT);
                INSERT INTO {name} SELECT {value}, seq FROM seq_1_to_{rows}; ANALYZE TABLE {name}"""
        )
    )


def announce(source):
    source.execute("CREATE TABLE second (id INT PRIMARY KEY)")


@contextmanager
def helper(plan):
    seen, stop = Recorder(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(help_sync, plan, "a helper", seen, stop, 600)
        try:
            yield seen.notices
        finally:
            stop.set()
            run.result()


def rows_done(notices, verb):
    return sum(int(n.replace(",", "")) for n in re.findall(rf"{verb} ([\d,]*\d)", " ".join(notices)))


@contextmanager
def frozen_in_a_chunk(sync, tmp_path):
    """A second `run` that has been stopped with a chunk's transaction open."""
    log = tmp_path / "second.log"
    with log.open("w") as file, sync.process(stdout=file) as second:
        wait_until(lambda: "Waiting for the worker" in log.read_text())
        fill(sync.source, rows=2 * ROWS)
        announce(sync.source)

        def caught():
            second.send_signal(signal.SIGSTOP)
            if not (found := sync.state(IN_A_CHUNK.format(second.pid))):
                second.send_signal(signal.SIGCONT)
            return found

        wait_until(caught)
        yield second, log


def test_helpers_share_a_changing_table_within_the_limits_of_all(sync, monkeypatch):
    read, reading, most = MySqlReader.read, set(), []

    def counted(reader, *arguments):
        reading.add(reader)
        most.append(len(reading))
        yield from read(reader, *arguments)
        reading.remove(reader)

    monkeypatch.setattr(MySqlReader, "read", counted)
    fill(sync.source, key="id VARCHAR(32)", value="md5(seq)")
    sync.write(settings=CHUNKS | {"connection.pool.size": 3})
    change = "UPDATE t SET v = -v WHERE id = md5({0}); DELETE FROM t WHERE id = md5({0} + 3900)".format
    with helper(sync.plan) as one, helper(sync.plan) as other, traffic(sync.source, lambda n: change(n % 50)):
        began = time.monotonic()
        sync.once()
        seconds = time.monotonic() - began

    assert sync.settle() == []
    assert rows_done(one, "copied") and rows_done(other, "copied")
    assert max(most) <= 3
    assert seconds > (ROWS - 50) / 3000
    assert sync.state("SELECT * FROM _sync.requests") == []
    assert sync.state("SELECT count(*) FROM _sync.leases") == [(1,)]


def test_a_frozen_helper_costs_its_chunk_and_writes_nothing_when_it_wakes(sync, tmp_path):
    with sync.following() as holder:
        wait_until(lambda: holder.copied)
        with frozen_in_a_chunk(sync, tmp_path) as (second, log):
            sync.source.execute("UPDATE t SET v = 0")
            sync.target.execute(
                "UPDATE _sync.leases SET heartbeat = now() - interval '1 min' WHERE holder LIKE 'sync-project on%%'"
            )
            sync.wait_until_equal()
            assert sync.state(IN_A_CHUNK.format(second.pid)) == []
            second.send_signal(signal.SIGCONT)
            wait_until(lambda: "Cannot help now" in log.read_text())

    assert holder.copied.count("t") == 1 and not holder.events
    assert holder.progress["t"] <= 2 * ROWS
    assert sync.settle() == []


@pytest.mark.long
def test_a_new_holder_fences_the_helpers_of_the_last_under_any_script(sync, tmp_path):
    holding = sync.following()
    holder = holding.__enter__()
    wait_until(lambda: holder.copied)
    with frozen_in_a_chunk(sync, tmp_path) as (second, _):
        holding.__exit__(None, None, None)
        sync.source.execute("UPDATE t SET v = 0")

        assert "t" in sync.write().settle()
        assert sync.state(IN_A_CHUNK.format(second.pid)) == []
        assert sync.state("SELECT FROM _sync.leases WHERE holder LIKE 'sync-project on%%'") == []


def test_only_a_helper_with_the_same_salt_helps_and_no_key_is_stored(sync, monkeypatch):
    fill(sync.source, key="id VARCHAR(40)", value="concat('secret', seq)")
    sync.write(settings=CHUNKS | {"columns.hash": r"t\.id", "columns.hash.salt": "${secret_values.salt}"})
    monkeypatch.setenv("SYNC_SECRET_SALT", "other")
    stranger = sync.plan
    monkeypatch.setenv("SYNC_SECRET_SALT", "pepper")
    stored = set()
    with helper(stranger) as refused, helper(sync.plan) as taken, sync.following() as holder:
        wait_until(
            lambda: stored.update(sync.state("SELECT body FROM _sync.requests")) or "t" in holder.copied
        )

    assert rows_done(taken, "copied") and not rows_done(refused, "copied")
    assert "another 'columns.hash.salt'" in refused[0]
    assert '"chunk"' in str(stored) and "secret" not in str(stored) and b"secret".hex() not in str(stored)
    hashes = sync.source.execute("SELECT SHA2(CONCAT('pepper', id), 256) FROM t ORDER BY v")
    assert sync.target.execute("SELECT id FROM t ORDER BY v") == list(hashes)


def test_a_helper_that_reaches_another_server_reads_nothing(sync, monkeypatch):
    monkeypatch.setattr(
        MySqlSource, "server_identity", lambda _: str(threading.current_thread().name == "helper")
    )
    fill(sync.source)
    with helper(sync.plan) as notices:
        sync.settle()

    assert "another server" in " ".join(notices) and not rows_done(notices, "copied")


def test_helpers_copy_shards_for_an_insert_into_mysql(sync):
    source = sync.source
    for number in (0, 1):
        fill(source, f"part{number}", value=f"2 * seq + {number}", rows=ROWS // 2)
    with MySqlDatabase(source.server) as target:
        target.execute("CREATE TABLE doubled (id INT PRIMARY KEY, v BIGINT)")
        into = mysql_catalog("my", target, {"username": "root", "password": ""})
        sync.write(f"{into}INSERT INTO my.{target.name}.doubled SELECT id, v * 2 FROM src.`part.`", CHUNKS)
        with helper(sync.plan) as notices:
            sync.once()

        assert rows_done(notices, "copied")
        assert target.execute("SELECT count(*), sum(v = id DIV 2 * 2) FROM doubled")[0] == (ROWS, ROWS)


@pytest.mark.parametrize(
    "key, value", [pytest.param("id INT", "2 * seq", marks=pytest.mark.long), ("id VARCHAR(40)", "md5(seq)")]
)
def test_helpers_compare_ranges_and_no_difference_gets_past_them(sync, key, value):
    fill(sync.source, key=key, value=value, rows=2 * ROWS)
    sync.write().once()
    sync.target.execute("UPDATE t SET v = -1 WHERE v IN (5000, 6100); DELETE FROM t WHERE v IN (4300, 6500)")
    sync.source.execute(unlogged("DELETE FROM t WHERE v IN (2600, 3300, 3900, 5600, 7000)"))
    due = {"verify.interval": "1 s", "verify.budget": "100%", "verify.repair": "false"}
    sync.write(settings=CHUNKS | due)

    def passed():
        return next(s.audit.last for s in read_status(sync.plan).mappings if s.mapping.table.name == "t")

    with helper(sync.plan) as notices, sync.following():
        last = wait_until(passed)

    assert rows_done(notices, "compared")
    assert (last.rows, last.differing) == (2 * ROWS - 5, 9)


def test_a_worker_that_is_cut_off_reports_no_copy_of_its_own(sync):
    fill(sync.source)
    sync.write(settings=CHUNKS | {"scan.snapshot.rows-per-second": 200})
    reporter, stop, reported = Reporter("sync"), threading.Event(), []
    reporter.notice = lambda text: "Trying again" in text and reported.append(dict(reporter.snapshots))
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(run_sync, sync.plan, Goal(follow=True), reporter, stop)
        try:
            wait_until(lambda: any(rows for rows, _ in list(reporter.snapshots.values())))
            sync.target.execute(
                """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND pid <> pg_backend_pid()"""
            )
            wait_until(lambda: reported)
        finally:
            stop.set()
            run.result()

    assert reported[0] == {}
