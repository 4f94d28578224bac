"""Stores materializations and observations in the history of assets and partitions."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import dagster as dg

from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.interfaces.reports import TableStatus
from sync_project.model.errors import SyncError
from sync_project.operations.status import read_status
from sync_project.orchestration import internals
from sync_project.orchestration.assets.metadata import (
    about_shard,
    inserted_metadata,
    shard_metadata,
    table_metadata,
)
from sync_project.orchestration.assets.partitions import add_partitions
from sync_project.orchestration.checks.results import Restater
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.names import as_markdown, asset_key, is_partition, partition_key

RECOUNT_SECONDS = 60.0


class Recorder:
    """It is not thread-safe. It keeps each shard's row count, since a partition also shows its table's total."""

    def __init__(self, context: dg.OpExecutionContext, plan: SyncPlan) -> None:
        self._context, self._plan = context, plan
        self._rows: dict[Label, dict[TableMapping, int]] = {}
        self._has_partition: set[TableMapping] = set()
        self._knows_every_shard = False
        self._counted_at = -math.inf
        self._last_changes: dict[TableMapping, tuple[float, int]] = {}
        self._restater = Restater(context)
        self._materialized: set[Label] = set()

    def remember(self, statuses: Iterable[TableStatus]) -> None:
        for status in statuses:
            if is_partition(status.mapping):
                self._rows.setdefault(status.mapping.label, {})[status.mapping] = status.rows

    def metadata(self, status: TableStatus) -> dict[str, Any]:
        """The rate of changes is measured from the last materialization, which may be another run's."""
        metadata, mapping = self._figures(status), status.mapping
        last = self._last_changes.get(mapping) or (
            self._stored_changes(mapping, metadata) if status.changes else None
        )
        self._last_changes[mapping] = (now := time.time(), status.changes)
        rate = max(status.changes - last[1], 0) / max(now - last[0], 1) if last else 0.0
        return metadata | {"changes_per_second": round(rate, 3)}

    def _stored_changes(self, mapping: TableMapping, metadata: dict[str, Any]) -> tuple[float, int] | None:
        partitions = [partition_key(mapping)] if is_partition(mapping) else None
        wanted = dg.AssetRecordsFilter(asset_key(mapping.label), asset_partitions=partitions)
        for record in self._context.instance.fetch_materializations(wanted, limit=1).records:
            assert record.asset_materialization
            stored = {name: each.value for name, each in record.asset_materialization.metadata.items()}
            same_sources = stored.get("sources") == metadata.get("sources")
            if same_sources and isinstance(changes := stored.get("changes"), int):
                return record.timestamp, changes
        return None

    def _figures(self, status: TableStatus) -> dict[str, Any]:
        if status.mapping.settings.shares_table:
            return inserted_metadata([status])
        if not status.mapping.shard:
            return table_metadata(status)
        self._count_other_shards()
        total = sum(self._rows[status.mapping.label].values()) if self._knows_every_shard else None
        return shard_metadata(status, total)

    def materialized(self, status: TableStatus) -> None:
        key, partition = asset_key(status.mapping.label), self._partition(status.mapping)
        internals.log_event(
            self._context, dg.AssetMaterialization(key, metadata=self.metadata(status), partition=partition)
        )
        self._materialized.add(status.mapping.label)

    def restate_checks(self, others: Iterable[TableStatus] = ()) -> None:
        """For the tables materialized since the last call, and `others` that the step has reported itself."""
        labels, self._materialized = self._materialized | {each.mapping.label for each in others}, set()
        if labels:
            self._restater.restate(map(asset_key, labels))

    def observed(self, status: TableStatus, event: str) -> None:
        key, partition = asset_key(status.mapping.label), self._partition(status.mapping)
        event = about_shard(status, event)
        metadata = {"event": event, "phase": status.phase.value}
        internals.log_event(self._context, dg.AssetObservation(key, as_markdown(event), metadata, partition))

    def _partition(self, mapping: TableMapping) -> str | None:
        if not is_partition(mapping):
            return None
        if mapping not in self._has_partition:
            self._count_other_shards()
            # All are added in one call, which keeps them in order.
            shards = {mapping, *self._rows.get(mapping.label, ())}
            add_partitions(self._context.instance, shards - self._has_partition)
            self._has_partition |= shards
        return partition_key(mapping)

    def _count_other_shards(self) -> None:
        """A run is told only of shards that it changes, so the row counts of the others are read from the target."""
        if self._knows_every_shard or time.monotonic() - self._counted_at < RECOUNT_SECONDS:
            return
        with suppress(SyncError):
            found = read_status(self._plan)
            known = {mapping for shards in self._rows.values() for mapping in shards}
            self.remember(each for each in found.mappings if each.mapping not in known)
            self._knows_every_shard = not found.problems
        self._counted_at = time.monotonic()
