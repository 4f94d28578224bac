"""Keeps a worker's units in line with the script and with the tables that a source has."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from sync_project.engine.evolution import differences, evolve
from sync_project.engine.ledger import Ledger, Unit
from sync_project.engine.orphans import replaced_units
from sync_project.engine.ownership import notice_loss, usurpations, was_emptied
from sync_project.engine.roster import are_kin, home, route_feeds, unit_id
from sync_project.engine.setbacks import Setbacks
from sync_project.engine.shaping import shape_of, wanted_schema
from sync_project.model.changes import SchemaChanged
from sync_project.model.errors import Place, TableError
from sync_project.model.plan import Feed, Listing, SourceEndpoint, StartupMode, SyncPlan, TargetEndpoint
from sync_project.model.reports import Phase
from sync_project.model.source import Source
from sync_project.model.state import Setback, UnitState


def should_return(feed: Feed, state: UnitState, listing: Listing) -> bool:
    """Whether a retired unit has a table to follow again."""
    once = feed.settings.startup.mode is StartupMode.SNAPSHOT and state.published is not None
    return state.phase is Phase.RETIRED and feed.table in listing.tables and not once


class Enlisting:
    """`elsewhere` has a note for each feed whose table another worker or statement has, and `refused` for
    each that would replace another sync's rows.
    """

    def __init__(
        self,
        plan: SyncPlan,
        endpoint: SourceEndpoint,
        source: Source,
        ledgers: Mapping[TargetEndpoint, Ledger],
        setbacks: Setbacks,
    ) -> None:
        self._plan, self._endpoint, self._source = plan, endpoint, source
        self._ledgers, self._setbacks = ledgers, setbacks
        self.refused: dict[Feed, str] = {}
        self.units: dict[tuple[Ledger, str], Unit] = {}
        self.elsewhere: dict[Feed, str] = {}

    def refresh(self, listing: Listing) -> list[Unit]:
        """Returns the units that were not there before."""
        wanted: dict[Ledger, dict[str, tuple[Feed, bool]]] = defaultdict(dict)
        for route in self._plan.routes:
            if self._endpoint in route.sources:
                ledger = self._ledgers[route.target]
                feeds = route_feeds(route, self._endpoint, listing, ledger.known)
                # A table that turns up later is new, so all its rows are, wherever the statement started.
                from_log = not route.settings.startup.copies and ledger.known.keys().isdisjoint(feeds)
                for id, feed in feeds.items():
                    wanted[ledger].setdefault(id, (feed, from_log))
        self.elsewhere, self.refused = {}, {}
        added = [unit for ledger, feeds in wanted.items() for unit in self._enlist(ledger, feeds.values())]
        for unit in self.units.values():
            if should_return(unit.feed, unit.state, listing):
                self._setbacks.copy_again(unit, "the source table is there again")
        return added

    def _enlist(self, ledger: Ledger, feeds: Collection[tuple[Feed, bool]]) -> list[Unit]:
        new = [
            (id, feed, from_log)
            for feed, from_log in feeds
            if (ledger, id := unit_id(feed)) not in self.units
        ]
        refused = self._refuse(ledger, {id: feed for id, feed, _ in new if id in ledger.known})
        new = [entry for entry in new if entry[0] not in refused]
        taken = ledger.claim({home(feed, id) for id, feed, _ in new})
        edited = {feed.place for _, feed, _ in new if feed.settings.inserts}
        replaced = replaced_units(self._plan, ledger, [feed for feed, _ in feeds if feed.place in edited])
        holders = {
            place: next(iter(ledger.claim({old.target_table for old in states}).values()), "")
            for place, states in replaced.items()
        }
        obstacles = {
            id: _obstacle(
                ledger,
                id,
                feed,
                taken.get(home(feed, id))
                or holders.get(feed.place)
                or self._predecessor_holder(ledger, id, feed, feeds),
            )
            for id, feed, _ in new
        }
        self.elsewhere |= {feed: obstacles[id] for id, feed, _ in new if obstacles[id]}
        new = [entry for entry in new if not obstacles[entry[0]]]
        if not new:
            return []
        with ledger.transaction():
            for id, feed, from_log in new:
                if id not in ledger.states:
                    predecessors = self._predecessors(ledger, id, feed, feeds)
                    ledger.put(UnitState(id, feed.table, home(feed, id), feed.shard, from_log=from_log))
                    # One that another unit has just inherited from is still stored.
                    if old := next((old for old in predecessors if old in ledger.states), None):
                        _inherit(ledger, id, ledger.states[old])
                if ledger.states[id].sync != self._plan.name or ledger.states[id].replaced:
                    ledger.put(replace(ledger.states[id], sync=self._plan.name, replaced=False))
                if ledger.states[id].published:
                    ledger.put_table(replace(ledger.tables[home(feed, id)], sync=self._plan.name))
            units = [Unit(id, feed, ledger) for id, feed, _ in new]
            self._mark_replaced(units, replaced)
        for unit in units:
            self.units[ledger, unit.id] = ledger.planned[unit.id] = unit
        self.check_rows(units)
        for unit in units:
            if (copy := unit.state.copy) and copy.shape != shape_of(unit.feed):
                self._setbacks.restart(unit)
            if unit.state.published and unit.feed.settings.inserts:
                self._review_insert(unit)
            elif unit.state.published:
                self._review(unit)
        return units

    def check_rows(self, units: Collection[Unit]) -> None:
        """Has the units copied again whose tables someone has dropped or emptied at the target."""
        for ledger in {unit.ledger for unit in units}:
            published = [unit for unit in units if unit.ledger is ledger and unit.state.published]
            occupancy = ledger.target.occupancy({unit.feed.target_table for unit in published})
            for unit in published:
                if not unit.feed.settings.inserts:
                    notice_loss(unit, occupancy, self._setbacks)
                if unit.state.phase is Phase.FOLLOWING and was_emptied(unit, occupancy):
                    self._setbacks.copy_again(unit, "the target table was emptied")

    def _refuse(self, ledger: Ledger, feeds: Mapping[str, Feed]) -> Collection[str]:
        """Before their tables are claimed, which would keep the rightful sync from them."""
        if not feeds:
            return ()
        stored = ledger.target.state.load({home(feed, id) for id, feed in feeds.items()})
        errors = usurpations(self._plan.name, feeds, stored, {self._endpoint: self._source})
        self.refused |= {feeds[id]: str(error) for id, error in errors.items()}
        return errors.keys()

    def _predecessors(
        self, ledger: Ledger, id: str, feed: Feed, feeds: Collection[tuple[Feed, bool]]
    ) -> list[str]:
        """The units of INSERTs between the same tables that this sync had before its script was edited."""
        if (
            not feed.settings.inserts
            or id in ledger.states
            or not (kin := [k for k in ledger.known if are_kin(id, k)])
        ):
            return []
        planned = {unit_id(other) for other, _ in feeds}
        stored = ledger.target.state.load({home(feed, other) for other in kin if other not in planned})
        ours = {name for name, table in stored.tables.items() if table.sync == self._plan.name}
        return [state.id for state in stored.units.values() if state.target_table in ours and state.published]

    def _predecessor_holder(
        self, ledger: Ledger, id: str, feed: Feed, feeds: Collection[tuple[Feed, bool]]
    ) -> str:
        taken = ledger.claim({home(feed, old) for old in self._predecessors(ledger, id, feed, feeds)})
        return next(iter(taken.values()), "")

    def _mark_replaced(self, units: Collection[Unit], replaced: Mapping[Place, list[UnitState]]) -> None:
        """Their results go when a copy is next published in their table, so one has to be due."""
        for place, states in replaced.items():
            successors = [unit for unit in units if unit.feed.place == place]
            if not (states and successors):
                continue
            ledger = successors[0].ledger
            for old in filter(None, (ledger.states.get(state.id) for state in states)):
                ledger.put(replace(old, replaced=True))
            following = [unit for unit in successors if unit.state.phase is Phase.FOLLOWING]
            if following and not any(unit.state.phase is Phase.COPYING for unit in successors):
                smallest = min(following, key=lambda unit: unit.state.counters.rows)
                self._setbacks.copy_again(smallest, "its statement no longer reads some tables")

    def _review_insert(self, unit: Unit) -> None:
        state, keeps_rows = unit.state, unit.feed.settings.ignore_deletes
        if state.insert and state.insert.keeps_rows != keeps_rows:
            with unit.ledger.transaction():
                unit.update(insert=replace(state.insert, keeps_rows=keeps_rows))
        if state.phase is Phase.FOLLOWING and state.query != shape_of(unit.feed):
            self._setbacks.copy_again(unit, "the script's options for it have changed")

    def _review(self, unit: Unit) -> None:
        """See whether the script changed while no worker ran."""
        state = unit.state
        if state.phase is not Phase.FOLLOWING or state.published is None or state.source_schema is None:
            return
        try:
            wanted = wanted_schema(unit.feed, state)
            if wanted.partitioned_by != state.published.partitioned_by:
                self._setbacks.copy_again(unit, "PARTITIONED BY has changed")
            elif changes := ", ".join(differences(state.published, wanted, {})):
                normalizes = " (with 'enableTypeNormalization')" if unit.feed.settings.normalize_types else ""
                self._setbacks.copy_again(unit, f"under the script's present options{normalizes}, {changes}")
            elif (unit.feed.query or state.query) and state.query != shape_of(unit.feed):
                self._setbacks.copy_again(unit, "its computed columns have changed")
            elif wanted != state.published:
                with unit.ledger.transaction():
                    evolve(unit, SchemaChanged(unit.id, state.source_schema))
        except TableError as error:
            self._setbacks.park(unit, error)


def _obstacle(ledger: Ledger, id: str, feed: Feed, holder: str) -> str:
    table, rival = feed.target_table, ledger.planned.get(id)
    if rival and rival.feed.source != feed.source:
        return (
            f"{table} is already fed by the statement at {rival.feed.place}. Give one of them another target."
        )
    return (
        holder
        and f"Another worker ({holder}) writes {table} for another script. Stop it, or sync into another table."
    )


def _inherit(ledger: Ledger, id: str, old: UnitState) -> None:
    """With the keys that the earlier query wrote, the first copy can take back what the new one does not give."""
    setback = Setback("its query was edited", overruled=True)
    ledger.put(
        replace(ledger.states[id], published=old.published, generation=old.generation, setback=setback)
    )
    ledger.remove(old.id)
