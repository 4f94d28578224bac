"""The API of docs/python.md."""

import datetime
import os
import re
import runpy
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest import mock

import dagster as dg
import pytest

from examples.demo.shop import Shop
from harness.servers import MySqlServer, PostgresServer
from harness.waiting import wait_until
from sync_project.model.errors import SyncError
from sync_project.operations.health_report import Check
from sync_project.orchestration import CatalogResource, SyncTranslator, load_sync_definitions, names
from sync_project_tests.cli.scratch import copy_of, environment
from sync_project_tests.orchestration.observing import execute, key, materializations, specs, tick

MANUAL = Path(__file__).parents[2] / "docs/python.md"


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """Loading settles the process's naming, and exports the project's secrets."""
    monkeypatch.setattr(names, "_projects", {})
    with mock.patch.dict(os.environ):
        yield


class Conventions(SyncTranslator):
    def get_asset_spec(self, table):
        layer = "shards" if table.shards else {"src": "app", "dst": "raw"}[table.catalog]
        return dg.AssetSpec([layer, table.name], group_name=layer, owners=["team:data"], kinds={"sql"})


def translating(answer):
    return type("Translator", (SyncTranslator,), {"get_asset_spec": lambda _, table: answer(table)})()


def follow(definitions, instance, until):
    """On a busy machine, so short a run can fall idle before its work is done."""
    config = {"ops": {"stream_shop": {"config": {"idle_seconds": 0.5}}}}

    def done():
        assert execute(definitions, "follow_shop", instance, run_config=config).success
        return until()

    wait_until(done)


def test_a_translator_reaches_lineage_runs_sensors_checks_and_partitions(project, instance):
    project.create_tables("plain", "part1", "part2")
    project.write(
        "shop",
        "CREATE DATABASE dst.{target} AS DATABASE src.{source} INCLUDING TABLE 'plain.*';"
        + copy_of("part[0-9]", "parts"),
    )
    plain, parts, later = (dg.AssetKey(["raw", name]) for name in ("plain", "parts", "plain_later"))

    @dg.asset(deps=[plain])
    def bodies(sync_dst: CatalogResource):
        return sorted(sync_dst.read_table("plain")["body"])

    definitions = dg.Definitions.merge(
        dg.Definitions(assets=[bodies], resources={"dst": "the host's own"}),
        load_sync_definitions(project.root, translator=Conventions(), resource_prefix="sync_", reload=False),
    )
    dg.Definitions.validate_loadable(definitions)
    found, source = specs(definitions), dg.AssetKey(["app", "plain"])
    assert found.keys() == {plain, parts, source, dg.AssetKey(["shards", "parts"]), bodies.key}
    for asset in found.keys() - {bodies.key}:
        assert (found[asset].group_name, found[asset].owners) == (asset.path[0], ["team:data"])
        assert "sql" in found[asset].kinds and "dagster/column_schema" in found[asset].metadata
    assert [each.asset_key for each in found[plain].deps] == [source]
    assert found[plain].metadata["dagster/column_lineage"].deps_by_column["id"][0].asset_key == source
    assert "reload_definitions" not in {sensor.name for sensor in definitions.sensors}

    (request,) = wait_until(lambda: tick(definitions, instance, "watch_shop").dynamic_partitions_requests)
    shards = [f"{project.source.name}.part{number}" for number in (1, 2)]
    assert (request.partitions_def_name, request.partition_keys) == (found[parts].partitions_def.name, shards)

    project.create_tables("plain_later")
    follow(definitions, instance, lambda: project.ids("plain_later") and project.ids("parts"))
    assert set(instance.get_asset_keys()) == {plain, parts, later}
    assert instance.get_materialized_partitions(parts) == set(shards)
    wait_until(lambda: "Waiting" not in tick(definitions, instance, "health_of_shop").skip_message)
    lags = {dg.AssetCheckKey(asset, Check.LAG.value) for asset in (plain, parts)}
    assert instance.event_log_storage.get_latest_asset_check_execution_by_key(list(lags)).keys() == lags

    project.source.execute("INSERT INTO plain VALUES (3, 'three')")
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, asset_selection=[plain, bodies.key])
    assert result.output_for_node("bodies") == ["one", "three", "two"]
    assert materializations(instance, plain)[-1]["dagster/row_count"] == 3
    checks = result.get_asset_check_evaluations()
    assert {each.asset_key for each in checks} == {plain} and all(each.passed for each in checks)
    assert job.execute_in_process(instance=instance, asset_selection=[parts], partition_key=shards[0]).success


def test_keys_that_would_be_wrong_are_refused(project, tmp_path):
    project.create_tables("a")
    project.write("shop")
    label = ("dst", project.target.name, "a")
    for answer, message in [
        (lambda table: dg.AssetSpec(table.name), "the same asset key, a"),
        (lambda table: dg.AssetKey(table.name), "return an AssetSpec"),
        (lambda table: dg.AssetSpec([table.catalog, table.name], deps=["x"]), "Leave out deps"),
    ]:
        with pytest.raises(SyncError, match=message):
            load_sync_definitions(project.root, translator=translating(answer))
    with pytest.raises(SyncError, match="no folder `syncs`"):
        load_sync_definitions(tmp_path)

    (tmp_path / "syncs").mkdir()
    two = [load_sync_definitions(root, translator=Conventions()) for root in (project.root, tmp_path)]
    with pytest.raises(dg.DagsterInvalidDefinitionError, match="Duplicate"):
        dg.Definitions.validate_loadable(dg.Definitions.merge(*two))
    with pytest.raises(
        SyncError, match=rf"Two translators .* raw/a and {key(project, 'a').to_user_string()}"
    ):
        load_sync_definitions(project.root)
    assert names.asset_key(label) == dg.AssetKey(["raw", "a"])
    # A table that a run is the first to see must not write into another's history.
    assert names.asset_key(("dst", "other", "a")) == dg.AssetKey(["dst", "other", "a"])


def test_a_dataframe_holds_exact_values_from_source_and_target(project, instance):
    project.source.execute(
        "CREATE TABLE `odd name` (id INT PRIMARY KEY, n BIGINT, d DECIMAL(30, 2), day DATE)"
    )
    project.source.execute("CREATE TABLE nothing LIKE `odd name`")
    row = (1, 2**62 + 1, Decimal("12345678901234567890123456.78"), datetime.date(9999, 12, 31))
    project.source.execute("INSERT INTO `odd name` VALUES (%s, %s, %s, %s), (2, NULL, NULL, NULL)", row)
    project.write("shop")
    definitions = load_sync_definitions(project.root)
    assert execute(definitions, "materialize_shop", instance).success

    for catalog in (definitions.resources["src"], definitions.resources["dst"]):
        frame = catalog.read_table("odd name").sort_values("id")
        assert next(frame.itertuples(index=False, name=None)) == row
        assert frame.iloc[1].isna().tolist() == [False, True, True, True]
        empty = catalog.read_table("nothing", columns=["d", "id"])
        assert empty.empty and empty.dtypes.equals(frame[["d", "id"]].dtypes)
        for arguments, message in [
            ({"table": "nothin"}, "has no table `nothin`"),
            ({"table": "nothing", "database": "nowhere"}, "has no database `nowhere`"),
            ({"table": "nothing", "columns": ["days"]}, "has no column `days`"),
            ({"table": "nothing", "columns": "id"}, "not a list"),
            ({"table": "nothing", "columns": []}, "not a list"),
        ]:
            with pytest.raises(SyncError, match=message):
                catalog.read_table(**arguments)


def test_a_following_run_has_the_examples_pandas_asset_requested(tmp_path, instance):
    with MySqlServer("mariadb") as mysql, PostgresServer() as postgres:
        shop, report, cursor = Shop(mysql, postgres), dg.AssetKey("revenue_by_product"), None
        shop.create()
        shop.write_project(tmp_path)
        shop.create_result_tables(tmp_path)
        definitions = runpy.run_path(str(tmp_path / "shop_definitions.py"))["defs"]

        def requested():
            nonlocal cursor
            selection = definitions.resolve_sensor_def("update_reports").asset_selection
            result = dg.evaluate_automation_conditions(definitions, instance, selection, cursor=cursor)
            cursor = result.cursor
            return result.get_num_requested(report)

        def is_equal():
            return shop.source_tables() == shop.target_tables()

        assert not requested()
        follow(definitions, instance, is_equal)
        assert requested() and not requested()

        shop.change("UPDATE order_lines SET quantity = quantity + 1")
        follow(definitions, instance, is_equal)
        assert requested()
        job = definitions.resolve_implicit_global_asset_job_def()
        assert job.execute_in_process(instance=instance, asset_selection=[report]).success
        assert materializations(instance, report)[-1]["total"] == float(shop.revenue())

        merging, renaming = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[:2]
        scope = {}
        exec(merging.replace("/srv/shop", str(tmp_path)), scope)
        assert scope["orders_by_status"](scope["defs"].resources["dw"]).tolist() == [1, 1, 1]
        names._projects.clear()
        exec(renaming.replace("/srv/shop", str(tmp_path)), scope)
        assert specs(scope["defs"])[dg.AssetKey(["raw", "dw", "ods.orders"])].owners == ["team:data"]


@pytest.mark.long
def test_translated_keys_hold_in_the_child_processes_of_dagsters_default_executor(project, instance):
    project.create_tables("a")
    project.write("shop")
    (project.root / "host.py").write_text(
        f"from {__name__} import Conventions, load_sync_definitions\n"
        "defs = load_sync_definitions('.', translator=Conventions())"
    )
    command = [sys.executable, "-m", "dagster", "job", "execute", "-f", "host.py", "-j", "materialize_shop"]
    variables = {"DAGSTER_HOME": instance.root_directory, "PYTHONPATH": str(MANUAL.parents[1])}
    subprocess.run(command, cwd=project.root, env=environment() | variables, check=True)
    assert project.ids("a") == [1, 2]
    assert instance.get_asset_keys() == [dg.AssetKey(["raw", "a"])]
