"""Where a sync stands, read without its lease and without writing."""

import time
from contextlib import closing

from sync_project.engine.enlisting import should_return
from sync_project.engine.ownership import usurpations
from sync_project.engine.reporting import feed_status
from sync_project.engine.roster import home, lease_id, missing_sources, target_feeds
from sync_project.engine.shaping import fits_script
from sync_project.engine.survey import Sources, listed_sources
from sync_project.model.changes import Position
from sync_project.model.echoes import EchoingSource
from sync_project.model.errors import SyncError, TableError
from sync_project.model.plan import Feed, Listing, SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.model.reports import FeedStatus, Holder, Phase, SyncStatus
from sync_project.model.state import StoredState, UnitState
from sync_project.model.target import Target


def read_status(plan: SyncPlan) -> SyncStatus:
    with listed_sources(plan) as sources:
        reading = _Reading(plan, sources)
        for endpoint in plan.targets:
            try:
                with closing(endpoint.connect()) as target:
                    reading.add(endpoint, target)
            except SyncError as error:
                reading.problems.append(error)
    return SyncStatus(tuple(reading.feeds), reading.holder, reading.work, tuple(reading.problems))


class _Reading:
    def __init__(self, plan: SyncPlan, sources: Sources) -> None:
        self._plan, self._sources = plan, sources
        self.feeds: list[FeedStatus] = []
        self.problems = list(sources.problems)
        self.holder: Holder | None = None
        self.work = ""
        self._echoes: dict[tuple[SourceEndpoint, str, str], bool] = {}

    def add(self, endpoint: TargetEndpoint, target: Target) -> None:
        exists, listings = target.exists(), self._sources.listings
        known = target.state.known_units() if exists else {}
        feeds = target_feeds(self._plan, endpoint, listings, known)
        self.problems += missing_sources(self._plan, endpoint, listings, known)
        stored = (
            target.state.load({home(feed, id) for id, feed in feeds.items()}) if exists else StoredState()
        )
        if exists:
            self.holder = self.holder or target.lease.holder(lease_id(self._plan))
        ends: dict[SourceEndpoint, Position] = {
            source: self._sources.connected[source].end_position()
            for source in {f.source for f in feeds.values()}
        }
        refused = usurpations(self._plan.name, feeds, stored, self._sources.connected)
        for id, feed in feeds.items():
            if id in refused:
                self.feeds.append(FeedStatus(feed, Phase.PARKED, note=str(refused[id])))
                continue
            state, table = stored.units.get(id), stored.tables.get(home(feed, id))
            text = stored.checkpoints.get(state.checkpoint or "") if state else None
            position = self._sources.connected[feed.source].load_position(text) if text else None
            self.feeds.append(feed_status(feed, state, table.layout if table else None, str(position or "")))
            if not self.work:
                position = position and self._past_echoes(feed.source, position, ends[feed.source])
                self.work = _work(feed, state, listings[feed.source], position, ends[feed.source])

    def _past_echoes(self, endpoint: SourceEndpoint, position: Position, end: Position) -> Position:
        """Storing a checkpoint on the source's own server puts the log ahead of it."""
        source, stretch = self._sources.connected[endpoint], (endpoint, position.dump(), end.dump())
        if stretch not in self._echoes:
            self._echoes[stretch] = isinstance(source, EchoingSource) and source.has_only_echoes(
                position, end
            )
        return end if self._echoes[stretch] else position


def _work(
    feed: Feed, state: UnitState | None, listing: Listing, position: Position | None, end: Position
) -> str:
    if state is None or state.phase is Phase.COPYING or should_return(feed, state, listing):
        return f"{feed.table} has to be copied"
    if state.phase is Phase.PARKED and state.setback.retry_at <= time.time():
        return f"{feed.table} is due for another try"
    if position is None:
        return ""
    if not (position.covers(end) and end.covers(position)):  # a log that was reset may be the shorter
        return f"the binlog is at {end}, and the checkpoint at {position}"
    try:
        unchanged = fits_script(feed, state)
    except TableError:
        unchanged = False
    return "" if unchanged else f"the script asks for other columns of {feed.table}"
