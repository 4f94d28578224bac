import threading

import dagster as dg

from harness.servers import CDC_PASSWORD, HOST
from harness.waiting import wait_until
from sync_project_tests.console.shell import Shell, mysql_catalog, postgres_catalog
from sync_project_tests.orchestration.observing import execute, failure, key, materializations, specs

SRC = dg.AssetKey(["catalogs", "src"])


def launch(definitions, instance, job, **form):
    (op,) = definitions.resolve_job_def(job).nodes
    return execute(definitions, job, instance, run_config={"ops": {op.name: {"config": form}}})


def cells(table):
    return [tuple(record.data[column.name] for column in table.schema.columns) for record in table.records]


def test_forms_create_browse_and_drop_a_catalog(project, load, instance):
    source, text = project.source, "![x](x.png) <b>"
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, `*n*` TEXT); INSERT INTO t VALUES (1, %s)", [text])
    form = {"name": "src", "hostname": HOST, "port": source.server.port, "username": "cdc"}
    form |= {"default-database": source.name, "password_secret": "src"}
    definitions = load()
    refused = launch(definitions, instance, "create_mysql_catalog", **form, options={"Password": "x"})
    assert "password_secret" in failure(refused) and not (project.root / "catalogs").exists()
    typed = launch(definitions, instance, "create_mysql_catalog", **form | {"password_secret": "Hunter2"})
    assert "delete this run" in failure(typed)
    assert "hunter2" not in repr(instance.all_logs(typed.run_id)).lower()
    assert launch(definitions, instance, "create_mysql_catalog", **form).success

    definitions = load()
    assert SRC in specs(definitions)
    assert launch(definitions, instance, "refresh_catalog", name="src").success
    assert (source.name, "t") in cells(materializations(instance, SRC)[-1]["tables"])
    browsed = launch(definitions, instance, "browse_catalog", catalog="src", table="t")
    (event,) = browsed.get_asset_observation_events()
    metadata = event.asset_observation_data.asset_observation.metadata
    assert [row[:2] for row in cells(metadata["columns"])] == [("id", "INT"), ("*n*", "STRING")]
    assert cells(metadata["preview"]) == [("1", text)]
    source.execute("CREATE TABLE wide AS SELECT 1 a, CAST(NULL AS CHAR) b, '' c, 'NULL' d, ' x' e, 6 f, 7 g")
    (event,) = launch(
        definitions, instance, "browse_catalog", catalog="src", table="wide"
    ).get_asset_observation_events()
    assert cells(event.asset_observation_data.asset_observation.metadata["preview"])[:5] == [
        ("1", "a", "1"),
        ("1", "b", "NULL"),
        ("1", "c", "''"),
        ("1", "d", "'NULL'"),
        ("1", "e", "' x'"),
    ]
    assert CDC_PASSWORD not in repr([instance.all_logs(run.run_id) for run in instance.get_runs()])

    assert launch(definitions, instance, "drop_catalog", name="src").success
    assert SRC not in specs(load())


def test_a_form_runs_table_ddl_and_nothing_else(project, load, instance):
    Shell(project.root).run(postgres_catalog(project.target))
    definitions, create = load(), "CREATE TABLE t (id INT);"
    refused = launch(
        definitions, instance, "run_table_ddl", catalog="dw", statements=f"{create} DROP CATALOG dw"
    )
    assert "runs only" in failure(refused) and project.ids("t") is None
    assert launch(definitions, instance, "run_table_ddl", catalog="dw", statements=create).success
    assert project.ids("t") == []


def test_refreshing_finds_new_tables_and_a_following_run_outlives_its_catalog(project, load, instance):
    project.create_tables("a")
    shell = Shell(project.root)
    shell.run(mysql_catalog(project.source) + postgres_catalog(project.target, "dst"))
    shell.script("shop", f"CREATE DATABASE dst.{project.target.name} AS DATABASE src.{project.source.name}")
    definitions = load()
    project.create_tables("b")
    assert launch(definitions, instance, "refresh_catalog", name="src").success
    assert key(project, "b") in specs(load())

    follower = threading.Thread(target=execute, args=[definitions, "follow_shop", instance])
    follower.start()
    try:
        wait_until(lambda: project.ids("a"))
        shell.run("DROP CATALOG src")
        follower.join(3)  # long enough for the run to read its script again
        project.source.execute("INSERT INTO a VALUES (3, 'three')")
        wait_until(lambda: project.ids("a") == [1, 2, 3], 20)
    finally:
        (project.root / "syncs/shop.sql").unlink()
        follower.join()
