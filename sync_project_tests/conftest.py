"""Real servers for the whole session, and fresh databases on them for each test."""

import contextlib
import functools

import pytest

from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, PostgresServer, chosen_flavors
from harness.syncing import Sync


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long_on_mysql") and "mariadb" not in item.callspec.params.values():
            item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session")
def shared_server():
    """Starts each flavour once, when it is first asked for."""
    with contextlib.ExitStack() as running:

        @functools.cache
        def server(flavor):
            gtids = [] if flavor == "mariadb" else ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]
            return running.enter_context(MySqlServer(flavor, *gtids))

        yield server


@pytest.fixture(scope="session")
def mariadb_server(shared_server):
    return shared_server("mariadb")


@pytest.fixture(scope="session", params=chosen_flavors())
def mysql_server(request, shared_server):
    return shared_server(request.param)


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def source(mysql_server):
    with MySqlDatabase(mysql_server) as database:
        yield database


@pytest.fixture
def mariadb_source(mariadb_server):
    with MySqlDatabase(mariadb_server) as database:
        yield database


@pytest.fixture
def target(postgres_server):
    with PostgresDatabase(postgres_server) as database:
        yield database


@pytest.fixture
def sync(tmp_path, source, target):
    return Sync(tmp_path, source, target)


@pytest.fixture
def mariadb_sync(tmp_path, mariadb_source, target):
    """For what does not depend on the flavour of the source."""
    return Sync(tmp_path, mariadb_source, target)
