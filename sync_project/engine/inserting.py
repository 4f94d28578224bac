"""INSERT INTO: a query's rows in a table that others may write too.

Beside its rows, each unit keeps a table of keys: for every source row that gave a result, the source's key and
the result's. That is how it deletes only what it wrote, whatever a filter or a dimension table says by then.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.reduction import net_changes, not_unique, replaced_by
from sync_project.engine.shaping import shaped_rows, shaped_values, table_destination
from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME, Edit, RowChanges
from sync_project.model.errors import TableError
from sync_project.model.plan import Feed, Mutation
from sync_project.model.rows import Rows, no_rows, padded
from sync_project.model.schema import Column, TableSchema
from sync_project.model.state import InsertState, UnitState
from sync_project.model.target import (
    CARRIED,
    MOST_SPELLINGS,
    Destination,
    NetChanges,
    SharedTarget,
    Written,
    keys_of,
)


def keys_destination(state: UnitState) -> Destination | None:
    """The keys that the unit has written so far."""
    if state.published is None:
        return None
    schema, name = state.published, keys_of(state.generation)
    return Destination(
        state.id, state.target_table, schema, schema, name, staged=True, has_altered_values=False, exact=True
    )


def planned_insert(feed: Feed, source: TableSchema, target: SharedTarget) -> InsertState:
    """Checks the query against both tables as they are now. `source` has been shaped."""
    assert feed.query is not None
    table, place = feed.target_table, feed.place
    found = target.describe(table)
    if found is None:
        raise TableError(
            f"INSERT INTO needs the table {table}, and it is not there.", "Create it first.", place
        )
    spellings = {name.lower(): name for name in found.schema.names} | {
        name: name for name in found.schema.names
    }
    names = [
        spellings.get(name) or spellings.get(name.lower(), name) for name in feed.settings.insert_columns
    ]
    for name in names:
        if not found.schema.find(name):
            raise TableError(
                f"{table} has no column {name}.", f"It has {', '.join(found.schema.names)}.", place
            )
    names = names or found.schema.names
    if missing := [name for name in found.schema.key if name not in names]:
        raise TableError(
            f"The INSERT leaves out {', '.join(missing)} of the key of {table}.", "Add it.", place
        )
    query = feed.query.bind(source.columns, tuple(map(found.schema.column, names)))
    into = TableSchema(query.columns, found.schema.key, partitioned_by=found.schema.partitioned_by)
    if not query.repeatable and not source.key and not feed.settings.batch:
        raise TableError(
            f"{feed.table} has no key, so the results of its deleted rows could not be found again.",
            "Give it a primary key, or do without lookups and the clock.",
            place,
        )
    return InsertState(source, into)


class Inserting:
    """If it `shares_keys` with other units, `finish` does its upserts. A row that moves from one unit to another
    is then deleted before it is written again, as long as each unit is finished after all have been written.
    """

    def __init__(self, feed: Feed, state: UnitState, *, shares_keys: bool = False) -> None:
        self._shares_keys = shares_keys
        self._upserts: NetChanges | None = None
        assert feed.query is not None and state.insert is not None
        self._feed, self._state = feed, state
        self._source, self._columns = source, into = state.insert.source, state.insert.into
        self._query = feed.query.bind(source.columns, into.columns)
        self._key = source.key[len(feed.shard) :]
        # Foreign keys come along so that a cascade can find the rows that it deletes.
        self._lookups = source.lookups if self._key else ()
        self._carried = tuple(
            dict.fromkeys([*self._key, *(name for names in self._lookups for name in names)])
        )
        self._shape = Destination(state.id, feed.target_table, source, source, "", scope=feed.shard)
        passed = {self._query.passed.get(name) for name in into.key}
        self._key_is_unique = bool(self._key) and passed >= set(self._key)
        self._key_is_steady = self._key_is_unique and passed == set(self._key) and not self._lookups

    @property
    def reads(self) -> set[str]:
        """The source columns that it depends on."""
        return {*self._query.inputs, *self._carried}

    @property
    def into(self) -> Destination:
        state = replace(self._state, target_table=self._feed.target_table, shard=(), published=self._columns)
        return replace(table_destination(self._feed, state, self._columns), shared=True)

    @property
    def stage(self) -> Destination:
        assert self._state.copy is not None
        schema = self._with_carried(self._columns.columns, ())
        id, table, name = self._state.id, self._feed.target_table, self._state.copy.stage
        return Destination(id, table, schema, schema, name, staged=True, holds_results=True)

    @property
    def keys_schema(self) -> TableSchema:
        """With no key in the target, a row is known only by all that it holds."""
        into = self._columns
        looked_up = () if self._key_is_unique or not into.key else (into.key,)
        return self._with_carried([into.column(name) for name in into.key or into.names], looked_up)

    def results(self, rows: Rows) -> Rows:
        """Source rows as the stage has them."""
        return self._evaluated(self._shaped(rows))[0]

    def write(self, target: SharedTarget, step: RowChanges) -> Written:
        rows = self._shaped(step.rows)
        if not self._key:
            return self._write_images(target, rows, step.after)
        net = net_changes(rows, step.after, self._key, self._shape)
        news = self._evaluated(net.rows.take(pc.indices_nonzero(pc.invert(net.gone))))[0]
        touched = _carrying(net.rows.table.select(self._key))
        if self._state.copy:
            stage = self.stage
            return target.write(
                stage, replaced_by(padded(touched, stage.schema), news, stage.schema.key, stage)
            )
        return self._replace(target, touched.filter(pc.invert(net.fresh)), news)

    def finish(self, target: SharedTarget) -> Written:
        upserts, self._upserts = self._upserts, None
        return Written(0, self._write_table(target, upserts) if upserts else 0)

    def edit(self, target: SharedTarget, edit: Edit) -> Written:
        """Raises TableError where it would take the rest of the row to know what becomes of it."""
        if edit.assign is not None and self.reads.isdisjoint(edit.assign.table.column_names):
            return Written()
        if edit.assign is not None or not set(edit.match.column_names) <= set(self._carried):
            raise TableError("a change was logged without the rest of its row, which the query needs")
        place = self.stage if self._state.copy else self._keys
        if edit.respell:
            spellings = target.spellings(place, _carrying(edit.match), MOST_SPELLINGS)
            if spellings is None:
                raise TableError("a foreign key action on text could not be narrowed down to its rows")
            edit = edit.respell(spellings.rename_columns(edit.match.column_names))
        match = _carrying(shaped_values(self._feed, self._shape, edit.match))
        if self._state.copy:
            return target.edit(place, match, None, ())
        return self._replace(
            target, match, Rows(no_rows(self._with_carried(self._columns.columns, ()).columns))
        )

    @property
    def _keys(self) -> Destination:
        keys = keys_destination(self._state)
        assert keys is not None
        return keys

    def _with_carried(self, columns: Sequence[Column], lookups: tuple[tuple[str, ...], ...]) -> TableSchema:
        carried = [Column(CARRIED + name, self._source.column(name).type) for name in self._carried]
        return TableSchema(
            (*columns, *carried),
            tuple(CARRIED + name for name in self._key),
            lookups=(*lookups, *(tuple(CARRIED + name for name in names) for names in self._lookups)),
        )

    def _shaped(self, rows: Rows) -> Rows:
        wanted = {*self.reads, CHANGE_KIND, CHANGE_TIME}
        names = [name for name in rows.table.column_names if name in wanted]
        return shaped_rows(self._feed, self._shape, rows.with_table(rows.table.select(names)))

    def _evaluated(self, rows: Rows) -> tuple[Rows, pa.Array]:
        table, numbers = self._query.evaluate(rows.table)
        for name in self._carried:
            table = table.append_column(CARRIED + name, rows.table.column(name).take(numbers))
        originals: Mapping[str, pa.Array] = {
            output: rows.originals[name].take(numbers)
            for output, name in self._query.passed.items()
            if name in rows.originals
        }
        return Rows(table, originals, rows.zero_dates), numbers

    def _write_images(self, target: SharedTarget, rows: Rows, after: pa.BooleanArray) -> Written:
        """With no source key, the results to take back are those that the old rows give."""
        results, numbers = self._evaluated(rows)
        after = after.take(numbers)
        if not len(results):
            return Written()
        if self._state.copy:
            return target.write(self.stage, net_changes(results, after, (), self.stage))
        into, keys = self.into, self._keys
        written = target.write(
            keys, net_changes(Rows(results.table.select(keys.schema.names)), after, (), keys)
        )
        self._write_table(
            target, net_changes(results, after, into.schema.key, replace(into, keeps_rows=False))
        )
        return written

    def _replace(self, target: SharedTarget, match: pa.Table, news: Rows) -> Written:
        """The results of the source rows that `match` finds give way to `news`."""
        into, keys = self.into, self._keys
        key, names = into.schema.key, keys.schema.names
        olds = target.fetch(keys, match, names) if match.num_rows else no_rows(keys.schema.columns)
        if key and into.mutation is Mutation.IGNORE and len(news):  # rows that others wrote stay theirs
            taken = target.fetch(into, news.table.select(key), key).join(
                olds.select(key), list(key), join_type="left anti"
            )
            numbered = news.table.select(key).append_column(CARRIED, pa.arange(0, len(news)))
            news = news.take(
                numbered.join(taken, list(key), join_type="left anti").column(CARRIED).combine_chunks()
            )
        if not olds.num_rows and not len(news):
            return Written()
        own = news.with_table(news.table.select(into.schema.names))
        changes = replaced_by(padded(olds, into.schema), own, key, into)
        if key and not self._key_is_unique and changes.fresh.true_count:
            claimed = target.fetch(keys, changes.rows.table.select(key).filter(changes.fresh), names)
            # The table may spell a key in another way than the query does, as with a UUID.
            claimed = claimed.join(olds.select(keys.schema.key), list(keys.schema.key), join_type="left anti")
            if claimed.num_rows:
                raise not_unique(into, claimed)
        noted = replaced_by(Rows(olds), Rows(news.table.select(names)), keys.schema.key, keys)
        if self._key_is_steady:
            noted = noted.only(pc.or_(noted.gone, noted.fresh))
        if not target.atomic:  # at no moment may the table hold a row of ours that the keys lack
            self._write_table(target, changes.only(changes.gone))
            changes = changes.only(pc.invert(changes.gone))
        grown = target.write(keys, noted).rows if len(noted.rows) else 0
        if self._shares_keys and key:
            self._write_table(target, changes.only(changes.gone))
            self._upserts = changes.only(pc.invert(changes.gone))
            return Written(grown)
        return Written(grown, self._write_table(target, changes))

    def _write_table(self, target: SharedTarget, changes: NetChanges) -> int:
        """Returns by how many the kept originals grew."""
        into = self.into
        if into.mutation is Mutation.IGNORE:
            changes = changes.only(pc.or_(changes.gone, changes.fresh))
        if into.keeps_rows:
            changes = changes.only(pc.invert(changes.gone))
        return target.write(into, changes).altered_values if len(changes.rows) else 0


def _carrying(table: pa.Table) -> pa.Table:
    return table.rename_columns([CARRIED + name for name in table.column_names])
