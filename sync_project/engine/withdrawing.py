"""Takes back the results that an INSERT's new copy lacks, and those of the statements that it replaces."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.cowriters import Cowriter, Withdrawal, keys_destination
from sync_project.engine.ledger import Unit
from sync_project.engine.reduction import positions_in
from sync_project.engine.stages import needed_stages
from sync_project.model.plan import Mutation
from sync_project.model.rows import Rows, no_rows, padded
from sync_project.model.schema import TableSchema
from sync_project.model.state import UnitState, written_table
from sync_project.model.target import CARRIED, BaseTarget, Destination, DriftError, NetChanges


def leave_to_cowriters(unit: Unit, stage: Destination, into: Destination) -> set[Unit]:
    """Takes the rows that others still fill out of the unit's keys, so that publishing does not delete them.

    Returns the units whose values may have been overwritten.
    """
    target, keys, key = unit.shared_target, keys_destination(unit.state), into.schema.key
    withdrawal = Withdrawal(unit, into)
    if not (keys and key and all(map(keys.schema.find, key))) or into.keeps_rows or not withdrawal.cowriters:
        return set()
    for rows in _spooled(target, keys, keys.schema.names):
        written = rows.select(key).cast(no_rows(map(into.schema.column, key)).schema)
        leaves = pc.is_null(positions_in(written, target.fetch(stage, written, key)))
        if len(held := rows.filter(leaves).filter(withdrawal.clear(written.filter(leaves)))):
            target.write(keys, _deleting(Rows(held)))
    return {other for other, _ in withdrawal.displaced}


def withdraw_replaced(unit: Unit, stage: Destination, into: Destination) -> set[Unit]:
    """Before the unit's stage is published. Returns the units whose values may have been overwritten."""
    ledger, displaced = unit.ledger, set[Unit]()
    for old in [
        s for s in ledger.states.values() if s.replaced and written_table(s.target_table) == into.table
    ]:
        if not (into.keeps_rows or (old.insert and old.insert.keeps_rows)):
            displaced |= _withdraw(unit, old, stage, into)
        ledger.remove(old.id)
        ledger.after_commit(partial(_sweep, unit, old.id))
    return displaced - {unit}


def _withdraw(unit: Unit, old: UnitState, stage: Destination, into: Destination) -> set[Unit]:
    target, keys, key = unit.shared_target, keys_destination(old), into.schema.key
    table = target.describe(into.table)
    if keys is None or table is None:
        return set()
    known_by = key or [name for name in keys.schema.names if not name.startswith(CARRIED)]
    if not all(keys.schema.find(name) and table.schema.find(name) for name in known_by):
        return set()  # the table has been made anew in another shape
    filled = {c.name: c for c in (old.insert.into.columns if old.insert else ()) if table.schema.find(c.name)}
    schema = TableSchema(tuple((filled | {n: keys.schema.column(n) for n in known_by}).values()), key)
    theirs = replace(
        into, unit=old.id, layout=schema, schema=schema, generation=old.generation, has_altered_values=True
    )
    # Rows that the stage is about to overwrite stay, and with them what others have added to them.
    staying = [Cowriter(stage, frozenset(into.schema.names), unit)] * (into.mutation is not Mutation.IGNORE)
    withdrawal = Withdrawal(unit, theirs, staying)
    for rows in _spooled(target, keys, known_by):
        if len(gone := rows.filter(pc.invert(withdrawal.clear(rows))) if key else rows):
            with suppress(DriftError):  # others have deleted some
                target.write(theirs, _deleting(padded(gone, schema)))
    return {other for other, _ in withdrawal.displaced}


def _sweep(unit: Unit, id: str) -> None:
    unit.ledger.target.sweep_stages([id], needed_stages(unit.ledger.states.values()))


def _deleting(rows: Rows) -> NetChanges:
    return NetChanges(rows, gone=pa.repeat(True, len(rows)), fresh=pa.repeat(False, len(rows)))


def _spooled(target: BaseTarget, place: Destination, columns: Sequence[str]) -> Iterator[pa.Table]:
    """A scan keeps the target's connection busy, so it goes to a file first."""
    schema = no_rows(map(place.schema.column, columns)).schema
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for rows in target.scan(place, columns, None):
                writer.write_table(rows.cast(schema))
        file.seek(0)
        yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file) if len(batch))
