from contextlib import closing

import pytest

from harness.servers import CDC_PASSWORD, CDC_USER
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.mysql.source.source import MySqlSource
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import Doubted, SnapshotNeeded
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup


def connect(source, user=CDC_USER, options=None):
    """The connector, with no engine around it."""
    address = {"hostname": "127.0.0.1", "port": source.server.port, "default-database": source.name}
    options = MySqlOptions.model_validate(
        {**address, "username": user, "password": CDC_PASSWORD, **(options or {})}
    )
    return MySqlSource("src", options, ())


class LogProbe:
    """Keeps a place in the log for some tables, from now on."""

    def __init__(self, connected, source, *names):
        self._schemas = {(table := TableName(source.name, n)): connected.describe(table) for n in names}
        self._position = connected.start_position(Startup())

    def read_on(self, connected):
        """With a new reader. Returns the tables that need a copy, and those that are doubted."""
        position, found = connected.locate(self._position), []
        cursors = [Cursor(table.name, table, schema, position) for table, schema in self._schemas.items()]
        with closing(connected.reader()) as reader:
            for batch in reader.reread(cursors).batches(lambda: 60, 1 << 20):
                found += batch.events
                self._position = batch.position
        return [sorted(e.task for e in found if isinstance(e, kind)) for kind in (SnapshotNeeded, Doubted)]


@pytest.fixture
def connected(source):
    with closing(connect(source)) as connected:
        yield connected
