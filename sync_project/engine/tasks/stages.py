"""Which of a target's stages and tables of keys are still needed, told from the stored state alone."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import have_same_tables, route_mappings
from sync_project.interfaces.plan import SyncPlan, TargetEndpoint
from sync_project.interfaces.sink import Sink
from sync_project.model.errors import BusyError
from sync_project.model.schema import Listing, TableName
from sync_project.model.stages import claims_of, keys_of, task_of_stage


def makers(stages: Iterable[str]) -> set[str]:
    return {task for stage in stages if (task := task_of_stage(stage))}


def possible_users(maker: str, homes: Mapping[str, TableName]) -> set[TableName]:
    """An INSERT inherits its table of keys, name and all, from the task of its earlier query."""
    return {home for id, home in homes.items() if id == maker or have_same_tables(id, maker)}


def named_tasks(plan: SyncPlan, endpoint: TargetEndpoint, tasks: Collection[TaskState]) -> set[str]:
    """Those that a plan has, which takes no source to tell."""
    known = {task.id: task.table for task in tasks}
    place = endpoint.key.rpartition("@")[2]  # whatever the log-in
    return {
        id
        for route in plan.routes
        if route.target.key.rpartition("@")[2] == place
        for source in route.sources
        for id in route_mappings(route, source, Listing(frozenset()), known)
    }


def needed_stages(states: Collection[TaskState]) -> set[str]:
    filling = {state.snapshot.id for state in states if state.snapshot}
    claims = {
        claims_of(s.id, s.snapshot_id, s.insert.into) for s in states if s.insert and not s.is_streaming
    }
    return filling | claims | {keys_of(id) for id in (*filling, *(state.snapshot_id for state in states))}


def sweep_stages(
    sink: Sink, made_by: Collection[str], states: Collection[TaskState], in_use: Collection[str] = ()
) -> None:
    """Drops the stages that these tasks made and that none of `states` needs. Outside a transaction."""
    unneeded = sink.stages() - needed_stages(states) - set(in_use)
    store, published = StateStore(sink), {state.snapshot_id for state in states}
    for stage in (stage for stage in unneeded if task_of_stage(stage) in made_by):
        with suppress(BusyError):  # the next sweep gets it
            with sink.transaction():
                store.forget_chunks([stage])
                store.forget_altered_values({stage} - published)
            sink.drop_stage(stage)
