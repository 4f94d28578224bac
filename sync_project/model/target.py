"""What the engine needs of a target."""

import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.browsing import TableDescription
from sync_project.model.errors import SyncError, TableError
from sync_project.model.plan import Mutation
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.source import Chunk
from sync_project.model.state import Counters, Lease, Requests, StateStore

MOST_SPELLINGS = 50_000
CARRIED = "_sync_source_"  # in front of a source column that an INSERT keeps beside its results
DIGEST = CARRIED  # no source column has an empty name


def new_stage(unit: str) -> str:
    return f"stage_{unit}_{secrets.token_hex(4)}"


def keys_of(generation: str) -> str:
    """The stage in which an INSERT notes the keys that it has written."""
    return f"{generation}_keys"


def unit_of_stage(name: str) -> str | None:
    prefix, *rest = name.split("_")
    return rest[0] if prefix == "stage" and rest else None


class DriftError(TableError):
    """The target table is not as we left it: someone else has changed it."""


class RejectedWriteError(SyncError):
    """A write that was put off has failed. The fault is with these units, not with the call that raises it."""

    def __init__(self, units: Collection[str], error: TableError) -> None:
        super().__init__(error.cause, error.remedy)
        self.units = units


@dataclass(frozen=True)
class Destination:
    """A unit's rows in a target table, or in the stage called `generation` if `staged`.

    `layout` has all of the table's columns, `schema` those of this unit; the others are null in the rows
    that it writes. `scope` tells its rows from other shards'. Rows come with the types of `layout`.
    With `keeps_rows`, a new copy takes no row away. `options` are the feed's `table_options`.
    In a `shared` table, others may have written any key, and `layout` has only the columns that we fill.
    A stage lacks the keys that are marked fresh only if it is `exact`. An INSERT's stage `holds_results`.
    """

    unit: str
    table: TableName
    layout: TableSchema
    schema: TableSchema
    generation: str
    staged: bool = False
    scope: tuple[tuple[str, str], ...] = ()
    soft_delete: bool = False
    has_altered_values: bool = True
    mutation: Mutation = Mutation.UPDATE
    keeps_rows: bool = False
    options: tuple[tuple[str, str], ...] = ()
    shared: bool = False
    exact: bool = False
    holds_results: bool = False


@dataclass(frozen=True)
class NetChanges:
    """One operation per key. `gone` marks deleted rows; `fresh` marks rows whose key was not there before.

    Where `Mutation.IGNORE` holds, a fresh row gives way to one that has its key all the same.
    Without a key, every row is either fresh or gone, and a gone row takes away one row that equals it.
    `fleeting` counts the gone rows whose key was not there before either.
    """

    rows: Rows
    gone: pa.BooleanArray
    fresh: pa.BooleanArray
    fleeting: int = 0

    def only(self, wanted: pa.BooleanArray) -> "NetChanges":
        rows = self.rows.take(pc.indices_nonzero(wanted))
        return NetChanges(rows, self.gone.filter(wanted), self.fresh.filter(wanted))


@dataclass(frozen=True)
class Written:
    """By how much the numbers of rows and of kept originals grew; an edit's rows before and after."""

    rows: int = 0
    altered_values: int = 0
    old: pa.Table | None = None
    new: pa.Table | None = None


@dataclass(frozen=True)
class Reshape:
    """From one layout to another.

    Columns in `replaced` go although the new layout uses their name. `defaults` is one row of values for
    added columns. The key stays, and every column's new type holds its old one.
    """

    table: TableName
    old: TableSchema
    new: TableSchema
    renames: Mapping[str, str] = field(default_factory=dict)
    replaced: frozenset[str] = frozenset()
    defaults: pa.Table | None = None
    options: tuple[tuple[str, str], ...] = ()


class StageWriter(Protocol):
    """One connection for filling stages, used by one thread, under the lease of the target it came from."""

    def begin(self, stage: Destination) -> dict[Chunk, int]:
        """Make the stage unless it is there. Returns the chunks that it has, with their row counts."""

    def write(self, stage: Destination, chunk: Chunk, rows: Iterable[Rows]) -> None:
        """Store a chunk, wholly or not at all."""

    def seal(self, stage: Destination) -> None:
        """Make the full stage ready for changes. Doing so twice is harmless."""

    def interrupt(self) -> None:
        """From another thread: make a write fail now."""

    def close(self) -> None: ...


class BaseTarget(Protocol):
    """One database. A fault that concerns a single table raises TableError and spoils the transaction.

    A target that is not `atomic` keeps what was written before a failure, and may be sent it again. So `write`
    with a key, and `clear`, must do no harm when repeated. Before any other change the engine puts the unit
    in doubt, and a unit that is found in doubt is copied again: `publish` must therefore cope with a table
    that is anywhere between two layouts, and with one that it has half made.
    """

    @property
    def atomic(self) -> bool: ...

    @property
    def state(self) -> StateStore: ...

    @property
    def lease(self) -> Lease: ...

    @property
    def requests(self) -> Requests: ...

    def exists(self) -> bool:
        """Whether the database is there. Only `verify` and `create_statements` may be asked of one that is not."""

    def verify(self, namespaces: Collection[str]) -> list[str]:
        """Raise unless we may write; return a line for each thing that was tested."""

    def occupancy(self, tables: Collection[TableName], /) -> dict[TableName, bool]:
        """Whether each table has rows. Tables that do not exist are left out."""

    def transaction(self) -> AbstractContextManager[None]:
        """Writes happen only under the lease. If `atomic`, rows and state commit together."""

    def stage_writer(self) -> StageWriter: ...

    def stages(self) -> set[str]:
        """Those of every sync, with the tables of keys."""

    def sweep_stages(self, units: Collection[str], wanted: Collection[str]) -> None:
        """Drop these units' stages, but for the wanted ones."""

    def write(self, into: Destination, changes: NetChanges) -> Written:
        """May be put off until the table is next used or the state is saved: see RejectedWriteError."""

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written: ...

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        """Distinct values in use that a collation might find equal to a row of `match`; None if too many."""

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        """The unit's live rows, a few megabytes at a time: all, or at least those with `keys`. It needs no lease."""

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        """Tells what `scan` gives for rows once they are written, but for the spelling of JSON."""

    def close(self) -> None:
        """Gives up the lease too."""


class Target(BaseTarget, Protocol):
    """A target that makes and alters tables, as CTAS and CDAS need."""

    def create(self) -> None: ...

    def create_statements(self, into: Destination) -> list[str]:
        """The DDL for a new table. Raises TableError if the layout or the options cannot be had."""

    def verify_adoptable(self, into: Destination) -> None:
        """Raise TableError unless a table that others made can hold the layout."""

    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> Counters:
        """Make the unit's rows equal to the stage, which is used up.

        With no `old` layout the table is made or adopted. Otherwise it is reshaped from `old`, in any way:
        the engine sees to it that a type which cannot hold the old values concerns no other unit's rows.
        """

    def foreign_columns(self, table: TableName, layout: TableSchema, names: Collection[str]) -> set[str]:
        """Those of the names that a column outside the layout has."""

    def count(self, into: Destination, limit: int) -> int:
        """The unit's live rows, but no more than `limit`."""

    def clear(self, into: Destination) -> Written: ...

    def reshape(self, change: Reshape) -> None: ...

    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        """In the unit's rows, all at once, copy columns (to: from) and set others to the one row of `values`."""

    def drop(self, table: TableName) -> None: ...


class SharedTarget(BaseTarget, Protocol):
    """A target that rows can be read back from, as INSERT INTO and a CTAS with its own key need."""

    def describe(self, table: TableName) -> TableDescription | None:
        """A type that we have nothing like is text. A number with no limits is a DECIMAL of over 76 digits."""

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        """These columns of the live rows that equal a row of `match`, in which no row is repeated."""

    def lookup(self, table: TableName, keys: pa.Table, columns: Sequence[str]) -> pa.Table:
        """As `RowStore.lookup`, but it sees what the open transaction has written."""

    def publish_shared(
        self, stage: Destination, into: Destination, keys: Destination, old_keys: Destination | None
    ) -> Counters:
        """Upsert the stage's results, and delete those in `old_keys` that it lacks. Both are used up.

        `keys` is a stage to be made from this one's columns, which lasts. If the table's key is among its
        `lookups`, raise TableError unless the results are unique in it. With `Mutation.IGNORE`, a result
        whose key others have written is left out of both. The counters count the rows in `keys`.
        """
