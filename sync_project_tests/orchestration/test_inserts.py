import dagster as dg

from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, key, materializations, source_key, specs

TARGET = "CREATE TABLE t (id int PRIMARY KEY, body text)"


def insert(source, shift=0, into="t", catalog="src.{source}"):
    return f"INSERT INTO dst.{{target}}.{into} SELECT id + {shift}, body FROM {catalog}.`{source}`;"


def parents(definitions, asset):
    return {dep.asset_key for dep in specs(definitions)[asset].deps}


def test_lineage_reaches_the_source_and_the_dimensions(project, load, instance):
    project.create_tables("a", "names", "allowed")
    project.target.execute(TARGET)
    project.write(
        "shop",
        """INSERT INTO dst.{target}.t SELECT e.id, CONCAT(e.body, w.body) FROM src.{source}.a AS e
           JOIN src.{source}.names FOR SYSTEM_TIME AS OF e.proctime AS w ON e.id = w.id
           JOIN src.{source}.allowed FOR SYSTEM_TIME AS OF e.proctime AS x ON e.id = x.id;""",
    )
    definitions, asset = load(), key(project, "t")
    assert parents(definitions, asset) == {source_key(project, name) for name in ("a", "names", "allowed")}
    lineage = specs(definitions)[asset].metadata["dagster/column_lineage"].deps_by_column
    assert {(dep.asset_key.path[-1], dep.column_name) for dep in lineage["body"]} == {
        ("a", "body"),
        ("names", "body"),
    }
    assert execute(definitions, "materialize_shop", instance).success
    assert project.target.execute("SELECT body FROM t ORDER BY id") == [("oneone",), ("twotwo",)]


def test_inserts_of_one_script_are_one_asset_with_no_partitions(project, load, instance):
    project.create_tables("a", "b", "u1")
    project.target.execute(TARGET)
    project.write("shop", insert("a") + insert("b", 10) + insert("u[0-9]", 20))
    definitions, asset = load(), key(project, "t")
    assert len(parents(definitions, asset)) == 3 and specs(definitions)[asset].partitions_def is None
    assert execute(definitions, "materialize_shop", instance).success
    assert project.ids("t") == [1, 2, 11, 12, 21, 22]
    assert [each["rows"] for each in materializations(instance, asset)] == [6]


def test_a_table_that_two_scripts_fill_is_materialized_through_both(project, load, instance):
    project.create_tables("a", "b")
    project.target.execute(TARGET)
    project.write("one", insert("a") + copy_of("a"))
    project.write("two", insert("b", 10))
    definitions, asset = load(), key(project, "t")
    assert parents(definitions, asset) == {source_key(project, "a"), source_key(project, "b")}
    job = definitions.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(instance=instance, asset_selection=[asset]).success
    assert (project.ids("t"), project.ids("a")) == ([1, 2, 11, 12], None)
    assert execute(definitions, "materialize_one", instance).success and project.ids("a") == [1, 2]


def test_tables_that_look_each_other_up_still_load(project, load):
    project.create_tables("a")
    project.target.execute(f"{TARGET}; CREATE TABLE u (LIKE t INCLUDING ALL)")
    join = """INSERT INTO dst.{{target}}.{} SELECT e.id, w.body FROM src.{{source}}.a AS e
              JOIN dst.{{target}}.{} FOR SYSTEM_TIME AS OF e.proctime AS w ON e.id = w.id;"""
    project.write("shop", join.format("t", "u") + join.format("u", "t"))
    assert parents(load(), key(project, "t")) == {source_key(project, "a"), key(project, "u")}


def test_a_batch_is_read_again_each_time_it_is_materialized(project, load, instance):
    project.target.execute(f"{TARGET}; CREATE SCHEMA s; CREATE TABLE s.a (LIKE t INCLUDING ALL)")
    project.write("shop", insert("s.a", catalog="dst.{target}"))
    definitions = load()
    assert parents(definitions, key(project, "t")) == {dg.AssetKey(["dst", project.target.name, "s.a"])}
    for number in (1, 2):
        project.target.execute(f"DELETE FROM s.a; INSERT INTO s.a VALUES ({number}, 'x')")
        assert execute(definitions, "materialize_shop", instance).success
        assert project.ids("t") == [number]
    assert len(materializations(instance, key(project, "t"))) == 2
    project.target.execute("INSERT INTO s.a VALUES (3, 'x')")
    assert project.run("resync", "s.a").returncode == 0 and project.ids("t") == [2, 3]


def test_check_and_resync_know_inserts(project):
    project.create_tables("a")
    project.write("shop", insert("a"))
    assert "Create it first" in project.run("check").stderr
    project.target.execute(TARGET)
    assert f"src.{project.source.name}.a -> dst.{project.target.name}.t" in project.run("check").stdout
    assert project.run("run", "--once").returncode == 0
    project.target.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (9, 'ours')")
    assert project.run("resync", "t").returncode == 0 and project.ids("t") == [1, 2, 9]


def test_connector_tables_are_assets_and_resources_that_show_no_password(project, load, instance):
    project.create_tables("a1")
    project.target.execute(TARGET)
    url = (
        f"jdbc:postgresql://127.0.0.1:{project.target.server.port}/{{target}}?user=postgres&password=hunter2"
    )
    project.write(
        "shop",
        f"""CREATE TABLE o (id INT, body STRING) WITH ('connector'='mysql-cdc', 'hostname'='127.0.0.1',
              'port'='{project.source.server.port}', 'username'='cdc', 'password'='${{{{secret_values.src}}}}',
              'database-name'='{{source}}', 'table-name'='a1', 'rds.access-key-secret'='hunter2');
            CREATE TABLE r (id INT, body STRING) WITH ('connector'='jdbc', 'url'='{url}', 'table-name'='t');
            INSERT INTO r SELECT * FROM o;""",
    )
    definitions, asset = load(), dg.AssetKey(["r", project.target.name, "t"])
    assert parents(definitions, asset) == {dg.AssetKey(["o", project.source.name, "a1"])}
    shown = [
        (definitions.resources[name].options, definitions.resources[name].secrets.keys()) for name in "or"
    ]
    assert "hunter2" not in repr([shown, specs(definitions)])
    assert execute(definitions, "materialize_shop", instance).success
    assert project.ids("t") == [1, 2]
