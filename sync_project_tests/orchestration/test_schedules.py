from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._utils.schedules import cron_string_iterator

from sync_project.planning import Project
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, key, materializations, specs
from sync_project_tests.orchestration.test_sensors import decide


def test_a_scheduled_sync_is_left_to_its_schedule_wherever_the_script_says_so(project, load, instance):
    project.create_tables("a")
    project.write(
        "shop",
        "SET 'Verify.Cron' = '@daily';"
        + copy_of("a")
        + "SET 'schedule.cron' = '30 2 * * MON-FRI'; SET 'schedule.time-zone' = 'asia/tokyo';",
    )
    definitions = load()
    assert {
        (s.job_name, s.cron_schedule, s.execution_timezone, s.default_status) for s in definitions.schedules
    } == {
        ("materialize_shop", "30 2 * * mon-fri", "Asia/Tokyo", dg.DefaultScheduleStatus.RUNNING),
        ("verify_shop", "0 0 * * *", "Asia/Tokyo", dg.DefaultScheduleStatus.RUNNING),
    }
    assert decide(definitions, instance) == "This sync runs on its schedule."

    def due():
        with dg.build_schedule_context(instance) as context:
            return definitions.resolve_schedule_def("materialize_shop_schedule")(context)

    assert isinstance(due(), dg.RunRequest)
    instance.create_run_for_job(
        definitions.resolve_job_def("materialize_shop"), status=dg.DagsterRunStatus.STARTED
    )
    assert isinstance(due(), dg.SkipReason)


@pytest.mark.parametrize("cron", ["7-7 3 * * *", "0 0 29 2 *", "5/15 */7 * jan,jul 5-7", "0 0 * * 6/2"])
def test_the_lag_check_expects_a_run_when_dagster_starts_one(project, cron):
    project.write(
        "shop", f"SET 'schedule.cron' = '{cron}'; SET 'schedule.timezone' = 'Europe/Berlin';" + copy_of("a")
    )
    schedules = Project(project.root).plan(project.root / "syncs/shop.sql").schedules
    start = datetime(2030, 3, 5, 0, 1, 1, tzinfo=UTC).timestamp()
    fired = next(cron_string_iterator(start, schedules.materialize, schedules.time_zone))
    assert schedules.next_materialization(start) == fired.timestamp()


def test_a_wrong_schedule_takes_only_its_own_script_out(project, load):
    mistakes = {
        "'schedule.cron' = 'every day'": "Give minute, hour",
        "'schedule.cron' = '61 * * * *'": "Bad minute",
        "'verify.cron' = '0 0 30 2 *'": "Bad day-of-month",
        "'verify.cron' = '0 0 31 2 1'": "days of the week",
        "'schedule.time-zone' = '+08:00'": "Europe/Berlin",
        "'verify.interval' = 'daily'": "Give 'off', or a second or more",
        "'verify.interval' = '24'": "with its unit",
        "'verify.interval' = '-1 h'": "with its unit",
        "'verify.budget' = '0.05'": "Give a percentage",
        "'verify.budget' = '0%'": "above 0",
        "'verify.budget' = '101%'": "up to 100",
        "'verify.repair' = 'no'": "false",
        "'verify.intervall' = '1 h'": "verify.interval",
        "'schedule.crn' = '@daily'": "schedule.cron",
    }
    for number, setting in enumerate(mistakes):
        project.write(f"s{number}", f"SET {setting};" + copy_of("a"))
    assets = specs(load())
    for number, remedy in enumerate(mistakes.values()):
        description = assets[dg.AssetKey(["broken_scripts", f"s{number}"])].description
        assert f"s{number}.sql:3:" in description and remedy in description


def test_a_full_refresh_copies_the_selected_table_again_and_shows_in_its_history(project, load, instance):
    project.create_tables("a", "b")
    project.write("shop")
    definitions, asset = load(), key(project, "a")
    assert execute(definitions, "materialize_shop", instance).success
    project.source.execute("INSERT INTO a VALUES (3, 'three')")
    project.target.execute("DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 1")
    assert execute(definitions, "materialize_shop", instance).success
    assert project.ids("a") == [2, 3]
    first, second = (each["changes_per_second"] for each in materializations(instance, asset))
    assert first == 0 < second <= 1

    config = {"ops": {"catch_up_shop": {"config": {"full_refresh": True}}}}
    assert execute(
        definitions, "materialize_shop", instance, asset_selection=[asset], run_config=config
    ).success
    assert (project.ids("a"), project.ids("b")) == ([1, 2, 3], [2])
    events = [each.asset_observation.description for each in instance.fetch_observations(asset, 9).records]
    assert "Copying again: a user asked for it." in events


def test_a_full_refresh_of_all_shards_keeps_the_rows_of_a_dropped_one(project, load, instance):
    project.create_tables("s1", "s2")
    project.write("shop", copy_of("s[0-9]", "merged"))
    definitions = load()
    assert execute(definitions, "materialize_shop", instance).success
    project.source.execute("DROP TABLE s2")
    project.target.execute("DELETE FROM merged WHERE _table_name = 's1'")
    config = {"ops": {"update_shop": {"config": {"full_refresh": True}}}}
    assert execute(definitions, "materialize_shop", instance, run_config=config).success
    assert project.ids("merged") == [1, 1, 2, 2]
