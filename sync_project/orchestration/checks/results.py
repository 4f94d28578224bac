"""Stores check results that no check step has made.

To Dagster a result is about one materialization, or about those of its own run, and the UI hides it after any
other. So a run that materializes a table restates the table's results, and the sensor restates what is left.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

import dagster as dg

from sync_project.operations.health_report import Check
from sync_project.orchestration import internals

STORED_AT_A_TIME = 200  # Storing one result takes about 10 ms.
REFRESH_SECONDS = 300.0


def store_results(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetCheckKey], found: Sequence[dg.AssetCheckEvaluation]
) -> int:
    """Stores what is news, then what is hidden, failures first. Returns the count. The rest wait for the next call."""
    stored, new = (
        internals.latest_check_results(instance, keys),
        {each.asset_check_key: each for each in found},
    )
    busy = _awaited(instance, stored)
    news = {key: each for key, each in new.items() if key not in busy and _is_news(each, stored.get(key))}
    hidden = [new.get(each.asset_check_key, each) for each in _hidden(instance, set(keys) - news.keys())]
    due = sorted([*news.values(), *hidden], key=lambda each: (each.asset_check_key not in news, each.passed))
    for each in due[:STORED_AT_A_TIME]:
        instance.report_runless_asset_event(internals.about_latest_materialization(instance, each))
    return min(len(due), STORED_AT_A_TIME)


class Restater:
    """Keeps the results of the tables that one run materializes in view."""

    def __init__(self, context: dg.OpExecutionContext) -> None:
        self._context = context
        self._in_run: set[dg.AssetCheckKey] = set()

    def restate(self, assets: Iterable[dg.AssetKey]) -> None:
        """A result in the run lasts until another is stored. A run has room for only one of each check."""
        instance = self._context.instance
        keys = [dg.AssetCheckKey(asset, check.value) for asset in assets for check in Check]
        for each in _hidden(instance, keys):
            result = internals.about_latest_materialization(instance, each)
            if each.asset_check_key in self._in_run:
                instance.report_runless_asset_event(result)
            else:
                self._in_run.add(each.asset_check_key)
                internals.report_check_in_run(instance, self._context.run, result)


def _hidden(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetCheckKey]
) -> list[dg.AssetCheckEvaluation]:
    """Returns the last results that the UI does not show, unless a run is about to make new ones."""
    stored = internals.latest_check_results(instance, keys)
    made = internals.latest_materializations(instance, {key.asset_key for key in stored})
    busy = _awaited(instance, stored)
    hidden = {
        key: each
        for key, each in stored.items()
        if not (key in busy or each.is_about(made.get(key.asset_key)))
    }
    return list(filter(None, internals.last_evaluations(instance, hidden).values()))


def _awaited(
    instance: dg.DagsterInstance, stored: Mapping[dg.AssetCheckKey, internals.StoredCheck]
) -> set[dg.AssetCheckKey]:
    """Returns the checks that an unfinished run has planned."""
    planned = {key: each.run_id for key, each in stored.items() if each.evaluation is None}
    busy = {id for id in set(planned.values()) if (run := instance.get_run_by_id(id)) and not run.is_finished}
    return {key for key, id in planned.items() if id in busy}


def _is_news(new: dg.AssetCheckEvaluation, stored: internals.StoredCheck | None) -> bool:
    old = stored and stored.evaluation
    if stored is None or old is None or old.passed != new.passed:
        return True
    if old.metadata.get("compared_at") != new.metadata.get("compared_at"):
        return True
    if new.passed:
        return False
    is_stale = time.time() - (stored.evaluated_at or 0) > REFRESH_SECONDS
    # A message that quotes a measurement may change at every look. Any other change is a new cause.
    is_measured = bool(new.metadata) and new.metadata.keys() == old.metadata.keys()
    return old.severity != new.severity or (
        old.description != new.description and (is_stale or not is_measured)
    )
