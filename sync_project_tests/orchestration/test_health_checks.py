import asyncio
from types import SimpleNamespace

import dagster as dg
from dagster._core.events import StepMaterializationData
from dagster._core.loader import LoadingContextForTest

from harness.waiting import wait_until
from sync_project.orchestration.checks import results
from sync_project.orchestration.checks.results import Restater, store_results
from sync_project_tests.orchestration.observing import execute, key, tick

CHECKS = ("lag", "no_altered_values", "not_parked", "binlog_retention")
SHARDS = "CREATE TABLE dst.{target}.merged AS TABLE src.{source}.`s[0-9]`;"


def look(definitions, instance):
    def answer():
        message = tick(definitions, instance, "health_of_shop").skip_message
        return not message.startswith("Waiting") and message

    return wait_until(answer)


def history(instance, asset, check):
    """Newest first."""
    return instance.event_log_storage.get_asset_check_execution_history(dg.AssetCheckKey(asset, check), 50)


def shown(instance, asset, check):
    """The result that the lineage graph shows, by Dagster's own rule."""
    latest = history(instance, asset, check)[0]
    current = asyncio.run(latest.targets_latest_materialization(LoadingContextForTest(instance)))
    return latest.evaluation if current else None


def test_the_sensor_stores_what_has_changed_and_names_the_worst_shard(project, load, instance):
    project.create_tables("s1", "s2")
    project.write("shop", SHARDS)
    definitions, asset = load(), key(project, "merged")
    assert look(definitions, instance) == "0 of 0 checks fail. Results stored: 0."
    assert execute(definitions, "materialize_shop", instance).success
    assert look(definitions, instance) == "0 of 4 checks fail. Results stored: 4."
    assert look(definitions, instance) == "0 of 4 checks fail. Results stored: 0."
    assert all(shown(instance, asset, check).passed for check in CHECKS)

    project.source.execute("SET timestamp = UNIX_TIMESTAMP() - 3600")
    project.source.execute("INSERT INTO s2 VALUES (3, 'three')")
    assert look(definitions, instance) == "1 of 4 checks fail. Results stored: 1."
    lag = history(instance, asset, "lag")[0].evaluation
    assert not lag.passed and lag.metadata["lag_seconds"].value >= 3600
    assert "1 of 2 source tables" in lag.description and ".s2:" in lag.description


def test_a_run_checks_the_tables_that_it_materializes_however_they_are_named(project, load, instance):
    project.create_tables("a-b", "a_b", "other")
    project.source.execute("UPDATE a_b SET body = CHAR(0)")
    project.write("shop")
    assets = [key(project, "a-b"), key(project, "a_b")]
    result = (
        load()
        .resolve_implicit_global_asset_job_def()
        .execute_in_process(instance=instance, asset_selection=assets)
    )
    found = {
        (each.asset_key, each.check_name): each.passed
        for each in result.get_asset_check_evaluations()
        if each.check_name in CHECKS
    }
    healthy = {(asset, check): True for asset in assets for check in CHECKS}
    assert found == healthy | {(assets[1], "no_altered_values"): False}


def test_a_failed_comparison_outlasts_changes_and_healthy_shards_until_it_is_mended(project, load, instance):
    project.create_tables("s1", "s2", "s3")
    project.write("shop", SHARDS)
    definitions, asset = load(), key(project, "merged")
    assert execute(definitions, "materialize_shop", instance).success
    project.target.execute("DELETE FROM merged WHERE id = 1 AND _table_name <> 's3'")
    execute(definitions, "verify_shop", instance)
    assert execute(definitions, "materialize_shop", instance).success
    assert shown(instance, asset, "equals_source").passed is False

    def click(shard, *, repair):
        definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance,
            asset_selection=[asset],
            partition_key=f"{project.source.name}.{shard}",
            run_config={"ops": {"compare_shop": {"config": {"repair": repair}}}},
        )
        return shown(instance, asset, "equals_source").passed

    assert click("s3", repair=False) is False
    assert [click(shard, repair=True) for shard in ("s3", "s1", "s2")] == [False, False, True]


def test_a_new_copy_turns_a_failed_comparison_into_a_warning(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    definitions, asset = load(), key(project, "a")
    execute(definitions, "materialize_shop", instance)
    project.target.execute("DELETE FROM a")
    execute(definitions, "verify_shop", instance)
    config = {"ops": {"catch_up_shop": {"config": {"full_refresh": True}}}}
    assert execute(definitions, "materialize_shop", instance, run_config=config).success
    look(definitions, instance)
    result = shown(instance, asset, "equals_source")
    assert result.severity is dg.AssetCheckSeverity.WARN and "copied again" in result.description


class Table:
    """An asset with one check, and a long run that materializes it."""

    key = dg.AssetKey("t")

    def __init__(self, instance):
        self.instance, self.run = instance, instance.add_run(dg.DagsterRun("follow"))
        self.restater = Restater(SimpleNamespace(instance=instance, run=self.run))

    def materialize(self):
        data = StepMaterializationData(dg.AssetMaterialization(self.key))
        event = dg.DagsterEvent("ASSET_MATERIALIZATION", "follow", event_specific_data=data)
        self.instance.report_dagster_event(event, self.run.run_id)
        self.restater.restate([self.key])

    def check(self, passed, message="", **figures):
        result = dg.AssetCheckEvaluation(self.key, "lag", passed, figures, description=message)
        return store_results(self.instance, [result.asset_check_key], [result])

    @property
    def shown(self):
        return getattr(shown(self.instance, self.key, "lag"), "passed", None)


def test_results_stay_in_view_through_a_long_run_and_past_other_materializations(instance):
    table = Table(instance)
    table.check(True)
    for _ in range(3):
        table.materialize()
        assert (table.shown, table.check(True)) == (True, 0)
    assert len(history(instance, table.key, "lag")) == 2

    for passed in (True, False, True):
        instance.report_runless_asset_event(dg.AssetMaterialization(table.key))
        assert (table.check(passed), table.shown) == (1, passed)
        for _ in range(2):
            table.materialize()
            assert (table.shown, table.check(passed)) == (passed, 0)
    assert {each.run_id for each in history(instance, table.key, "lag") if not each.evaluation.passed} == {""}


def test_a_new_cause_is_stored_at_once_and_a_moving_figure_now_and_then(instance, monkeypatch):
    table = Table(instance)
    assert [table.check(False, f"Row {id} is bad.") for id in (1, 1, 2)] == [1, 0, 1]
    assert [table.check(False, f"{age} s old.", age=age) for age in (400, 430)] == [1, 0]
    monkeypatch.setattr(results, "REFRESH_SECONDS", 0)
    assert table.check(False, "460 s old.", age=460) == 1
