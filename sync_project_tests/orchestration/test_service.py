"""The whole of `sync-project up`. Starting it is slow, so one test tells one long story."""

import json
import os
import signal
import sqlite3
import subprocess
import urllib.request
import zlib
from contextlib import closing, suppress

import pytest

from harness.servers import CDC_PASSWORD, HOST, free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import LITERAL_PASSWORD

PATIENCE = 150
REPOSITORY = {"repositoryLocationName": "sync_project", "repositoryName": "__repository__"}
RESOURCES = """query ($repository: RepositorySelector!) {
  allTopLevelResourceDetailsOrError(repositorySelector: $repository) { ... on ResourceDetailsList {
    results { name configuredValues { key value } configFields { name defaultValueAsJson } }
} } }"""
LAUNCH = """mutation ($selector: JobOrPipelineSelector!) { launchRun(executionParams: {selector: $selector}) {
  ... on LaunchRunSuccess { run { id } } ... on Error { message }
} }"""


class Ui:
    def __init__(self, port):
        self.url = f"http://{HOST}:{port}/graphql"

    def query(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)["data"]

    def assets(self):
        return [
            node["assetKey"]["path"]
            for node in self.query("{ assetNodes { assetKey { path } } }")["assetNodes"]
        ]

    def runs(self, job=None):
        answer = self.query("{ runsOrError { ... on Runs { results { id status jobName } } } }")
        runs = answer["runsOrError"]["results"]
        return {run["id"]: run["status"] for run in runs if job in (None, run["jobName"])}

    def materialize(self, asset):
        selector = {**REPOSITORY, "jobName": "__ASSET_JOB", "assetSelection": [{"path": asset}]}
        run = self.query(LAUNCH, selector=selector)["launchRun"]["run"]["id"]
        wait_until(lambda: self.runs()[run] in ("SUCCESS", "FAILURE"), PATIENCE)
        return self.runs()[run]


def processes():
    """The parent of each live process."""
    lines = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, lines) if state[0] != "Z"}


def family(pid):
    parents, members = processes(), [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def stored(folder):
    """All that is on disk, with Dagster's compressed snapshots unpacked."""
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(folder / "dagster/history/runs.db")) as database:
        contents += [
            zlib.decompress(body) for (body,) in database.execute("SELECT snapshot_body FROM snapshots")
        ]
    return b"".join(contents).decode(errors="replace")


@pytest.mark.timeout(600)
@pytest.mark.long
def test_up_keeps_a_project_current_through_new_tables_clicks_and_a_crash(project):
    project.create_tables("a")
    project.write("shop")
    port = free_port()
    ui, table = Ui(port), ["dst", project.target.name]

    with project.started("up", "--port", str(port)) as up:
        wait_until(lambda: f"http://{HOST}:{port}" in up.said() and project.ids("a"), PATIENCE)
        assert "already running" in project.run("up", "--port", str(free_port())).stderr

        project.write("bad", "CREATE TABEL")
        project.create_tables("b")
        wait_until(
            lambda: [*table, "b"] in ui.assets() and ["broken_scripts", "bad"] in ui.assets(), PATIENCE
        )

        def following():
            project.source.execute("UPDATE a SET body = LEFT(RAND(), 9)")  # so that the run is never idle
            return [run for run, status in ui.runs("follow_shop").items() if status == "STARTED"]

        (crashed,) = wait_until(following, PATIENCE)
        assert ui.materialize([*table, "b"]) == "SUCCESS"
        assert project.ids("b") == [1, 2]
        assert following() == [crashed]
        shown = json.dumps(ui.query(RESOURCES, repository=REPOSITORY))

        members = family(up.pid)
        for number in (signal.SIGSTOP, signal.SIGKILL):  # none may live to report another's death
            for member in members:
                with suppress(ProcessLookupError):
                    os.kill(member, number)
        shown += up.said()

    project.source.execute("INSERT INTO a VALUES (3, 'three')")
    with project.started("up", "--port", str(port)) as up:
        wait_until(lambda: f"http://{HOST}:{port}" in up.said() and project.ids("a") == [1, 2, 3], PATIENCE)
        wait_until(lambda: following() and ui.runs()[crashed] == "FAILURE", PATIENCE)
        members = family(up.pid)
        up.terminate()
        assert up.wait(60) == 0
        assert len(members) > 5 and not processes().keys() & members
        shown += up.said()

    for text in (shown, stored(project.root / ".sync")):
        assert "SYNC_SECRET_SRC" in text
        assert CDC_PASSWORD not in text and LITERAL_PASSWORD not in text
