"""Several INSERTs may fill one row. It is deleted when the last of them no longer has a result for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.ledger import Unit
from sync_project.engine.reduction import positions_in
from sync_project.engine.roster import are_kin, are_shards_of_one_statement
from sync_project.model.plan import Mutation
from sync_project.model.reports import Phase
from sync_project.model.rows import padded
from sync_project.model.state import UnitState, written_table
from sync_project.model.target import Destination, NetChanges, SharedTarget, keys_of


@dataclass(frozen=True)
class Cowriter:
    """`keys` has the keys of the rows in which it fills `columns`. `unit` is None if it is another worker's."""

    keys: Destination
    columns: frozenset[str]
    unit: Unit | None


def keys_destination(state: UnitState) -> Destination | None:
    """The keys that the unit has written so far."""
    if state.published is None:
        return None
    schema, name = state.published, keys_of(state.generation)
    return Destination(
        state.id, state.target_table, schema, schema, name, staged=True, has_altered_values=False, exact=True
    )


def cowriters_of(unit: Unit, into: Destination) -> list[Cowriter]:
    """The other INSERTs whose results keep a row of `into` from being deleted.

    One that ignores deletes only adds to others' rows. One that this worker does not follow and that looks
    like an earlier form of the unit may be in no script any more, and its keys would keep every row for good.
    """
    ledger, own = unit.ledger, set(into.schema.names)
    homes = {
        id: home
        for id, home in ledger.target.state.homes().items()
        if id != into.unit and home != written_table(home) == into.table
    }
    unloaded = {home for id, home in homes.items() if id not in ledger.states}
    states = (ledger.target.state.load(unloaded).units if unloaded else {}) | ledger.states
    found = []
    for state in (states[id] for id in homes if id in states):
        other, insert, keys = ledger.planned.get(state.id), state.insert, keys_destination(state)
        if not (keys and insert) or insert.keeps_rows or state.replaced:
            continue
        if other and into.unit == unit.id and are_shards_of_one_statement(unit.feed, other.feed):
            continue  # asking each of a thousand shards about every delete would stall the sync
        followed = other and (state.phase is not Phase.RETIRED or other.feed.settings.batch)
        theirs = set(insert.into.names)
        alike = theirs == own or (are_kin(state.id, into.unit) and theirs & own > set(into.schema.key))
        if all(map(keys.schema.find, into.schema.key)) and (followed or not alike):
            found.append(Cowriter(keys, frozenset(theirs), other))
    return found


class Withdrawal:
    """Takes a unit's results out of a table that has a key. It serves one transaction.

    `displaced` has the keys of rows in which a cowriter of this worker fills a column that the unit filled too.
    """

    def __init__(self, unit: Unit, into: Destination, more: Sequence[Cowriter] = ()) -> None:
        self._unit, self._into, self._more = unit, into, more
        self._target: SharedTarget = unit.shared_target
        self._key = into.schema.key
        self.displaced: list[tuple[Unit, pa.Table]] = []

    @cached_property
    def cowriters(self) -> list[Cowriter]:
        return [*cowriters_of(self._unit, self._into), *self._more]

    def held(self, keys: pa.Table) -> pa.BooleanArray:
        """Whether a cowriter has a result with each key."""
        held = pa.repeat(False, len(keys))
        for _, has in self._holders(keys):
            held = pc.or_(held, has)
        return held

    def clear(self, keys: pa.Table) -> pa.BooleanArray:
        """In the rows that are `held`, which it returns, nulls the columns that no cowriter fills."""
        own = [name for name in self._into.schema.names if name not in self._key]
        held = pa.repeat(False, len(keys))
        filled = dict.fromkeys(own, held)
        for cowriter, has in self._holders(keys):
            held = pc.or_(held, has)
            shared = cowriter.columns.intersection(own)
            filled |= {name: pc.or_(filled[name], has) for name in shared}
            if shared and cowriter.unit and has.true_count:
                self.displaced.append((cowriter.unit, keys.filter(has)))
        while filled:
            pattern = next(iter(filled.values()))
            names = [name for name, values in filled.items() if values.equals(pattern)]
            filled = {name: values for name, values in filled.items() if name not in names}
            self._set_null(keys.filter(pc.and_not(held, pattern)), names)
        return held

    def _holders(self, keys: pa.Table) -> Iterator[tuple[Cowriter, pa.BooleanArray]]:
        cowriters = self.cowriters if len(keys) else []
        if self._target.atomic and any(cowriter.unit is None for cowriter in cowriters):
            # This locks the rows. Or two workers that delete at once would each leave the row to the other.
            self._set_null(keys, [])
        own = {name: self._into.schema.column(name) for name in self._key}
        for cowriter in cowriters:
            schema = cowriter.keys.schema
            schema = replace(schema, columns=tuple(own.get(column.name, column) for column in schema.columns))
            found = self._target.fetch(replace(cowriter.keys, layout=schema, schema=schema), keys, self._key)
            yield cowriter, pc.is_valid(positions_in(keys, found))

    def _set_null(self, keys: pa.Table, names: Sequence[str]) -> None:
        into = self._into
        schema = replace(into.schema, columns=tuple(map(into.schema.column, [*self._key, *names])))
        part = replace(into, layout=schema, schema=schema, mutation=Mutation.UPDATE)
        part = replace(part, has_altered_values=into.has_altered_values and bool(names))
        if len(keys) and len(present := self._target.fetch(part, keys, self._key)):
            no = pa.repeat(False, len(present))
            self._target.write(part, NetChanges(padded(present, schema), gone=no, fresh=no))
