"""What a plan's sources hold now."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, partial

from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.rules.unmatched import has_patterns, stored_tasks, unmatched_patterns
from sync_project.engine.rules.view import visible_schema
from sync_project.engine.runtime.overview import Sources, listed_sources
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import missing_source, route_mappings
from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.interfaces.query import Lineage
from sync_project.interfaces.reports import Discovered, DiscoveredMapping
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.errors import SyncError, TableError


def discover(plan: SyncPlan) -> Discovered:
    with listed_sources(plan) as sources:
        return discover_mappings(plan, sources)


def discover_mappings(plan: SyncPlan, sources: Sources) -> Discovered:
    """The columns of an INSERT are its target's, so that is asked too."""
    mappings, problems, stored = list[DiscoveredMapping](), list(sources.problems), dict[str, TaskState]()
    with ExitStack() as stack:
        target_at = cache(lambda endpoint: stack.enter_context(closing(endpoint.connect())))
        for target in plan.targets if has_patterns(plan) else ():  # They know the columns that were renamed.
            with suppress(SyncError):
                if (sink := target_at(target)).exists():
                    stored |= {task.id: task for task in stored_tasks(plan, target, sink)}
        if not problems:
            problems += unmatched_patterns(plan, sources.connected, sources.listings, stored)
        for route in plan.routes:
            problems += filter(None, [missing_source(route, sources.listings, {})])
            for endpoint in (each for each in route.sources if each in sources.connected):
                for id, mapping in route_mappings(route, endpoint, sources.listings[endpoint], {}).items():
                    try:
                        source, sink_of = sources.connected[endpoint], partial(target_at, mapping.target)
                        mappings += filter(None, [_discovered(mapping, source, sink_of, stored.get(id))])
                    except TableError as error:
                        problems.append(error)
                    except SyncError as error:
                        problems.append(error)
                        break
    return Discovered(tuple(mappings), tuple(problems))


def _discovered(
    mapping: TableMapping, source: Source, sink: Callable[[], Sink], state: TaskState | None
) -> DiscoveredMapping | None:
    if (schema := source.describe(mapping.table)) is None:
        return None
    former_names = state.source_schema.view.former_names if state and state.source_schema else ()
    seen = visible_schema(mapping, source, schema, former_names)
    found = materializer_of(mapping).describe(seen, sink)
    if seen.view.lower_case:  # Lineage has the source's own names.
        names = {name.lower(): name for name in schema.table.names}
        lineage = found.lineage or {name: frozenset({Lineage((), name)}) for name in seen.table.names}
        found = replace(
            found,
            lineage={
                output: frozenset(replace(each, column=names.get(each.column, each.column)) for each in reads)
                for output, reads in lineage.items()
            },
        )
    return replace(found, source_schema=schema.table)
