import dagster as dg
import pytest

from harness.servers import CDC_PASSWORD, free_port
from sync_project.orchestration import loading
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, failure, key, source_key, specs, tick


def columns(spec):
    return [(c.name, c.type, c.description) for c in spec.metadata["dagster/column_schema"].columns]


def test_a_project_without_syncs_loads(load):
    assert specs(load()) == {}


def test_each_table_is_an_asset_with_columns_and_lineage(project, load):
    project.source.execute(
        "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) COMMENT 'Full name', at TIMESTAMP(3) NULL)"
    )
    project.write("shop", copy_of("users", "ods.people"))
    definitions = load()
    source, synced = source_key(project, "users"), key(project, "ods.people")
    assets = specs(definitions)
    assert assets.keys() == {source, synced}
    assert definitions.resolve_asset_graph().materializable_asset_keys == {synced}
    assert [dependency.asset_key for dependency in assets[synced].deps] == [source]
    assert columns(assets[source]) == [
        ("id", "int", None),
        ("name", "varchar(9)", "Full name"),
        ("at", "timestamp(3)", None),
    ]
    users = f"src.{project.source.name}.users"
    assert columns(assets[synced]) == [
        ("id", "integer", f"From id of {users}."),
        ("name", "character varying(9)", f"Full name — From name of {users}."),
        ("at", "timestamp with time zone", f"From at of {users}."),
    ]
    assert (assets[source].kinds, assets[synced].kinds) == ({"mysql"}, {"postgres"})
    lineage = assets[synced].metadata["dagster/column_lineage"].deps_by_column
    assert lineage == {name: [dg.TableColumnDep(source, name)] for name in ("id", "name", "at")}
    assert definitions.resources.keys() == {"src", "dst"}
    assert definitions.resolve_sensor_def("watch_shop").default_status is dg.DefaultSensorStatus.RUNNING


def test_descriptions_give_a_pattern_and_a_name_that_the_key_cannot_spell(project, load):
    project.create_tables("u1", "u2")
    project.source.execute("ALTER TABLE u2 MODIFY id INT UNSIGNED")
    project.write("shop", copy_of("u[0-9]", "all users"))
    assets, synced = specs(load()), key(project, "all-x20-users")
    shards, pattern = assets[synced.with_prefix("shards")], f"src.{project.source.name}.u[0-9]"
    assert pattern in shards.description and pattern in assets[synced].description
    assert assets[synced].description.startswith(f"dst.{project.target.name}.all users")
    assert columns(shards)[0][1] == "int or int unsigned"


def test_loading_goes_by_the_cache_until_the_script_changes(project, load):
    project.create_tables("a")
    project.write("shop")
    load()
    project.create_tables("b", "c")
    assert key(project, "b") not in specs(load())
    project.write("shop", "CREATE DATABASE dst.{target} AS DATABASE src.{source} INCLUDING TABLE 'a|b';")
    assert key(project, "b") in specs(load())


def test_a_cache_in_the_first_releases_format_is_written_anew(project, load):
    project.create_tables("a")
    project.write("shop")
    load()
    cache = project.root / ".sync" / "discovery" / "shop.json"
    current = cache.read_text()
    cache.write_text(current.replace('"mappings"', '"feeds"'))
    assert key(project, "a") in specs(load())
    assert cache.read_text() == current


def test_a_dead_source_keeps_the_known_tables_that_the_script_still_names(project, load):
    project.create_tables("a", "b")
    project.write("shop")
    load()
    project.write("shop", copy_of("a"), source_port=free_port())
    assert specs(load()).keys() == {source_key(project, "a"), key(project, "a")}


def test_a_source_that_never_answered_leaves_jobs_that_work_later(project, load, silent_port, monkeypatch):
    monkeypatch.setattr(loading, "DISCOVERY_SECONDS", 0.2)
    project.create_tables("a")
    project.write("shop", source_port=silent_port)
    definitions = load()
    assert specs(definitions) == {}
    source = definitions.resources["src"]
    options = source.options | {"port": str(project.source.server.port)}
    mended = type(source)(type="mysql", options=options, secrets={"password": CDC_PASSWORD})
    result = definitions.resolve_job_def("materialize_shop").execute_in_process(resources={"src": mended})
    assert result.success and project.ids("a") == [1, 2]


def test_a_broken_script_shows_its_mistake_and_leaves_the_others(project, load, instance):
    project.create_tables("a")
    project.write("sound")
    project.write("bad one", "CREATE TABEL x;")
    definitions = load()
    assets = specs(definitions)
    assert key(project, "a") in assets
    assert "syncs/bad one.sql:3:8" in assets[dg.AssetKey(["broken_scripts", "bad-x20-one"])].description
    result = definitions.resolve_job_def("materialize_bad_one").execute_in_process(raise_on_error=False)
    assert "syncs/bad one.sql:3:8" in failure(result)
    first = tick(definitions, instance, "watch_bad_one")
    assert len(first.run_requests) == 1
    with pytest.raises(dg.Failure, match=r"bad one\.sql:3:8"):
        definitions.resolve_sensor_def("watch_bad_one")(dg.build_sensor_context(cursor=first.cursor))


def test_after_a_typo_the_tables_keep_their_checks_and_lag_fails(project, load, instance):
    project.create_tables("a", "b")
    project.write("shop")
    before = load().resolve_asset_graph().asset_check_keys
    project.write("shop", "CREATE TABEL x;")
    project.write("other", copy_of("b"))
    definitions = load()
    assert definitions.resolve_asset_graph().asset_check_keys == before
    (lag,) = tick(definitions, instance, "watch_shop").asset_events
    assert (lag.asset_key, lag.check_name, lag.passed) == (key(project, "a"), "lag", False)
    assert "shop.sql:3:8" in lag.description and "goes on by the earlier text" in lag.description
    assert definitions.resolve_job_def("materialize_other").execute_in_process().success


def test_a_broken_catalog_file_starts_a_run_that_fails(project, load, instance):
    (project.root / "catalogs").mkdir()
    (project.root / "catalogs/dw.sql").write_text("CREATE CATALOG dw WIHT ();")
    definitions = load()
    assert "catalogs/dw.sql:1" in specs(definitions)[dg.AssetKey(["broken_catalogs", "dw"])].description
    (sensor,) = (each for each in definitions.sensors if each.name.startswith("watch_catalog_dw"))
    assert tick(definitions, instance, sensor.name).run_requests
    assert "catalogs/dw.sql:1" in failure(execute(definitions, sensor.job_name, instance))


def test_a_scheduled_syncs_sensor_says_to_pause_the_schedule(project, load):
    project.create_tables("a")
    project.write("shop", "SET 'schedule.cron' = '@daily';" + copy_of("a"))
    assert (
        "stop the schedule materialize_shop_schedule" in load().resolve_sensor_def("watch_shop").description
    )


def test_two_scripts_that_write_one_table_are_both_taken_out(project, load):
    project.create_tables("a", "b")
    project.write("first", copy_of("a", "t"))
    project.write("second", copy_of("b", "t"))
    project.write("third", copy_of("a"))
    assets = specs(load())
    assert key(project, "a") in assets and key(project, "t") not in assets
    for name in ("first", "second"):
        assert "first.sql and second.sql" in assets[dg.AssetKey(["broken_scripts", name])].description


def test_different_catalogs_of_one_name_get_a_resource_each(project, load):
    project.create_tables("a", "b")
    project.write("first", copy_of("a"), target_port=free_port())
    project.write("second", copy_of("b"))
    definitions = load()
    assert definitions.resources.keys() == {"src", "dst", "dst_in_second"}
    assert definitions.resolve_job_def("materialize_second").execute_in_process().success
    assert project.ids("b") == [1, 2]


def test_a_pipeline_has_assets_resources_and_a_sensor(project, load):
    project.create_tables("t1", "t2", "u")
    project.write_pipeline("shop", "route:\n  - source-table: {source}.t[0-9]\n    sink-table: ods.t\n")
    definitions = load()

    assert len(definitions.resolve_asset_graph().materializable_asset_keys) == 2
    assert any(
        f"shop_source.{project.source.name}.t[0-9]" in s.description for s in specs(definitions).values()
    )
    assert definitions.resources.keys() == {"shop_source", "shop_sink"}
    assert "password" not in definitions.resources["shop_sink"].options
    assert definitions.resolve_sensor_def("watch_shop")
