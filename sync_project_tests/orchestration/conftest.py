import os
import socket
from unittest import mock

import dagster as dg
import pytest

from harness.servers import HOST
from sync_project.orchestration.loading import load_definitions
from sync_project.planning import Project
from sync_project_tests.cli.scratch import ScratchProject


@pytest.fixture
def project(tmp_path, mariadb_source, target):
    return ScratchProject(tmp_path / "project", mariadb_source, target)


@pytest.fixture
def load(project):
    def load():
        definitions = load_definitions(Project(project.root))
        dg.Definitions.validate_loadable(definitions)
        return definitions

    with mock.patch.dict(os.environ):  # loading exports the project's secrets
        yield load


@pytest.fixture
def instance():
    # Capturing a step's output starts processes that only SIGINT ends, and a background shell ignores that.
    no_logs = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    with dg.instance_for_test({"compute_logs": no_logs}) as instance:
        yield instance


@pytest.fixture
def silent_port():
    """A server that takes connections and never says a word."""
    with socket.create_server((HOST, 0)) as server:
        yield server.getsockname()[1]
