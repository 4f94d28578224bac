"""How well a sync keeps up, read without its lease and without writing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from sync_project.engine.findings import Standing, judged
from sync_project.engine.ownership import usurpations
from sync_project.engine.reporting import feed_status
from sync_project.engine.roster import home, lease_id, missing_sources, target_feeds
from sync_project.engine.stalls import Stalls
from sync_project.engine.survey import Sources, listed_sources
from sync_project.model.errors import HistoryLostError, SyncError
from sync_project.model.health import DatingSource, SyncHealth
from sync_project.model.plan import Listing, SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.model.reports import FeedStatus, Holder, Phase
from sync_project.model.schema import SourceSchema, TableName
from sync_project.model.source import Source
from sync_project.model.state import StoredState, UnitState
from sync_project.model.target import Target


@dataclass(frozen=True)
class _Stored:
    status: FeedStatus
    state: UnitState | None
    checkpoint: str


def read_health(plan: SyncPlan, stalls: Stalls | None = None) -> SyncHealth:
    """The feeds of a source that is down are told as the target remembers them."""
    holder: Holder | None = None
    in_step: dict[tuple[SourceEndpoint, str], list[_Stored]] = defaultdict(list)
    feeds, complete = [], True
    with listed_sources(plan) as sources:
        for endpoint in plan.targets:
            try:
                with closing(endpoint.connect()) as target:
                    holder = holder or (target.lease.holder(lease_id(plan)) if target.exists() else None)
                    for each in _stored(plan, endpoint, target, sources):
                        in_step[each.status.feed.source, each.checkpoint].append(each)
            except SyncError as error:
                sources.problems.append(error)
                complete = False
        for (source, checkpoint), group in in_step.items():
            schemas = {
                e.status.feed.table: e.state.source_schema for e in group if e.state and e.state.source_schema
            }
            standing = _standing(sources, source, checkpoint, schemas)
            for each in group:
                status = replace(each.status, position=standing.position)
                stall = (
                    stalls.lag_seconds(status, checkpoint, behind=bool(standing.behind)) if stalls else None
                )
                feeds.append(
                    judged(status, each.state, replace(standing, stall_seconds=stall), plan.schedules)
                )
    feeds.sort(key=lambda each: (each.status.feed.label, each.status.feed.partition))
    return SyncHealth(tuple(feeds), holder, tuple(sources.problems), complete)


def _stored(plan: SyncPlan, endpoint: TargetEndpoint, target: Target, sources: Sources) -> Iterator[_Stored]:
    exists = target.exists()
    known = target.state.known_units() if exists else {}
    sources.problems += missing_sources(plan, endpoint, sources.listings, known)
    listings = dict.fromkeys(plan.sources, Listing(frozenset())) | sources.listings
    feeds = target_feeds(plan, endpoint, listings, known)
    stored = target.state.load({home(feed, id) for id, feed in feeds.items()}) if exists else StoredState()
    refused = usurpations(plan.name, feeds, stored, sources.connected)
    for id, feed in feeds.items():
        state = stored.units.get(id)
        if id in refused:
            state = UnitState(id, feed.table, feed.target_table, phase=Phase.PARKED, note=str(refused[id]))
        checkpoint = stored.checkpoints.get(state.checkpoint or "", "") if state else ""
        yield _Stored(feed_status(feed, state, None, ""), state, checkpoint)


def _standing(
    sources: Sources, endpoint: SourceEndpoint, checkpoint: str, schemas: Mapping[TableName, SourceSchema]
) -> Standing:
    if not checkpoint:
        return Standing("")
    if source := sources.connected.get(endpoint):
        try:
            return _measured(source, checkpoint, schemas)
        except SyncError as error:
            sources.problems.append(error)
    with closing(endpoint.connect()) as unconnected:
        return Standing(str(unconnected.load_position(checkpoint)))


def _measured(source: Source, checkpoint: str, schemas: Mapping[TableName, SourceSchema]) -> Standing:
    position, end = source.load_position(checkpoint), source.end_position()
    behind = not (position.covers(end) and end.covers(position))
    if not behind or not isinstance(source, DatingSource):
        return Standing(str(position), behind)
    try:
        return Standing(str(position), behind, source.backlog(position, schemas))
    except HistoryLostError:
        return Standing(str(position), behind, lost=True)
