"""INSERT INTO: a query's rows in a table that others may write too.

Beside its rows, each unit keeps a table of keys: for every source row that gave a result, the source's key and
the result's. That is how it deletes only what it wrote, whatever a filter or a dimension table says by then.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.cowriters import Withdrawal, keys_destination
from sync_project.engine.reduction import net_changes, not_unique, positions_in, replaced_by
from sync_project.engine.shaping import shaped_rows, shaped_values, table_destination
from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME, Edit, RowChanges
from sync_project.model.errors import TableError
from sync_project.model.plan import Feed, Metadata, Mutation
from sync_project.model.query import BoundQuery, DimensionReaders, Lineage
from sync_project.model.rows import Rows, no_rows, padded
from sync_project.model.schema import Column, TableSchema
from sync_project.model.state import InsertState, UnitState
from sync_project.model.target import (
    CARRIED,
    DIGEST,
    MOST_SPELLINGS,
    Destination,
    NetChanges,
    SharedTarget,
    Written,
)
from sync_project.model.types import DataType, Kind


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
    has_digests = bool(source.key and not feed.settings.batch) and (
        not query.repeatable or not query.inputs.isdisjoint(_stamps(feed, source))
    )
    return InsertState(source, into, has_digests, feed.settings.ignore_deletes)


class Inserting:
    """If it `shares_keys` with other units, `finish` does its upserts, and its deletes of rows that they fill too.

    Each unit should be finished after all have been written. A row that moves from one to another then gives
    up its unique values before it takes them again.
    """

    def __init__(
        self,
        feed: Feed,
        state: UnitState,
        *,
        shares_keys: bool = False,
        withdrawal: Withdrawal | None = None,
        readers: DimensionReaders | None = None,
    ) -> None:
        self._shares_keys, self._withdrawal, self._readers = shares_keys, withdrawal, readers
        self._unfinished: NetChanges | None = None
        assert feed.query is not None and state.insert is not None
        self._feed, self._state = feed, state
        self._source, self._columns = source, into = state.insert.source, state.insert.into
        self._query: BoundQuery = feed.query.bind(source.columns, into.columns)
        self._has_digests = state.insert.has_digests
        self._digested = self._query.inputs - _stamps(feed, source)
        self._key = source.key[len(feed.shard) :]
        # Foreign keys come along so that a cascade can find the rows that it deletes.
        self._lookups = source.lookups if self._key else ()
        self._carried = tuple(
            dict.fromkeys([*self._key, *(name for names in self._lookups for name in names)])
        )
        self._shape = Destination(state.id, feed.target_table, source, source, "", scope=feed.shard)
        passed = {self._query.passed.get(name) for name in into.key}
        # The table's type or collation may make different texts equal.
        has_text = any(into.column(name).type.kind in (Kind.VARCHAR, Kind.TEXT) for name in into.key)
        self._key_is_unique = bool(self._key) and passed >= set(self._key) and not has_text
        self._key_is_steady = passed == set(self._key) and not (self._lookups or self._has_digests)

    @property
    def reads(self) -> set[str]:
        """The source columns that it depends on."""
        return {*self._query.inputs, *self._carried}

    @property
    def volatile(self) -> set[str]:
        """The outputs that depend on a lookup, the clock or the log."""
        stamps = {Lineage((), name) for name in _stamps(self._feed, self._source)}
        return {
            *self._query.volatile,
            *(name for name, reads in self._query.lineage.items() if reads & stamps),
        }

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

    def carried(self, rows: Rows) -> pa.Table:
        """The columns that the stage would have beside the results of these source rows."""
        return self._beside(self._shaped(rows).table)

    def digests_of_results(self, results: pa.Table) -> pa.ChunkedArray:
        """Null unless the results hold all that the query read."""
        held = {name: results.column(output) for output, name in self._query.passed.items()}
        if not (held and held.keys() >= self._digested):
            return pa.chunked_array([pa.nulls(len(results), pa.int64())])
        return self._query.digests(pa.table(held), self._digested)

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
        changes, self._unfinished = self._unfinished, None
        return Written(0, self._write_table(target, changes) if changes else 0)

    def restore(
        self, target: SharedTarget, keys: pa.Table, read: Callable[[pa.Table], Iterable[Rows]]
    ) -> None:
        """Writes the results with these keys again. `read` gives the source's rows by their key."""
        if not self._key or self.into.mutation is Mutation.IGNORE:
            return
        sources = target.fetch(self._keys, keys, self._keys.schema.key).rename_columns(self._key)
        for rows in read(sources):
            results = self.results(rows)
            results = results.take(pc.indices_nonzero(pc.is_valid(positions_in(results.table, keys))))
            no = pa.repeat(False, len(results))
            own = results.with_table(results.table.select(self._columns.names))
            self._write_table(target, NetChanges(own, gone=no, fresh=no))

    @property
    def unfinished_keys(self) -> pa.Table | None:
        return self._unfinished.rows.table.select(self._columns.key) if self._unfinished else None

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
        carried += [Column(DIGEST, DataType(Kind.BIGINT))] * self._has_digests
        return TableSchema(
            (*columns, *carried),
            tuple(CARRIED + name for name in self._key),
            lookups=(*lookups, *(tuple(CARRIED + name for name in names) for names in self._lookups)),
        )

    def _shaped(self, rows: Rows) -> Rows:
        wanted = {*self.reads, CHANGE_KIND, CHANGE_TIME}
        names = [name for name in rows.table.column_names if name in wanted]
        return shaped_rows(self._feed, self._shape, rows.with_table(rows.table.select(names)))

    def _beside(self, rows: pa.Table) -> pa.Table:
        table = _carrying(rows.select(self._carried))
        return (
            table.append_column(DIGEST, self._query.digests(rows, self._digested))
            if self._has_digests
            else table
        )

    def _evaluated(self, rows: Rows) -> tuple[Rows, pa.Array]:
        table, numbers = self._query.evaluate(rows.table, self._readers)
        beside = self._beside(rows.table)
        for name in beside.column_names:
            table = table.append_column(name, beside.column(name).take(numbers))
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
        changes = net_changes(results, after, into.schema.key, replace(into, keeps_rows=False))
        self._check_unique(target, changes.rows.table.filter(pc.invert(changes.gone)))
        self._write_table(target, changes)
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
        noted = replaced_by(Rows(olds), Rows(news.table.select(names)), keys.schema.key, keys)
        if self._key_is_steady:
            noted = noted.only(pc.or_(noted.gone, noted.fresh))
        if not target.atomic:  # at no moment may the table hold a row of ours that the keys lack
            self._write_table(target, changes.only(changes.gone))
            changes = changes.only(pc.invert(changes.gone))
        grown = target.write(keys, noted).rows if len(noted.rows) else 0
        self._check_unique(target, changes.rows.table.filter(changes.fresh))
        if not (self._shares_keys and key and self._withdrawal):
            return Written(grown, self._write_table(target, changes))
        gone = changes.only(changes.gone)
        held = self._withdrawal.held(gone.rows.table.select(key))
        due = pc.replace_with_mask(changes.gone, changes.gone, pc.invert(held))
        self._write_table(target, changes.only(due), withdrawn=True)
        self._unfinished = changes.only(pc.invert(due))
        return Written(grown)

    def _check_unique(self, target: SharedTarget, results: pa.Table) -> None:
        """Once their keys are noted. The table of keys compares them as the table does."""
        key = self._columns.key
        if not key or self._key_is_unique or not len(results):
            return
        found = target.fetch(self._keys, results.select(key), key)
        if len(found) > len(results):
            repeats = pc.not_equal(positions_in(found, found), pa.arange(0, len(found)))
            respelt = pc.is_null(positions_in(found, results.select(key)))
            raise not_unique(self.into, found.filter(repeats if repeats.true_count else respelt))

    def _write_table(self, target: SharedTarget, changes: NetChanges, *, withdrawn: bool = False) -> int:
        """Returns by how many the kept originals grew. No other INSERT fills the rows that are `withdrawn`."""
        into = self.into
        if into.mutation is Mutation.IGNORE:
            changes = changes.only(pc.or_(changes.gone, changes.fresh))
        if into.keeps_rows:
            changes = changes.only(pc.invert(changes.gone))
        if self._withdrawal and into.schema.key and changes.gone.true_count and not withdrawn:
            held = self._withdrawal.clear(changes.rows.table.select(into.schema.key).filter(changes.gone))
            changes = changes.only(pc.invert(pc.replace_with_mask(changes.gone, changes.gone, held)))
        return target.write(into, changes).altered_values if len(changes.rows) else 0


def _stamps(feed: Feed, source: TableSchema) -> set[str]:
    """The source's columns that tell how a row got here."""
    return {*source.volatile, *({Metadata.TIME, Metadata.OPERATION} & set(feed.settings.metadata))}


def _carrying(table: pa.Table) -> pa.Table:
    return table.rename_columns([CARRIED + name for name in table.column_names])
