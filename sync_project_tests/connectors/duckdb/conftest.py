import pytest

from sync_project_tests.connectors.duckdb.adapter import DuckDbSink
from sync_project_tests.contract.driving import SinkSync


@pytest.fixture
def sync(request, tmp_path, mariadb_source):
    return SinkSync(tmp_path, mariadb_source, DuckDbSink(request))
