"""Pausing and schedules under Dagster's real daemon, whose schedules go by the minute."""

import json

import pytest

from harness.servers import HOST, free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.test_service import PATIENCE, REPOSITORY, Ui

WATCH = {**REPOSITORY, "sensorName": "watch_live"}
SENSOR = "query ($at: SensorSelector!) { sensorOrError(sensorSelector: $at) { ... on Sensor { sensorState { id } } } }"
STOP = "mutation ($id: String!) { stopSensor(id: $id) { __typename } }"
START = "mutation ($at: SensorSelector!) { startSensor(sensorSelector: $at) { __typename } }"
TERMINATE = "mutation ($run: String!) { terminateRun(runId: $run) { __typename } }"
RUNS = "query ($job: String) { runsOrError(filter: {pipelineName: $job}) { ... on Runs { results { id status } } } }"


@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_paused_sync_rests_while_schedules_fire_and_resumes_without_a_copy(project):
    project.create_tables("a", "b")
    project.write("live", copy_of("a"))
    project.write(
        "timed", "SET 'schedule.cron' = '* * * * *'; SET 'verify.cron' = '* * * * *';" + copy_of("b")
    )
    port = free_port()
    ui = Ui(port)

    def runs(job):
        return {run["id"]: run["status"] for run in ui.query(RUNS, job=job)["runsOrError"]["results"]}

    with project.started("up", "--port", str(port)) as up:
        wait_until(
            lambda: f"http://{HOST}:{port}" in up.said() and project.ids("a") and ui.assets(), PATIENCE
        )
        ui.query(STOP, id=ui.query(SENSOR, at=WATCH)["sensorOrError"]["sensorState"]["id"])
        (run,) = runs("follow_live")
        ui.query(TERMINATE, run=run)
        wait_until(lambda: runs("follow_live") == {run: "CANCELED"}, PATIENCE)

        project.target.execute("UPDATE a SET body = 'not copied again' WHERE id = 1")
        project.source.execute("INSERT INTO a VALUES (3, 'three')")
        project.source.execute("INSERT INTO b VALUES (3, 'three')")
        wait_until(
            lambda: project.ids("b") == [1, 2, 3] and "SUCCESS" in runs("verify_timed").values(), PATIENCE
        )
        (paused,) = json.loads(project.run("status", "live", "--json").stdout)["syncs"]
        assert paused["running"] is False and paused["tables"][0]["lag_seconds"] > 0
        assert project.ids("a") == [1, 2] and len(runs("follow_live")) == 1 and not runs("follow_timed")

        ui.query(START, at=WATCH)
        wait_until(lambda: project.ids("a") == [1, 2, 3], PATIENCE)
        assert project.target.execute("SELECT body FROM a WHERE id = 1") == [("not copied again",)]
