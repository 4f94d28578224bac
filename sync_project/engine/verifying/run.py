"""Verifies a sync. It takes no lease, and writes nothing but requests to catch up."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache

from sync_project.engine.aliases import with_aliases
from sync_project.engine.roster import lease_id, lease_order, missing_sources, target_feeds
from sync_project.engine.shaping import NotFlagsError, fits_script
from sync_project.engine.survey import Sources, listed_sources
from sync_project.engine.verifying.comparison import Comparison
from sync_project.engine.verifying.digests import Digests, digests
from sync_project.engine.verifying.examining import Examination
from sync_project.engine.verifying.sides import Sides
from sync_project.engine.verifying.standing import MovedError, StalledError, Standing, Standings
from sync_project.engine.verifying.strays import stray_verdict
from sync_project.model.errors import SyncError, TableError
from sync_project.model.plan import Feed, SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.model.reports import Goal, Phase
from sync_project.model.source import TableReader
from sync_project.model.target import Target
from sync_project.model.verdicts import Verdict

START_SECONDS = 20.0  # in which a sensor starts a run for a change
_NOT_COPIED = "It has not been copied yet."
_ATTEMPTS = 4
_WATCH_SECONDS = 0.5


def verify_sync(
    plan: SyncPlan,
    wanted: Callable[[Feed], bool] = lambda feed: True,
    run: Callable[[Goal], object] | None = None,
) -> Iterator[Verdict]:
    """A verdict for each wanted unit. Raises SyncError, after the others' verdicts, for a server that is away.

    `run` is called to catch up if no worker is running.
    """
    with listed_sources(plan) as sources, digests() as scratch, ExitStack() as stack:
        problems = list(sources.problems)
        connected = cache(lambda endpoint: stack.enter_context(closing(endpoint.connect())))
        for endpoint in plan.targets:
            try:
                target, desk = connected(endpoint), connected(lease_order(plan)[0])
                standings = Standings(target, desk, lease_id(plan), run)
                verifier = _Verifier(plan, sources, with_aliases(target), standings, scratch)
                stack.callback(verifier.close_readers)
                feeds = verifier.feeds(endpoint, problems)
                yield from verifier.verdicts({id: feed for id, feed in feeds.items() if wanted(feed)})
                yield from verifier.strays(feeds, wanted)
            except SyncError as error:
                problems.append(error)
    if problems:
        raise problems[0]


class _Verifier:
    """For one target."""

    def __init__(
        self, plan: SyncPlan, sources: Sources, target: Target, standings: Standings, scratch: Digests
    ) -> None:
        self._plan, self._sources, self._target, self._digests = plan, sources, target, scratch
        self._exists = target.exists()
        self._standings = standings
        self._readers: dict[SourceEndpoint, TableReader] = {}
        self._compared: set[str] = set()

    def feeds(self, endpoint: TargetEndpoint, problems: list[SyncError]) -> dict[str, Feed]:
        known, listings = self._target.state.known_units() if self._exists else {}, self._sources.listings
        problems += missing_sources(self._plan, endpoint, listings, known)
        return target_feeds(self._plan, endpoint, listings, known)

    def verdicts(self, feeds: Mapping[str, Feed]) -> Iterator[Verdict]:
        waiting = []
        for id, feed in feeds.items():
            verdict = self._verdict(Verdict(feed, id))
            if verdict.behind and not self._plan.schedules.materialize:
                waiting.append(verdict)
            else:
                yield verdict
        yield from self._awaited(waiting)

    def strays(self, feeds: Mapping[str, Feed], wanted: Callable[[Feed], bool]) -> Iterator[Verdict]:
        """For the logical tables that are wanted whole."""
        partly = {feed.label for feed in feeds.values() if not wanted(feed)}
        shards = {
            f.label: id
            for id, f in feeds.items()
            if id in self._compared and f.shard and not f.settings.inserts
        }
        for id in (id for label, id in shards.items() if label not in partly):
            with suppress(TableError):  # the shards' verdicts have said so
                yield from filter(None, [stray_verdict(feeds[id], id, self._target)])

    def close_readers(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()

    def _awaited(self, verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
        """A sensor may be about to start a run for the changes that these wait for."""
        deadline = time.monotonic() + START_SECONDS
        while verdicts and not (running := self._standings.is_running()) and time.monotonic() < deadline:
            time.sleep(_WATCH_SECONDS)
        for verdict in verdicts:
            yield self._verdict(Verdict(verdict.feed, verdict.unit)) if running else verdict

    def _verdict(self, blank: Verdict) -> Verdict:
        if not self._exists:
            return replace(blank, problem=_NOT_COPIED)
        source = self._sources.connected[blank.feed.source]
        for attempt in range(_ATTEMPTS):
            try:
                return self._attempt(
                    blank, Standing(self._standings, blank.feed, blank.unit, source, fresh=attempt > 0)
                )
            except MovedError:
                continue
            except StalledError:
                return replace(blank, problem="The sync is running, but does not catch up.")
        return replace(blank, problem="It kept changing its columns.")

    def _attempt(self, blank: Verdict, standing: Standing) -> Verdict:
        try:
            return self._examine(blank, standing)
        except NotFlagsError as error:
            fault = f"The source has more than 0 and 1 in {', '.join(error.names)}, and the target cannot."
        except TableError as error:
            fault = str(error)
        self.close_readers()  # a read that broke off has spoiled its connection
        checkpoint, end = standing.checkpoint(0), self._sources.connected[blank.feed.source].end_position()
        if checkpoint and not checkpoint.covers(end) and not standing.catches_up():
            fault += " The sync is not running, so a change that it has yet to apply may be the cause."
        return replace(blank, problem=fault, unreadable=True)

    def _examine(self, blank: Verdict, standing: Standing) -> Verdict:
        feed, state, source = blank.feed, standing.state, self._sources.connected[blank.feed.source]
        if state and state.phase is Phase.RETIRED and not feed.settings.batch:
            return replace(blank, skipped=state.note)
        if state is None or state.phase in (Phase.COPYING, Phase.PARKED) or standing.layout is None:
            return replace(blank, problem=state.note if state and state.note else _NOT_COPIED)
        if not fits_script(feed, state):
            return replace(blank, problem="The script has changed since it was last run.")
        comparison = Comparison(feed, state, standing.layout)
        if comparison.obstacle:
            return replace(blank, problem=comparison.obstacle)
        held, now = comparison.schema.table, source.describe(feed.table)
        if now is None:
            raise TableError("The source table is gone.")
        found = source.respelt(now, held.names).table
        if {c.name: c.type for c in found.columns} != {c.name: c.type for c in held.columns}:
            raise TableError("The source table has other columns than the sync knows of.")
        self._compared.add(blank.unit)
        sides = Sides(comparison, source, self._reader(feed.source), self._target)
        verdict = Examination(sides, self._digests, standing).verdict(blank)
        return replace(verdict, behind=bool(verdict.pending) and not self._standings.can_catch_up())

    def _reader(self, endpoint: SourceEndpoint) -> TableReader:
        if endpoint not in self._readers:
            self._readers[endpoint] = self._sources.connected[endpoint].reader()
        return self._readers[endpoint]
