"""`sync-project up` as a child process, and the few GraphQL calls that the demo makes to it."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

from harness.servers import HOST
from harness.waiting import wait_until

LOCATION = "sync_project"

_JOBS = """{ workspaceOrError { ... on Workspace { locationEntries { locationOrLoadError {
  ... on RepositoryLocation { repositories { name jobs { name } } }
  ... on PythonError { message }
} } } } }"""
_LAUNCH = """mutation ($selector: JobOrPipelineSelector!) {
  launchRun(executionParams: {selector: $selector}) {
    __typename ... on LaunchRunSuccess { run { id } } ... on Error { message }
} }"""
_RUNS = """query ($filter: RunsFilter) {
  runsOrError(filter: $filter) { ... on Runs { results { id status } } }
}"""
_PARTITIONS = """query ($path: [String!]!) { assetNodeOrError(assetKey: {path: $path}) { ... on AssetNode {
  latestMaterializationByPartition { partition metadataEntries { label ... on IntMetadataEntry { intValue } } }
} } }"""
_LATEST = """query ($path: [String!]!) { assetNodeOrError(assetKey: {path: $path}) { ... on AssetNode {
  assetMaterializations(limit: 1) { metadataEntries { label ... on FloatMetadataEntry { floatValue } } }
} } }"""


class DemoError(Exception):
    pass


class DagsterService:
    def __init__(self, project, port):
        self.project = project
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self._log = project / "up.log"
        # A proxy set in the environment cannot reach this machine's loopback.
        self._http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self):
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            raise DemoError(f"Port {self.port} is not free. Choose another: make up PORT=3001") from error
        # The user's own Dagster instance must not receive the demo's runs.
        inherited = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [Path(sys.executable).with_name("sync-project"), "up", "--port", str(self.port)],
                env={**inherited, "SYNC_PROJECT_DIR": str(self.project)},
                cwd=self.project,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def __exit__(self, _, error, __):
        self._process.send_signal(signal.SIGTERM)
        try:
            self._process.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        if isinstance(error, Exception):
            tail = self._log.read_text(errors="replace").splitlines()[-60:]
            print("The end of Dagster's log:", *tail, sep="\n", file=sys.stderr)

    def ensure_running(self):
        if self._process.poll() is not None:
            raise DemoError(f"`sync-project up` ended with exit code {self._process.returncode}.")

    def run_job(self, job):
        """Do what the Materialize button does, and wait for the run to succeed."""
        repository = wait_until(lambda: self._repository_of(job), timeout=180)
        selector = {"repositoryLocationName": LOCATION, "repositoryName": repository, "jobName": job}
        launch = self._query(_LAUNCH, selector=selector)["launchRun"]
        if "run" not in launch:
            raise DemoError(f"Dagster did not launch {job}: {launch}")
        run_id = launch["run"]["id"]
        ended = {"runIds": [run_id], "statuses": ["SUCCESS", "FAILURE", "CANCELED"]}
        (run,) = wait_until(lambda: self._runs(ended), timeout=180)
        if run["status"] != "SUCCESS":
            raise DemoError(f"The run of {job} ended with {run['status']}.")
        return run_id

    def latest_run_of_sensor(self, sensor):
        runs = self._runs({"tags": [{"key": "dagster/sensor_name", "value": sensor}]})
        return runs[0]["id"] if runs else None

    def partition_rows(self, asset):
        """The row count in the latest materialization of each partition."""
        latest = self._query(_PARTITIONS, path=asset)["assetNodeOrError"]["latestMaterializationByPartition"]
        return {
            materialization["partition"]: entry["intValue"]
            for materialization in filter(None, latest)
            for entry in materialization["metadataEntries"]
            if entry["label"] == "dagster/partition_row_count"
        }

    def latest_figure(self, asset, label):
        """A number in the metadata of the latest materialization, if there is one."""
        latest = self._query(_LATEST, path=asset)["assetNodeOrError"]["assetMaterializations"]
        entries = (entry for materialization in latest for entry in materialization["metadataEntries"])
        return next((entry["floatValue"] for entry in entries if entry["label"] == label), None)

    def _runs(self, criteria):
        return self._query(_RUNS, filter=criteria)["runsOrError"]["results"]

    def _repository_of(self, job):
        try:
            entries = self._query(_JOBS)["workspaceOrError"]["locationEntries"]
        except OSError:  # The webserver is not listening yet.
            return None
        for location in filter(None, (entry["locationOrLoadError"] for entry in entries)):
            if "message" in location:
                raise DemoError(f"Dagster could not load the project: {location['message']}")
            for repository in location["repositories"]:
                if {"name": job} in repository["jobs"]:
                    return repository["name"]
        return None

    def _query(self, query, **variables):
        self.ensure_running()
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with self._http.open(request, timeout=60) as response:
            answer = json.load(response)
        if answer.get("errors"):
            raise DemoError(f"Dagster refused a query: {answer['errors']}")
        return answer["data"]
