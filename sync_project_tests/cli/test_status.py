import json

from harness.servers import free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import LITERAL_PASSWORD, copy_of


def test_status_tells_each_tables_state_and_whether_anything_is_running(project):
    project.create_tables("a", "taken")
    project.target.execute("CREATE TABLE taken (id int PRIMARY KEY, body text); INSERT INTO taken VALUES (9)")
    project.write("shop")
    before = project.run("status")
    assert before.returncode == 0 and "shop: Nothing is running." in before.stdout
    assert project.target.execute("SELECT to_regnamespace('_sync')") == [(None,)]

    with project.started("run") as process:
        wait_until(lambda: project.ids("a") and "sink.existing-rows" in process.said())
        (sync,) = json.loads(project.run("status", "--json").stdout)["syncs"]
    a, taken = sync["tables"]
    assert sync["running"] and str(process.pid) in sync["worker"]
    assert (a["phase"], a["rows"], a["lag_seconds"], a["last_error"]) == ("following", 2, 0, None)
    assert a["position"] and [check["passed"] for check in a["checks"].values()] == [True] * 4
    assert "sink.existing-rows" in taken["last_error"]

    assert project.run("status", "--strict").returncode == 3
    lenient = project.run("status")
    after = lenient.stdout
    assert lenient.returncode == 0
    assert "Nothing is running." in after and "following" in after and "sink.existing-rows" in after

    project.write("shop", target_port=free_port())
    down = project.run("status")
    assert down.returncode == 1 and "unknown" in down.stdout
    assert "dst" in down.stderr and "Traceback" not in down.stderr and LITERAL_PASSWORD not in down.stderr


def test_status_tells_when_a_table_was_proven_equal_and_what_was_mended(project):
    def table():
        return json.loads(project.run("status", "--json").stdout)["syncs"][0]["tables"][0]

    project.create_tables("a")
    project.write("shop")
    assert project.run("run", "--once").returncode == 0
    assert table()["proven_equal_at"] is None and "not yet" in project.run("status").stdout

    project.target.execute("DELETE FROM a WHERE id = 1")
    project.write("shop", "SET 'verify.interval' = '1 s'; SET 'verify.budget' = '100%';" + copy_of("a"))
    wait_until(lambda: project.run("run", "--once").returncode == 0 and project.ids("a") == [1, 2])
    found, strict = table(), project.run("status", "--strict")
    assert found["proven_equal_at"] and found["checks"]["equals_source"]["passed"]
    assert found["mended_rows"] == 1 and "missing: id = 1" in found["mended_why"]
    assert strict.returncode == 0 and " s ago" in strict.stdout and "Mended so far: 1 row." in strict.stdout
