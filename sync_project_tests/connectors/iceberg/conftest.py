import pytest

from sync_project_tests.connectors.iceberg.adapter import IcebergSink
from sync_project_tests.contract.driving import SinkSync


@pytest.fixture
def sync(request, tmp_path, mariadb_source):
    with IcebergSink(request) as sink:
        yield SinkSync(tmp_path, mariadb_source, sink)
