"""The state in `_sync`, where no two statements commit together."""

from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.postgres.client import RefusedError
from sync_project.connectors.postgres.sink import state_schema

_OFTEN_UPDATED = ("leases", "checkpoints", "units", "doubts")


def install(session: HologresSession) -> None:
    if state_schema.is_installed(session):
        return
    if session.version is None:
        state_schema.install(session)
        return
    by_row = [f"CALL set_table_property('_sync.{name}', 'orientation', 'row')" for name in _OFTEN_UPDATED]
    with state_schema.installing(session):
        try:
            state_schema.create(session, [*state_schema.TABLES, *by_row])
        except RefusedError:  # another worker may have been quicker
            state_schema.create(session, [*state_schema.TABLES, *by_row])
