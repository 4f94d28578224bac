"""One file, and several that want it."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from harness.waiting import wait_until
from sync_project.connectors.duckdb import file
from sync_project.connectors.duckdb.sink import lease
from sync_project.interfaces.records import CHECKPOINTS
from sync_project.model.destination import Destination, NetChanges, TableKind
from sync_project.model.errors import LeaseLostError
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.types import DataType, Kind
from sync_project_tests.contract.driving import SinkSync
from sync_project_tests.contract.test_contract import SMALL

READER = """
import duckdb, sys, time
while True:
    try:
        file = duckdb.connect(sys.argv[1], read_only=True)
        break
    except duckdb.IOException:
        time.sleep(0.02)
print(flush=True)
sys.stdin.read()
"""


def reader(path):
    """Another process, which prints a line once it has the file."""
    return subprocess.Popen(
        [sys.executable, "-c", READER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


@pytest.fixture
def sink(sync):
    with closing(sync.plan.targets[0].connect()) as sink:
        sink.create_database()
        assert sink.lease.acquire("lease", "a test")
        yield sink


def test_a_run_waits_for_a_reader_and_says_so(sync, monkeypatch):
    monkeypatch.setattr(lease, "_WORKERS_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("sync_project.engine.runtime.runner.OUTAGE_PATIENCE_SECONDS", 0)
    sync.source.execute(SMALL)
    sync.once()
    sync.source.execute("DELETE FROM t WHERE id = 1")
    with ThreadPoolExecutor(1) as pool, reader(sync.target.path) as other:
        other.stdout.readline()
        run = pool.submit(sync.once)
        wait_until(lambda: any("Another program has" in notice for notice in sync.seen.notices))

    assert (run.result(), sync.differences()) == ([], [])


def test_an_idle_run_leaves_the_file_alone(sync, monkeypatch):
    opened, connect = [time.monotonic()], duckdb.connect
    monkeypatch.setattr(
        duckdb, "connect", lambda *a, **k: opened.append(time.monotonic()) or connect(*a, **k)
    )
    sync.source.execute(SMALL)
    with sync.following() as seen:
        wait_until(lambda: seen.copied and time.monotonic() - opened[-1] > 2.5, timeout=20)


def test_two_scripts_write_one_file_and_a_killed_one_frees_its_tables(sync, tmp_path):
    sync.source.execute(SMALL)
    other = SinkSync(tmp_path, sync.source, sync.target, "other").write("CREATE TABLE u AS TABLE src.t")
    with sync.process() as run:
        wait_until(lambda: sync.target.path.exists() and sync.rows("t", "id"))
        assert other.once() == ["t"]
        sync.source.execute("DELETE FROM t WHERE id = 1")
        run.kill()
        run.wait()

    assert sync.settle() == other.once() == []
    assert sync.rows("u", "id") == [(2,)]
    assert not list(tmp_path.glob("*.lock"))


def test_forks_write_at_once_and_let_a_reader_in(sync, sink, monkeypatch):
    monkeypatch.setattr(file, "_TURN_SECONDS", 0.5)
    layout = TableSchema((Column("id", DataType(Kind.BIGINT)),), ("id",))
    together, stop = threading.Barrier(3, timeout=20), threading.Event()

    def fill(name):
        table, count = TableName("fresh", name), 0
        stage = Destination(name, table, layout, layout, f"stage_{name}_1", TableKind.STAGE)
        into = Destination(name, table, layout, layout, stage.snapshot_id)
        with closing(sink.fork()) as fork:
            fork.create_stage(stage)
            together.wait()
            with fork.transaction():
                fork.publish(stage, into, None)
            together.wait()
            while not (count and stop.is_set()):
                with fork.transaction():
                    count += fork.write(into, NetChanges.of(Rows(pa.table({"id": [count]})))).rows
                    fork.records.write(CHECKPOINTS, [{"id": name, "position": str(count)}])
        return count

    with ThreadPoolExecutor(2) as pool:
        counts = pool.map(fill, "ab")
        try:
            together.wait()
            together.wait()
            with reader(sync.target.path) as other:
                assert other.stdout.readline()
        finally:
            stop.set()

    for name, count in zip("ab", counts, strict=True):
        assert len(sync.rows(f"fresh.{name}", "id")) == count
        assert sink.records.read(CHECKPOINTS, ["position"], id=[name]) == [(str(count),)]


def test_a_worker_whose_lock_file_was_deleted_commits_nothing(sink, tmp_path):
    (tmp_path / "sink.duckdb.lease.lock").unlink()
    with pytest.raises(LeaseLostError), sink.transaction():
        sink.records.write(CHECKPOINTS, [{"id": "a", "position": "1"}])

    assert sink.records.count(CHECKPOINTS) == 0
