import dagster as dg
import pytest

from harness.waiting import wait_until
from sync_project.orchestration import internals, loading, runs
from sync_project.orchestration.sensors import lingering
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import key, specs, tick

Status = dg.DagsterRunStatus


@pytest.fixture
def shop(project):
    project.create_tables("a")
    project.write("shop")


def decide(definitions, instance, sensor="watch_shop"):
    """`run`, or the reason to skip."""

    def answer():
        result = tick(definitions, instance, sensor)
        decision = "run" if result.run_requests else result.skip_message
        return not decision.startswith("Waiting") and decision

    return wait_until(answer)


def add_run(definitions, instance, status):
    run = instance.create_run_for_job(definitions.resolve_job_def("follow_shop"), status=status)
    instance.add_run_tags(run.run_id, {"renews": "the update time"})
    return run


def test_the_sensor_starts_a_run_only_when_the_source_is_ahead(shop, project, load, instance):
    definitions = load()
    assert decide(definitions, instance) == "run"
    assert project.run("run", "--once").returncode == 0
    assert decide(definitions, instance) == "The target is up to date."
    project.source.execute("INSERT INTO a VALUES (3, 'three')")
    assert decide(definitions, instance) == "run"


@pytest.mark.parametrize("news", ["a change", "the end of a run", "a change while paused"])
def test_under_up_one_tick_waits_for_news(shop, project, load, instance, monkeypatch, news):
    definitions = load()
    assert project.run("run", "--once").returncode == 0
    assert decide(definitions, instance) == "The target is up to date."
    run = add_run(definitions, instance, Status.STARTED) if news == "the end of a run" else None
    until = lingering.Lingering._until

    def once_waiting(self, has_come):
        if run and not instance.get_run_by_id(run.run_id).is_finished:
            instance.report_run_canceled(run)
        else:
            project.source.execute("INSERT INTO a VALUES (3, 'three')")
        return until(self, has_come)

    monkeypatch.setenv("SYNC_PROJECT_UP", "1")
    monkeypatch.setattr(lingering, "TICK_SECONDS", 60)
    monkeypatch.setattr(lingering.Lingering, "_until", once_waiting)
    monkeypatch.setattr(internals, "sensor_threads", lambda _: 4)
    monkeypatch.setattr(internals, "is_stopped", lambda *_: "paused" in news)
    assert decide(definitions, instance) == ("The target is up to date." if "paused" in news else "run")


def test_helper_runs_are_started_while_a_copy_has_chunks_for_them(project, load, instance):
    project.source.execute(
        "CREATE TABLE a (id INT PRIMARY KEY) SELECT seq AS id FROM seq_1_to_9000; ANALYZE TABLE a"
    )
    slowly = "SET 'scan.snapshot.rows-per-second' = '50'; SET 'scan.incremental.snapshot.chunk.size' = '50';"
    project.write("shop", f"SET 'parallelism.default' = '3'; {slowly} {copy_of('a')}")
    definitions = load()

    def requested():
        return [each.job_name for each in tick(definitions, instance, "watch_shop").run_requests]

    assert wait_until(requested) == ["follow_shop"]
    with project.started("run") as process:
        wait_until(lambda: requested() == ["help_shop"] * 2)
        run = instance.create_run_for_job(definitions.resolve_job_def("help_shop"), status=Status.STARTED)
        assert wait_until(requested) == ["help_shop"]
        instance.create_run_for_job(definitions.resolve_job_def(run.job_name), status=Status.STARTED)
        assert f"process {process.pid}" in decide(definitions, instance)


def test_a_worker_outside_dagster_holds_the_sensor_back(shop, project, load, instance):
    definitions = load()
    with project.started("run") as process:
        wait_until(lambda: project.ids("a"))
        assert f"process {process.pid}" in decide(definitions, instance)


@pytest.mark.parametrize(
    ("status", "working_on", "alive", "dead"),
    [(Status.STARTING, "", 120, 601), (Status.STARTED, "", 120, 601), (Status.STARTED, "shop", 10, 46)],
    ids=["importing for the run", "importing for a step", "working"],
)
def test_a_silent_run_stops_blocking_and_is_marked_failed(
    shop, load, instance, monkeypatch, status, working_on, alive, dead
):
    definitions = load()
    run = add_run(definitions, instance, status)
    instance.add_run_tags(run.run_id, {runs.WORKING_TAG: working_on})
    monkeypatch.setattr(runs, "_silence", lambda record: alive)
    assert run.run_id in decide(definitions, instance)
    assert instance.get_run_by_id(run.run_id).status is status
    monkeypatch.setattr(runs, "_silence", lambda record: dead)
    assert decide(definitions, instance) == "run"
    assert instance.get_run_by_id(run.run_id).status is Status.FAILURE


def test_a_run_left_from_before_a_restart_blocks_for_two_heartbeats_only(shop, load, instance, monkeypatch):
    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 0)
    add_run(load(), instance, Status.STARTED)
    assert decide(load(), instance) == "run"


def test_repeated_failures_are_tried_again_after_a_pause(shop, load, instance, monkeypatch):
    definitions = load()
    add_run(definitions, instance, Status.FAILURE)
    assert decide(definitions, instance) == "run"
    for _ in range(3):
        add_run(definitions, instance, Status.FAILURE)
    assert decide(definitions, instance).startswith("The last runs failed.")
    monkeypatch.setattr(runs, "FIRST_PAUSE_SECONDS", 0)
    assert decide(definitions, instance) == "run"


def test_a_wrong_password_gets_a_run_so_that_it_is_seen(shop, project, load, instance):
    (project.root / ".env").write_text("SYNC_SECRET_SRC=wrong\n")
    assert decide(load(), instance) == "run"


def test_the_tick_of_a_scheduled_sync_names_a_wrong_password(shop, project, load, instance):
    project.write("shop", "SET 'schedule.cron' = '@daily';" + copy_of("a"))
    (project.root / ".env").write_text("SYNC_SECRET_SRC=wrong\n")
    reason = decide(load(), instance)
    assert "runs on its schedule" in reason and "Access denied" in reason


def test_a_tick_does_not_wait_for_a_silent_server(project, load, instance, silent_port, monkeypatch):
    monkeypatch.setattr(loading, "DISCOVERY_SECONDS", 0.2)
    project.create_tables("a", "b")
    project.write("silent", copy_of("b"), source_port=silent_port)
    project.write("shop", copy_of("a"))
    definitions = load()
    assert tick(definitions, instance, "watch_silent").skip_message.startswith("Waiting")
    assert decide(definitions, instance) == "run"


def test_a_new_table_refreshes_the_cache_and_calls_for_a_reload(shop, project, load, instance):
    definitions = load()

    def out_of_date(definitions):
        return "out of date" in tick(definitions, instance, "reload_definitions").skip_message

    assert not out_of_date(definitions)
    project.create_tables("b")
    wait_until(lambda: decide(definitions, instance) and out_of_date(definitions))
    reloaded = load()
    assert key(project, "b") in specs(reloaded)
    assert not out_of_date(reloaded)
