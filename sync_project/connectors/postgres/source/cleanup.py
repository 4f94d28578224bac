"""Finds and drops the slots that syncs have made. A slot holds on to the log until it is dropped."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass

from sync_project.connectors.postgres.client import Address
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.slot import PREFIX, Slot
from sync_project.model.errors import SyncError


@dataclass(frozen=True)
class SlotInfo:
    name: str
    database: str
    active: bool
    retained_bytes: int
    tables: tuple[str, ...]


def list_slots(catalog: str, options: PostgresOptions, secrets: Collection[str]) -> list[SlotInfo]:
    """Those of every database of the server that the user may connect to."""
    with closing(SourceSession(Address(catalog, options, options.dbname, secrets))) as session:
        rows = session.rows(
            """SELECT slot_name, database, active, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint
               FROM pg_replication_slots
               WHERE starts_with(slot_name, $1) AND NOT temporary AND has_database_privilege(datoid, 'CONNECT')
               ORDER BY slot_name""",
            [PREFIX],
        )
    found = []
    for name, database, active, retained in rows:
        with closing(SourceSession(Address(catalog, options, database, secrets))) as session:
            tables = tuple(map(str, sorted(Slot(session, name).publication.tables())))
        found.append(SlotInfo(name, database, active, retained, tables))
    return found


def drop_slot(catalog: str, options: PostgresOptions, secrets: Collection[str], name: str) -> None:
    slot = next((each for each in list_slots(catalog, options, secrets) if each.name == name), None)
    if slot is None:
        raise SyncError(
            f"No sync has a slot named {name} in catalog {catalog}.",
            f"`sync-project slots {catalog}` lists them.",
        )
    if slot.active:
        raise SyncError(f"The slot {name} is being read.", "Stop its sync first.")
    with closing(SourceSession(Address(catalog, options, slot.database, secrets))) as session:
        Slot(session, name).drop()
