"""A full disk and a restart are outages: they park no table and cost no new copy."""

import re

import pytest

from harness.databases import MySqlDatabase
from harness.servers import MySqlServer
from harness.waiting import wait_until
from sync_project.engine.runtime import runner
from sync_project.model.errors import DiskFullError
from sync_project_tests.operations.disks import small_mariadb, small_postgres
from sync_project_tests.operations.scripts import SLOWLY, AnySync

NO_ROOM = re.compile("No space left|is full|No more room")


@pytest.fixture(params=[small_postgres, pytest.param(small_mariadb, marks=pytest.mark.long)])
def small(request):
    with request.param() as database:
        yield database


def test_a_full_target_disk_ends_in_recovery(tmp_path, mariadb_source, small, monkeypatch):
    sync = AnySync(tmp_path, mariadb_source, small).create("a", "b")
    sync.of("a").once()
    with sync.following() as seen:
        sync.source.execute("DELETE FROM a WHERE id = 1")
        sync.wait_until_equal("a")
        with small.full("a"):
            sync.source.execute("INSERT INTO a SELECT seq, seq FROM seq_10_to_20000")
            wait_until(lambda: NO_ROOM.search(str(seen.notices)))
        sync.wait_until_equal("a")
    assert (seen.copied, seen.events) == ([], [])

    monkeypatch.setattr(runner, "OUTAGE_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(runner, "_WELL_SECONDS", 0)  # as if each try had taken long
    with small.full(), pytest.raises(DiskFullError, match=NO_ROOM):
        sync.of("a", "b").once()
    assert sync.settle() == ["b"]
    assert not sync.seen.events
    assert len(sync.stages()) == 2


@pytest.mark.long
def test_a_copy_rides_out_crashes_of_either_server(tmp_path, small):
    with MySqlServer() as server, MySqlDatabase(server) as source:
        sync = AnySync(tmp_path, source, small).create("a", rows=100)
        with sync.of("a", settings=SLOWLY).following() as seen:
            for crashing, rows in (small.server, 20), (server, 60):
                wait_until(lambda rows=rows: seen.progress.get("a", 0) >= rows)
                source.execute(f"DELETE FROM a WHERE id = {rows // 10}")
                crashing.stop(kill=True)
                crashing.start()
            source.connection = server.connect(source.name)
            sync.wait_until_equal()

        assert (seen.copied, seen.events) == (["a"], [])
        assert len(sync.stages()) == 1
