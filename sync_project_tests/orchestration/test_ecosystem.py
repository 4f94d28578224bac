"""Living in someone else's Dagster project: other projects, components, dbt and SQLAlchemy."""

import os
from decimal import Decimal
from importlib.metadata import version
from unittest import mock

import dagster as dg
import duckdb
import pytest
import sqlalchemy
import yaml

from harness.databases import PostgresDatabase
from harness.servers import CDC_PASSWORD, HOST
from sync_project.cli.dbt_sources import export_sources
from sync_project.model.errors import SyncError
from sync_project.orchestration import (
    SyncProjectComponent,
    SyncTranslator,
    load_sync_definitions,
    names,
    neighbours,
)
from sync_project_tests.cli.scratch import ScratchProject, copy_of
from sync_project_tests.orchestration.observing import execute, key, source_key, specs


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(names, "_projects", {})
    monkeypatch.setattr(neighbours, "_loaded", {})
    with mock.patch.dict(os.environ):
        yield


class Raw(SyncTranslator):
    def get_asset_spec(self, table):
        return dg.AssetSpec(super().get_asset_spec(table).key.with_prefix("raw"))


def component(project, **attributes):
    resolved = SyncProjectComponent.resolve_from_yaml(yaml.safe_dump(attributes))
    return resolved.build_defs(mock.Mock(path=project.root))


def store_catalog(project, name, options):
    (project.root / "catalogs").mkdir(exist_ok=True)
    (project.root / f"catalogs/{name}.sql").write_text(f"CREATE CATALOG {name} WITH ({options});")


def test_two_projects_share_a_location_with_their_own_keys_and_secrets(project, tmp_path, instance):
    project.create_tables("t")
    with PostgresDatabase(project.target.server) as other_target:
        other = ScratchProject(tmp_path / "other", project.source, other_target)
        for each in (project, other):
            each.write("shop")
            each.target.execute(f"CREATE ROLE {each.target.name} LOGIN")
            each.root.joinpath("syncs/broken.sql").write_text("CREATE")
            store_catalog(
                each,
                "app",
                f"'type'='postgres', 'endpoint'='{HOST}:{each.target.server.port}', 'password'='',"
                " 'username'='${secret_values.user}', 'dbname'='postgres'",
            )
            with each.root.joinpath(".env").open("a") as file:
                file.write(f"SYNC_SECRET_USER={each.target.name}")
        translation = {"key": "{{ 'eu/' ~ table.name if table.catalog == 'dst' else spec.key }}"}
        definitions = dg.Definitions.merge(
            load_sync_definitions(project.root),
            component(other, name="eu", prune=True, translation=translation | {"owners": ["team:eu"]}),
        )
        dg.Definitions.validate_loadable(definitions)

        found, translated = specs(definitions), dg.AssetKey(["eu", "t"])
        assert (found[translated].owners, found[translated].group_name) == (["team:eu"], "eu_shop")
        assert [each.asset_key for each in found[translated].deps] == [source_key(project, "t")]
        assert names.asset_key(("dst", other_target.name, "later")) == dg.AssetKey(["eu", "later"])
        for job in ("materialize_shop", "materialize_eu_shop"):
            assert execute(definitions, job, instance).success
        assert project.ids("t") == other.ids("t") == [1, 2]
        assert set(instance.get_asset_keys()) == {key(project, "t"), translated}

        for resource, each in [("app", project), ("eu_app", other)]:
            with dg.build_resources({"it": definitions.resources[resource]}) as built:
                assert built.it.read_sql("SELECT current_user").iloc[0, 0] == each.target.name
        pruning = {
            each.name: each.default_status.name for each in definitions.sensors if "prune" in each.name
        }
        assert pruning == {"prune_sync_runs": "STOPPED", "eu_prune_sync_runs": "RUNNING"}


def test_projects_that_would_take_each_others_work_are_refused(project, tmp_path):
    project.create_tables("a", "b")
    project.write("shop", copy_of("a"))
    load_sync_definitions(project.root)
    for number, (script, table, message) in enumerate(
        [("shop", "b", "each have a sync `shop`"), ("other", "a", "each write dst")]
    ):
        other = ScratchProject(tmp_path / str(number), project.source, project.target)
        other.write(script, copy_of(table))
        with pytest.raises(SyncError, match=message):
            load_sync_definitions(other.root, name="other")
    with pytest.raises(SyncError, match="cannot have this name"):
        load_sync_definitions(project.root, name="a b")


def test_queries_keep_values_exact_and_engines_commit_or_roll_back(project):
    project.write("shop")
    store_catalog(project, "file", "'type'='duckdb', 'path'='file.duckdb'")
    duckdb.connect(project.root / "file.duckdb").close()
    resources = load_sync_definitions(project.root).resources
    query = """SELECT CAST(:price AS DECIMAL(30, 2)) AS price, 4611686018427387905 AS n, '5%' AS share
               UNION ALL SELECT NULL, NULL, NULL"""
    price = Decimal("12345678901234567890123456.78")
    for name in ("src", "dst", "file"):
        frame = resources[name].read_sql(query, {"price": price})
        assert frame.iloc[0].to_dict() == {"price": price, "n": 2**62 + 1, "share": "5%"}
        assert frame.iloc[1].isna().all()
        assert list(resources[name].read_sql("SELECT 1 AS a FROM (SELECT 1) t WHERE 1 = 0").columns) == ["a"]
        for mistake in ("SELECT * FROM nowhere", "SELECT :unset"):
            with pytest.raises(SyncError, match=r"nowhere|unset"):
                resources[name].read_sql(mistake)

    engine = resources["dst"].get_engine()
    with engine.begin() as connection:
        connection.execute(sqlalchemy.text("CREATE TABLE t AS SELECT 1 AS id"))
    resources["dst"].read_sql("INSERT INTO t VALUES (2) RETURNING id")
    assert project.ids("t") == [1]
    assert CDC_PASSWORD not in resources["src"].get_engine().url.render_as_string(hide_password=False)
    with pytest.raises(SyncError, match="Use read_sql"):
        resources["file"].get_engine()


def test_dbt_sources_have_columns_comments_and_the_keys_of_the_assets(project, monkeypatch):
    long = "l" * 64
    project.source.execute("CREATE TABLE `Odd name` (id INT PRIMARY KEY COMMENT 'The {{key}}') COMMENT 'Odd'")
    project.create_tables("part1", "part2", long)
    project.write("shop", copy_of("Odd name") + copy_of("part[0-9]", "ods.parts") + copy_of(long))
    monkeypatch.chdir(project.root)
    path = project.root / "models/sources.yml"
    export_sources([], path, None, None)

    ods, public = yaml.safe_load(path.read_text())["sources"]
    assert (ods["name"], ods["database"], ods["schema"]) == ("ods", project.target.name, "ods")
    (parts,), (odd, shortened) = ods["tables"], public["tables"]
    assert [each["name"] for each in parts["columns"]] == ["_db_name", "_table_name", "id", "body"]
    assert (odd["name"], odd["description"]) == ("Odd name", "Odd")
    assert odd["columns"] == [{"name": "id", "quote": True, "description": "The {{ '{' }}{key}}"}]
    keys = {dg.AssetKey(each["config"]["meta"]["dagster"]["asset_key"]) for each in (parts, odd, shortened)}
    assert keys == {each for each in specs(load_sync_definitions(project.root)) if each.path[0] == "dst"}
    assert project.run("run", "--once").returncode == 0
    assert project.ids(shortened["identifier"]) == [1, 2]

    export_sources([], path, None, f"{__name__}:Raw")
    assert path.read_text().count("- raw\n") == 3
    with pytest.raises(SyncError, match="several schemas"):
        export_sources([], path, None, None, "raw")
    project.write("shop", copy_of("part1"))
    export_sources([], path, None, None, "raw")
    (source,) = yaml.safe_load(path.read_text())["sources"]
    assert (source["name"], source["schema"]) == ("raw", "public")
    path.write_text("mine")
    with pytest.raises(SyncError, match="was not written by this command"):
        export_sources([], path, None, None)


def test_the_version_is_the_packages(project):
    assert project.run("--version").stdout == f"sync-project {version('sync-project')}\n"
