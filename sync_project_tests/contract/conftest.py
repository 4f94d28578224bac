import pytest

from sync_project_tests.contract.driving import SinkSync
from sync_project_tests.contract.sinks import INSERT_ONLY, SINKS


def pytest_generate_tests(metafunc):
    """A test runs on each sink that has the abilities which `driving.needs` names for it."""
    needed = getattr(metafunc.function, "needs", set())
    able = [
        name for name, sink in SINKS.items() if needed <= sink.can and (needed or name not in INSERT_ONLY)
    ]
    topics = {*needed, metafunc.module.__name__.rpartition(".test_")[2]}
    slow = [name for name in able if topics & getattr(SINKS[name], "slow", set())]
    cases = [pytest.param(name, marks=[pytest.mark.long] * (name in slow)) for name in able]
    metafunc.parametrize("sink", cases, indirect=True)


@pytest.fixture
def sink(request):
    with SINKS[request.param](request) as sink:
        yield sink


@pytest.fixture
def sync(tmp_path, mariadb_source, sink):
    return SinkSync(tmp_path, mariadb_source, sink)
