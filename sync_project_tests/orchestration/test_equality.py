"""The rolling comparison, as Dagster shows and starts it."""

import dagster as dg

from harness.waiting import wait_until
from sync_project.model.audit import Audit
from sync_project.orchestration.checks import verify
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, key, materializations
from sync_project_tests.orchestration.test_health_checks import history, look, shown
from sync_project_tests.orchestration.test_sensors import decide

CHECK = "equals_source"


def click(definitions, instance, asset, **options):
    """Runs a selection as the UI does, and returns the check's result if there is one."""
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, asset_selection=[asset], **options)
    return next((each for each in result.get_asset_check_evaluations() if each.check_name == CHECK), None)


def test_materialize_settles_doubts_and_gives_the_newest_result_without_comparing(
    project, load, instance, monkeypatch
):
    project.create_tables("a", "b")
    project.write("shop")
    definitions, a, b = load(), key(project, "a"), key(project, "b")
    assert click(definitions, instance, b) is None
    assert "proven_equal_at" not in materializations(instance, b)[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Audit, "copied", lambda audit, now: Audit(now).doubted("the source crashed", now))
        patch.delattr(verify, "verify_sync")
        assert click(definitions, instance, a).passed
        metadata = materializations(instance, a)[-1]
        assert metadata["proven_equal_at"] and "doubt" not in metadata
        project.target.execute("DELETE FROM a WHERE id = 1")
        assert click(definitions, instance, a).passed

    job = definitions.resolve_implicit_global_asset_job_def()
    alone = job.get_subset(asset_selection=set(), asset_check_selection={dg.AssetCheckKey(a, CHECK)})
    (found,) = alone.execute_in_process(instance=instance).get_asset_check_evaluations()
    assert not found.passed and "1 missing" in found.description
    look(definitions, instance)
    assert shown(instance, a, CHECK).description == found.description
    assert click(definitions, instance, a).description == found.description
    assert [each.status.value for each in history(instance, b, CHECK)] == ["PLANNED"]

    config = {"ops": {"compare_shop": {"config": {"repair": True}}}}
    assert click(definitions, instance, a, run_config=config).passed and project.ids("a") == [1, 2]


def test_an_old_result_that_was_restated_over_a_newer_one_gives_way(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    definitions, a = load(), key(project, "a")
    assert execute(definitions, "materialize_shop", instance).success
    repair = {"ops": {"compare_shop": {"config": {"repair": True}}}}
    execute(definitions, "verify_shop", instance)
    project.target.execute("DELETE FROM a WHERE id = 1")
    for config, passes in ((None, False), (repair, True)):
        old = history(instance, a, CHECK)[0].evaluation
        execute(definitions, "verify_shop", instance, run_config=config)
        instance.report_runless_asset_event(old)
        look(definitions, instance)
        assert shown(instance, a, CHECK).passed is passes is not old.passed


def test_a_quiet_source_gets_a_run_for_each_pass_and_the_sensor_reports_it(project, load, instance):
    project.create_tables("s1", "s2")
    settings = "SET 'verify.interval' = '4 s'; SET 'verify.budget' = '100%';"
    project.write("shop", settings + "SET 'verify.repair' = 'false';" + copy_of("s[0-9]", "a"))
    definitions, asset = load(), key(project, "a")
    assert execute(definitions, "materialize_shop", instance).success

    def next_result():
        wait_until(lambda: decide(definitions, instance) == "run")
        config = {"ops": {"stream_shop": {"config": {"idle_seconds": 0.2}}}}
        assert execute(definitions, "follow_shop", instance, run_config=config).success
        look(definitions, instance)
        return history(instance, asset, CHECK)[0].evaluation

    first, second = next_result(), next_result()
    assert first.passed and second.passed
    assert first.metadata["compared_at"].value < second.metadata["compared_at"].value
    assert look(definitions, instance) == "0 of 5 checks fail. Results stored: 0."

    assert execute(definitions, "verify_shop", instance).success
    project.target.execute("DELETE FROM a WHERE id = 1 AND _table_name = 's2'")
    left = next_result()
    assert (left.passed, left.severity) == (False, dg.AssetCheckSeverity.ERROR)
    assert "1 of 2 source tables" in left.description and "missing: id = 1" in left.description
