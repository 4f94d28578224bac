"""Verifies a sync, has what differs repaired, and verifies that again."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from sync_project.engine.run import run_sync
from sync_project.engine.verifying.mending import repair_goals
from sync_project.engine.verifying.run import verify_sync
from sync_project.model.plan import Feed, SyncPlan
from sync_project.model.reports import Goal, Observer
from sync_project.model.verdicts import Verdict


def repair_sync(
    plan: SyncPlan,
    found: Callable[[Verdict], None],
    observer: Observer,
    wanted: Callable[[Feed], bool] = lambda feed: True,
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
        for goal in repair_goals(verdict):
            run(goal)
    feeds, whole = {verdict.feed for verdict in failed}, {each.feed.label for each in failed if each.strays}
    if failed:
        again = verify_sync(plan, lambda feed: feed in feeds or feed.label in whole, run)
        yield from (verdict for verdict in again if verdict.feed in feeds or not verdict.passed)
