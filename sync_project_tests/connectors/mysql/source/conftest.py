from contextlib import closing

import pytest

from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.mysql.source.source import MySqlSource
from sync_project_tests.support.servers import CDC_PASSWORD, CDC_USER


def connect(source):
    """The connector, with no engine around it."""
    address = {"hostname": "127.0.0.1", "port": source.server.port, "default-database": source.name}
    options = MySqlOptions.model_validate({**address, "username": CDC_USER, "password": CDC_PASSWORD})
    return MySqlSource("src", options, ())


@pytest.fixture
def connected(source):
    with closing(connect(source)) as connected:
        yield connected
