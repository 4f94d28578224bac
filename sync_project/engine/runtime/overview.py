"""Where a sync's tasks stand, read without its lease and without writing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from sync_project.engine.state.lifecycle import Lifecycle, Parked
from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import StoredState, TaskState
from sync_project.engine.tasks.ids import home, lease_id, missing_sources, target_mappings
from sync_project.engine.tasks.status import table_status
from sync_project.engine.tasks.takeover import refused_takeovers
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan
from sync_project.interfaces.reports import TableStatus
from sync_project.interfaces.source import Source
from sync_project.model.errors import SyncError
from sync_project.model.schema import Listing
from sync_project.model.status import Holder


@dataclass
class Sources:
    """`all` of a plan's sources, those that could be reached, and the errors of the others."""

    all: dict[SourceEndpoint, Source] = field(default_factory=dict)
    connected: dict[SourceEndpoint, Source] = field(default_factory=dict)
    listings: dict[SourceEndpoint, Listing] = field(default_factory=dict)
    problems: list[SyncError] = field(default_factory=list)


@contextmanager
def listed_sources(plan: SyncPlan) -> Iterator[Sources]:
    sources = Sources()
    with (
        ExitStack() as stack,
        ThreadPoolExecutor() as pool,
    ):  # all silent servers together cost one timeout
        opened = sources.all = {
            endpoint: stack.enter_context(closing(endpoint.connect())) for endpoint in plan.sources
        }
        for endpoint, listing in [
            (endpoint, pool.submit(source.listing)) for endpoint, source in opened.items()
        ]:
            try:
                sources.listings[endpoint] = listing.result()
                sources.connected[endpoint] = opened[endpoint]
            except SyncError as error:
                sources.problems.append(error)
        yield sources


@dataclass(frozen=True)
class StoredTask:
    """`state` is None until a worker has taken the mapping up. `position` is as it is stored."""

    status: TableStatus
    state: TaskState | None
    position: str


@dataclass
class Overview:
    """It is not `complete` if a target did not answer."""

    tasks: list[StoredTask] = field(default_factory=list)
    holder: Holder | None = None
    complete: bool = True


def read_overview(plan: SyncPlan, sources: Sources, *, with_unreachable: bool = False) -> Overview:
    """Errors go to the sources' `problems`. Tasks of an unreachable source can be told as the target remembers them."""
    overview = Overview()
    listings = (
        dict.fromkeys(plan.sources if with_unreachable else (), Listing(frozenset())) | sources.listings
    )
    for endpoint in plan.targets:
        try:
            with closing(endpoint.connect()) as sink:
                exists, store = sink.exists(), StateStore(sink)
                known = store.source_tables() if exists else {}
                sources.problems += missing_sources(plan, endpoint, sources.listings, known)
                mappings = target_mappings(plan, endpoint, listings, known)
                stored = (
                    store.load({home(each, id) for id, each in mappings.items()}) if exists else StoredState()
                )
                overview.holder = overview.holder or (sink.lease.holder(lease_id(plan)) if exists else None)
            refused = refused_takeovers(plan.name, mappings, stored, sources.connected)
        except SyncError as error:
            sources.problems.append(error)
            overview.complete = False
            continue
        for id, mapping in mappings.items():
            state, table = stored.tasks.get(id), stored.tables.get(home(mapping, id))
            if id in refused:
                life, table = Lifecycle(Parked(float("inf")), str(refused[id])), None
                state = TaskState(id, mapping.table, mapping.target_table, lifecycle=life)
            position = stored.position(state)
            shown = str(sources.all[mapping.source].load_position(position)) if position else ""
            overview.tasks.append(
                StoredTask(
                    table_status(mapping, state, table.layout if table else None, shown), state, position
                )
            )
    return overview
