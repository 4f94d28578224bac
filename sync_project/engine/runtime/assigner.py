"""Keeps a worker's tasks in line with the script and with the tables that a source has."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from sync_project.engine.materialize.insert.succession import Succession
from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.materialize.transform import shape_of
from sync_project.engine.rules.view import visible_schema
from sync_project.engine.state.cache import StateCache
from sync_project.engine.state.lifecycle import Invalidated, Lifecycle, Restarted
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import home, route_mappings
from sync_project.engine.tasks.sink_reader import aliased
from sync_project.engine.tasks.takeover import refused_takeovers
from sync_project.engine.tasks.task import TableTask, by_cache
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.reports import Observer
from sync_project.interfaces.source import Source
from sync_project.model.schema import Listing
from sync_project.model.settings import StartupMode
from sync_project.model.stages import written_table
from sync_project.model.status import Phase


def should_return(mapping: TableMapping, state: TaskState, listing: Listing) -> bool:
    """Whether a retired task has a table to follow again."""
    once = mapping.settings.startup.mode is StartupMode.SNAPSHOT and state.published is not None
    return state.phase is Phase.RETIRED and mapping.table in listing.tables and not once


def check_rows(tasks: Iterable[TableTask]) -> None:
    """Asks for new snapshots of the tables that someone has dropped or emptied at the target."""
    for cache, published in by_cache(task for task in tasks if task.state.published).items():
        overtaken = cache.sink.overtaken_tasks()
        for task in (task for task in published if task.id in overtaken):
            with cache.transaction():
                cache.sink.forget_overtaken(task.id)
                if task.state.is_streaming:
                    task.apply(
                        Invalidated("others changed the target table while a change was being written")
                    )
        occupancy = cache.sink.occupancy({task.mapping.target_table for task in published})
        for task in published:
            materializer_of(task.mapping).check_rows(task, occupancy)
        least = {task: rows for task in published if (rows := materializer_of(task.mapping).least_rows(task))}
        lacking = cache.sink.lack_rows([(aliased(place), count) for place, count in least.values()])
        for task in itertools.compress(least, lacking):
            task.apply(Invalidated("the target table was emptied"))


@dataclass
class TargetDatabase:
    """What a worker has in one target database: its state, and the tasks of all sources by id."""

    cache: StateCache
    tasks: dict[str, TableTask] = field(default_factory=dict)


class Assigner:
    """For one source. The mappings that get no task have a note each.

    Those `elsewhere` have a table that another worker or statement has. The `refused` would replace the rows of
    another sync. The `deferred` have a table that a side lane is working on.
    """

    def __init__(
        self,
        plan: SyncPlan,
        endpoint: SourceEndpoint,
        source: Source,
        targets: Mapping[TargetEndpoint, TargetDatabase],
        observer: Observer,
    ) -> None:
        self._plan, self._endpoint, self._source = plan, endpoint, source
        self._targets, self._observer = targets, observer
        self.tasks: dict[tuple[StateCache, str], TableTask] = {}
        self.elsewhere: dict[TableMapping, str] = {}
        self.refused: dict[TableMapping, str] = {}
        self.deferred: list[TableMapping] = []

    def refresh(self, listing: Listing) -> list[TableTask]:
        """Returns the tasks that were not there before."""
        wanted: dict[TargetEndpoint, dict[str, TableMapping]] = defaultdict(dict)
        from_log: set[TableMapping] = set()
        for route in (route for route in self._plan.routes if self._endpoint in route.sources):
            known = self._targets[route.target].cache.known
            mappings = route_mappings(route, self._endpoint, listing, known)
            wanted[route.target] = wanted[route.target] | mappings | wanted[route.target]
            # A table that turns up later is new, so all its rows are, wherever the statement started.
            if not route.settings.startup.copies and known.keys().isdisjoint(mappings):
                from_log.update(mappings.values())
        waiting, refused, self.elsewhere, self.refused = self.elsewhere, self.refused, {}, {}
        self.deferred = []
        added = [
            task for end, own in wanted.items() for task in self._assign(self._targets[end], own, from_log)
        ]
        for mapping in self.elsewhere.keys() - waiting.keys():
            self._observer.notice(f"Waiting: {self.elsewhere[mapping]}")
        for mapping in self.refused.keys() - refused.keys():
            self._observer.notice(self.refused[mapping])
        for task in self.tasks.values():
            if should_return(task.mapping, task.state, listing) and not task.is_lent:
                task.apply(Invalidated("the source table is there again"))
        return added

    def _assign(
        self, target: TargetDatabase, mappings: Mapping[str, TableMapping], from_log: Collection[TableMapping]
    ) -> list[TableTask]:
        cache, sync = target.cache, self._plan.name
        new = self._without_refused(
            cache, {id: each for id, each in mappings.items() if (cache, id) not in self.tasks}
        )
        lent = {written_table(name) for name in cache.lent}
        self.deferred += [new.pop(id) for id, mapping in list(new.items()) if mapping.target_table in lent]
        taken = cache.claim({home(mapping, id) for id, mapping in new.items()})
        succession = Succession(self._plan, cache, target.tasks, mappings, new)
        for id, mapping in list(new.items()):
            holder = taken.get(home(mapping, id)) or succession.holder(id, mapping)
            if obstacle := _obstacle(mapping, target.tasks.get(id), holder):
                self.elsewhere[new.pop(id)] = obstacle
        if not new:
            return []
        tasks = [
            TableTask(id, each, cache, target.tasks, self._source, self._observer, sync)
            for id, each in new.items()
        ]
        with cache.transaction():
            for id, mapping in new.items():
                if id not in cache.states:
                    life = Lifecycle(from_log=mapping in from_log)
                    cache.put(
                        succession.inherit(
                            TaskState(id, mapping.table, home(mapping, id), mapping.shard, life)
                        )
                    )
                if (state := cache.states[id]).sync != sync or state.replaced:
                    cache.put(replace(state, sync=sync, replaced=False))
                if state.published:
                    cache.put_table(replace(cache.tables[state.target_table], sync=sync))
            succession.mark_replaced(tasks)
        for task in tasks:
            self.tasks[cache, task.id] = target.tasks[task.id] = task
        check_rows(tasks)
        for task in tasks:
            if (snapshot := task.state.snapshot) and snapshot.shape != shape_of(task.mapping):
                task.apply(Restarted())
            with task.parking():
                _take_up_rules(task)
                if task.state.published:
                    materializer_of(task.mapping).review(task)
        return tasks

    def _without_refused(
        self, cache: StateCache, mappings: Mapping[str, TableMapping]
    ) -> dict[str, TableMapping]:
        """This comes before their tables are claimed, which would keep the rightful sync from them."""
        stored = cache.store.load(
            {home(mapping, id) for id, mapping in mappings.items() if id in cache.known}
        )
        errors = refused_takeovers(self._plan.name, mappings, stored, {self._endpoint: self._source})
        self.refused |= {mappings[id]: str(error) for id, error in errors.items()}
        return {id: mapping for id, mapping in mappings.items() if id not in errors}


def _take_up_rules(task: TableTask) -> None:
    if not (old := task.state.source_schema):
        return
    since = old.view.since or task.cache.positions.get(
        task.state.checkpoint or "", task.state.lifecycle.left_at
    )
    schema = visible_schema(task.mapping, task.source, old, old.view.former_names, since)
    if schema != old:
        with task.cache.transaction():
            task.cache.put(replace(task.state, source_schema=schema))
            covered = set(schema.view.concealed) - set(old.view.concealed)
            materializer_of(task.mapping).conceal(task, [*map(schema.view.spelt, covered)])


def _obstacle(mapping: TableMapping, rival: TableTask | None, holder: str) -> str:
    table = mapping.target_table
    if rival and rival.mapping.source != mapping.source:
        return f"{table} is already fed by the statement at {rival.mapping.place}. Give one of them another target."
    return (
        holder
        and f"Another worker ({holder}) writes {table} for another script. Stop it, or sync into another table."
    )
