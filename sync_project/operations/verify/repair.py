"""Verifies a sync, has what differs repaired, and verifies that again."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from sync_project.engine.compare.repair import repairs_for
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.interfaces.reports import Goal, Observer, Selection
from sync_project.operations.verify.verifier import verify_sync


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
        run_sync(plan, replace(goal, holder=holder, settles=False), observer, stop)

    run(Goal())  # or pending changes could hide differences
    for verdict in verify_sync(plan, wanted, run):
        if verdict.passed:
            yield verdict
        else:
            found(verdict)
            failed.append(verdict)
    for verdict in failed:
        for repair in [each.dump() for each in repairs_for(verdict)] or [""]:
            run(Goal(only=frozenset({Selection.of(verdict.mapping)}), repair=repair))
    mappings, whole = (
        {verdict.mapping for verdict in failed},
        {each.mapping.label for each in failed if each.orphan_rows},
    )
    if failed:
        again = verify_sync(plan, lambda mapping: mapping in mappings or mapping.label in whole, run)
        yield from (verdict for verdict in again if verdict.mapping in mappings or not verdict.passed)
