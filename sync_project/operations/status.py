"""Where a sync stands, and whether it needs a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial

from sync_project.engine.audit.schedule import due_at
from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.runtime.assigner import should_return
from sync_project.engine.runtime.overview import Sources, StoredTask, listed_sources, read_overview
from sync_project.engine.state.lifecycle import Parked
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan
from sync_project.interfaces.reports import SyncStatus
from sync_project.interfaces.source import SelfWritingSource
from sync_project.model.audit import AuditSettings
from sync_project.model.errors import SyncError, TableError
from sync_project.model.status import Phase


def read_status(plan: SyncPlan) -> SyncStatus:
    with listed_sources(plan) as sources:
        overview = read_overview(plan, sources)
        backlog = cache(partial(_backlog, sources))
        work = ""
        try:
            work = next(
                filter(
                    None, (_work(task, plan.schedules.audit, sources, backlog) for task in overview.tasks)
                ),
                "",
            )
        except SyncError as error:
            sources.problems.append(error)
    statuses = tuple(task.status for task in overview.tasks)
    checkpoints = frozenset(
        (task.status.mapping.source, task.position) for task in overview.tasks if task.position
    )
    return SyncStatus(statuses, overview.holder, work, tuple(sources.problems), checkpoints)


@contextmanager
def watching_logs(status: SyncStatus) -> Iterator[Callable[[], bool]]:
    """Gives a cheap test of whether a source has moved past its checkpoints. It raises SyncError."""
    with ExitStack() as stack:
        endpoints = {endpoint for endpoint, _ in status.checkpoints}
        opened = {endpoint: stack.enter_context(closing(endpoint.connect())) for endpoint in endpoints}
        sources = Sources(
            connected={endpoint: each for endpoint, each in opened.items() if each.has_cheap_end}
        )

        @cache
        def is_behind(endpoint: SourceEndpoint, _end: str) -> bool:
            return any(_backlog(sources, of, stored) for of, stored in status.checkpoints if of == endpoint)

        yield lambda: any(
            is_behind(of, source.end_position().dump()) for of, source in sources.connected.items()
        )


def _work(
    task: StoredTask, settings: AuditSettings, sources: Sources, backlog: Callable[[SourceEndpoint, str], str]
) -> str:
    mapping, state = task.status.mapping, task.state
    if (
        state is None
        or state.phase is Phase.COPYING
        or should_return(mapping, state, sources.listings[mapping.source])
    ):
        return f"{mapping.table} has to be copied"
    if isinstance(parked := state.lifecycle.state, Parked) and parked.retry_at <= time.time():
        return f"{mapping.table} is due for another try"
    if state.delay:
        return f"{mapping.table} is behind the other tables"
    if not task.position:
        return ""
    if due_at(state.audit, settings) <= time.time():
        return f"{mapping.table} is due to be compared"
    if behind := backlog(mapping.source, task.position):
        return behind
    with suppress(TableError):
        if materializer_of(mapping).fits_script(state):
            return ""
    return f"the script asks for other columns of {mapping.table}"


def _backlog(sources: Sources, endpoint: SourceEndpoint, stored: str) -> str:
    source = sources.connected[endpoint]
    position, end = source.load_position(stored), source.end_position()
    if position.covers(end) and end.covers(position):  # a log that was reset may be the shorter
        return ""
    # Storing a checkpoint on the source's own server puts the log ahead of it.
    if isinstance(source, SelfWritingSource) and source.has_only_self_writes(position, end):
        return ""
    return f"the binlog is at {end}, and the checkpoint at {position}"
