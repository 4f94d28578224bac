"""Source tables as external assets, and synced tables as assets that can be materialized."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import dagster as dg

from sync_project.interfaces.reports import Selection
from sync_project.model.status import Phase
from sync_project.orchestration.assets.descriptions import (
    source_description,
    source_shape,
    table_description,
    table_shape,
)
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.assets.metadata import inserted_metadata, lineage_metadata
from sync_project.orchestration.assets.partitions import partitions_name
from sync_project.orchestration.catching_up import RefreshConfig, caught_up, is_current
from sync_project.orchestration.discovery import KnownTable
from sync_project.orchestration.names import (
    asset_key,
    identifiers,
    partition_key,
    shard_name,
    slot,
)
from sync_project.orchestration.runs import fail_for_parked
from sync_project.orchestration.sync import LoadedSync

Results = Iterator[dg.MaterializeResult[None]]

_NO_SHARD = "Shard {}: No source table feeds this partition any more."


def source_specs(graph: Graph) -> list[dg.AssetSpec]:
    """Returns one spec for each source or dimension table that no sync writes.

    All the shards of a logical table are one asset.
    """
    read = [
        each for table in graph.tables.values() for each in table.upstreams if each.key not in graph.tables
    ]
    sources = {each.key: each for each in sorted(read, key=lambda each: each.schema is not None)}
    groups = identifiers({source.catalog for source in sources.values()})
    return [
        dg.AssetSpec(
            asset_key(key),
            description=source_description(source),
            group_name=f"{groups[source.catalog]}_source",
            kinds={source.kind} if source.kind else None,
            metadata=source_shape(source),
        )
        for key, source in sources.items()
    ]


def synced_assets(sync: LoadedSync, graph: Graph) -> list[dg.AssetsDefinition]:
    """The plain tables share a step. A step has one set of partitions, so each logical table has its own."""
    plain = [table for table in sync.tables if not table.logical and table.label not in graph.shared]
    logical = [_logical_asset(sync, table, graph) for table in sync.tables if table.logical]
    return [_plain_assets(sync, plain, graph), *logical] if plain else logical


def shared_asset(table: KnownTable, graph: Graph) -> dg.AssetsDefinition:
    """A table that several scripts fill has a step of its own, which brings each of them up to date."""
    key, syncs = asset_key(table.label), graph.shared[table.label]

    @dg.multi_asset(
        name=f"catch_up_{slot(key)}",
        outs={slot(key): _asset_out(syncs[0], table, graph)},
        ins=_ins(map(asset_key, graph.parents[table.label])),
        required_resource_keys={name for sync in syncs for name in sync.required_resources},
    )
    def catch_up_syncs(context: dg.AssetExecutionContext, config: RefreshConfig) -> Results:
        op_context, only = context.op_execution_context, frozenset({Selection(table.label)})
        statuses = []
        for sync in syncs:
            with caught_up(op_context, sync, config, only) as (own, _):
                statuses += own
        fail_for_parked(op_context, statuses)
        if current := list(filter(is_current, statuses)):
            yield dg.MaterializeResult(asset_key=key, metadata=inserted_metadata(current))
        else:
            _report_missing(context, [".".join(table.label)], fails=True)

    return catch_up_syncs


def _plain_assets(sync: LoadedSync, tables: Sequence[KnownTable], graph: Graph) -> dg.AssetsDefinition:
    by_key = {asset_key(table.label): table for table in tables}
    parents = {key: set(map(asset_key, graph.parents[table.label])) for key, table in by_key.items()}

    @dg.multi_asset(
        name=f"catch_up_{sync.identifier}",
        outs={slot(key): _asset_out(sync, table, graph) for key, table in by_key.items()},
        ins=_ins({parent for own in parents.values() for parent in own} - by_key.keys()),
        internal_asset_deps={slot(key): own for key, own in parents.items()},
        can_subset=True,
        required_resource_keys=sync.required_resources,
    )
    def catch_up_tables(context: dg.AssetExecutionContext, config: RefreshConfig) -> Results:
        selected = {by_key[key].label for key in context.selected_asset_keys}
        only = frozenset(map(Selection, selected)) if len(selected) < len(sync.tables) else None
        op_context = context.op_execution_context
        with caught_up(op_context, sync, config, only) as (statuses, recorder):
            current = list(filter(is_current, statuses))
            results, inserted = {}, defaultdict(list)
            for status in current:
                mapping = status.mapping
                if mapping.label in selected and mapping.settings.shares_table:
                    inserted[mapping.label].append(status)
                elif mapping.label in selected and not mapping.shard:
                    results[mapping.label] = recorder.metadata(status)
                else:  # The table is newer than these definitions.
                    recorder.materialized(status)
            parked = {each.mapping.label for each in statuses if each.phase is Phase.PARKED}
            results |= {
                label: recorder.metadata(own[0]) if len(own) == 1 else inserted_metadata(own)
                for label, own in inserted.items()
                if label not in parked
            }
            for label in graph.in_order(results):
                yield dg.MaterializeResult(asset_key=asset_key(label), metadata=results[label])
        fail_for_parked(op_context, statuses)
        if gone := sorted(".".join(label) for label in selected - {each.mapping.label for each in current}):
            # A missing table fails the run only if it was selected by name, or if no table is left.
            _report_missing(context, gone, fails=len(selected) < len(tables) or not current)

    return catch_up_tables


def _logical_asset(sync: LoadedSync, table: KnownTable, graph: Graph) -> dg.AssetsDefinition:
    key, name = asset_key(table.label), partitions_name(table.label)

    @dg.multi_asset(
        name=f"catch_up_{sync.identifier}_{slot(key)}",
        outs={slot(key): _asset_out(sync, table, graph)},
        ins=_ins(map(asset_key, graph.parents[table.label])),
        partitions_def=dg.DynamicPartitionsDefinition(name=name),
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=sync.required_resources,
    )
    def catch_up_shards(context: dg.AssetExecutionContext, config: RefreshConfig) -> Results:
        chosen = context.has_partition_key or context.has_partition_key_range
        selected = set(context.partition_keys) if chosen else set()
        only = {Selection(table.label, shard_name(each)) for each in selected} or {Selection(table.label)}
        op_context = context.op_execution_context
        with caught_up(op_context, sync, config, frozenset(only)) as (statuses, recorder):
            # The engine gives `a.b`.`c` and `a`.`b.c` the same shard name, so filter again by key.
            shards = {partition_key(status.mapping): status for status in statuses}
            shards = {each: status for each, status in shards.items() if each in selected or not chosen}
            current = {each: status for each, status in shards.items() if is_current(status)}
            # Dagster applies a result to all the run's partitions, and to none if the run has none.
            if chosen and current and all(status.phase is not Phase.PARKED for status in shards.values()):
                for each in selected:
                    metadata = (
                        recorder.metadata(shards[each])
                        if each in shards
                        else {"note": _NO_SHARD.format(shard_name(each))}
                    )
                    context.add_asset_metadata(metadata, key, each)
                yield dg.MaterializeResult(asset_key=key)
            else:
                for status in current.values():
                    recorder.materialized(status)
        fail_for_parked(op_context, shards.values())
        if (gone := sorted(selected - current.keys())) or not current:
            _report_missing(context, gone or [".".join(table.label)], fails=not current)

    return catch_up_shards


def _report_missing(context: dg.AssetExecutionContext, names: Sequence[str], *, fails: bool) -> None:
    message = f"No source table feeds {', '.join(names)} any more."
    if fails:
        raise dg.Failure(message)
    context.log.warning(message)


def _ins(keys: Iterable[dg.AssetKey]) -> dict[str, dg.AssetIn]:
    return {slot(key): dg.AssetIn(key, dagster_type=dg.Nothing) for key in sorted(keys)}


def _asset_out(sync: LoadedSync, table: KnownTable, graph: Graph) -> dg.AssetOut:
    parents = graph.parents[table.label]
    lineage = lineage_metadata(each for each in table.lineage if each[1] in parents)
    return dg.AssetOut(
        key=asset_key(table.label),
        dagster_type=dg.Nothing,
        is_required=False,
        description=table_description(table, sync.script.name),
        kinds={table.kind} if table.kind else None,
        group_name=sync.identifier,
        metadata=table_shape(table) | lineage,
    )
