"""Stores check results from outside a run. Dagster never deletes them, so as few as possible are stored.

The UI hides a result once its asset is materialized again, unless both belong to one run. A following run
materializes every minute, so results are filed under that run where they can be. A run has room for one
result of each check.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import dagster as dg

from sync_project.orchestration import internals

STORED_AT_A_TIME = 200  # Storing one result takes about 10 ms.
HOUR = 3600.0
REPEATS_AN_HOUR = 4  # An outdated result, or a hidden one that passes, is stored again at most this often.


class _Check(NamedTuple):
    """A new result, the last stored one, and the asset's last materialization."""

    new: dg.AssetCheckEvaluation
    stored: internals.StoredCheck | None
    made: dg.EventLogEntry | None

    @property
    def is_hidden(self) -> bool:
        _, stored, made = self
        return bool(stored and made and stored.run_id != made.run_id and stored.created_at <= made.timestamp)

    @property
    def is_outdated(self) -> bool:
        """Whether the stored result is about another comparison of the rows than the new one."""
        old = self.stored and self.stored.evaluation
        return old is not None and old.metadata.get("compared_at") != self.new.metadata.get("compared_at")


class CheckResults:
    def __init__(self) -> None:
        self._filed_under: dict[dg.AssetCheckKey, str] = {}
        self._repeated_at: defaultdict[dg.AssetCheckKey, list[float]] = defaultdict(list)

    def store(self, instance: dg.DagsterInstance, found: Sequence[dg.AssetCheckEvaluation]) -> int:
        """Stores changed outcomes and failures first, and returns the count. The rest wait for the next call."""
        keys = [each.asset_check_key for each in found]
        results = internals.latest_check_results(instance, keys)
        materializations = internals.latest_materializations(instance, {key.asset_key for key in keys})
        run_of = cache(instance.get_run_by_id)
        due = []
        for each in found:
            check = _Check(each, results.get(each.asset_check_key), materializations.get(each.asset_key))
            if (rank := self._rank(check, run_of)) is not None:
                due.append(((rank, each.passed), check))
        due.sort(key=lambda entry: entry[0])
        for _, check in due[:STORED_AT_A_TIME]:
            each, _, made = check
            if check.is_outdated or (each.passed and check.is_hidden):
                self._repeated_at[each.asset_check_key].append(time.time())
            run = run_of(made.run_id) if made else None
            if run and self._has_room(run, check):
                self._filed_under[each.asset_check_key] = run.run_id
                internals.report_check_in_run(instance, run, each)
            else:
                instance.report_runless_asset_event(each)
        return min(len(due), STORED_AT_A_TIME)

    def _rank(self, check: _Check, run_of: Callable[[str], dg.DagsterRun | None]) -> int | None:
        """Returns 0 for a changed outcome, 1 for one to store again, and None if the stored one is enough."""
        new, result, _ = check
        if result and result.status == "PLANNED":
            run = run_of(result.run_id)
            return 0 if run is None or run.is_finished else None
        if result is None or (result.status == "SUCCEEDED") != new.passed:
            return 0
        if not new.passed and result.evaluation and result.evaluation.severity != new.severity:
            return 0
        if not new.passed and (check.is_hidden or time.time() - (result.evaluated_at or 0) > HOUR):
            return 1  # The message and figures of a failure change over time.
        if not (check.is_hidden or check.is_outdated):
            return None
        times = self._repeated_at[new.asset_check_key]
        times[:] = [at for at in times if time.time() - at < HOUR]
        return 1 if len(times) < REPEATS_AN_HOUR else None

    def _has_room(self, run: dg.DagsterRun, check: _Check) -> bool:
        new, result, _ = check
        if result and result.run_id == run.run_id:
            # The new result would replace the stored one, and a failure must stay in the history.
            return not (run.is_finished or new.passed)
        unused = self._filed_under.get(new.asset_check_key) != run.run_id
        return unused and (result is None or check.is_hidden)
