"""Takes away all that one sync keeps on its servers, but for the target tables."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from sync_project.engine.runtime.requests import RequestQueue
from sync_project.engine.state.store import StateStore
from sync_project.engine.tasks.ids import lease_id, lease_order
from sync_project.engine.tasks.stages import makers, named_tasks, needed_stages, possible_users, sweep_stages
from sync_project.interfaces.plan import DatabaseEndpoint, SyncPlan, TargetEndpoint
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import RememberingSource
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName


@dataclass
class Removal:
    """`left` counts the tasks that stay, by the sync that has them now. `problems` are those of sources."""

    tasks: int = 0
    left: dict[str, int] = field(default_factory=dict)
    problems: list[SyncError] = field(default_factory=list)


def remove_sync(plan: SyncPlan, others: Collection[SyncPlan] = ()) -> Removal:
    """Nothing goes until every target is ours. If it breaks off after that, doing it again finishes it."""
    removal = Removal()
    with ExitStack() as stack:
        held: list[tuple[Sink, set[TableName]]] = []
        for endpoint in lease_order(plan):
            target = stack.enter_context(closing(endpoint.connect()))
            if target.exists() and (
                target.lease.holder(lease_id(plan)) or StateStore(target).homes() or target.stages()
            ):
                _acquire(plan, target)
                homes = _homes(plan, others, endpoint, target, removal)
                if taken := target.lease.claim(homes):
                    raise _running(plan, next(iter(taken.values())))
                held.append((target, homes))
        removal.tasks = sum(_forget(target, homes) for target, homes in held)
        for source in plan.sources:
            if isinstance(source, DatabaseEndpoint):  # the others keep nothing, and may be gone for good
                try:
                    with closing(source.connect()) as connected:
                        if isinstance(connected, RememberingSource):
                            connected.forget_reader()
                except SyncError as error:
                    removal.problems.append(error)
        for target, _ in held:
            RequestQueue(target, lease_id(plan)).clear()
            target.lease.erase()
    return removal


def _acquire(plan: SyncPlan, target: Sink) -> None:
    if not target.lease.acquire(lease_id(plan), "sync-project remove"):
        holder = target.lease.holder(lease_id(plan))
        raise _running(plan, holder.name if holder else "another worker")


def _homes(
    plan: SyncPlan, others: Collection[SyncPlan], endpoint: TargetEndpoint, target: Sink, removal: Removal
) -> set[TableName]:
    """Those that the script names or once wrote, unless another names them or has written them since."""
    stored = StateStore(target).load(set(StateStore(target).homes().values()))
    tasks = stored.tasks.values()
    writers = {task.target_table: task.snapshot.sync for task in tasks if task.snapshot}
    writers |= {name: table.sync for name, table in stored.tables.items() if table.sync}
    homes = {stored.tasks[id].target_table for id in named_tasks(plan, endpoint, tasks)}
    homes |= {name for name, sync in writers.items() if sync == plan.name}
    rivals = {name: sync for name, sync in writers.items() if sync != plan.name}
    for other in others:
        rivals |= {stored.tasks[id].target_table: other.name for id in named_tasks(other, endpoint, tasks)}
    for task in tasks:
        if task.target_table in homes and (rival := rivals.get(task.target_table)):
            removal.left[rival] = removal.left.get(rival, 0) + 1
    return homes - rivals.keys()


def _forget(target: Sink, homes: set[TableName]) -> int:
    tasks = StateStore(target).load(homes).tasks.values()
    with target.transaction():
        StateStore(target).forget_tables(homes, tasks)
    stages = target.stages()
    remaining = StateStore(target).homes()
    ours = makers(needed_stages(tasks)) | {task.id for task in tasks}
    # An earlier removal may have broken off here.
    orphans = {maker for maker in makers(stages) if not possible_users(maker, remaining)}
    same_tables = {home for maker in ours & makers(stages) for home in possible_users(maker, remaining)}
    sweep_stages(
        target, (ours | orphans) - remaining.keys(), StateStore(target).load(same_tables).tasks.values()
    )
    return len(tasks)


def _running(plan: SyncPlan, holder: str) -> SyncError:
    return SyncError(
        f"The sync {plan.name} is running ({holder}), so nothing was removed.",
        "Stop `sync-project run`, or stop the sync's sensor and terminate its run. Then try again.",
    )
