"""`verify`: compare source and target, and say where they differ."""

from sync_project.cli.output import complain, counted, say, source_name, target_name
from sync_project.cli.progress import reporters
from sync_project.engine.compare.verdicts import Verdict
from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import SyncError
from sync_project.operations.verify.repair import repair_sync
from sync_project.operations.verify.verifier import verify_sync

KEYS_SHOWN = 100


def verify_plan(plan: SyncPlan, *, repair: bool) -> bool:
    failed, mendable = 0, False
    try:
        with reporters() as reporter:
            observer = reporter(plan.name)
            # Each table's repair would print the same notice about waiting for the worker.
            observer.repeats = False
            for verdict in repair_sync(plan, _show, observer) if repair else verify_sync(plan):
                _show(verdict)
                failed += not verdict.passed
                mendable |= bool(verdict.differences) or verdict.behind or verdict.unreadable
    except SyncError as error:
        complain(f"{plan.name}: {error}")
        return False
    if failed:
        remedy = " `sync-project verify --repair` mends what differs." if mendable and not repair else ""
        complain(f"{plan.name}: Not shown to be equal: {counted(failed, 'table')}.{remedy}")
    return not failed


def _show(verdict: Verdict) -> None:
    mapping, named = verdict.mapping, verdict.named
    origin = f" from {source_name(mapping)}" if mapping.settings.shares_table else ""
    more = [f"and {len(named) - KEYS_SHOWN:,} more"] if len(named) > KEYS_SHOWN else []
    say("\n  ".join([f"{target_name(mapping)}{origin}: {verdict}", *map(str, named[:KEYS_SHOWN]), *more]))
