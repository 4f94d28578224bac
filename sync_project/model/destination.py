"""What is written to a sink, and where."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.rows import Rows
from sync_project.model.schema import DELETED_AT, TableName, TableSchema
from sync_project.model.settings import Metadata, Mutation
from sync_project.model.stages import claims_of


class TableKind(Enum):
    MIRROR = auto()  # a table of a CTAS or CDAS, all of whose rows are ours
    SHARED = auto()  # the table of an INSERT. Others may have written any key
    STAGE = auto()  # takes the snapshot of a mirror
    RESULT_STAGE = auto()  # takes the snapshot of an INSERT
    KEYS = auto()  # has the keys that an INSERT has written


class Deletes(Enum):
    """What becomes of a row that the source no longer has."""

    REMOVE = auto()
    MARK = auto()  # it stays with a time in the schema's `end_column`, and is no longer live
    IGNORE = auto()


@dataclass(frozen=True)
class KeyRange:
    """The keys above `lower`, up to and including `upper`, in the sink's own order. Each is one row, or open."""

    lower: pa.Table | None = None
    upper: pa.Table | None = None

    def map(self, change: Callable[[pa.Table], pa.Table]) -> "KeyRange":
        return KeyRange(*(None if bound is None else change(bound) for bound in (self.lower, self.upper)))


@dataclass(frozen=True)
class Destination:
    """A task's rows in a target table, or in one of our own tables that is named `snapshot_id`.

    `layout` has all the columns that we fill in the table, and `schema` has those of this task. The others are
    null in the rows that it writes. `scope` tells its rows from those of other shards. Rows come with the types
    of `layout`. `options` are the statement's `table_options`. A scan keeps `within` a range of keys.
    `stamps` are the columns that have a change's time or kind. A stage is `rekeyed` if its table has another key.
    """

    task: str
    table: TableName
    layout: TableSchema
    schema: TableSchema
    snapshot_id: str
    kind: TableKind = TableKind.MIRROR
    scope: tuple[tuple[str, str], ...] = ()
    deletes: Deletes = Deletes.REMOVE
    mutation: Mutation = Mutation.UPDATE
    has_altered_values: bool = True
    options: tuple[tuple[str, str], ...] = ()
    within: KeyRange = KeyRange()
    stamps: tuple[tuple[str, Metadata], ...] = ()
    rekeyed: bool = False

    @property
    def staged(self) -> bool:
        return self.kind not in (TableKind.MIRROR, TableKind.SHARED)

    @property
    def has_marks(self) -> bool:
        """Whether only the rows with no time in the schema's `end_column` are live."""
        return self.deletes is not Deletes.REMOVE and bool(self.schema.end_column)

    @property
    def lacks_fresh_keys(self) -> bool:
        """Whether a key that the log calls new cannot be there, so that a plain insert will do."""
        return self.kind is TableKind.KEYS or (
            self.kind is TableKind.MIRROR and self.deletes is Deletes.REMOVE
        )

    @property
    def overwrites(self) -> bool:
        """Whether a row that is written replaces one that has its key."""
        may_be_taken = self.deletes is Deletes.IGNORE or self.kind is TableKind.SHARED
        return not (self.mutation is Mutation.IGNORE and may_be_taken)

    @property
    def claims(self) -> "Destination":
        """For a shared table of a sink that is not atomic. See `Sink.merge_insert`."""
        key, name = self.schema.key, claims_of(self.task, self.snapshot_id, self.schema)
        schema = TableSchema(tuple(map(self.schema.column, key)), key)
        return Destination(
            self.task, self.table, schema, schema, name, TableKind.KEYS, has_altered_values=False
        )

    def deletion_marks(self) -> pa.Table:
        """One row, with what a row gets when it is marked as deleted and the log gives no time."""
        now = datetime.now(UTC)
        stamps = {Metadata.TIME: now.replace(microsecond=0), Metadata.OPERATION: "-D"}
        end = now if self.schema.end_column == DELETED_AT else stamps[Metadata.TIME]
        return pa.table({self.schema.end_column: [end], **{name: [stamps[of]] for name, of in self.stamps}})


@dataclass(frozen=True)
class NetChanges:
    """One operation per key. `gone` marks deleted rows, and `fresh` marks rows whose key was not there before.

    Without a key, every row is either fresh or gone, and a gone row takes away one row that equals it.
    `fleeting` counts the gone rows whose key was not there before either. If only some columns have `changed`,
    the others keep their originals.
    """

    rows: Rows
    gone: pa.BooleanArray
    fresh: pa.BooleanArray
    fleeting: int = 0
    changed: tuple[str, ...] | None = None

    @classmethod
    def of(cls, rows: Rows, *, gone: bool = False, fresh: bool = False) -> Self:
        return cls(rows, pa.repeat(gone, len(rows)), pa.repeat(fresh, len(rows)))

    def only(self, wanted: pa.BooleanArray) -> "NetChanges":
        return self.take(pc.indices_nonzero(wanted))

    def take(self, numbers: pa.Array) -> "NetChanges":
        return NetChanges(self.rows.take(numbers), self.gone.take(numbers), self.fresh.take(numbers))


@dataclass(frozen=True)
class Written:
    """How many rows and kept originals were gained. `old` and `new` are an update's rows, if they were asked for.

    A write that was put off tells the `seconds` that it took.
    """

    rows: int = 0
    altered_values: int = 0
    old: pa.Table | None = None
    new: pa.Table | None = None
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True)
class LayoutChange:
    """From one layout to another.

    Columns in `replaced` go although the new layout uses their name. `defaults` is one row of values for
    added columns. The key stays, and every column's new type holds its old one. If it `erases`, the
    values of dropped columns must not stay in files that others can read.
    """

    table: TableName
    old: TableSchema
    new: TableSchema
    renames: Mapping[str, str] = field(default_factory=dict)
    replaced: frozenset[str] = frozenset()
    defaults: pa.Table | None = None
    options: tuple[tuple[str, str], ...] = ()
    erases: bool = False
