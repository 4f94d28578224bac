"""Makes a copy that has caught up visible."""

import time
from dataclasses import replace

import pyarrow as pa

from sync_project.engine.aliases import choose_aliases
from sync_project.engine.cowriters import keys_destination
from sync_project.engine.evolution import differences, kept_columns, make_way, rename_ahead_of_copy
from sync_project.engine.inserting import Inserting
from sync_project.engine.layouts import merged_layout, verify_mergeable
from sync_project.engine.ledger import Unit
from sync_project.engine.ownership import superseded, verify_writable
from sync_project.engine.reporting import Reporter
from sync_project.engine.setbacks import Setbacks
from sync_project.engine.shaping import (
    query_shape,
    stage_destination,
    table_destination,
    wanted_schema,
)
from sync_project.engine.withdrawing import leave_to_cowriters, withdraw_replaced
from sync_project.model.plan import StartupMode
from sync_project.model.reports import Phase
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.source import Source
from sync_project.model.state import Counters, Setback, TableState
from sync_project.model.target import Destination


def publish(
    unit: Unit,
    occupancy: dict[TableName, bool],
    source: Source,
    sync: str,
    setbacks: Setbacks,
    reporter: Reporter,
) -> None:
    """`occupancy` is kept up to date, for the next unit of the same table."""
    state, feed = unit.state, unit.feed
    assert state.copy is not None
    if feed.settings.inserts:
        _publish_insert(unit, sync, setbacks)
    else:
        layout = unit.table.layout
        wanted = wanted_schema(feed, state)
        aliases = choose_aliases(unit.ledger.target, unit.table, wanted.names)
        if wanted.with_aliases(aliases).aliases != state.copy.aliases:  # a user added one during the copy
            setbacks.restart(unit)
            return
        _publish_table(unit, occupancy, source, sync, setbacks, reporter)
        reporter.aliased(unit, layout)
    reason = state.setback.reason
    unit.update(
        phase=Phase.FOLLOWING,
        from_log=False,
        copy=None,
        generation=state.copy.stage,
        query=query_shape(feed),
        note=f"Copied again: {reason}." if state.published and reason else "",
        setback=Setback(streak=state.setback.streak, at=time.time()),
        counters=replace(unit.state.counters, changes=state.counters.changes, lag_seconds=0.0),
    )
    if feed.settings.startup.mode is StartupMode.SNAPSHOT:
        unit.update(
            phase=Phase.RETIRED,
            checkpoint=None,
            left_at=unit.position,
            note="" if feed.settings.batch else "Copied once, as 'scan.startup.mode' asks.",
        )
    reporter.published(unit)


def _publish_insert(unit: Unit, sync: str, setbacks: Setbacks) -> None:
    state, inserting = unit.state, Inserting(unit.feed, unit.state)
    stage, into = inserting.stage, inserting.into
    keys = keys_destination(replace(state, published=inserting.keys_schema, generation=stage.generation))
    assert keys is not None
    unit.ledger.doubt(unit.id)
    displaced = leave_to_cowriters(unit, stage, into) | withdraw_replaced(unit, stage, into)
    counters = unit.shared_target.publish_shared(stage, into, keys, keys_destination(state))
    unit.ledger.put_table(TableState(state.target_table, sync, into.layout))
    unit.update(published=keys.schema, counters=counters)
    for other in displaced:
        if other.state.phase is Phase.FOLLOWING:
            setbacks.copy_again(other, "another INSERT has given up rows that both wrote")


def _publish_table(
    unit: Unit,
    occupancy: dict[TableName, bool],
    source: Source,
    sync: str,
    setbacks: Setbacks,
    reporter: Reporter,
) -> None:
    ledger, feed = unit.ledger, unit.feed
    stage = stage_destination(feed, unit.state)
    schema = wanted_schema(feed, unit.state)
    verify_writable(unit, schema, occupancy, sync, setbacks)
    ledger.doubt(unit.id)
    _make_room(unit, schema, occupancy.get(feed.target_table, False))
    siblings = ledger.siblings(unit.state)
    renames = _missed_renames(unit, source, schema)
    if renames and not any(sibling.published for sibling in siblings):
        rename_ahead_of_copy(unit, renames)
    state, old = unit.state, unit.state.published
    verify_mergeable(state, siblings)

    given_up = [name for name in old.names if not schema.find(name)] if old else []
    kept = kept_columns(unit, schema, [name for name in given_up if name not in renames])
    layout = make_way(unit, merged_layout(unit.table.layout, schema, kept, siblings))
    into = table_destination(feed, replace(state, published=schema), layout)
    if feed.query and state.query != query_shape(feed):  # an edited expression is computed for every row
        volatile = tuple(name for name in schema.volatile if name not in feed.query.adds)
        into = replace(
            into, layout=replace(layout, volatile=volatile), schema=replace(schema, volatile=volatile)
        )
    previous = unit.table.layout
    if previous is None and not ledger.target.atomic:  # or rows that a crash leaves would look like others'
        ledger.put_table_now(TableState(feed.target_table, sync, layout))
    if previous and any((now := layout.find(c.name)) and now.type != c.type for c in previous.columns):
        ledger.doubt(*(s.id for s in siblings if s.phase is Phase.FOLLOWING))  # their rows are retyped too
    counters = ledger.target.publish(stage, into, previous)
    if stale := {name for name in given_up if layout.find(name)} - {column.name for column in kept}:
        ledger.target.rewrite_columns(
            into, {}, pa.table(dict.fromkeys(stale, pa.nulls(1)))
        )  # other shards use them
    ledger.put_table(replace(unit.table.with_layout(layout), sync=sync))
    occupancy[feed.target_table] = True
    unit.update(published=schema, kept=kept, counters=counters)
    if old and (changes := differences(old, schema, {})):
        reporter.happened(unit, f"With the new copy, {', '.join(changes)}.")
        for sibling in ledger.siblings(state):  # they may have been waiting for this shard to migrate
            if sibling.phase is Phase.PARKED:
                ledger.put(replace(sibling, phase=Phase.COPYING))


def _missed_renames(unit: Unit, source: Source, schema: TableSchema) -> dict[str, str]:
    state, old = unit.state, unit.state.published
    if not (old and state.left_at and unit.position) or set(old.names) <= set(schema.names):
        return {}
    since, until = source.load_position(state.left_at), source.load_position(unit.position)
    renames = source.renames(state.table, old.names, since, until)
    return {name: new for name, new in renames.items() if schema.find(new)}


def _make_room(unit: Unit, schema: TableSchema, has_rows: bool) -> None:
    """A shard replaces only its own rows, so rows that cannot share the table with it must go first."""
    ledger, state, layout = unit.ledger, unit.state, unit.table.layout
    replaced = superseded(unit)
    rekeyed = layout is not None and set(layout.key) != set(schema.key)
    others = [sibling for sibling in ledger.siblings(state) if sibling.published]
    adopting = layout is None and has_rows
    if state.shard and (adopting or any(other.published for other in replaced) or (rekeyed and others)):
        verify_mergeable(state, [other for other in others if other not in replaced])
        ledger.doubt(*(other.id for other in others))
        ledger.target.clear(Destination(state.id, state.target_table, schema, schema, state.generation))
        for other in others:
            ledger.put(replace(other, published=None, kept=(), counters=Counters()))
    for other in replaced:
        if other.id in ledger.planned:
            ledger.put(replace(other, published=None, kept=(), counters=Counters()))
        else:
            ledger.remove(other.id)
