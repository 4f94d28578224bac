"""Keeps a sync from writing over rows that are not its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from sync_project.engine.ledger import Unit
from sync_project.engine.setbacks import Setbacks
from sync_project.engine.shaping import planned_destination, table_destination
from sync_project.model.errors import BusyError, HistoryLostError, TableError
from sync_project.model.plan import Feed, SourceEndpoint
from sync_project.model.reports import Phase
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.source import Source
from sync_project.model.state import Counters, StoredState, TableState, UnitState
from sync_project.model.target import Target

_MOST_ROWS_COUNTED = 2000


def verify_vacant(target: Target, feed: Feed, schema: TableSchema, has_rows: bool) -> None:
    """For a table that exists, and that no sync has made or adopted."""
    if has_rows and not feed.settings.replace_existing_rows:
        raise _occupied(feed, "that this sync did not write")
    target.verify_adoptable(planned_destination(feed, schema))


def superseded(unit: Unit) -> list[UnitState]:
    """Units whose rows this one replaces: those of another source table, or of another kind of table."""
    return [other for other in unit.ledger.siblings(unit.state) if supersedes(unit.feed, other)]


def supersedes(feed: Feed, other: UnitState) -> bool:
    kind = [name for name, _ in feed.shard]
    return not kind or [name for name, _ in other.shard] != kind


def is_another_server(source: Source, position: str) -> bool:
    """A promoted replica that continues the log counts as the same server."""
    try:
        source.locate(source.load_position(position))
    except HistoryLostError as error:
        return not error.same_server
    except (LookupError, TypeError, ValueError):  # the position is that of another kind of source
        return True
    return False


def usurpations(
    sync: str, feeds: Mapping[str, Feed], stored: StoredState, sources: Mapping[SourceEndpoint, Source]
) -> dict[str, TableError]:
    """By unit, the feeds that would replace what another sync took from a namesake on another server.

    A unit's id names neither script nor server. A change of one is a rename or a failover, and one of both is not.
    """
    elsewhere = cache(lambda endpoint, position: is_another_server(sources[endpoint], position))
    errors = {}
    for id, feed in feeds.items():
        state = stored.units.get(id)
        if state is None or feed.settings.replace_existing_rows or feed.source not in sources:
            continue
        table = stored.tables.get(state.target_table)
        owner = state.sync or (table and table.sync) or (state.copy and state.copy.sync) or sync
        position = stored.checkpoints.get(state.checkpoint or "") or state.left_at
        if (
            owner != sync
            and (state.published or state.copy)
            and position
            and elsewhere(feed.source, position)
        ):
            errors[id] = _occupied(feed, f"that sync {owner} took from {state.table} on another server")
            if feed.settings.inserts:
                errors[id].remedy = "Give the two source catalogs different names."
    return errors


def verify_unclaimed(feed: Feed, other: UnitState, table: TableState, sync: str) -> None:
    """For a table with rows, and a unit that the feed would supersede."""
    if other.published and table.sync != sync and not feed.settings.replace_existing_rows:
        raise _occupied(feed, f"that sync {table.sync} took from {other.table}")


def verify_writable(
    unit: Unit, schema: TableSchema, occupancy: Mapping[TableName, bool], sync: str, setbacks: Setbacks
) -> None:
    ledger, feed = unit.ledger, unit.feed
    notice_loss(unit, occupancy, setbacks)
    has_rows = occupancy.get(feed.target_table)
    if unit.table.layout is None and has_rows is not None:
        verify_vacant(ledger.target, feed, schema, has_rows)
    elif unit.table.layout is None:
        ledger.target.create_statements(
            planned_destination(feed, schema)
        )  # to fail before the copy, not after
    elif unit.table.layout.partitioned_by != schema.partitioned_by:
        raise TableError(
            f"How {feed.target_table} is partitioned cannot change.",
            "Put PARTITIONED BY back as it was, or drop the table to have it made anew.",
            feed.place,
        )
    for other in superseded(unit):
        rival = ledger.planned.get(other.id)
        if rival and other.phase is not Phase.RETIRED and (other.published or other.copy):
            raise TableError(
                f"{feed.target_table} is already fed from {other.table} by the statement at {rival.feed.place}.",
                "Give one of them another target.",
                feed.place,
            )
        if has_rows:
            verify_unclaimed(feed, other, unit.table, sync)


def notice_loss(unit: Unit, occupancy: Mapping[TableName, bool], setbacks: Setbacks) -> None:
    """If someone has dropped our table, it is ours no longer, and all its units start over."""
    ledger = unit.ledger
    if unit.table.layout is None or unit.feed.target_table in occupancy:
        return
    with ledger.transaction():
        states = (unit.state, *ledger.siblings(unit.state))
        ledger.doubt(*(state.id for state in states if state.phase is Phase.FOLLOWING))
        ledger.put_table(replace(unit.table, layout=None))
        for state in states:
            ledger.put(replace(state, published=None, kept=(), counters=Counters()))
            if state.phase is not Phase.FOLLOWING:
                continue
            if planned := ledger.planned.get(state.id):
                setbacks.copy_again(planned, "the target table was dropped")
            else:
                ledger.remove(state.id)


def was_emptied(unit: Unit, occupancy: Mapping[TableName, bool]) -> bool:
    """Changes may have brought some rows since. Others may take rows from the table of an INSERT."""
    state, layout, has_rows = unit.state, unit.table.layout, occupancy.get(unit.feed.target_table)
    if has_rows is None or (state.counters.rows and not has_rows):
        return True
    least = (min(state.counters.rows, _MOST_ROWS_COUNTED) + 1) // 2
    if unit.feed.settings.inserts or layout is None or least <= (0 if state.shard else 1):
        return False
    try:
        return unit.ledger.target.count(table_destination(unit.feed, state, layout), least) < least
    except (BusyError, TableError):  # a write will meet the same trouble, and name it
        return False


def _occupied(feed: Feed, whose: str) -> TableError:
    return TableError(
        f"{feed.target_table} has rows {whose}.",
        "Choose another target, empty it, or add 'sink.existing-rows'='replace' to have them replaced.",
        feed.place,
    )
