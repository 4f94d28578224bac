"""Turns the findings about source tables into one check result for each asset."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import dagster as dg

from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import TableStatus
from sync_project.model.status import Phase
from sync_project.operations.equality import MENDED_ROWS, all_equal
from sync_project.operations.health_report import Check, Finding, SyncHealth
from sync_project.orchestration import internals
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.names import as_markdown

VERIFIED_AT = "verified_at"  # Only the result of a run that has read every row has this metadata.
_COPIED_SINCE = "It was copied again after this check failed. Execute the check to compare the new copy."
_FRESH_SECONDS, _RESULTS_LOOKED_AT = 300, 30

Keys = Mapping[dg.AssetCheckKey, tuple[Label, Check]]


def outcomes(instance: dg.DagsterInstance, keys: Keys, healths: Sequence[SyncHealth]) -> list[dict[str, Any]]:
    """Returns the arguments of a run's results, which are also those of a sensor's evaluations.

    Where a run has read every row since the rolling comparison did, its result is given again.
    """
    findings = _findings(keys, healths)
    dated = [key for key, (_, check) in keys.items() if check is Check.EQUALS_SOURCE]
    covered = _covered_at(healths)
    results = {key: _arguments(finding) for key, finding in findings.items()}
    for key, old in _last_verifications(instance, dated, findings.keys()):
        verified = _verified_at(old)
        if key in findings:
            if verified > findings[key].as_of:
                results[key] = repeated(old)
        elif not old.passed and verified < covered.get(keys[key][0], 0):
            results[key] = _arguments(Finding(Check.EQUALS_SOURCE, False, _COPIED_SINCE))
        else:
            results[key] = repeated(old)
    return [{"asset_key": key.asset_key, "check_name": key.name} | each for key, each in results.items()]


def repeated(earlier: dg.AssetCheckEvaluation) -> dict[str, Any]:
    return {name: getattr(earlier, name) for name in ("passed", "metadata", "severity", "description")}


def _last_verifications(
    instance: dg.DagsterInstance,
    keys: Sequence[dg.AssetCheckKey],
    with_findings: Collection[dg.AssetCheckKey],
) -> Iterator[tuple[dg.AssetCheckKey, dg.AssetCheckEvaluation]]:
    """A result that was restated just as a run began or ended may have been stored over that run's own."""
    stored = internals.latest_check_results(instance, keys)
    for key, last in internals.last_evaluations(instance, stored).items():
        recent = [last] if last else []
        is_fresh = time.time() - stored[key].created_at < _FRESH_SECONDS
        if last and is_fresh and (_verified_at(last) or key in with_findings):
            recent = internals.recent_evaluations(instance, key, _RESULTS_LOOKED_AT)
        of_runs = (each for each in recent if MENDED_ROWS not in each.metadata)
        if verifications := list(takewhile(_verified_at, of_runs)):
            yield key, max(verifications, key=_verified_at)


def _verified_at(result: dg.AssetCheckEvaluation) -> float:
    value = result.metadata.get(VERIFIED_AT)
    return value.value if isinstance(value, dg.TimestampMetadataValue) else 0


def _covered_at(healths: Sequence[SyncHealth]) -> dict[Label, float]:
    """Returns for each table the time since which all of its rows were compared or copied."""
    times = defaultdict(list)
    for status in (each.status for health in healths for each in health.mappings):
        if status.phase is not Phase.RETIRED:
            times[status.mapping.label].append(status.audit.covered_at * (status.phase is Phase.FOLLOWING))
    return {label: min(own) for label, own in times.items()}


def _findings(keys: Keys, healths: Sequence[SyncHealth]) -> dict[dg.AssetCheckKey, Finding]:
    findings: dict[tuple[Label, Check], list[tuple[TableMapping, Finding]]] = defaultdict(list)
    statuses: dict[Label, list[TableStatus]] = defaultdict(list)
    for each in (each for health in healths for each in health.mappings):
        statuses[each.status.mapping.label].append(each.status)
        for finding in each.findings:
            findings[each.status.mapping.label, finding.check].append((each.status.mapping, finding))
    problem = next((problem for health in healths for problem in health.problems), None)
    complete = all(health.complete for health in healths)

    def result(label: Label, check: Check) -> Finding | None:
        own = findings[label, check]
        if check is Check.EQUALS_SOURCE and all(finding.passed for _, finding in own):
            return all_equal(statuses[label], [finding for _, finding in own]) if complete else None
        if own:
            return _worst(check, own, len(statuses[label]))
        if problem and check is Check.LAG and not statuses[label]:
            return Finding(check, False, f"The lag is unknown. {problem}")
        return None

    return {key: found for key, (label, check) in keys.items() if (found := result(label, check))}


def _worst(check: Check, own: Sequence[tuple[TableMapping, Finding]], sources: int) -> Finding:
    """A table with several sources gets the result of the worst one."""
    sign = 1 if check is Check.RETENTION else -1

    def rank(found: Finding) -> tuple[float, ...]:
        return found.passed, not found.severe, -found.as_of, sign * next(iter(found.figures.values()), 0)

    mapping, worst = min(own, key=lambda each: rank(each[1]))
    if sources == 1 or worst.passed:
        return worst
    failing, source = sum(not finding.passed for _, finding in own), ".".join(mapping.source_label)
    return replace(worst, message=f"{failing:,} of {sources:,} source tables fail. {source}: {worst.message}")


def _arguments(finding: Finding) -> dict[str, Any]:
    return {
        "passed": finding.passed,
        "metadata": {
            name: dg.MetadataValue.timestamp(float(value)) if name.endswith("_at") else value
            for name, value in finding.figures.items()
        },
        "severity": dg.AssetCheckSeverity.ERROR if finding.severe else dg.AssetCheckSeverity.WARN,
        "description": as_markdown(finding.message),
    }
