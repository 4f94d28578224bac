"""Four asset checks for each table, which a sensor evaluates without a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from sync_project.interfaces.plan import TableMapping
from sync_project.model.errors import SyncError
from sync_project.operations.health import read_health
from sync_project.operations.health_report import Check, Finding, SyncHealth
from sync_project.operations.stalls import Stalls
from sync_project.orchestration import internals
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.background import BackgroundPoll
from sync_project.orchestration.checks.results import CheckResults
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.names import as_markdown, asset_key
from sync_project.orchestration.sync import LoadedSync

POLL_SECONDS = 30

_DESCRIPTIONS = {
    Check.LAG: "No change has waited for more than five minutes, or for that long after its scheduled run.",
    Check.ALTERED_VALUES: "The target holds every value as the source has it.",
    Check.NOT_PARKED: "No fault has stopped the table.",
    Check.RETENTION: "At least half of the binlog's retention is left for the checkpoint.",
}

Keys = Mapping[dg.AssetCheckKey, tuple[Label, Check]]


def health_definitions(sync: LoadedSync, graph: Graph) -> dg.Definitions:
    labels = graph.checked_by(sync)
    if not labels:
        return dg.Definitions()
    syncs = list({each.name: each for own in labels.values() for each in own}.values())
    resources = {name for each in syncs for name in each.required_resources}
    assets = {label: asset_key(label) for label in labels}
    keys = {
        dg.AssetCheckKey(assets[label], check.value): (label, check) for label in labels for check in Check
    }
    specs = [
        dg.AssetCheckSpec(key.name, asset=key.asset_key, description=_DESCRIPTIONS[check])
        for key, (_, check) in keys.items()
    ]

    def check_now(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        try:
            healths = [read_health(each.plan(context.resources)) for each in syncs]
        except SyncError as error:
            raise dg.Failure(str(error)) from None
        for key, finding in _findings({key: keys[key] for key in context.selected_asset_check_keys}, healths):
            yield dg.AssetCheckResult(**_outcome(key, finding))

    poll, stalls, results = BackgroundPoll[list[SyncHealth]](), Stalls(), CheckResults()

    @dg.sensor(
        name=f"health_of_{sync.identifier}",
        description="Evaluates the health checks of each table, and stores those whose outcome has changed.",
        minimum_interval_seconds=POLL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=resources,
    )
    def look(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        try:
            plans = [each.plan(context.resources) for each in syncs]
            healths = poll.ask(lambda: [read_health(plan, stalls) for plan in plans])
        except SyncError as error:
            return dg.SkipReason(str(error))
        if healths is None:
            return dg.SkipReason("Waiting for the databases to answer.")
        found = [dg.AssetCheckEvaluation(**_outcome(*each)) for each in _findings(keys, healths)]
        stored, failing = results.store(context.instance, found), sum(not each.passed for each in found)
        return dg.SkipReason(f"{failing:,} of {len(found):,} checks fail. Results stored: {stored:,}.")

    step = internals.check_step(f"check_health_of_{sync.identifier}", specs, resources, check_now)
    return dg.Definitions(asset_checks=[step], sensors=[look])


def _findings(keys: Keys, healths: Sequence[SyncHealth]) -> Iterator[tuple[dg.AssetCheckKey, Finding]]:
    findings: dict[tuple[Label, Check], list[tuple[TableMapping, Finding]]] = defaultdict(list)
    for each in (each for health in healths for each in health.mappings):
        for finding in each.findings:
            findings[each.status.mapping.label, finding.check].append((each.status.mapping, finding))
    seen = {each.status.mapping.label for health in healths for each in health.mappings}
    problem = next((problem for health in healths for problem in health.problems), None)
    for key, (label, check) in keys.items():
        if own := findings.get((label, check)):
            yield key, _worst(check, own)
        elif problem and check is Check.LAG and label not in seen:
            yield key, Finding(check, False, f"The lag is unknown. {problem}")


def _worst(check: Check, own: Sequence[tuple[TableMapping, Finding]]) -> Finding:
    """A table with several sources gets the result of the worst one."""
    sign = 1 if check is Check.RETENTION else -1
    mapping, worst = min(
        own, key=lambda each: (each[1].passed, sign * next(iter(each[1].figures.values()), 0))
    )
    if len(own) == 1 or worst.passed:
        return worst
    failing = sum(not finding.passed for _, finding in own)
    message = (
        f"{failing:,} of {len(own):,} source tables fail. {'.'.join(mapping.source_label)}: {worst.message}"
    )
    return Finding(check, False, message, worst.figures)


def _outcome(key: dg.AssetCheckKey, finding: Finding) -> dict[str, Any]:
    """Returns the arguments of a run's result, which are also those of a sensor's evaluation."""
    severe = finding.check is Check.NOT_PARKED
    return {
        "asset_key": key.asset_key,
        "check_name": key.name,
        "passed": finding.passed,
        "metadata": dict(finding.figures),
        "severity": dg.AssetCheckSeverity.ERROR if severe else dg.AssetCheckSeverity.WARN,
        "description": as_markdown(finding.message),
    }
