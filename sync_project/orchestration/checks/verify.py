"""The asset check that compares a table with its source, and the job that runs it for a whole sync."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from sync_project.engine.compare.verdicts import Difference, Mismatch, Verdict
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.model.errors import SyncError
from sync_project.operations.health import read_health
from sync_project.operations.health_report import Check
from sync_project.operations.verify.repair import repair_sync
from sync_project.operations.verify.verifier import verify_sync
from sync_project.orchestration import internals
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.assets.partitions import partitions_name
from sync_project.orchestration.checks.outcomes import VERIFIED_AT, outcomes, repeated
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.history import MaterializationLog
from sync_project.orchestration.names import as_markdown, asset_key, is_partition, partition_key
from sync_project.orchestration.runs import working
from sync_project.orchestration.sync import LoadedSync

CHECK = Check.EQUALS_SOURCE.value
KEYS_SHOWN = 100
FAILING_SHARDS = "failing_shards"


class VerifyConfig(dg.Config):
    repair: bool = False
    """Catch up, and mend the rows that differ."""


def verify_definitions(sync: LoadedSync, graph: Graph) -> dg.Definitions:
    writers = graph.checked_by(sync)
    keys = {table.label: dg.AssetCheckKey(asset_key(table.label), CHECK) for table in sync.tables}
    syncs = list({each.name: each for own in writers.values() for each in own}.values())

    def verify(context: dg.AssetCheckExecutionContext, config: VerifyConfig) -> Iterator[dg.AssetCheckResult]:
        """A table that the run materializes gets the result of the rolling comparison. The others are read."""
        selected, made = (
            context.selected_asset_check_keys,
            internals.assets_of_run(context.op_execution_context),
        )
        chosen = {label for label in writers if keys[label] in selected}
        unread = {label for label in chosen if keys[label].asset_key in made and not config.repair}
        yield from recall(context, unread)
        yield from compare(context.op_execution_context, chosen - unread, repair=config.repair)

    def writers_of(labels: set[Label]) -> list[LoadedSync]:
        return [each for each in syncs if any(each in writers[label] for label in labels)]

    def recall(context: dg.AssetCheckExecutionContext, chosen: set[Label]) -> Iterator[dg.AssetCheckResult]:
        try:
            healths = [read_health(each.plan(context.resources)) for each in writers_of(chosen)]
        except SyncError as error:
            raise dg.Failure(str(error)) from None
        own = {keys[label]: (label, Check.EQUALS_SOURCE) for label in sorted(chosen)}
        return (dg.AssetCheckResult(**each) for each in outcomes(context.instance, own, healths))

    def compare(
        context: dg.OpExecutionContext, chosen: set[Label], *, repair: bool
    ) -> Iterator[dg.AssetCheckResult]:
        partitioned = context.has_partition_key or context.has_partition_key_range
        shards = set(context.partition_keys) if partitioned else set()
        verdicts: dict[Label, list[Verdict]] = defaultdict(list)
        outage = ""

        def wanted(mapping: TableMapping) -> bool:
            return mapping.label in chosen and (
                not (shards and is_partition(mapping)) or partition_key(mapping) in shards
            )

        for each in writers_of(chosen):
            with working(context, each):
                try:
                    for verdict in _verdicts(context, each.plan(context.resources), wanted, repair=repair):
                        verdicts[verdict.mapping.label].append(verdict)
                except SyncError as error:
                    outage = str(error)
        sources = Counter(mapping.label for each in syncs for mapping in each.cache.loaded.mappings)
        stored = internals.latest_check_results(context.instance, [keys[label] for label in chosen])
        earlier = internals.last_evaluations(context.instance, stored)
        for label in sorted(chosen):
            # The definitions know only one shard of each shape, so the partitions tell how many there are.
            partitions = set(context.instance.get_dynamic_partitions(partitions_name(label)))
            whole = not (shards and graph.tables[label].logical) or shards >= partitions
            due = max(sources[label], len(partitions)) if whole else len(shards)
            own, old = verdicts[label], earlier.get(keys[label])
            result = _result(keys[label], own, outage if len(own) < due else "", whole=whole)
            yield result if whole or old is None or old.passed else _with_other_shards(result, shards, old)

    description = (
        "The target holds the source's rows, value for value. "
        f"To mend rows that differ, set `repair: true` in the launchpad of {sync.verify_job}."
    )
    specs = [
        dg.AssetCheckSpec(CHECK, asset=keys[label].asset_key, description=description) for label in writers
    ]
    resources = {name for each in syncs for name in each.required_resources}
    job = dg.define_asset_job(
        sync.verify_job,
        dg.AssetSelection.checks(*keys.values()),
        description="Compares every table with its source.",
    )
    checks = [internals.check_step(f"compare_{sync.identifier}", specs, resources, verify)] if writers else []
    return dg.Definitions(asset_checks=checks, jobs=[job])


def _verdicts(
    context: dg.OpExecutionContext, plan: SyncPlan, wanted: Callable[[TableMapping], bool], *, repair: bool
) -> Iterator[Verdict]:
    def log(verdict: Verdict) -> None:
        context.log.info("%s", f"{'.'.join(verdict.mapping.source_label)}: {verdict}")

    history = MaterializationLog(context, plan)
    with history.recording():
        for verdict in (
            repair_sync(plan, log, history, wanted, context.run_id) if repair else verify_sync(plan, wanted)
        ):
            if not verdict.passed:
                log(verdict)
            yield verdict


def _result(
    key: dg.AssetCheckKey, verdicts: Sequence[Verdict], outage: str, *, whole: bool
) -> dg.AssetCheckResult:
    failed = [verdict for verdict in verdicts if not verdict.passed]
    counts = Counter(each.kind for verdict in verdicts for each in verdict.differences)
    named = [(verdict, each) for verdict in failed for each in verdict.named[:KEYS_SHOWN]][:KEYS_SHOWN]
    metadata: dict[str, Any] = {
        "rows": sum(verdict.rows for verdict in verdicts),
        **{f"{kind}_rows": counts[kind] for kind in Mismatch},
        "pending_rows": sum(verdict.pending_count for verdict in verdicts),
    }
    if named:
        metadata["keys"] = dg.MetadataValue.table([_key_record(*each) for each in named])
    if shards := [partition_key(verdict.mapping) for verdict in failed if is_partition(verdict.mapping)]:
        metadata[FAILING_SHARDS] = dg.MetadataValue.json(shards)
    passed = bool(verdicts) and not failed and not outage
    if whole or not passed:  # Some equal shards must not hide what is known about the others.
        metadata[VERIFIED_AT] = dg.MetadataValue.timestamp(time.time())
    undecided = bool(failed) and all(verdict.undecided for verdict in failed) and not outage
    return dg.AssetCheckResult(
        passed=passed,
        severity=dg.AssetCheckSeverity.WARN if undecided else dg.AssetCheckSeverity.ERROR,
        asset_key=key.asset_key,
        check_name=key.name,
        metadata=metadata,
        description=as_markdown(f"Not all was compared. {outage}" if outage else _summary(verdicts, failed)),
    )


def _with_other_shards(
    result: dg.AssetCheckResult, compared: set[str], failure: dg.AssetCheckEvaluation
) -> dg.AssetCheckResult:
    """A comparison of some shards ends an earlier failure only if they are all the shards that failed."""
    before = _failing_shards(failure.metadata)
    others, kept = before - compared, repeated(failure)
    if not others and (before or not result.passed):
        return result
    if others:
        names = as_markdown(", ".join(sorted(others)[:KEYS_SHOWN]))
        kept["description"] = f"Failed earlier, and not compared now: {names}. {result.description}"
        failing = dg.MetadataValue.json(sorted(others | _failing_shards(result.metadata)))
        kept["metadata"] = {**(failure if result.passed else result).metadata, FAILING_SHARDS: failing}
    return dg.AssetCheckResult(asset_key=result.asset_key, check_name=result.check_name, **kept)


def _failing_shards(metadata: Mapping[str, Any]) -> set[str]:
    return set(metadata[FAILING_SHARDS].value) if FAILING_SHARDS in metadata else set()


def _key_record(verdict: Verdict, row: Difference) -> dg.TableRecord:
    source, columns = ".".join(verdict.mapping.source_label), ", ".join(row.columns)
    return dg.TableRecord({"source": source, "row": row.kind.value, "key": row.key, "columns": columns})


def _summary(verdicts: Sequence[Verdict], failed: Sequence[Verdict]) -> str:
    if not verdicts:
        return "Not compared. The script no longer has this table."
    if len(verdicts) == 1:
        shard = verdicts[0].mapping.partition
        return f"Shard {shard}: {verdicts[0]}" if shard else str(verdicts[0])
    if failed:
        first = f"{'.'.join(failed[0].mapping.source_label)}: {failed[0]}"
        return f"{len(failed):,} of {len(verdicts):,} source tables fail. {first}"
    skipped = sum(bool(verdict.skipped) for verdict in verdicts)
    return f"Equal to {len(verdicts) - skipped:,} source tables." + (
        f" Left out: {skipped:,}." if skipped else ""
    )
