"""Events for what no changed row would show: a new table or shard, and new columns."""

import dagster as dg

from sync_project.interfaces.reports import TableStatus
from sync_project.model.status import Phase
from sync_project.orchestration.assets.metadata import table_metadata
from sync_project.orchestration.names import asset_key, is_partition, partition_key
from sync_project.orchestration.recorder import Recorder

_COLUMNS = "dagster/column_schema"


def report_if_new(instance: dg.DagsterInstance, recorder: Recorder, status: TableStatus) -> None:
    """Comes before the materialization of a copy."""
    if _last_materialization(instance, status) is None and not status.note.startswith("Copied again"):
        what = "shard" if is_partition(status.mapping) else "table"
        recorder.observed(status, f"New {what}, copied from {'.'.join(status.mapping.source_label)}.")


def report_new_columns(instance: dg.DagsterInstance, recorder: Recorder, status: TableStatus) -> None:
    """The Overview prefers the columns of the last materialization to those of the definition."""
    if status.phase is Phase.FOLLOWING and status.schema and not status.mapping.shard:
        last = _last_materialization(instance, status)
        if (
            last
            and (shown := last.metadata.get(_COLUMNS))
            and shown.value != table_metadata(status)[_COLUMNS]
        ):
            recorder.materialized(status)


def _last_materialization(
    instance: dg.DagsterInstance, status: TableStatus
) -> dg.AssetMaterialization | None:
    partitions = [partition_key(status.mapping)] if is_partition(status.mapping) else None
    wanted = dg.AssetRecordsFilter(asset_key(status.mapping.label), asset_partitions=partitions)
    records = instance.fetch_materializations(wanted, limit=1).records
    return records[0].asset_materialization if records else None
