"""What a plan's sources hold now."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial

from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.runtime.overview import Sources, listed_sources
from sync_project.engine.tasks.ids import missing_source, route_mappings
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Discovered
from sync_project.model.errors import SyncError, TableError


def discover(plan: SyncPlan) -> Discovered:
    with listed_sources(plan) as sources:
        return discover_mappings(plan, sources)


def discover_mappings(plan: SyncPlan, sources: Sources) -> Discovered:
    """The columns of an INSERT are its target's, so that is asked too."""
    mappings, problems = [], list(sources.problems)
    with ExitStack() as stack:
        target_at = cache(lambda endpoint: stack.enter_context(closing(endpoint.connect())))
        for route in plan.routes:
            problems += filter(None, [missing_source(route, sources.listings, {})])
            for endpoint in (each for each in route.sources if each in sources.connected):
                for mapping in route_mappings(route, endpoint, sources.listings[endpoint], {}).values():
                    try:
                        if schema := sources.connected[endpoint].describe(mapping.table):
                            target = partial(target_at, mapping.target)
                            found = materializer_of(mapping).describe(schema.table, target)
                            mappings.append(replace(found, native=schema.native))
                    except TableError as error:
                        problems.append(error)
                    except SyncError as error:
                        problems.append(error)
                        break
    return Discovered(tuple(mappings), tuple(problems))
