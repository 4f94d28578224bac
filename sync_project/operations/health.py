"""How well a sync keeps up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sync_project.engine.audit.schedule import shortfall
from sync_project.engine.runtime.overview import Sources, StoredTask, listed_sources, read_overview
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan
from sync_project.interfaces.source import DatingSource, PurgingSource
from sync_project.model.errors import HistoryLostError, SyncError
from sync_project.model.status import Phase
from sync_project.operations.findings import LogDistance, judged
from sync_project.operations.health_report import SyncHealth
from sync_project.operations.stalls import Stalls


def read_health(plan: SyncPlan, stalls: Stalls | None = None) -> SyncHealth:
    in_step: dict[tuple[SourceEndpoint, str], list[StoredTask]] = defaultdict(list)
    found = []
    with listed_sources(plan) as sources:
        # So far there is one problem for each source that could not be listed, in order.
        unlisted = (endpoint for endpoint in sources.all if endpoint not in sources.connected)
        refusals = dict(zip(unlisted, map(str, sources.problems), strict=True))
        overview = read_overview(plan, sources, with_unreachable=True)
        for task in overview.tasks:
            in_step[task.status.mapping.source, task.position].append(task)
        shortfalls = {source: _shortfall(plan, sources, source, overview.tasks) for source in plan.sources}
        for (source, position), tasks in in_step.items():
            distance = (
                LogDistance(problem=refusals[source])
                if source in refusals
                else _distance(sources, source, position, tasks)
            )
            for task in tasks:
                stall = (
                    stalls.lag_seconds(task.status, position, behind=bool(distance.behind))
                    if stalls
                    else None
                )
                own = replace(distance, stall_seconds=stall)
                found.append(judged(task.status, task.state, own, plan.schedules, shortfalls[source]))
    found.sort(key=lambda each: (each.status.mapping.label, each.status.mapping.partition))
    return SyncHealth(tuple(found), overview.holder, tuple(sources.problems), overview.complete)


def _shortfall(
    plan: SyncPlan, sources: Sources, endpoint: SourceEndpoint, tasks: Sequence[StoredTask]
) -> str:
    own = (task.status for task in tasks if task.status.mapping.source == endpoint)
    tables = [(status.audit, status.rows) for status in own if status.phase is Phase.FOLLOWING]
    return shortfall(plan.schedules.audit, tables, sources.all[endpoint].rows_per_second)


def _distance(
    sources: Sources, endpoint: SourceEndpoint, stored: str, tasks: Sequence[StoredTask]
) -> LogDistance:
    source = sources.connected[endpoint]
    if not stored:
        return LogDistance()
    try:
        position, end = source.load_position(stored), source.end_position()
        behind = not (position.covers(end) and end.covers(position))
        note = source.retention_note() if isinstance(source, PurgingSource) else None
        if not behind or not isinstance(source, DatingSource):
            return LogDistance(behind, retention=note)
        schemas = {task.status.mapping.table: task.state.source for task in tasks if task.state}
        return LogDistance(behind, source.backlog(position, schemas), retention=note)
    except HistoryLostError:
        return LogDistance(behind=True, lost=True)
    except SyncError as error:
        sources.problems.append(error)
        return LogDistance(problem=str(error))
