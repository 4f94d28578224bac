"""`remove`: forget a sync on its servers."""

import sys
from pathlib import Path

import typer

from sync_project.cli.output import counted, say
from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import SyncError
from sync_project.operations.remove import remove_sync
from sync_project.planning import Project


def remove(project: Project, script: Path, *, confirmed: bool) -> None:
    plan, paths = project.plan(script), project.scripts()
    others = [_other_plan(project, path) for path in paths if not path.samefile(script)]
    if not confirmed:
        _confirm(plan)
    removal = remove_sync(plan, others)
    removed = counted(removal.tasks, "source table")
    say(f"{plan.name}: Removed the state of {removed}. The target tables stay.")
    for sync, tasks in sorted(removal.left.items()):
        say(f"{plan.name}: Left the state of {counted(tasks, 'source table')} to the sync {sync}.")
    if removal.problems:
        raise SyncError(
            f"A replication slot may be left. {' '.join(problem.cause for problem in removal.problems)}",
            "Run this command again when the source can be reached and nothing reads the slot.",
        )
    if len(others) < len(paths):
        say(f"Delete {script}, or it will start again as a new sync.")


def _other_plan(project: Project, path: Path) -> SyncPlan:
    try:
        return project.plan(path)
    except SyncError as error:
        raise SyncError(
            f"Nothing was removed, since {path.name} cannot be read and may write the same tables. {error}"
        ) from None


def _confirm(plan: SyncPlan) -> None:
    if not sys.stdin.isatty():
        raise SyncError(f"Removing the sync {plan.name} cannot be undone.", "Add --yes to confirm it.")
    places = ", ".join(f"{target.catalog}.{target.database}" for target in plan.targets)
    typer.confirm(
        f"Forget the sync {plan.name} in {places}? Its tables stay, but it cannot be resumed.", abort=True
    )
