import asyncio

import dagster as dg
import pytest
from dagster._core.events import StepMaterializationData
from dagster._core.loader import LoadingContextForTest

from harness.waiting import wait_until
from sync_project.orchestration.checks import results
from sync_project.orchestration.checks.results import CheckResults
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


class Table:
    """An asset with one check, and runs that materialize it."""

    key = dg.AssetKey("t")

    def __init__(self, instance):
        self.instance, self.results = instance, CheckResults()

    def start_run(self):
        self.run = self.instance.add_run(dg.DagsterRun("follow"))

    def materialize(self):
        self.instance.report_dagster_event(
            dg.DagsterEvent(
                "ASSET_MATERIALIZATION",
                "follow",
                event_specific_data=StepMaterializationData(dg.AssetMaterialization(self.key)),
            ),
            self.run.run_id,
        )

    def check(self, passed):
        return self.results.store(self.instance, [dg.AssetCheckEvaluation(self.key, "lag", passed)])

    @property
    def shown(self):
        return getattr(shown(self.instance, self.key, "lag"), "passed", None)


@pytest.fixture
def table(instance):
    table = Table(instance)
    table.start_run()
    table.materialize()
    return table


def test_a_result_stays_in_view_through_a_long_run_without_being_stored_again(table, instance):
    for passed in (True, False):
        assert table.check(passed) == 1
        table.materialize()
        assert (table.shown, table.check(passed)) == (passed, 0)
    assert table.check(True) == 1
    assert [each.evaluation.passed for each in history(instance, table.key, "lag")] == [True, False]


def test_many_short_runs_restate_a_pass_only_so_often_and_a_failure_always(table):
    def stored_in_new_runs(passed):
        table.check(passed)
        for _ in range(6):
            table.start_run()
            table.materialize()
            yield table.check(passed)

    assert sum(stored_in_new_runs(True)) == results.REPEATS_AN_HOUR
    assert sum(stored_in_new_runs(False)) == 6 and table.shown is False
