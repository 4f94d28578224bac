"""Stages, which are tables beside the synced ones."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from sync_project.connectors.starrocks.clauses import Clauses, read_clauses
from sync_project.connectors.starrocks.names import stage_name
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.database import Database
from sync_project.connectors.starrocks.sink.writing import as_load, originals, send
from sync_project.connectors.starrocks.tables import completed, wanted_columns
from sync_project.model.destination import Destination
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.types import Kind

_GATHERED_BYTES = 32 << 20


def create(database: Database, stage: Destination) -> None:
    name, options = stage_name(stage.snapshot_id), TableOptions.read(stage.options)
    if database.inspect(name):
        check_zone(database, stage)
        return
    clauses, layout = read_clauses(options.clauses), stage.layout
    if stage.scope:  # it never becomes the table, and may lack columns that the clauses name
        clauses, layout = Clauses(), replace(layout, partitioned_by=())
    columns = list(wanted_columns(layout, options.time_zone).values())
    database.create(name, columns, completed(clauses, stage.table, layout))
    database.lease.save_later({("zone", stage.snapshot_id): options.time_zone})


def load(database: Database, stage: Destination, blocks: Iterable[Rows]) -> None:
    existing = database.inspect(stage_name(stage.snapshot_id))
    gathered: list[pa.Table] = []
    records: dict[tuple[str, str], str | None] = {}

    def flush() -> None:
        if gathered:
            load = as_load(stage, existing, pa.concat_tables(gathered))
            send(database, replace(load, options=replace(load.options, two_phase=False)), existing)
            gathered.clear()

    for rows in blocks:
        gathered.append(rows.table)
        records |= originals(stage, rows)
        if sum(table.nbytes for table in gathered) > _GATHERED_BYTES:
            flush()
    flush()
    database.lease.save_apart(records)


def check_zone(database: Database, into: Destination) -> None:
    """Times with no zone cannot be mixed with those of another."""
    if any(column.type.kind is Kind.INSTANT for column in into.schema.columns):
        zone = TableOptions.read(into.options).time_zone
        before = database.records.read("zone", prefix=into.snapshot_id)["zone"].get(into.snapshot_id, zone)
        if before != zone:
            raise TableError(f"its times are in the zone {before}, and 'server-time-zone' is now {zone}")
