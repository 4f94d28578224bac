"""The lease, and state that lies on the source's own server."""

import threading
from contextlib import closing
from dataclasses import replace

import pytest

from harness.waiting import wait_until
from sync_project.connectors.mysql.sink.lease import MySqlLease
from sync_project.engine.runtime.runner import run_sync
from sync_project.engine.state.store import StateStore
from sync_project.interfaces.reports import Goal, Observer
from sync_project.model.errors import SyncError, TargetUnavailableError
from sync_project.model.settings import Pace
from sync_project.operations.status import read_status


@pytest.fixture
def connect(sync):
    return lambda: closing(sync.plan.targets[0].connect())


def test_a_live_holder_keeps_the_lease_and_one_that_ends_frees_it_at_once(connect):
    with connect() as second:
        with connect() as first:
            assert first.lease.acquire("lease", "first")
            assert not second.lease.acquire("lease", "second")
            assert second.lease.holder("lease").name == "first"
        wait_until(lambda: second.lease.acquire("lease", "second"), timeout=5)


def test_a_holder_that_freezes_in_a_transaction_is_fenced(sync, connect, monkeypatch):
    monkeypatch.setattr(MySqlLease, "silence_seconds", 1)
    monkeypatch.setattr(MySqlLease, "beat_seconds", 600)
    with connect() as frozen, connect() as successor:
        assert frozen.lease.acquire("lease", "frozen")
        with pytest.raises(TargetUnavailableError), frozen.transaction():
            StateStore(frozen).save_checkpoints({"stale": "1"})
            wait_until(lambda: successor.lease.acquire("lease", "successor"))

    assert sync.target.execute("SELECT * FROM _sync_checkpoints") == []


def test_a_user_who_may_not_write_is_told_what_to_grant(sync, connect):
    with connect() as target:
        assert target.check_access([])
    sync.target.execute(f"REVOKE DELETE ON {sync.target.name}.* FROM {sync.target.name}")

    with connect() as target, pytest.raises(SyncError, match="GRANT SELECT, INSERT"):
        target.check_access([])


def test_our_own_writes_keep_no_run_alive_and_ask_for_no_other(sync):
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    sync.target.execute("CREATE TABLE r (id INT PRIMARY KEY)")
    plan = sync.plan
    for route in plan.routes:  # so that checkpoints come more often than the run may be idle
        object.__setattr__(route.settings, "pace", replace(Pace(), save_seconds=0.1))

    run_sync(plan, Goal(follow=True, idle_seconds=1), Observer(), threading.Event())

    assert sync.rows("r", "id") == [(1,)]
    assert read_status(plan).work == ""
    with closing(plan.sources[0].connect()) as source:
        assert [table.name for table in source.listing().tables if table.namespace == sync.target.name] == [
            "r"
        ]
    sync.source.execute("INSERT INTO t VALUES (2)")
    assert "binlog" in read_status(plan).work
