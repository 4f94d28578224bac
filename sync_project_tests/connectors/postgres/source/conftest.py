import pytest

from harness.databases import PostgresDatabase
from harness.servers import PostgresServer
from sync_project_tests.connectors.postgres.source.reading import Reading


@pytest.fixture(scope="package")
def logical_server():
    with PostgresServer(
        "wal_level=logical", "fsync=off", "wal_writer_delay=10ms", "autovacuum=off"
    ) as server:
        yield server


@pytest.fixture
def stream(tmp_path, logical_server):
    """Source and target share the server, so the sync's own writes are in the log that it reads."""
    with PostgresDatabase(logical_server) as source, PostgresDatabase(logical_server) as target:
        yield Reading(tmp_path, source, target, binlog="true")


@pytest.fixture
def batch(tmp_path, target):
    with PostgresDatabase(target.server) as source:
        yield Reading(tmp_path, source, target)
