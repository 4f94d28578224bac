import pytest

from sync_project_tests.console.shell import Shell
from sync_project_tests.contract.driving import SinkSync
from sync_project_tests.contract.sinks import HologresSink, StandInSink


class ImitationSink(HologresSink):
    live = None


@pytest.fixture
def sink(request):
    """The imitation, unless a test asks for `plain` PostgreSQL."""
    with {"imitation": ImitationSink, "plain": StandInSink}[getattr(request, "param", "imitation")](
        request
    ) as sink:
        yield sink


@pytest.fixture
def sync(tmp_path, mariadb_source, sink):
    return SinkSync(tmp_path, mariadb_source, sink)


@pytest.fixture
def shell(tmp_path, sync):
    """With the catalog `dst` in use."""
    shell = Shell(tmp_path)
    shell.run(sync.catalog_sql)
    return shell
