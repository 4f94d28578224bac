"""What a sync remembers, which lives in the target database beside the rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from sync_project.model.reports import Holder, Phase
from sync_project.model.schema import Column, SourceSchema, TableName, TableSchema

FORMAT_VERSION = 1
HISTORY_DAYS = 90
INSERTED_BY = " <- "


@dataclass(frozen=True)
class CopyState:
    """A copy under way. Once its rows are all in `stage`, `end` is the position that it must catch up to.

    A `whole` copy is one read, not chunks. An `exact` one holds no change from after its start.
    It can be resumed only under options that give it the same `shape`.
    `sync` was at work on it at `seen_at`. A worker renews that daily.
    Its rows count as changed at `stamp`. The stage's columns have the `aliases` of the table's layout.
    """

    stage: str
    shape: str
    end: str | None = None
    whole: bool = False
    exact: bool = False
    sync: str = ""
    began_at: float = 0.0
    seen_at: float = 0.0
    stamp: int = 0
    aliases: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class InsertState:
    """The source's columns as an INSERT's query was given them, and the target's columns that it fills.

    If it `has_digests`, its keys come with a digest of the source row. With `keeps_rows` it deletes nothing.
    """

    source: TableSchema
    into: TableSchema
    has_digests: bool = False
    keeps_rows: bool = False


@dataclass(frozen=True)
class Counters:
    rows: int = 0
    changes: int = 0
    altered_values: int = 0
    zero_dates: int = 0
    lag_seconds: float | None = None


@dataclass(frozen=True)
class Setback:
    """Why a unit left the stream. `streak` counts setbacks that came soon after one another.

    `stopped_by` is a change that the script forbids. `needs_snapshot` asks for the next copy to be one read.
    `overruled` is set when a user has asked for a new copy whatever it takes.
    """

    reason: str = ""
    streak: int = 0
    at: float = 0.0
    retry_at: float = 0.0
    stopped_by: str = ""
    needs_snapshot: bool = False
    overruled: bool = False


@dataclass(frozen=True)
class UnitState:
    """One source table feeding one target table.

    `source_schema` is as of the position in `checkpoint`. `published` has the columns that the unit's rows
    have in the target, and `generation` the stage that they came from; `kept` has those dropped since.
    `widened` names flag-like columns that were seen to hold more than 0 and 1. A unit that starts
    `from_log` leaves out the rows that are older than its start. `left_at` is where it last stopped following.
    `query` is the shape of the query that made its rows. For an INSERT, `target_table` is a name of its
    own, as the table is shared, and `published` describes its table of keys. `sync` last worked on it.
    A `replaced` INSERT is no longer in that script. Its results go once another is published in its table.
    """

    id: str
    table: TableName
    target_table: TableName
    shard: tuple[tuple[str, str], ...] = ()
    phase: Phase = Phase.COPYING
    from_log: bool = False
    source_schema: SourceSchema | None = None
    copy: CopyState | None = None
    published: TableSchema | None = None
    generation: str = ""
    kept: tuple[Column, ...] = ()
    widened: tuple[str, ...] = ()
    insert: InsertState | None = None
    query: str = ""
    left_at: str = ""
    note: str = ""
    setback: Setback = Setback()
    checkpoint: str | None = None
    counters: Counters = Counters()
    sync: str = ""
    replaced: bool = False


@dataclass(frozen=True)
class TableState:
    """A target table. `layout` is None until the table is ours; `sync` last published rows in it.

    `reserved` are columns that we set out to add, on a target where a crash can leave them outside the layout.
    """

    name: TableName
    sync: str = ""
    layout: TableSchema | None = None
    reserved: tuple[str, ...] = ()

    def with_layout(self, layout: TableSchema) -> "TableState":
        reserved = tuple(name for name in self.reserved if not layout.aliased.find(name))
        return replace(self, layout=layout, reserved=reserved)

    @property
    def written(self) -> TableName:
        return written_table(self.name)


def written_table(home: TableName) -> TableName:
    """The table that has the rows. An INSERT's state goes by a name of its own."""
    return TableName(home.namespace, home.name.partition(INSERTED_BY)[0])


@dataclass
class StoredState:
    tables: dict[TableName, TableState] = field(default_factory=dict)
    units: dict[str, UnitState] = field(default_factory=dict)
    checkpoints: dict[str, str] = field(default_factory=dict)
    in_doubt: set[str] = field(default_factory=set)


class StateStore(Protocol):
    """Reads change nothing and need no lease. Writes belong in `Target.transaction`."""

    def known_units(self) -> dict[str, TableName]:
        """The source table of every unit, of any sync."""

    def homes(self) -> dict[str, TableName]:
        """The `target_table` of every unit, of any sync, as of one moment."""

    def load(self, tables: Collection[TableName]) -> StoredState: ...

    def positions(self, checkpoints: Collection[str]) -> dict[str, str]: ...

    def save_tables(self, tables: Sequence[TableState]) -> None: ...

    def save_units(self, units: Sequence[UnitState]) -> None:
        """Leaves their doubt as it is."""

    def save_counters(self, counters: Mapping[str, Counters]) -> None: ...

    def set_doubt(self, ids: Collection[str], in_doubt: bool) -> None:
        """Only where the target is not atomic: record at once that units' rows may not match their state."""

    def delete_units(self, ids: Collection[str]) -> None: ...

    def save_checkpoints(self, positions: Mapping[str, str]) -> None: ...

    def move_units(self, ids: Collection[str], checkpoint: str) -> None:
        """Have units share a checkpoint, and forget checkpoints that no unit has."""

    def record(self, unit: UnitState, event: str) -> None:
        """Add to the unit's history."""

    def prune(self, checkpoints: Collection[str]) -> None:
        """Outside a transaction: forget events older than HISTORY_DAYS, and these checkpoints if no unit has them."""

    def forget_tables(self, tables: Collection[TableName], units: Collection[UnitState]) -> None:
        """Delete all that is kept about these tables and their units, but for stages."""


class Lease(Protocol):
    """The right to write for one sync. Once another worker has taken it, every transaction fails."""

    def acquire(self, lease: str, holder: str) -> bool:
        """Take the lease unless a live worker has it. One that is dead or frozen is fenced."""

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        """Put tables under the lease. Returns those that other live workers write, with their names."""

    def holder(self, lease: str) -> Holder | None: ...

    def erase(self) -> None:
        """Leave no record of the lease once the target is closed. Nothing may be written after this."""


@runtime_checkable
class RememberingSource(Protocol):
    """A source whose server keeps a place in its log for the sync."""

    def forget_reader(self) -> None: ...


class Requests(Protocol):
    """Work that others leave for the holder of a lease."""

    def submit(self, lease: str, body: str) -> int: ...

    def pending(self, lease: str) -> dict[int, str]: ...

    def answer(self, request: int, error: str) -> None: ...

    def outcome(self, request: int) -> str | None:
        """None until answered; then the error, which is empty if there was none."""

    def withdraw(self, request: int) -> None: ...
