"""Keeps table DDL from misleading a sync.

A sync notices that its table or column is gone, and copies again. It cannot notice that another has taken
the name, and would go on as if that one held its rows.
"""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from sync_project.console.connection import Connection
from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import TableState
from sync_project.interfaces.sink import Sink
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project.model.status import Phase


def synced_state(connection: Connection, database: str, table: TableName) -> TableState | None:
    """Returns the table's stored state, if a sync keeps the table current."""
    with closing(_target(connection, database)) as target:
        stored = StateStore(target).load([table])
    state = stored.tables.get(table)
    active = any(task.phase is not Phase.RETIRED for task in stored.tasks.values())
    return state if state and state.layout and active else None


def require_unsynced_column(state: TableState | None, name: str) -> None:
    if state and state.layout and state.layout.find(name):
        raise SyncError(
            f"The sync `{state.sync}` fills a column `{name}`, and would take this one to hold its values.",
            "Choose another name, or run `sync-project resync` on the table to get that column back.",
        )


@contextmanager
def taking_name(connection: Connection, database: str, table: TableName) -> Iterator[None]:
    """Deletes the state of an earlier table of this name, so that its sync does not trust the new table."""
    with closing(_target(connection, database)) as target:
        state = StateStore(target).load([table]).tables.get(table)
        if state and state.layout:
            leased = target.lease.acquire(f"ddl {uuid.uuid4().hex}", "sync-project sql")
            if not leased or target.lease.claim([table]):
                raise SyncError(
                    f"The sync `{state.sync}` is running, and would take this table to hold the rows that it "
                    f"wrote to {table}.",
                    "Stop the sync, run this statement, and start the sync again.",
                )
            if connection.client.describe(database, table):
                raise SyncError(f"The sync `{state.sync}` has just made {table} again.", "Drop it first.")
            with target.transaction():
                StateStore(target).delete_tasks(list(StateStore(target).load([table]).tasks))
                StateStore(target).save_tables([replace(state, layout=None)])
        yield


def _target(connection: Connection, database: str) -> Sink:
    role = connection.catalog.connector.target
    assert role is not None
    return role.connect(
        connection.catalog.name, connection.options, database, connection.configuration.secrets
    )
