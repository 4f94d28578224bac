"""Four asset checks for each table. A sensor evaluates them without a run, and reports the rolling comparison."""

from collections.abc import Iterator

import dagster as dg

from sync_project.model.errors import SyncError
from sync_project.operations.health import read_health
from sync_project.operations.health_report import Check, SyncHealth
from sync_project.operations.stalls import Stalls
from sync_project.orchestration import internals
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.background import BackgroundPoll
from sync_project.orchestration.checks.outcomes import outcomes
from sync_project.orchestration.checks.results import store_results
from sync_project.orchestration.names import asset_key
from sync_project.orchestration.sync import LoadedSync

POLL_SECONDS = 30

_DESCRIPTIONS = {
    Check.LAG: "No change has waited for more than five minutes, or for that long after its scheduled run.",
    Check.ALTERED_VALUES: "The target holds every value as the source has it.",
    Check.NOT_PARKED: "No fault has stopped the table.",
    Check.RETENTION: "At least half of the binlog's retention is left for the checkpoint.",
}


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
        if check in _DESCRIPTIONS
    ]

    def check_now(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        try:
            healths = [read_health(each.plan(context.resources)) for each in syncs]
        except SyncError as error:
            raise dg.Failure(str(error)) from None
        selected = {key: keys[key] for key in context.selected_asset_check_keys}
        yield from (dg.AssetCheckResult(**each) for each in outcomes(context.instance, selected, healths))

    poll, stalls = BackgroundPoll[list[SyncHealth]](), Stalls()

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
        found = [dg.AssetCheckEvaluation(**each) for each in outcomes(context.instance, keys, healths)]
        stored, failing = store_results(context.instance, keys, found), sum(not each.passed for each in found)
        return dg.SkipReason(f"{failing:,} of {len(found):,} checks fail. Results stored: {stored:,}.")

    step = internals.check_step(f"check_health_of_{sync.identifier}", specs, resources, check_now)
    return dg.Definitions(asset_checks=[step], sensors=[look])
