import signal
import subprocess
import sys

from harness.servers import free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import LITERAL_PASSWORD, copy_of, run_command


def test_a_broken_script_and_a_dead_server_fail_the_run_but_not_the_other_syncs(project):
    project.create_tables("a", "b")
    project.write("broken", "CREATE TABEL x;")
    project.write("unreachable", copy_of("b"), source_port=free_port())
    project.write("sound", copy_of("a"))
    result = project.run("run", "--once")
    assert result.returncode == 1
    assert project.ids("a") == [1, 2]
    assert "sound: Up to date: 1 table, 2 rows." in result.stdout
    broken, unreachable = result.stderr.splitlines()
    assert broken.startswith("syncs/broken.sql:3:8: ")
    assert "unreachable" in unreachable


def test_a_mistake_is_told_in_one_unaltered_line(project):
    name = "<bold>:smile:[red]" + "x" * 40
    project.write("typo", copy_of(name, "t"))
    result = project.run("run", "--once")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert name in line and LITERAL_PASSWORD not in line


def test_a_table_that_fails_is_named_after_the_others_are_done(project):
    project.create_tables("a", "taken")
    project.target.execute("CREATE TABLE taken (id int PRIMARY KEY, body text); INSERT INTO taken VALUES (9)")
    project.write("shop")
    result = project.run("run", "--once")
    assert result.returncode == 1
    assert "taken" in result.stderr and "sink.existing-rows" in result.stderr
    assert (project.ids("a"), project.ids("taken")) == ([1, 2], [9])


def test_outside_a_project_the_command_says_how_to_make_one(tmp_path):
    result = run_command(tmp_path, "run")
    assert result.returncode == 1 and "sync-project init" in result.stderr


def test_a_single_run_that_is_stopped_early_does_not_exit_with_zero(project):
    project.create_tables("a")
    project.write("shop")
    assert project.run("run", "--once").returncode == 0
    project.source.execute("INSERT INTO a VALUES (3, 'three')")
    with project.target.server.connect(project.target.name) as blocker, blocker.transaction():
        blocker.execute("LOCK TABLE a")
        with project.started("run", "--once") as process:
            wait_until(lambda: project.target.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 128 + signal.SIGTERM


def test_a_following_run_takes_up_edits_outlasts_mistakes_and_ends_well_on_a_signal(project):
    project.create_tables("a", "b", "c")
    project.write("shop", copy_of("a"))
    with project.started("run") as process:
        wait_until(lambda: project.ids("a"))

        project.write("shop", "CREATE TABEL")
        wait_until(lambda: "The sync goes on as it was." in process.said())
        project.source.execute("INSERT INTO a VALUES (3, 'three')")
        wait_until(lambda: project.ids("a") == [1, 2, 3])

        project.write("shop", copy_of("a") + copy_of("b"))
        project.write("another", copy_of("c"))
        wait_until(lambda: project.ids("b") and project.ids("c"))

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "Traceback" not in process.said()


def test_a_following_run_exits_when_every_sync_has_failed(project):
    project.write("shop", copy_of("missing"))
    result = project.run("run")
    assert result.returncode == 1 and "missing" in result.stderr


def test_running_a_sync_does_not_import_dagster_or_rich():
    program = "import sys, sync_project.cli.main, sync_project.cli.once; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "sync_project.engine.runtime.runner" in modules and not modules & {"dagster", "rich"}
