"""What new INSERT tasks take over from the ones that an edit of the script has replaced.

A statement that was only removed, or moved to another script, keeps its results.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from sync_project.engine.state.cache import StateCache
from sync_project.engine.state.lifecycle import Interruption, Invalidated
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import have_same_tables, home, query_of, tables_of, task_id
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.model.errors import Place
from sync_project.model.schema import TableName
from sync_project.model.stages import written_table
from sync_project.model.status import Phase


class Succession:
    """`mappings` are all those of one source and one target database, and `new` has those that get a task, by id.

    It claims the tables of the tasks that they succeed. `holder` tells who is in the way if that fails.
    """

    def __init__(
        self,
        plan: SyncPlan,
        cache: StateCache,
        planned: Collection[str],
        mappings: Mapping[str, TableMapping],
        new: Mapping[str, TableMapping],
    ) -> None:
        self._cache = cache
        new = {id: mapping for id, mapping in new.items() if mapping.settings.shares_table}
        edited = {mapping.place for mapping in new.values()}
        self._replaced = _replaced_tasks(
            plan, cache, planned, [m for m in mappings.values() if m.place in edited]
        )
        self._predecessors = {
            id: _predecessors(plan, cache, id, mapping, mappings)
            for id, mapping in new.items()
            if id not in cache.states
        }

    def holder(self, id: str, mapping: TableMapping) -> str:
        olds = [*self._replaced.get(mapping.place, ()), *self._predecessors.get(id, ())]
        return next(iter(self._cache.claim({old.target_table for old in olds}).values()), "")

    def inherit(self, state: TaskState) -> TaskState:
        """With the earlier query's keys, the first snapshot can take back what the new query does not give."""
        states = self._cache.states
        old = next((states[old.id] for old in self._predecessors.get(state.id, ()) if old.id in states), None)
        if old is None:
            return state
        self._cache.remove(old.id)
        lifecycle = replace(
            state.lifecycle, interruption=Interruption("its query was edited", requested=True)
        )
        return replace(state, lifecycle=lifecycle, published=old.published, snapshot_id=old.snapshot_id)

    def mark_replaced(self, tasks: Collection[TableTask]) -> None:
        """Their results go when a snapshot is next published in their table, so one has to be due."""
        for place, states in self._replaced.items():
            successors = [task for task in tasks if task.mapping.place == place]
            if not (states and successors):
                continue
            for old in filter(None, (self._cache.states.get(state.id) for state in states)):
                self._cache.put(replace(old, replaced=True))
            streaming = [task for task in successors if task.state.is_streaming]
            if streaming and not any(task.state.phase is Phase.COPYING for task in successors):
                smallest = min(streaming, key=lambda task: task.state.counters.rows)
                smallest.apply(Invalidated("its statement no longer reads some tables"))


def _predecessors(
    plan: SyncPlan, cache: StateCache, id: str, mapping: TableMapping, planned: Collection[str]
) -> list[TaskState]:
    """The tasks that this sync had between the same two tables, with another query."""
    same_tables = {
        home(mapping, other) for other in cache.known if have_same_tables(id, other) and other not in planned
    }
    stored = cache.store.load(same_tables)
    ours = {name for name, table in stored.tables.items() if table.sync == plan.name}
    return [state for state in stored.tasks.values() if state.target_table in ours and state.published]


def _replaced_tasks(
    plan: SyncPlan, cache: StateCache, planned: Collection[str], mappings: Collection[TableMapping]
) -> dict[Place, list[TaskState]]:
    """By the statement that replaces them. `mappings` are all those of some INSERTs, for one source."""
    if not mappings:
        return {}
    target, homes = next(iter(mappings)).target, cache.store.homes()
    statements: dict[Place, list[TableMapping]] = defaultdict(list)
    for mapping in mappings:
        statements[mapping.place].append(mapping)
    ids = {task_id(mapping) for mapping in mappings} | set(planned)
    tables = {mapping.target_table for mapping in mappings}
    stored = cache.store.load(
        {home for id, home in homes.items() if id not in ids and home != written_table(home) in tables}
    )
    ours = [
        state
        for state in stored.tasks.values()
        if plan.name == (state.sync or ((table := stored.tables.get(state.target_table)) and table.sync))
    ]
    sources: set[TableName] = {state.table for state in ours}
    routes = [route for route in plan.routes if route.target == target]
    named = {task_id(f) for route in routes for s in route.sources for f in route.mappings(s, sources)}
    unnamed, still_read = [state for state in ours if state.id not in named], set(map(tables_of, named))
    found = {}
    for place, own in statements.items():
        own_ids = set(map(task_id, own))
        own_tables = set(map(tables_of, own_ids))
        earlier = (own_ids & homes.keys()) | {s.id for s in unnamed if tables_of(s.id) in own_tables}
        queries = set(map(query_of, earlier)) if own[0].shard else set()
        found[place] = [
            state
            for state in unnamed
            if written_table(state.target_table) == own[0].target_table
            and tables_of(state.id) not in still_read
            # The statement is new, or its pattern no longer matches this shard.
            and (not earlier or state.replaced or (state.shard and query_of(state.id) in queries))
        ]
    return found
