import pytest

from sync_project.connectors.common import watchdog
from sync_project_tests.contract.sinks import SINKS
from sync_project_tests.operations.scripts import AnySync


@pytest.fixture
def sink(request, monkeypatch):
    monkeypatch.setattr(SINKS[request.param], "live", None, raising=False)  # these tests break things
    with SINKS[request.param](request) as sink:
        yield sink


@pytest.fixture
def script(tmp_path, mariadb_source, sink):
    """Makes a script of one project, by its name."""
    return lambda name: AnySync(tmp_path, mariadb_source, sink, name)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(watchdog, "_LOOK_SECONDS", 0.05)
