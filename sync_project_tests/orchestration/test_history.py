import logging
from types import SimpleNamespace
from unittest import mock

import pytest

from harness.syncing import unlogged
from harness.waiting import wait_until
from sync_project.interfaces.reports import TableStatus
from sync_project.model.status import Phase
from sync_project.orchestration import history
from sync_project_tests.cli.mappings import mapping
from sync_project_tests.orchestration.observing import execute, key, materializations
from sync_project_tests.orchestration.test_partitions import following


@pytest.mark.parametrize(("tables", "reports"), [(5, 5 * 30), (20, 20 * 30), (200, 20 * 30)])
def test_half_an_hour_of_changes_is_reported_at_most_twenty_times_a_minute(monkeypatch, tables, reports):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(history, "time", SimpleNamespace(monotonic=lambda: clock.now))
    log, count = history.MaterializationLog(None, None), 0
    statuses = [TableStatus(mapping(f"db.t{n}", f"public.t{n}"), Phase.FOLLOWING) for n in range(tables)]
    for status in statuses:
        log.applied(status)
    for clock.now in range(0, 1800, 10):
        while event := log._next_event(ending=False):
            log.applied(*event.args)
            count += 1

    assert count == reports


def test_each_failed_try_of_a_parked_table_is_a_warning_and_no_copy_in_progress(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    definitions = load()
    execute(definitions, "materialize_shop", instance)
    project.target.execute("ALTER TABLE a ADD CHECK (id < 3)")
    project.source.execute("INSERT INTO a VALUES (3, 'three')")
    for _ in range(2):
        run = execute(definitions, "materialize_shop", instance).run_id
        warnings = [each.user_message for each in instance.all_logs(run) if each.level == logging.WARNING]
        assert any(".a is parked." in each for each in warnings)

    lines = []
    log = history.RunLog(SimpleNamespace(log=mock.Mock(info=lines.append)), None)
    status = TableStatus(mapping("db.t", "public.t"), Phase.PARKED)
    log.copying(status.mapping, 5, 5)
    log.parked(status)
    with mock.patch.object(history, "PROGRESS_SECONDS", 0):
        log.tick()
    assert lines == []


def test_the_row_count_after_a_repair_is_that_of_the_target(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    definitions, asset = load(), key(project, "a")
    with following(project, definitions, instance):
        wait_until(lambda: materializations(instance, asset))
        project.target.execute("DELETE FROM a WHERE id = 1")
        config = {"ops": {"compare_shop": {"config": {"repair": True}}}}
        assert execute(definitions, "verify_shop", instance, run_config=config).success
    *_, last = materializations(instance, asset)
    assert (last["dagster/row_count"], project.ids("a")) == (2, [1, 2])


def test_a_repair_with_no_following_run_reports_the_new_row_count(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    definitions = load()
    execute(definitions, "materialize_shop", instance)
    project.source.execute(unlogged("DELETE FROM a WHERE id = 2"))
    config = {"ops": {"compare_shop": {"config": {"repair": True}}}}
    assert execute(definitions, "verify_shop", instance, run_config=config).success
    *_, last = materializations(instance, key(project, "a"))
    assert (last["dagster/row_count"], project.ids("a")) == (1, [1])
