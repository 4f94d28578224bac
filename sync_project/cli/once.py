"""Runs that end when their goal is met."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sync_project.cli.output import complain
from sync_project.cli.progress import reporters
from sync_project.cli.signals import catching_signals
from sync_project.cli.worker import Worker
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal
from sync_project.model.errors import SyncError
from sync_project.planning import Project


def run_once(project: Project, scripts: Sequence[Path]) -> int:
    """Bring every sync up to date, and return the exit code."""
    plans = readable_plans(project, scripts)
    return run_goals([(plan, Goal()) for plan in plans]) or int(len(plans) < len(scripts))


def try_each(project: Project, scripts: Sequence[Path], passes: Callable[[SyncPlan], bool]) -> int:
    """Return the exit code, which is 0 if every script is valid and passes."""
    passed = [plan for plan in readable_plans(project, scripts) if passes(plan)]
    return int(len(passed) < len(scripts))


def readable_plans(project: Project, scripts: Sequence[Path]) -> list[SyncPlan]:
    """Returns the plans of the valid scripts, and prints each distinct error once."""
    plans = []
    mistakes = []
    for script in scripts:
        try:
            plans.append(project.plan(script))
        except SyncError as error:
            mistakes.append(str(error))
    for mistake in dict.fromkeys(mistakes):
        complain(mistake)
    return plans


def run_goals(goals: Sequence[tuple[SyncPlan, Goal]]) -> int:
    """Work on all the goals at once, and return the exit code."""
    with catching_signals() as interruption, reporters() as reporter:
        workers = [Worker(plan, goal, reporter(plan.name)) for plan, goal in goals]
        for worker in workers:
            worker.start()
        while running := [worker for worker in workers if worker.is_alive()]:
            if interruption.signal:
                for worker in running:
                    worker.stop.set()
            running[0].join(0.1)
    if all(worker.succeeded for worker in workers):
        return 0
    return 128 + interruption.signal if interruption.signal else 1
