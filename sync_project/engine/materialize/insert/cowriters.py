"""Several INSERTs may fill one row. It is deleted when the last of them no longer has a result for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.insert.results import keys_destination
from sync_project.engine.tasks.ids import are_shards_of_one_statement, have_same_tables
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Destination, NetChanges
from sync_project.model.rows import padded, positions_in
from sync_project.model.settings import Mutation
from sync_project.model.stages import written_table
from sync_project.model.status import Phase


@dataclass(frozen=True)
class Cowriter:
    """`keys` has the keys of the rows in which it fills `columns`. `task` is None if it is another worker's."""

    keys: Destination
    columns: frozenset[str]
    task: TableTask | None


def cowriters_of(task: TableTask, into: Destination) -> list[Cowriter]:
    """The other INSERTs whose results keep a row of `into` from being deleted.

    One that ignores deletes only adds to others' rows. One that this worker does not follow and that looks
    like an earlier form of the task may be in no script any more, and its keys would keep every row for good.
    """
    cache, own = task.cache, set(into.schema.names)
    homes = {
        id: home
        for id, home in cache.store.homes().items()
        if id != into.task and home != written_table(home) == into.table
    }
    unloaded = {home for id, home in homes.items() if id not in cache.states}
    states = (cache.store.load(unloaded).tasks if unloaded else {}) | cache.states
    found = []
    for state in (states[id] for id in homes if id in states):
        other, insert, keys = task.peers.get(state.id), state.insert, keys_destination(state)
        if not (keys and insert) or insert.keeps_rows or state.replaced:
            continue
        if other and into.task == task.id and are_shards_of_one_statement(task.mapping, other.mapping):
            continue  # asking each of a thousand shards about every delete would stall the sync
        followed = other and (state.phase is not Phase.RETIRED or other.mapping.settings.batch)
        theirs = set(insert.into.names)
        alike = theirs == own or (
            have_same_tables(state.id, into.task) and theirs & own > set(into.schema.key)
        )
        if all(map(keys.schema.find, into.schema.key)) and (followed or not alike):
            found.append(Cowriter(keys, frozenset(theirs), other))
    return found


class Withdrawal:
    """Takes a task's results out of a table that has a key. It serves one transaction.

    `displaced` has the keys of rows in which a cowriter of this worker fills a column that the task filled too.
    """

    def __init__(self, task: TableTask, into: Destination, more: Sequence[Cowriter] = ()) -> None:
        self._task, self._into, self._more = task, into, more
        self._sink = task.sink
        self._key = into.schema.key
        self.displaced: list[tuple[TableTask, pa.Table]] = []

    @cached_property
    def cowriters(self) -> list[Cowriter]:
        return [*cowriters_of(self._task, self._into), *self._more]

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
            if shared and cowriter.task and has.true_count:
                self.displaced.append((cowriter.task, keys.filter(has)))
        while filled:
            pattern = next(iter(filled.values()))
            names = [name for name, values in filled.items() if values.equals(pattern)]
            filled = {name: values for name, values in filled.items() if name not in names}
            self._set_null(keys.filter(pc.and_not(held, pattern)), names)
        return held

    def _holders(self, keys: pa.Table) -> Iterator[tuple[Cowriter, pa.BooleanArray]]:
        cowriters = self.cowriters if len(keys) else []
        if self._task.cache.sink.capabilities.atomic and any(cowriter.task is None for cowriter in cowriters):
            # This locks the rows. Or two workers that delete at once would each leave the row to the other.
            self._set_null(keys, [])
        own = {name: self._into.schema.column(name) for name in self._key}
        for cowriter in cowriters:
            schema = cowriter.keys.schema
            schema = replace(schema, columns=tuple(own.get(column.name, column) for column in schema.columns))
            found = self._sink.fetch(replace(cowriter.keys, layout=schema, schema=schema), keys, self._key)
            yield cowriter, pc.is_valid(positions_in(keys, found))

    def _set_null(self, keys: pa.Table, names: Sequence[str]) -> None:
        into = self._into
        schema = replace(into.schema, columns=tuple(map(into.schema.column, [*self._key, *names])))
        part = replace(into, layout=schema, schema=schema, mutation=Mutation.UPDATE)
        part = replace(part, has_altered_values=into.has_altered_values and bool(names))
        if len(keys) and len(present := self._sink.fetch(part, keys, self._key)):
            self._sink.write(part, NetChanges.of(padded(present, schema)))
