"""`slots`: the replication slots that syncs keep on a PostgreSQL source."""

from typing import cast

from sync_project.cli.formats import Format, print_result
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.source.cleanup import drop_slot, list_slots
from sync_project.console import Console, Done, Table
from sync_project.model.errors import SyncError
from sync_project.planning import Project


def manage_slots(project: Project, name: str, drop: str | None) -> None:
    with Console(project).scope() as scope:
        catalog = scope.catalog(name)
        if catalog.type != "postgres":
            raise SyncError(
                f"The {catalog.type} catalog `{catalog.name}` has no replication slots.",
                "Name a postgres catalog.",
            )
        side = scope.connect(catalog).configuration
    server = (catalog.name, cast(PostgresOptions, side.options), side.secrets)
    if drop is not None:
        drop_slot(*server, drop)
        print_result(Done(f"Dropped the slot {drop}."), Format.TABLE)
        return
    rows = [
        (slot.name, slot.database, slot.active, slot.retained_bytes, ", ".join(slot.tables))
        for slot in list_slots(*server)
    ]
    print_result(Table(("slot", "database", "active", "retained bytes", "tables"), rows), Format.TABLE)
