"""A sink as the engine uses it. All here is built on the primitives, and a sink may override it to be faster."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.interfaces.sink_primitives import MirrorPrimitives, SinkPrimitives
from sync_project.model.destination import Deletes, Destination, NetChanges, TableKind, Written
from sync_project.model.errors import BusyError, DriftError, TableError, not_adoptable, not_unique
from sync_project.model.rows import Rows, key_text, no_rows, positions_in, spooled
from sync_project.model.schema import DELETED_AT, TableName, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.stages import CARRIED
from sync_project.model.types import DataType


class Sink(SinkPrimitives):
    def apply(self, into: Destination, changes: NetChanges) -> Written:
        """`write`, after the destination's policy for deletes."""
        changes = self._under_policy(into, changes)
        return self.write(into, changes) if len(changes.rows) else Written()

    def expect_writes(self) -> None:
        """First in a transaction that will write rows. What those need to know may be asked for with its start."""

    def limit_writes(self, seconds: float) -> None:
        """Until the transaction ends, a statement on a table that takes longer may raise SlowWriteError."""

    def submit(self, into: Destination, changes: NetChanges) -> Written | Callable[[], Written]:
        """As `apply`, but it may put the write off to send it with others, and return what waits for its outcome.

        Later calls see the write, and any of them may raise its RejectedWriteError or BusyError.
        """
        return self.apply(into, changes)

    @property
    def put_off_seconds(self) -> float:
        """The time that all writes which were put off have taken, within whichever call they ran."""
        return 0

    def _under_policy(self, into: Destination, changes: NetChanges) -> NetChanges:
        if into.deletes is Deletes.IGNORE and changes.gone.true_count:
            changes = changes.only(pc.invert(changes.gone))
        if into.has_marks and into.schema.key and not into.schema.is_history:
            table = changes.rows.table
            table = table.select([name for name in table.column_names if name != DELETED_AT])
            marks = pc.if_else(changes.gone, into.deletion_marks().column(DELETED_AT)[0], None)
            rows = changes.rows.with_table(table.append_column(DELETED_AT, marks))
            changes = replace(changes, rows=rows, gone=pa.repeat(False, len(rows)))
        return changes

    def load(self, stage: Destination, blocks: Iterable[Rows]) -> None:
        """Adds a chunk of a snapshot."""
        for rows in blocks:
            self.write(stage, NetChanges.of(rows, fresh=True))

    def index_stage(self, stage: Destination) -> None:
        """For a sink that builds indexes once all chunks are loaded. It may be called twice."""

    def lack_rows(self, least: Sequence[tuple[Destination, int]]) -> list[bool]:
        """Whether each destination is seen to have fewer rows than its number."""
        lacking = [False] * len(least)
        for index, (place, count) in enumerate(least):
            with suppress(BusyError, TableError):  # a write will meet the same trouble, and name it
                lacking[index] = self.count(place, count) < count
        return lacking

    def overtaken_tasks(self) -> Collection[str]:
        """Those with a committed change that never reached their table, since others had changed it first."""
        return ()

    def forget_overtaken(self, task: str) -> None:
        """In the transaction that asks for its new snapshot."""

    def linked_tables(self, tables: Collection[TableName]) -> Collection[tuple[TableName, TableName]]:
        """The pairs of these tables that a user's foreign key joins. They have to be written together."""
        return ()

    def contested_tables(
        self, written: Collection[TableName], altered: Collection[TableName]
    ) -> Mapping[TableName, str]:
        """Those on which others hold a lock that a write, or DDL, may have to wait for, each with who holds it."""
        return {}

    def search_cost(self, into: Destination, gone: pa.Table) -> int:
        """For a table with no key. Finding these rows takes about as long as writing so many others."""
        return 0

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        """Tells what `scan` gives for rows once they are written, but for the spelling of JSON."""
        return lambda rows: rows

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        """These columns of the live rows that equal a row of `match`, in which no row is repeated."""
        names = list(dict.fromkeys([*columns, *match.column_names]))
        rows = pa.concat_tables([no_rows(map(into.layout.column, names)), *self.scan(into, names, match)])
        return rows.filter(pc.is_valid(positions_in(rows, match))).select(columns)

    def lookup(self, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        """As `RowStore.lookup`, but it sees what the open transaction has written."""
        found = self.describe(table)
        if found is None or not all(map(found.schema.find, columns)):
            raise TableError(f"{table} is gone, or has lost a column.")
        return self.fetch(
            Destination("", table, found.joinable, found.joinable, "", TableKind.SHARED), keys, columns
        )

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        """The distinct values in use that a collation might find equal to a row of `match`. None if too many."""
        names = match.column_names
        found = no_rows(map(into.layout.column, names))
        with closing(self.scan(into, names, None)) as blocks:
            for rows in blocks:
                found = (
                    pa.concat_tables([found, rows.drop_null()]).group_by(names).aggregate([]).select(names)
                )
                if found.num_rows > limit:
                    return None
        return found

    def update_where(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        """Live rows that equal a row of `match` take the same row of `assign`, or are deleted if there is none."""
        old = self.fetch(into, match, into.schema.names)
        if assign is None:
            return replace(self.apply(into, NetChanges.of(Rows(old), gone=True)), old=old.select(returning))
        assign = assign.take(positions_in(old, match))
        assigned = assign.table.column_names
        new = pa.table(
            {name: (assign.table if name in assigned else old).column(name) for name in old.column_names}
        )
        moves = not into.schema.key or not set(assigned).isdisjoint(into.schema.key)
        removed = self.apply(into, NetChanges.of(Rows(old), gone=True)) if moves else Written()
        changes = NetChanges.of(assign.with_table(new), fresh=moves)
        added = self.apply(into, changes if moves else replace(changes, changed=tuple(assigned)))
        return Written(
            removed.rows + added.rows,
            removed.altered_values + added.altered_values,
            old.select(returning),
            new.select(returning),
        )

    def pages(self, place: Destination, columns: Sequence[str]) -> Iterator[pa.Table]:
        """All live rows as they are now. The sink may be written between two pages."""
        return spooled(self.scan(place, columns, None), map(place.layout.column, columns))

    def copy_rows(self, stage: Destination, into: Destination) -> None:
        """Upserts all of a stage's rows, in the columns that the destination has."""
        for rows in self.pages(stage, into.schema.names):
            self.write(into, NetChanges.of(Rows(rows), fresh=True))

    def unique_keys(self, table: TableName) -> Sequence[Sequence[str]]:
        """The NOT NULL columns of each index that could serve an INSERT in place of the primary key."""
        return ()

    def check_insertable(self, table: TableName, into: TableSchema, *, source_has_key: bool) -> None:
        """Raises TableError if an INSERT could not keep these columns of a user's table right."""

    def check_unique(self, stage: Destination, into: Destination) -> None:
        """Raises TableError if two of the stage's rows have one key of the destination."""
        key = into.schema.key
        for rows in self.pages(stage, key):
            found = self.fetch(stage, rows.group_by(key).aggregate([]), key)
            repeats = found.filter(pc.not_equal(positions_in(found, found), pa.arange(0, len(found))))
            if len(repeats):
                raise not_unique(into.table, key_text(repeats, key, 0))

    def merge_insert(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> None:
        """Upserts the stage's results, deletes those in `old_keys` that it lacks, and makes `keys` from it.

        If the table's key is among the `lookups` of `keys`, the results have to be checked for repeats. With
        `Mutation.IGNORE`, a result whose key others have written is left out.

        `keys` counts only once the state is saved. So where the sink is not atomic, each key is first noted in
        `into.claims`, which outlives a crash and tells the next attempt which rows may be the task's.
        """
        key = into.schema.key
        if key in keys.schema.lookups:
            self.check_unique(stage, into)
        claims = None if self.capabilities.atomic else into.claims
        if claims:
            self.create_stage(claims)
        written = list(filter(None, [old_keys, claims]))
        if key and into.mutation is Mutation.IGNORE:
            self._leave_rows_of_others(stage, into, written)
        self.create_stage(keys)
        self.copy_rows(stage, keys)
        for noted in written if into.deletes is not Deletes.IGNORE else ():
            self._delete_old_results(into, keys, noted)
        if claims:
            self._delete_old_results(claims, keys, claims)
            self.copy_rows(stage, claims)
        self.copy_rows(stage, into)

    def _leave_rows_of_others(
        self, stage: Destination, into: Destination, written: Sequence[Destination]
    ) -> None:
        key = into.schema.key
        for rows in self.pages(stage, stage.schema.names):
            rows = rows.filter(pc.is_valid(positions_in(rows, self.fetch(into, rows.select(key), key))))
            for noted in (noted for noted in written if all(map(noted.schema.find, key))):
                rows = rows.filter(pc.is_null(positions_in(rows, self.fetch(noted, rows.select(key), key))))
            self.apply(stage, NetChanges.of(Rows(rows), gone=True))

    def _delete_old_results(self, into: Destination, keys: Destination, old_keys: Destination) -> None:
        known_by = tuple(name for name in old_keys.schema.names if not name.startswith(CARRIED))
        by_key = set(known_by) == set(into.schema.key)
        schema = TableSchema(tuple(map(old_keys.schema.column, known_by)), into.schema.key if by_key else ())
        for rows in self.pages(old_keys, known_by):
            if by_key:
                rows = rows.filter(pc.is_null(positions_in(rows, self.fetch(keys, rows, known_by))))
            with suppress(DriftError):  # others may have deleted some
                self.apply(replace(into, layout=schema, schema=schema), NetChanges.of(Rows(rows), gone=True))


class MirrorSink(Sink, MirrorPrimitives):
    """A sink that `makes_tables`."""

    def clear(self, into: Destination) -> int:
        """Deletes all the task's rows, and returns their number."""
        pages = self.pages(into, into.schema.names)
        return -sum(self.write(into, NetChanges.of(Rows(rows), gone=True)).rows for rows in pages)

    def wait_until_unused(self, table: TableName) -> None:
        """Raises BusyError if DDL would have to wait. A sink that is not atomic can give up for free only here."""

    def mirror_indexes(self, table: TableName, wanted: Collection[tuple[str, ...]], *, prune: bool) -> None:
        """For a sink that `makes_indexes`. On a fork and outside a transaction, while the table is being written.

        Gives it an index for each list of columns, which refuses no row. `prune` drops the others that this made.
        """

    def foreign_columns(self, table: TableName, layout: TableSchema, names: Collection[str]) -> set[str]:
        """Those of the names that a column outside the layout has."""
        found = self.describe(table)
        return set(found.schema.names if found else ()).intersection(names) - set(layout.names)

    def can_hold(self, native_type: str, actual: DataType, wanted: DataType) -> bool:
        """For a sink that stores some types as others, which `describe` cannot tell apart."""
        return actual.holds(wanted)

    def check_adoptable(self, into: Destination) -> None:
        """Raises TableError unless a table that others made can hold the layout."""
        found, layout = self.describe(into.table), into.layout
        if found is None:
            return
        faults = [
            f"column {column.name} is {found.native_types[column.name]} and needs to hold {wanted.type}"
            for column in found.schema.columns
            if (wanted := layout.find(column.name))
            and not self.can_hold(found.native_types[column.name], column.type, wanted.type)
        ]
        faults += [
            f"column {name} is NOT NULL and gets no value" for name in found.not_null - set(layout.names)
        ]
        if found.schema.key and set(found.schema.key) != set(layout.key):
            faults.append(f"its key is ({', '.join(found.schema.key)}), not ({', '.join(layout.key)})")
        if faults:
            raise not_adoptable(into.table, faults)


def as_mirror(sink: Sink) -> MirrorSink:
    assert isinstance(sink, MirrorSink), "The planner gives a CTAS or CDAS only a sink that makes tables."
    return sink
