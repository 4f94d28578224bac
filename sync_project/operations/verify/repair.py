"""Verifies a sync, has what differs repaired, and verifies that again."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from sync_project.engine.repair.rows import Repair
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.interfaces.reports import Goal, Observer, Selection
from sync_project.operations.verify.verdicts import Verdict
from sync_project.operations.verify.verifier import verify_sync

_MOST_KEYS, _MOST_KEY_BYTES = 2000, 300_000  # a request is one value in the target, and the sync waits for it


def repair_sync(
    plan: SyncPlan,
    found: Callable[[Verdict], None],
    observer: Observer,
    wanted: Callable[[TableMapping], bool] = lambda mapping: True,
    holder: str = "",
) -> Iterator[Verdict]:
    """The final verdicts. `found` hears of each that leads to a repair."""
    stop, failed = threading.Event(), []

    def run(goal: Goal) -> None:
        run_sync(plan, replace(goal, holder=holder), observer, stop)

    run(Goal())  # or pending changes could hide differences
    for verdict in verify_sync(plan, wanted, run):
        if verdict.passed:
            yield verdict
        else:
            found(verdict)
            failed.append(verdict)
    for verdict in failed:
        for goal in _repair_goals(verdict):
            run(goal)
    mappings, whole = (
        {verdict.mapping for verdict in failed},
        {each.mapping.label for each in failed if each.orphan_rows},
    )
    if failed:
        again = verify_sync(plan, lambda mapping: mapping in mappings or mapping.label in whole, run)
        yield from (verdict for verdict in again if verdict.mapping in mappings or not verdict.passed)


def _repair_goals(verdict: Verdict) -> Iterator[Goal]:
    only = frozenset({Selection.of(verdict.mapping)})
    keys = verdict.source_keys
    if verdict.unreadable or (verdict.differences and (keys is None or verdict.unexamined)):
        yield Goal(only=only, repair=Repair(verdict.task, orphan_rows=verdict.orphan_rows).dump())
    elif verdict.differences and keys is not None:
        step = max(1, min(_MOST_KEYS, _MOST_KEY_BYTES * keys.num_rows // keys.nbytes))
        for start in range(0, keys.num_rows, step):
            yield Goal(only=only, repair=Repair(verdict.task, keys.slice(start, step)).dump())
    elif not verdict.passed:
        yield Goal(only=only)
