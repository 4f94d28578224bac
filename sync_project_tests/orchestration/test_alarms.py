from types import SimpleNamespace

import dagster as dg
import pytest

from harness.servers import free_port
from harness.syncing import Sync
from harness.waiting import wait_until
from sync_project.orchestration.sensors import alarms
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, failure


@pytest.fixture
def alarms_after(load, instance, monkeypatch):
    """Ticks some seconds later, with new definitions, and returns what the requested runs fail with."""
    clock = SimpleNamespace(now=0, cursor=None, time=lambda: clock.now)
    monkeypatch.setattr(alarms, "time", clock)

    def alarms_after(seconds):
        clock.now += seconds
        definitions = load()

        def tick():
            with dg.build_sensor_context(instance, clock.cursor, definitions=definitions) as context:
                result = definitions.resolve_sensor_def("alarms_of_shop").evaluate_tick(
                    context.merge_resources(definitions.resources)
                )
            return not (result.skip_message or "").startswith("Waiting") and result

        result = wait_until(tick)
        clock.cursor = result.cursor
        return [
            (
                each.tags[alarms.ALARM_TAG],
                failure(execute(definitions, "alarm_shop", instance, run_config=each.run_config)),
            )
            for each in result.run_requests
        ]

    return alarms_after


@pytest.fixture
def sync(project):
    project.create_tables("a")
    sync = Sync(project.root, project.source, project.target, "shop")
    project.write("shop")
    return sync


def test_a_parked_table_fails_one_run_even_across_an_outage(sync, project, load, instance, alarms_after):
    project.target.execute("CREATE TABLE a (id int PRIMARY KEY, body text); INSERT INTO a VALUES (9)")
    config = {"ops": {"stream_shop": {"config": {"idle_seconds": 0.1}}}}
    assert execute(load(), "follow_shop", instance, run_config=config).success
    ((trouble, message),) = alarms_after(0)
    assert trouble == "parked" and ".a is parked." in message and "sink.existing-rows" in message
    assert alarms_after(600) == []

    project.write("shop", target_port=free_port())
    assert alarms_after(30) == []
    ((trouble, message),) = alarms_after(120)
    assert trouble == "behind" and "dst" in message
    project.write("shop")
    assert alarms_after(30) == []


def test_a_sync_that_stays_behind_alarms_once_and_again_after_it_has_recovered(sync, project, alarms_after):
    def fall_behind(key):
        project.source.execute("SET timestamp = UNIX_TIMESTAMP() - 3600")
        project.source.execute(f"INSERT INTO a VALUES ({key}, 'late'); SET timestamp = DEFAULT")

    sync.once()
    fall_behind(3)
    assert alarms_after(0) == []
    ((trouble, message),) = alarms_after(120)
    assert trouble == "behind" and ".a is behind." in message and "60 min" in message
    assert alarms_after(600) == []

    sync.once()
    assert alarms_after(30) == alarms_after(60) == []
    fall_behind(4)
    assert alarms_after(30) == [] and len(alarms_after(120)) == 1


def test_a_difference_that_is_left_alarms_once(sync, project, alarms_after):
    settings = "SET 'verify.interval' = '1 s'; SET 'verify.budget' = '100%'; SET 'verify.repair' = 'false';"
    project.write("shop", settings + copy_of("a"))
    sync.once()
    project.target.execute("DELETE FROM a WHERE id = 1")
    wait_until(lambda: not sync.attempt() and sync.statuses[0].audit.difference)
    ((trouble, message),) = alarms_after(0)
    assert trouble == "different" and "id = 1" in message
    assert alarms_after(30) == []
