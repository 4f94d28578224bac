"""All the work on one source server, for as long as it stays connected."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from sync_project.engine.copying import Copying
from sync_project.engine.cowriters import keys_destination
from sync_project.engine.demands import Demand
from sync_project.engine.dimensions import SyncedDimensions
from sync_project.engine.enlisting import Enlisting
from sync_project.engine.following import Following
from sync_project.engine.history import relocate
from sync_project.engine.ledger import Ledger, Unit
from sync_project.engine.reporting import Reporter
from sync_project.engine.setbacks import Setbacks
from sync_project.engine.verifying.mending import Repair, mending
from sync_project.engine.verifying.strays import remove_strays
from sync_project.model.errors import TableError, UnavailableError
from sync_project.model.plan import SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.model.reports import FeedStatus, Goal, Observer, Phase
from sync_project.model.source import Source

_RELIST_SECONDS = 60  # for what no log tells: new grants, or a log that was reset under the reader
_EAGER_RELIST_SECONDS = 1
_CLAIM_PATIENCE_SECONDS = 30


class Pipeline:
    """`standing` is the goal of a following run. With none, only what `demands` ask for is started."""

    def __init__(
        self,
        plan: SyncPlan,
        endpoint: SourceEndpoint,
        source: Source,
        ledgers: Mapping[TargetEndpoint, Ledger],
        observer: Observer,
        wake: Callable[[], None],
    ) -> None:
        self._endpoint, self._source, self._ledgers = endpoint, source, ledgers
        self._reporter = Reporter(observer, lambda text: str(source.load_position(text)))
        self._setbacks = Setbacks(self._reporter)
        self._enlisting = Enlisting(plan, endpoint, source, ledgers, self._setbacks)
        self._copying = Copying(plan.name, source, self._setbacks, self._reporter, wake)
        self._following = Following(plan.name, source, self._setbacks, self._reporter, wake)
        self._listed_at: float | None = None
        self._stages: set[str] | None = None
        self.active_at = self._checked_at = time.monotonic()

    @property
    def units(self) -> Collection[Unit]:
        return self._enlisting.units.values()

    def step(self, standing: Goal | None, demands: Collection[Demand]) -> bool:
        """Do what is due without waiting. True if more may be due at once."""
        fresh = [demand for demand in demands if self._endpoint not in demand.ends]
        for demand in fresh:
            demand.ends[self._endpoint] = self._source.end_position()
        if fresh or self._listing_is_due():
            self._relist(fresh)
        for unit in [unit for unit in self.units if unit.id in unit.ledger.in_doubt]:
            self._setbacks.resolve_doubt(unit)
        goals = [*filter(None, [standing]), *(demand.goal for demand in demands)]
        worked = self._copying.collect()
        to_copy = [unit for unit in self.units if _needs_copy(unit, goals, standing)]
        dimensions = SyncedDimensions(self.units if to_copy else ())
        worked |= self._copying.start(to_copy, dimensions)
        awaited = any(dimensions.lag_behind(unit, self._source) for unit in to_copy)
        self._sweep()

        following = self._following
        ready = [unit for unit in self.units if not dimensions.are_among(unit, to_copy)]
        following.arrange(ready, self._copying.busy_since)
        if following.publish():
            worked = True
        elif due := [each for each in demands if self._has_repair(each) and self._has_reached(each)]:
            self._repair(due[0])
            worked = True
        elif standing or awaited or following.has_staged or not all(map(self._has_reached, demands)):
            following.hurry = bool(demands) or following.has_staged
            if batch := following.read():
                worked = True
                self._listed_at = None if batch.tables_changed else self._listed_at
        if worked or self._copying.busy_since:
            self.active_at = time.monotonic()
        return worked

    def satisfies(self, demand: Demand) -> bool:
        if self._endpoint not in demand.ends or self._listed_at is None:
            return False
        patient = time.monotonic() - demand.since < _CLAIM_PATIENCE_SECONDS
        if patient and any(map(demand.goal.includes, self._enlisting.elsewhere)):
            return False
        if any(unit.id in unit.ledger.in_doubt for unit in self.units):
            return False
        copying = any(u.state.phase is Phase.COPYING and demand.goal.includes(u.feed) for u in self.units)
        return not copying and not self._has_repair(demand) and self._has_reached(demand)

    def statuses(self, goal: Goal) -> list[FeedStatus]:
        return [self._reporter.status(unit) for unit in self.units if goal.includes(unit.feed)] + [
            FeedStatus(feed, Phase.PARKED, note=note)
            for feed, note in (self._enlisting.elsewhere | self._enlisting.refused).items()
            if goal.includes(feed)
        ]

    def release_log(self) -> None:
        """Only when every position in memory has been stored."""
        self._source.retain(
            [self._source.load_position(text) for text in {u.position for u in self.units} if text]
        )

    def skip_unreadable_log(self, reason: str) -> None:
        for unit in self.units:
            if unit.position:
                self._setbacks.copy_again(unit, reason)

    def close(self) -> None:
        self._following.close()
        self._copying.close()
        self._source.close()

    def _has_reached(self, demand: Demand) -> bool:
        end, load = demand.ends[self._endpoint], self._source.load_position
        positions = {unit.position for unit in self.units if unit.state.phase is Phase.FOLLOWING}
        return all(load(position).covers(end) for position in positions if position)

    def _has_repair(self, demand: Demand) -> bool:
        return bool(demand.goal.repair) and self._endpoint not in demand.mended

    def _repair(self, demand: Demand) -> None:
        repair = Repair.load(demand.goal.repair)
        for unit in [
            unit for unit in self.units if unit.id == repair.unit and demand.goal.includes(unit.feed)
        ]:
            if repair.strays:
                remove_strays(unit)
            elif unit.state.phase is Phase.FOLLOWING and (changes := mending(unit, repair, self._source)):
                self._following.mend(unit, changes)
            elif unit.state.phase is not Phase.COPYING:
                self._setbacks.copy_again(unit, "a verification found differences that keys cannot mend")
        demand.mended.add(self._endpoint)

    def _listing_is_due(self) -> bool:
        eager = self._enlisting.elsewhere or not (self._following.is_reading or self._copying.busy_since)
        pause = _EAGER_RELIST_SECONDS if eager else _RELIST_SECONDS
        return self._listed_at is None or time.monotonic() - self._listed_at > pause

    def _relist(self, demands: Collection[Demand]) -> None:
        listing = self._source.listing()
        waiting, refused = set(self._enlisting.elsewhere), set(self._enlisting.refused)
        earlier = list(self.units)
        added = self._enlisting.refresh(listing)
        for feed, note in self._enlisting.elsewhere.items():
            if feed not in waiting:
                self._reporter.observer.notice(f"Waiting: {note}")
        for feed in self._enlisting.refused.keys() - refused:
            self._reporter.observer.notice(self._enlisting.refused[feed])
        if time.monotonic() - self._checked_at > _RELIST_SECONDS:
            self._checked_at = time.monotonic()
        else:
            earlier = [unit for unit in earlier if any(each.goal.includes(unit.feed) for each in demands)]
        self._enlisting.check_rows(earlier)
        for demand in demands:
            self._renew(demand)
        accepts = any(demand.goal.copy_again for demand in demands)
        relocate(self._source, added, None if accepts else listing, self._setbacks)
        self._verify_logged(added)
        self._listed_at = time.monotonic()

    def _verify_logged(self, added: Collection[Unit]) -> None:
        for unit in added:
            try:
                if unit.position:
                    self._source.verify_logged(unit.feed.table)
            except TableError as error:
                self._setbacks.park(unit, error)
        end, load = self._source.end_position(), self._source.load_position
        if not all(end.covers(load(text)) for text in {unit.position for unit in self.units} if text):
            raise UnavailableError(f"The log of catalog {self._endpoint.catalog} has gone back.")

    def _renew(self, demand: Demand) -> None:
        """Whoever asks may have mended the cause, so waits are called off."""
        for unit in self.units:
            if not demand.goal.includes(unit.feed) or unit.handle in demand.renewed:
                continue
            state = unit.state
            if demand.goal.copy_again:
                self._setbacks.resync(unit)
            elif unit.feed.settings.batch and state.phase is Phase.RETIRED:
                self._setbacks.restart(unit)
            elif state.setback.streak:
                with unit.ledger.transaction():
                    phase = Phase.COPYING if state.phase is Phase.PARKED else state.phase
                    unit.update(
                        phase=phase,
                        note="" if phase != state.phase else state.note,
                        setback=replace(state.setback, streak=0),
                    )
            demand.renewed.add(unit.handle)

    def _sweep(self) -> None:
        """Drop the stages of copies that were given up, here or by an earlier worker."""
        stages = self._copying.stages | {copy.stage for unit in self.units if (copy := unit.state.copy)}
        if self._stages is None or self._stages - stages - {unit.state.generation for unit in self.units}:
            for ledger in self._ledgers.values():
                units = [unit for unit in self.units if unit.ledger is ledger]
                keys = (keys_destination(unit.state) for unit in units if unit.feed.settings.inserts)
                ledger.target.sweep_stages(
                    {unit.id for unit in units}, stages | {k.generation for k in keys if k}
                )
        self._stages = stages


def _needs_copy(unit: Unit, goals: Collection[Goal], standing: Goal | None) -> bool:
    state = unit.state
    if state.phase is Phase.PARKED:
        return standing is not None and state.setback.retry_at <= time.time() and standing.includes(unit.feed)
    return state.phase is Phase.COPYING and any(goal.includes(unit.feed) for goal in goals)
