import pytest

from harness.databases import PostgresDatabase
from harness.servers import PostgresServer
from sync_project.model.errors import SyncError
from sync_project.operations.remove import remove_sync
from sync_project_tests.cli.scratch import run_command
from sync_project_tests.connectors.postgres.source.reading import Reading
from sync_project_tests.operations.scripts import SLOWLY, on_every_target


@on_every_target(quick=("postgres", "starrocks", "mysql"))
def test_all_the_state_of_a_sync_goes_but_not_while_it_runs_nor_what_another_has(script):
    old, new = script("old").create("a", "dropped", "moved", "ran").create("big", rows=500), script("new")
    assert remove_sync(old.of("a").plan).tasks == 0
    old.of("a", "dropped", "moved", "ran").once()
    new.of("ran").once()
    with old.of("a", "big", settings=SLOWLY).copying():
        stages = old.stages()
        for text in (old.plan, old.of("a", "moved", "ran").plan):  # the second has a lease of another name
            with pytest.raises(SyncError, match=r"The sync old is running \(process .*nothing was removed"):
                remove_sync(text)
        assert old.stages() == stages

    removal = remove_sync(old.plan, [new.of("moved").plan])

    assert (removal.tasks, removal.left) == (3, {"new": 2})
    assert len(old.stages()) == (2 if old.inserts else 0)
    old.source.execute("DELETE FROM moved WHERE id = 1; DELETE FROM ran WHERE id = 1")
    assert new.of("moved", "ran").settle("a", "dropped", "moved", "ran") == []
    new.of("moved", "ran", where="WHERE id > 0").once()  # an INSERT's keys pass to a new task
    assert remove_sync(new.plan).tasks == 2
    assert not new.stages()
    assert not new.kept()


def test_the_command_asks_first_and_drops_the_slot_once_the_source_is_there(tmp_path, target):
    def remove(*arguments):
        done = run_command(tmp_path, "remove", *arguments)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    with PostgresServer("wal_level=logical") as server, PostgresDatabase(server) as source:
        sync = Reading(tmp_path, source, target, binlog="true")
        sync.create("id int PRIMARY KEY")
        source.execute("INSERT INTO t VALUES (1)")
        sync.settle()
        broken = sync.path.with_name("broken.sql")
        broken.write_text("CREATE NOTHING")
        status, said = remove("sync", "--yes")
        assert status and "broken.sql cannot be read" in said
        broken.unlink()
        status, said = remove("sync")
        assert status and "Add --yes" in said
        assert sync.state("SELECT 1 FROM _sync.units")

        sync.path.rename(tmp_path / "sync.sql")
        server.stop()
        status, said = remove("sync.sql", "--yes")
        assert status and "the state of 1 source table" in said and "slot may be left" in said
        server.start()
        assert server.execute("SELECT 1 FROM pg_replication_slots")
        assert remove("sync.sql", "--yes")[0] == 0

        assert not server.execute("SELECT 1 FROM pg_replication_slots")
        with server.connect(source.name) as connection:
            assert not connection.execute("SELECT 1 FROM pg_publication").fetchall()
        assert not sync.state("SELECT 1 FROM _sync.units")
        assert target.execute("SELECT id FROM t") == [(1,)]
